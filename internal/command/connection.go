package command

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/acl"
	"github.com/holdfast-kv/holdfast/internal/daemon"
	"github.com/holdfast-kv/holdfast/internal/dispatch"
	"github.com/holdfast-kv/holdfast/internal/number"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

const (
	handshakeFlags = noScript | anyTime | fast | dispatch.NoAuth | allowBusy
	// farewellFlags is for the commands that work in every mode of a connection.
	farewellFlags = handshakeFlags | whileSubscribed | dispatch.Immediate
)

var connectionFamily = Family{Group: "connection", Category: acl.Connection, Commands: []Spec{
	{Name: "ping", Arity: -1, Flags: fast | whileSubscribed | dispatch.Replayable, Run: ping, Tips: onAllShards,
		Syntax: "[message]", Summary: "Returns PONG, or the message."},
	{Name: "echo", Arity: 2, Flags: anyTime | fast, Run: echo,
		Syntax: "message", Summary: "Returns the message."},
	{Name: "select", Arity: 2, Flags: anyTime | fast | allowBusy | dispatch.Replayable, Run: selectDB,
		Syntax: "db", Summary: "Changes the connection's database."},
	{Name: "auth", Arity: -2, Flags: handshakeFlags, Run: auth, Secret: secretFrom(1),
		Syntax: "[username] password", Summary: "Logs in."},
	{Name: "hello", Arity: -1, Flags: handshakeFlags, Run: hello, Secret: secretAfter("AUTH", 2),
		Syntax: "[version [AUTH username password] [SETNAME name]]", Summary: "Chooses the protocol and describes the server."},
	{Name: "reset", Arity: 1, Flags: farewellFlags, Run: reset,
		Summary: "Makes the connection as good as new."},
	{Name: "quit", Arity: -1, Flags: farewellFlags, Run: quit,
		Summary: "Closes the connection."},
}}

func ping(c *Call) error {
	switch {
	case len(c.Args) > 2:
		return c.Spec.WrongArity()
	case !c.FromMaster() && !c.Reply.RESP3 && c.Client.Subscriber.Active():
		replyArray(c.Reply, "pong", bytes.Join(c.Args[1:], nil))
	case len(c.Args) == 2:
		c.Reply.Bulk(c.Args[1])
	default:
		c.Reply.Status("PONG")
	}
	return nil
}

func echo(c *Call) error {
	c.Reply.Bulk(c.Args[1])
	return nil
}

func selectDB(c *Call) error {
	db, err := parseDB(c, c.Args[1])
	if db != 0 && c.Settings().ClusterEnabled {
		return resp.Error("ERR SELECT is not allowed in cluster mode")
	}
	if err != nil {
		return err
	}
	c.Client.Update(func(p *dispatch.Profile) { p.DB = db })
	c.Reply.OK()
	return nil
}

func auth(c *Call) error {
	if len(c.Args) > 3 {
		return errSyntax
	}
	user, password := []byte(acl.DefaultUser), c.Args[len(c.Args)-1]
	if len(c.Args) == 3 {
		user = c.Args[1]
	} else if !c.Engine.Users.DefaultHasPassword() {
		return resp.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	c.Reply.OK()
	return c.Authenticate(user, password)
}

func hello(c *Call) error {
	resp3 := c.Reply.RESP3
	if len(c.Args) > 1 {
		version, ok := number.ParseInt(c.Args[1])
		if !ok {
			return resp.Error("ERR Protocol version is not an integer or out of range")
		}
		if resp3 = version == 3; version != 2 && version != 3 {
			return resp.Error("NOPROTO unsupported protocol version")
		}
	}
	if err := applyHelloOptions(c, c.Args[min(2, len(c.Args)):]); err != nil {
		return err
	}
	c.Client.Conn.SetRESP3(resp3)
	role := "master"
	if c.State().Role != dispatch.Master {
		role = "replica"
	}
	replyMap(c.Reply, "server", "redis", "version", daemon.RedisVersion, "proto", protocolVersion(resp3),
		"id", c.Client.Conn.ID(), "mode", modeOf(c), "role", role, "modules", []string{})
	return nil
}

func applyHelloOptions(c *Call, args [][]byte) (err error) {
	var user, password, name []byte
	for rest := (options{args}); rest.more() && err == nil; {
		switch {
		case rest.with("AUTH", 2):
			user, password = rest.next(), rest.next()
		case rest.with("SETNAME", 1):
			name = rest.next()
			err = checkPrintable(name, "Client names")
		default:
			err = resp.Errorf("ERR Syntax error in HELLO option '%s'", rest.next())
		}
	}
	if err == nil && user != nil {
		err = c.Authenticate(user, password)
	}
	switch {
	case err != nil:
		return err
	case !c.Client.Authenticated():
		return resp.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP " +
			"protocol version at the same time")
	case name != nil:
		c.Client.Update(func(p *dispatch.Profile) { p.Name = string(name) })
	}
	return nil
}

func protocolVersion(resp3 bool) int {
	if resp3 {
		return 3
	}
	return 2
}

func modeOf(c *Call) string {
	if c.Settings().ClusterEnabled {
		return "cluster"
	}
	return "standalone"
}

func reset(c *Call) error {
	c.Client.Reset()
	c.Reply.Status("RESET")
	return nil
}

func quit(c *Call) error {
	c.Client.Conn.CloseAfterReply()
	c.Reply.OK()
	return nil
}
