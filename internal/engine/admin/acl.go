package admin

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

var aclFamily = Family{Group: "server", Commands: []Spec{
	{Name: "acl", Arity: -2, Summary: "Manages users: on a managed node, those of its whole group.", Subcommands: []Spec{
		{Name: "setuser", Arity: -3, Flags: adminFlags, RunAdmin: aclSetUser, Secret: secretFrom(2), Tips: dispatch.OnAllNodes,
			Syntax: "name [rule ...]", Summary: "Creates or changes a user.",
			Differs: "`skip-sanitize-payload` is recorded, but payloads are always checked."},
		{Name: "deluser", Arity: -3, Flags: adminFlags, RunAdmin: aclDeleteUser, Secret: secretFrom(2), Tips: dispatch.OnAllNodes,
			Syntax: "name [name ...]", Summary: "Deletes users and closes their connections."},
		{Name: "getuser", Arity: 3, Flags: adminFlags, RunAdmin: aclGetUser, Secret: secretFrom(2),
			Syntax: "name", Summary: "Describes a user."},
		{Name: "list", Arity: 2, Flags: adminFlags, RunAdmin: aclList,
			Summary: "Returns the users as lines of an ACL file."},
		{Name: "users", Arity: 2, Flags: adminFlags, RunAdmin: aclUsers,
			Summary: "Lists the names of the users."},
		{Name: "whoami", Arity: 2, Flags: clientFlags, RunAdmin: aclWhoAmI,
			Summary: "Returns the connection's user."},
		{Name: "cat", Arity: -2, Flags: clientFlags, RunAdmin: aclCategories,
			Syntax: "[category]", Summary: "Lists the categories, or the commands in one."},
		{Name: "genpass", Arity: -2, Flags: clientFlags, RunAdmin: aclGeneratePassword,
			Syntax: "[bits]", Summary: "Returns a random password."},
		{Name: "dryrun", Arity: -4, Flags: adminFlags, RunAdmin: aclDryRun, Quotes: 3,
			Syntax: "name command [arg ...]", Summary: "Tells whether a user may run a command."},
		{Name: "log", Arity: -2, Flags: adminFlags, RunAdmin: aclLog,
			Syntax: "[count | RESET]", Summary: "Returns the latest denials."},
		{Name: "load", Arity: 2, Flags: adminFlags, RunAdmin: aclLoad,
			Summary: "Replaces the users by those of the ACL file."},
		{Name: "save", Arity: 2, Flags: adminFlags, RunAdmin: aclSave, Tips: dispatch.OnAllNodes,
			Summary: "Writes the users to the ACL file."},
	}},
}}

func aclSetUser(c *Call) error {
	if err := c.Engine.Users.Set(string(c.Args[2]), parse.Strings(c.Args[3:])...); err != nil {
		return err
	}
	c.EnforceUsers()
	c.Reply.OK()
	return nil
}

const errDefaultUserStays = resp.Error("ERR The 'default' user cannot be removed")

func aclDeleteUser(c *Call) error {
	names := parse.Strings(c.Args[2:])
	if slices.Contains(names, acl.DefaultUser) {
		return errDefaultUserStays
	}
	deleted := 0
	for _, name := range names {
		if c.Engine.Users.Delete(name) {
			deleted++
		}
	}
	c.EnforceUsers()
	c.Reply.Int(deleted)
	return nil
}

func aclGetUser(c *Call) error {
	user := c.Engine.Users.Get(string(c.Args[2]))
	if user == nil {
		c.Reply.Null()
		return nil
	}
	rules := user.Rules()
	own, others := rules.Selectors[0], rules.Selectors[1:]
	c.Reply.MapOf("flags", func() { c.Reply.BulkSet(rules.Flags()) }, "passwords", rules.Passwords,
		"commands", own.Commands(), "keys", own.Keys(), "channels", own.Channels(), "databases", own.Databases(), "selectors", func() {
			c.Reply.Array(len(others))
			for _, s := range others {
				c.Reply.MapOf("commands", s.Commands(), "keys", s.Keys(), "channels", s.Channels(), "databases", s.Databases())
			}
		})
	return nil
}

func aclList(c *Call) error {
	c.Reply.BulkStrings(c.Engine.Users.Lines()...)
	return nil
}

func aclUsers(c *Call) error {
	users := c.Engine.Users.All()
	c.Reply.Array(len(users))
	for _, user := range users {
		c.Reply.BulkString(user.Name)
	}
	return nil
}

func aclWhoAmI(c *Call) error {
	c.Reply.BulkString(c.Client.Profile().User.Name)
	return nil
}

func aclCategories(c *Call) error {
	if len(c.Args) == 2 {
		c.Reply.BulkStrings(acl.AllCategories.Names()...)
		return nil
	}
	if len(c.Args) > 3 {
		return c.UnknownSubcommand()
	}
	category := acl.CategoryNamed(string(c.Args[2]))
	if category == 0 {
		return resp.Errorf("ERR Unknown category '%.128s'", c.Args[2])
	}
	c.Reply.BulkStrings(commandNames(c, func(spec *Spec) bool { return spec.Categories&category != 0 })...)
	return nil
}

func aclGeneratePassword(c *Call) (err error) {
	bits := int64(256)
	if len(c.Args) > 3 {
		return c.UnknownSubcommand()
	}
	if len(c.Args) == 3 {
		if bits, err = parse.Int(c.Args[2]); err != nil {
			return err
		}
	}
	if bits < 1 || bits > 4096 {
		return resp.Error("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096")
	}
	random := make([]byte, (bits+7)/8)
	rand.Read(random)
	c.Reply.BulkString(hex.EncodeToString(random)[:(bits+3)/4])
	return nil
}

func aclDryRun(c *Call) error {
	args := c.Args[3:]
	user, spec := c.Engine.Users.Get(string(c.Args[2])), c.Engine.Table.ResolveOffered(args)
	switch {
	case user == nil:
		return resp.Errorf("ERR User '%s' not found", c.Args[2])
	case spec == nil:
		return resp.Errorf("ERR Command '%s' not found", args[0])
	case !spec.Accepts(len(args)):
		return spec.WrongArity()
	}
	if denial := c.Client.Check(user, spec, args); denial != nil {
		c.Reply.BulkString(denial.Verbose())
	} else {
		c.Reply.OK()
	}
	return nil
}

func aclLog(c *Call) (err error) {
	count := int64(10)
	switch {
	case len(c.Args) > 3:
		return c.UnknownSubcommand()
	case len(c.Args) == 2:
	case parse.Is(c.Args[2], "RESET"):
		c.Engine.AccessLog.Clear()
		c.Reply.OK()
		return nil
	default:
		count, err = parse.Int(c.Args[2])
	}
	entries := c.Engine.AccessLog.Latest(int(max(count, 0)))
	c.Reply.Array(len(entries))
	for _, e := range entries {
		c.Reply.MapOf("count", e.Count, "reason", e.Reason.String(), "context", e.Context, "object", e.Object,
			"username", e.User, "age-seconds", float64(time.Since(e.Updated).Milliseconds())/1000, "client-info", e.Client,
			"entry-id", e.ID, "timestamp-created", e.Created.UnixMilli(), "timestamp-last-updated", e.Updated.UnixMilli())
	}
	return err
}

const errNoACLFile = resp.Error("ERR This instance is not configured to use an ACL file. You may want to specify users via " +
	"the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a configuration file set) in order to " +
	"store users in the configuration.")

func loadACLFile(c *Call) error {
	if c.Settings().ACLFile == "" {
		return errNoACLFile
	}
	if err := c.Engine.ReadUsers(); err != nil {
		return resp.Errorf("ERR %v. No user was changed.", err)
	}
	return nil
}

func aclLoad(c *Call) error {
	if err := loadACLFile(c); err != nil {
		return err
	}
	c.EnforceUsers()
	c.Reply.OK()
	return nil
}

func aclSave(c *Call) error {
	if c.Settings().ACLFile == "" {
		return errNoACLFile
	}
	c.Reply.OK()
	return c.Engine.Users.Save(&c.Settings().Common)
}
