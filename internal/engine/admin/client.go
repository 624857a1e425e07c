package admin

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/hello"
)

const (
	clientFlags = noScript | anyTime
	// ownFlags is for the subcommands that concern only the caller.
	ownFlags = clientFlags | allowBusy
)

var clientFamily = Family{Group: "connection", Category: acl.Connection, Commands: []Spec{
	{Name: "client", Arity: -2, Summary: "Manages connections.", Subcommands: []Spec{
		{Name: "id", Arity: 2, Flags: ownFlags, RunAdmin: clientID,
			Summary: "Returns the connection's id."},
		{Name: "getname", Arity: 2, Flags: ownFlags, RunAdmin: clientGetName,
			Summary: "Returns the connection's name."},
		{Name: "setname", Arity: 3, Flags: ownFlags, RunAdmin: clientSetName, Tips: dispatch.OnAllNodes,
			Syntax: "name", Summary: "Names the connection."},
		{Name: "setinfo", Arity: 4, Flags: ownFlags, RunAdmin: clientSetInfo, Tips: dispatch.OnAllNodes,
			Syntax: "LIB-NAME name | LIB-VER version", Summary: "Records the client's library."},
		{Name: "capa", Arity: -3, Flags: ownFlags, RunAdmin: clientCapa,
			Syntax:  "capability [capability ...]",
			Summary: "With `redirect`, makes a replica outside a cluster answer `-REDIRECT host:port` to writes, and without READONLY to reads."},
		{Name: "reply", Arity: 3, Flags: ownFlags | dispatch.NoMulti, RunAdmin: clientReply,
			Syntax: "ON | OFF | SKIP", Summary: "Turns replies on or off."},
		{Name: "no-evict", Arity: 3, Flags: ownFlags | admin, RunAdmin: clientSwitch(func(p *dispatch.Profile) *bool { return &p.NoEvict }),
			Syntax: "ON | OFF", Summary: "Exempts the connection from `maxmemory-clients`."},
		{Name: "no-touch", Arity: 3, Flags: ownFlags, RunAdmin: clientSwitch(func(p *dispatch.Profile) *bool { return &p.NoTouch }),
			Syntax: "ON | OFF", Summary: "Keeps the connection's commands from resetting idle times."},
		{Name: "import-source", Arity: 3, Flags: clientFlags, RunAdmin: clientImportSource,
			Syntax: "ON | OFF", Summary: "In `import-mode`, lets the connection read and change what has expired."},
		{Name: "info", Arity: 2, Flags: clientFlags, RunAdmin: clientInfo, Tips: dispatch.Nondeterministic,
			Summary: "Describes the connection."},
		{Name: "list", Arity: -2, Flags: clientFlags | admin, RunAdmin: clientList, Tips: dispatch.Nondeterministic,
			Syntax: clientFilterSyntax, Summary: "Describes the connections that pass all the filters.",
			Differs: "The link to a master, and those within a shard, are no connections. `capa` is shown only if there is one."},
		{Name: "kill", Arity: -3, Flags: clientFlags | admin, RunAdmin: clientKill,
			Syntax: "address | " + clientFilterSyntax, Summary: "Closes the connections that pass all the filters."},
		{Name: "unblock", Arity: -3, Flags: clientFlags | admin, RunAdmin: clientUnblock,
			Syntax: "id [TIMEOUT | ERROR]", Summary: "Ends another connection's blocking command."},
		{Name: "pause", Arity: -3, Flags: clientFlags | admin | allKeys, RunAdmin: clientPause,
			Syntax: "milliseconds [WRITE | ALL]", Summary: "Holds writes, or all commands, for a while."},
		{Name: "unpause", Arity: 2, Flags: clientFlags | admin, RunAdmin: clientUnpause,
			Summary: "Ends a pause."},
	}},
}}

func clientID(c *Call) error {
	c.Reply.Int64(c.Client.Conn.ID())
	return nil
}

func clientGetName(c *Call) error {
	if name := c.Client.Profile().Name; name != "" {
		c.Reply.BulkString(name)
	} else {
		c.Reply.Null()
	}
	return nil
}

func clientSetName(c *Call) error {
	if err := hello.CheckName(c.Args[2]); err != nil {
		return err
	}
	c.Client.Update(func(p *dispatch.Profile) { p.Name = string(c.Args[2]) })
	c.Reply.OK()
	return nil
}

func clientSetInfo(c *Call) error {
	attribute, text := c.Args[2], c.Args[3]
	if !parse.Is(attribute, "LIB-NAME") && !parse.Is(attribute, "LIB-VER") {
		return resp.Errorf("ERR Unrecognized option '%s'", attribute)
	}
	if err := hello.CheckLabel(text, string(attribute)); err != nil {
		return err
	}
	c.Client.Update(func(p *dispatch.Profile) {
		if parse.Is(attribute, "LIB-NAME") {
			p.Library = string(text)
		} else {
			p.LibraryVersion = string(text)
		}
	})
	c.Reply.OK()
	return nil
}

// clientCapa passes over what it does not know, so that newer clients can declare more.
func clientCapa(c *Call) error {
	if slices.ContainsFunc(c.Args[2:], func(arg []byte) bool { return parse.Is(arg, "REDIRECT") }) {
		c.Client.Update(func(p *dispatch.Profile) { p.FollowsRedirects = true })
	}
	c.Reply.OK()
	return nil
}

func clientReply(c *Call) error {
	switch mode := c.Args[2]; {
	case parse.Is(mode, "ON"):
		c.Client.Replies = dispatch.RepliesOn
		c.Reply.OK()
	case parse.Is(mode, "OFF"):
		c.Client.Replies = dispatch.RepliesOff
	case !parse.Is(mode, "SKIP"):
		return parse.ErrSyntax
	case c.Client.Replies != dispatch.RepliesOff:
		c.Client.Replies = dispatch.SkipNext
	}
	return nil
}

func clientSwitch(field func(*dispatch.Profile) *bool) func(*Call) error {
	return func(c *Call) error {
		on := parse.Is(c.Args[2], "ON")
		if !on && !parse.Is(c.Args[2], "OFF") {
			return parse.ErrSyntax
		}
		c.Client.Update(func(p *dispatch.Profile) { *field(p) = on })
		c.Reply.OK()
		return nil
	}
}

func clientImportSource(c *Call) error {
	if !c.Settings().ImportMode && !parse.Is(c.Args[2], "OFF") {
		return resp.Error("ERR Server is not in import mode")
	}
	return clientSwitch(func(p *dispatch.Profile) *bool { return &p.ImportSource })(c)
}

func clientUnblock(c *Call) error {
	cause := context.DeadlineExceeded
	switch {
	case len(c.Args) > 4:
		return c.UnknownSubcommand()
	case len(c.Args) == 3 || parse.Is(c.Args[3], "TIMEOUT"):
	case parse.Is(c.Args[3], "ERROR"):
		cause = resp.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
	default:
		return resp.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	client := c.Engine.Client(id)
	c.Reply.Flag(client != nil && c.Unblock(client, cause))
	return nil
}

func clientPause(c *Call) error {
	all := len(c.Args) == 3 || parse.Is(c.Args[3], "ALL")
	if len(c.Args) > 4 {
		return c.UnknownSubcommand()
	}
	if !all && !parse.Is(c.Args[3], "WRITE") {
		return resp.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	length, err := parse.Milliseconds(c.Now(), c.Args[2])
	if err != nil {
		return err
	}
	c.Engine.Pause(time.Now().Add(length), all)
	c.Reply.OK()
	return nil
}

func clientUnpause(c *Call) error {
	c.Engine.Unpause()
	c.Reply.OK()
	return nil
}
