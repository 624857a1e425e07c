package sentinel

import (
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/version"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/hello"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
)

func connectionCommands() []command {
	const subscribing = acl.Slow | acl.PubSub
	return []command{
		{name: "ping", arity: -1, categories: acl.Fast | acl.Connection, run: (*session).ping, whileSubscribed: true,
			syntax: "[message]", summary: "Answers PONG, or the message."},
		{name: "hello", arity: -1, categories: acl.Fast | acl.Connection, run: (*session).hello, beforeAuth: true,
			syntax: "[protocol [AUTH user password] [SETNAME name]]", summary: "Chooses the protocol, and describes the sentinel."},
		{name: "auth", arity: -2, categories: acl.Fast | acl.Connection, run: (*session).auth, beforeAuth: true,
			syntax: "[user] password", summary: "Logs in."},
		{name: "quit", arity: -1, categories: acl.Fast | acl.Connection, run: (*session).quit, beforeAuth: true, whileSubscribed: true,
			summary: "Closes the connection."},
		{name: "shutdown", arity: -1, categories: administrative, run: (*session).stop, summary: "Stops the sentinel."},
		{name: "command", arity: -1, categories: acl.Slow | acl.Connection, run: (*session).commandInfo, subcommands: commandSubcommands(),
			summary: "Describes all commands."},
		{name: "subscribe", arity: -2, categories: subscribing, run: subscribe(pubsub.Channel), whileSubscribed: true,
			syntax: "event [event ...]", summary: "Listens for events."},
		{name: "psubscribe", arity: -2, categories: subscribing, run: subscribe(pubsub.Pattern), whileSubscribed: true,
			syntax: "pattern [pattern ...]", summary: "Listens for the events that match patterns."},
		{name: "unsubscribe", arity: -1, categories: subscribing, run: unsubscribe(pubsub.Channel), whileSubscribed: true,
			syntax: "[event ...]", summary: "Stops listening for events."},
		{name: "punsubscribe", arity: -1, categories: subscribing, run: unsubscribe(pubsub.Pattern), whileSubscribed: true,
			syntax: "[pattern ...]", summary: "Stops listening for patterns."},
		{name: "publish", arity: 3, categories: acl.Fast | acl.PubSub, run: refuse("Holdfast sentinels find each other by their setting sentinels, and take no hello messages")},
		{name: "client", arity: -2, categories: acl.Slow | acl.Connection, subcommands: clientSubcommands(), summary: "Concerns connections."},
	}
}

func (s *session) ping(args []string) error {
	switch {
	case len(args) > 1:
		return wrongArity("ping")
	case s.subscribedInRESP2():
		s.reply.BulkStrings("pong", strings.Join(args, ""))
	case len(args) == 1:
		s.reply.BulkString(args[0])
	default:
		s.reply.Status("PONG")
	}
	return nil
}

func (s *session) quit([]string) error {
	s.reply.OK()
	s.conn.CloseAfterReply()
	return nil
}

// stop ignores SHUTDOWN's options, which are all about data.
func (s *session) stop([]string) error {
	s.conn.CloseAfterReply()
	s.shutdown()
	return nil
}

func (s *session) auth(args []string) error {
	login, err := hello.ParseAuth(asBytes(args), s.users)
	if err == nil {
		err = s.logIn(login)
	}
	return s.okUnless(err)
}

func (s *session) hello(args []string) error {
	asked, err := hello.Parse(asBytes(args), s.reply.RESP3)
	if err == nil && asked.Login != nil {
		err = s.logIn(*asked.Login)
	}
	switch {
	case err != nil:
		return err
	case s.user == nil:
		return hello.ErrNeedsLogin
	case asked.Name != nil:
		s.setLabel(&s.label.name, string(asked.Name))
	}
	s.conn.SetRESP3(asked.RESP3)
	s.conn.TakePushes() // They are in the old protocol.
	s.reply.Map(6)
	for _, word := range []string{"server", "redis", "version", version.Redis, "proto"} {
		s.reply.BulkString(word)
	}
	s.reply.Int(asked.Protocol())
	s.reply.BulkString("id")
	s.reply.Int64(s.conn.ID())
	for _, word := range []string{"mode", "sentinel", "modules"} {
		s.reply.BulkString(word)
	}
	s.reply.Array(0)
	return nil
}

func (s *session) okUnless(err error) error {
	if err == nil {
		s.reply.OK()
	}
	return err
}

func asBytes(words []string) [][]byte {
	names := make([][]byte, len(words))
	for i, word := range words {
		names[i] = []byte(word)
	}
	return names
}

func subscribe(kind pubsub.Kind) func(*session, []string) error {
	return func(s *session, args []string) error {
		s.subscriber.Subscribe(s.reply, kind, asBytes(args))
		return nil
	}
}

func unsubscribe(kind pubsub.Kind) func(*session, []string) error {
	return func(s *session, args []string) error {
		s.subscriber.Unsubscribe(s.reply, kind, asBytes(args), false)
		return nil
	}
}
