package admin

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/engine/command"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/hello"
)

const (
	handshakeFlags = noScript | anyTime | fast | dispatch.NoAuth | allowBusy
	// farewellFlags is for the commands that work in every mode of a connection.
	farewellFlags = handshakeFlags | whileSubscribed | dispatch.Immediate
)

var connectionFamily = Family{Group: "connection", Category: acl.Connection, Commands: []Spec{
	{Name: "ping", Arity: -1, Flags: fast | whileSubscribed | dispatch.Replayable, RunAdmin: ping, Tips: dispatch.OnAllShards,
		Syntax: "[message]", Summary: "Returns PONG, or the message."},
	{Name: "echo", Arity: 2, Flags: anyTime | fast, RunAdmin: echo,
		Syntax: "message", Summary: "Returns the message."},
	{Name: "select", Arity: 2, Flags: anyTime | fast | allowBusy | dispatch.Replayable, RunAdmin: selectDB,
		Syntax: "db", Summary: "Changes the connection's database."},
	{Name: "auth", Arity: -2, Flags: handshakeFlags, RunAdmin: auth, Secret: secretFrom(1),
		Syntax: "[username] password", Summary: "Logs in."},
	{Name: "hello", Arity: -1, Flags: handshakeFlags, RunAdmin: greet, Secret: secretAfter("AUTH", 2),
		Syntax: "[version [AUTH username password] [SETNAME name]]", Summary: "Chooses the protocol and describes the server."},
	{Name: "reset", Arity: 1, Flags: farewellFlags, RunAdmin: reset,
		Summary: "Makes the connection as good as new."},
	{Name: "quit", Arity: -1, Flags: farewellFlags, RunAdmin: quit,
		Summary: "Closes the connection."},
}}

func ping(c *Call) error {
	switch {
	case len(c.Args) > 2:
		return c.Spec.WrongArity()
	case !c.Replayed() && !c.Reply.RESP3 && c.Client.Subscriber.Active():
		c.Reply.ArrayOf("pong", bytes.Join(c.Args[1:], nil))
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
	db, err := command.ParseDB(c.Call, c.Args[1])
	if err != nil {
		return err
	}
	c.Client.Update(func(p *dispatch.Profile) { p.DB = db })
	c.Reply.OK()
	return nil
}

func auth(c *Call) error {
	login, err := hello.ParseAuth(c.Args[1:], c.Engine.Users)
	if err != nil {
		return err
	}
	c.Reply.OK()
	return c.Authenticate(login.User, login.Password)
}

func greet(c *Call) error {
	asked, err := hello.Parse(c.Args[1:], c.Reply.RESP3)
	if err == nil && asked.Login != nil {
		err = c.Authenticate(asked.Login.User, asked.Login.Password)
	}
	switch {
	case err != nil:
		return err
	case !c.Client.Authenticated():
		return hello.ErrNeedsLogin
	case asked.Name != nil:
		c.Client.Update(func(p *dispatch.Profile) { p.Name = string(asked.Name) })
	}
	c.Client.SetRESP3(asked.RESP3)
	role := "master"
	if c.State().Role != dispatch.Master && !c.Proxied() {
		role = "replica"
	}
	fields := []any{"server", "redis", "version", version.Redis, "proto", asked.Protocol(),
		"id", c.Client.Conn.ID(), "mode", modeOf(c), "role", role, "modules", []string{}}
	if zone := c.Settings().AvailabilityZone; zone != "" {
		fields = append(fields, "availability_zone", zone)
	}
	c.Reply.MapOf(fields...)
	return nil
}

func modeOf(c *Call) string {
	if c.ShowsCluster() {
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
	c.Client.Quit()
	c.Reply.OK()
	return nil
}
