package dispatch

import (
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
)

// LoadUsers creates the users that the settings declare. It comes after the last
// command has been added to the table, and before any client.
func (e *Engine) LoadUsers() error {
	var catalog []acl.Command
	for _, spec := range e.Table.All() {
		catalog = append(catalog, acl.Command{Name: spec.fullName, Categories: spec.Categories})
	}
	e.Users = acl.NewUsers(catalog, func() bool { return e.Settings.Get().ACLPubSubDefault == "allchannels" })
	e.Settings.OnChange(func(old, next *config.Node) error {
		if slices.Equal(next.Passwords(), old.Passwords()) {
			return nil
		}
		return e.Users.RequirePasswords(next.Passwords())
	})

	err := e.ReadUsers()
	if err == nil && e.Users.Ignores(e.Settings.Get().RequirePass) {
		e.Logger.Warn(acl.PasswordIgnored)
	}
	return err
}

// ReadUsers replaces the users by those of the settings or the ACL file, or changes nothing.
func (e *Engine) ReadUsers() error {
	return e.Users.Load(acl.SourcesOf(&e.Settings.Get().Common))
}

// Authenticated reports whether the client may run commands.
func (cl *Client) Authenticated() bool { return cl.authenticated || cl.engine.Users.Open() }

// Authenticate logs the client in as a user.
func (c *AdminCall) Authenticate(name, password []byte) error {
	user := c.engine.Users.Get(string(name))
	if user == nil || !user.Rules().Admits(password) {
		c.logDenial(acl.DeniedAuth, string(c.Args[0]), string(name))
		return resp.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.client.authenticated = true
	c.client.Update(func(p *Profile) { p.User = user })
	return nil
}

// A Denial says that ACL forbids a command. Its text has no code, and names no key or channel.
type Denial struct {
	Reason acl.Reason
	User   string
	// Object is the command, database, key or channel.
	Object string
}

func (d *Denial) Error() string {
	switch d.Reason {
	case acl.DeniedCommand:
		return d.Verbose()
	case acl.DeniedDatabase:
		return "No permissions to access database"
	}
	return fmt.Sprintf("No permissions to access a %v", d.Reason)
}

// Verbose names the user and the object.
func (d *Denial) Verbose() string {
	if d.Reason == acl.DeniedDatabase {
		return fmt.Sprintf("User %s has no permissions to access database %s", d.User, d.Object)
	}
	verb := "access"
	if d.Reason == acl.DeniedCommand {
		verb = "run"
	}
	return fmt.Sprintf("User %s has no permissions to %s the '%s' %v", d.User, verb, d.Object, d.Reason)
}

// Check returns what forbids a user a command of the right arity, or nil. It logs nothing.
func (cl *Client) Check(user *acl.User, spec *Spec, args [][]byte) *Denial {
	rules := user.Rules()
	if rules.Unrestricted {
		return nil
	}
	switch reason, index := rules.Check(cl.describeRequest(rules, spec, args)); reason {
	case 0:
		if inner, args := cl.engine.Table.Unwrap(spec, args); inner != nil {
			return cl.Check(user, inner, args)
		}
		return nil
	case acl.DeniedCommand:
		return &Denial{reason, user.Name, spec.fullName}
	default:
		return &Denial{reason, user.Name, string(args[index])}
	}
}

// authorize is Check for the client's own user, and records a denial in ACL LOG.
func (c *Call) authorize(spec *Spec, args [][]byte) *Denial {
	if c.Replayed() {
		return nil
	}
	denial := c.client.Check(c.client.profile.User, spec, args)
	if denial != nil {
		c.logDenial(denial.Reason, denial.Object, denial.User)
	}
	return denial
}

// ReadsAllKeys reports whether the running command may read keys that it does not declare.
func (c *Call) ReadsAllKeys() bool {
	if c.Replayed() {
		return true
	}
	rules := c.client.profile.User.Rules()
	return rules.ReadsAllKeys(c.client.describeRequest(rules, c.Spec, c.Args))
}

// authorize returns the reply to a top-level command that ACL forbids.
func (cl *Client) authorize() error {
	if denial := cl.call.authorize(cl.call.Spec, cl.call.Args); denial != nil {
		return resp.Errorf("NOPERM %v", denial)
	}
	return nil
}

func (cl *Client) describeRequest(rules *acl.Rules, spec *Spec, args [][]byte) *acl.Request {
	r, channels := &cl.request, spec.Channels
	*r = acl.Request{Command: spec.number, Args: args, Public: spec.Flags.Has(NoAuth), Keys: reuse(r.Keys), Patterns: channels.Patterns, Databases: r.Databases[:0]}
	if rules.LimitsDatabases {
		r.Databases = cl.usedDatabases(spec, args, r.Databases)
	}
	r.FirstChannel, r.EndChannel = channels.Among(len(args))
	found, wellFormed := spec.KeyArgs(args, reuse(cl.batch.found))
	cl.batch.found = found
	for _, key := range found {
		use := acl.KeyUse{Index: key.Index}
		if key.Flags&Access != 0 {
			use.Needs |= acl.MayRead
		}
		if key.Flags&(Update|Insert|Delete) != 0 {
			use.Needs |= acl.MayWrite
		}
		// A malformed command fails before it touches a key.
		if wellFormed && key.Flags&NotKey == 0 {
			r.Keys = append(r.Keys, use)
		}
	}
	return r
}

// usedDatabases appends to found all that a command reaches.
func (cl *Client) usedDatabases(spec *Spec, args [][]byte, found []acl.DatabaseUse) []acl.DatabaseUse {
	found = cl.engine.namedDatabases(spec, args, found)
	switch name := spec.fullName; {
	case name == "flushall" || name == "cluster|flushslot":
		for db := range cl.engine.Data.Databases() {
			found = append(found, acl.DatabaseUse{DB: db})
		}
	case name == "swapdb":
	case spec.Categories&(acl.Keyspace|acl.Read|acl.Write) != 0 || spec.Flags.Has(Scripting),
		name == "watch", name == "cluster|getkeysinslot", name == "cluster|countkeysinslot":
		found = append(found, acl.DatabaseUse{DB: cl.nextDB()})
	}
	return found
}

// A selection is the database that is selected after the first commands of a transaction's queue.
type selection struct{ db, after int }

// nextDB returns the database in which the command that is being checked will run.
func (cl *Client) nextDB() int {
	t := &cl.transaction
	if !cl.profile.InMulti || cl.call.Spec.Flags.Has(Immediate) || cl.call.nested {
		return cl.profile.DB
	}
	for s := &t.selection; s.after < len(t.queue); s.after++ {
		s.db = cl.engine.selectedAfter(cl.engine.Table.Resolve(t.queue[s.after]), t.queue[s.after], s.db)
	}
	return t.selection.db
}

func (c *Call) logDenial(reason acl.Reason, object, user string) {
	context := "toplevel"
	if c.script != nil {
		context = "lua"
	} else if c.client.profile.InMulti {
		context = "multi"
	}
	c.engine.AccessLog.Add(acl.Denial{Reason: reason, Context: context, Object: object, User: user},
		c.client.Describe(c.client), c.engine.Settings.Get().ACLLogMaxLen)
}

// EnforceUsers disconnects the clients whose user is gone, or may no longer have their subscriptions.
func (c *AdminCall) EnforceUsers() { c.engine.enforceUsers(c.Disconnect) }

// ChangeUsers runs a change that another goroutine puts into effect. If that locks the caller out, it still gets its reply.
func (c *AdminCall) ChangeUsers(change func() error) error {
	c.client.changesUsers.Store(true)
	defer c.EnforceUsers()
	defer c.client.changesUsers.Store(false)
	return change()
}

// EnforceUsers is AdminCall.EnforceUsers for a change that no client of this node made.
func (e *Engine) EnforceUsers() {
	e.enforceUsers(func(client *Client) {
		if !client.changesUsers.Load() {
			client.Conn.Close()
		}
	})
}

func (e *Engine) enforceUsers(disconnect func(*Client)) {
	for _, client := range e.Clients() {
		user := client.Profile().User
		forbidden := func(kind pubsub.Kind) bool {
			return slices.ContainsFunc(client.Subscriber.Names(kind), func(name string) bool {
				return !user.Rules().MaySubscribe([]byte(name), kind == pubsub.Pattern)
			})
		}
		if user.Deleted() || client.Subscriber.Active() && slices.ContainsFunc(pubsub.Kinds, forbidden) {
			disconnect(client)
		}
	}
}
