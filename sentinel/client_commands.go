package sentinel

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/hello"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

func clientSubcommands() []command {
	const filters = "<ID id [id ...] | TYPE type | USER name | ADDR address | LADDR address | SKIPME <YES|NO>>"
	keyless := refuse("a sentinel has no keys, and holds back no client")
	return []command{
		{name: "id", arity: 2, run: (*session).clientID, summary: "Returns the id of this connection."},
		{name: "getname", arity: 2, run: (*session).clientGetName, summary: "Returns the name of this connection."},
		{name: "setname", arity: 3, run: (*session).clientSetName, syntax: "name", summary: "Names this connection."},
		{name: "setinfo", arity: 4, run: (*session).clientSetInfo, syntax: "<LIB-NAME|LIB-VER> value", summary: "Records the client's library."},
		{name: "tracking", arity: -3, run: (*session).clientSwitch, syntax: "<ON|OFF> [option ...]", summary: "Succeeds. A sentinel has no keys to track."},
		{name: "info", arity: 2, run: (*session).clientInfo, summary: "Describes this connection."},
		{name: "list", arity: -2, categories: administrative, run: (*session).clientList, syntax: "[" + filters + " ...]", summary: "Describes connections."},
		{name: "kill", arity: -3, categories: administrative, run: (*session).clientKill, syntax: "[address] [" + filters + " ...]", summary: "Closes connections."},
		{name: "caching", arity: 3, run: keyless},
		{name: "getredir", arity: 2, run: (*session).clientGetRedirect, summary: "Returns -1, as nothing is tracked."},
		{name: "trackinginfo", arity: 2, run: (*session).clientTrackingInfo, summary: "Says that nothing is tracked."},
		{name: "no-evict", arity: 3, categories: administrative, run: (*session).clientSwitch, syntax: "<ON|OFF>", summary: "Succeeds. A sentinel evicts no client."},
		{name: "pause", arity: -3, categories: administrative, run: keyless},
		{name: "unpause", arity: 2, categories: administrative, run: keyless},
		{name: "unblock", arity: -3, categories: administrative, run: keyless},
		{name: "reply", arity: 3, run: refuse("a sentinel answers every command")},
	}
}

// A label is what other connections are shown of a session.
type label struct {
	name, library, libraryVersion, user string
	subscriber                          *pubsub.Subscriber
	// last is the full name of its latest command, and finished counts those that have run.
	last     string
	finished int64
}

func (s *session) setLabel(field *string, value string) {
	*field = value
	s.labels.Store(s.conn.ID(), s.label)
}

func (f *frontend) labelOf(conn *server.Conn) label {
	stored, _ := f.labels.Load(conn.ID())
	label, _ := stored.(label)
	label.user = cmp.Or(label.user, acl.DefaultUser)
	return label
}

// clientSwitch takes what changes nothing here. rueidis asks for tracking on every connection.
func (s *session) clientSwitch(args []string) error {
	if !strings.EqualFold(args[0], "on") && !strings.EqualFold(args[0], "off") {
		return errSyntax
	}
	s.reply.OK()
	return nil
}

func (s *session) clientGetRedirect([]string) error {
	s.reply.Int(-1)
	return nil
}

func (s *session) clientTrackingInfo([]string) error {
	s.reply.MapOf("flags", func() { s.reply.BulkSet([]string{"off"}) }, "redirect", -1, "prefixes", []string{})
	return nil
}

func (s *session) clientID([]string) error {
	s.reply.Int64(s.conn.ID())
	return nil
}

func (s *session) clientGetName([]string) error {
	if s.label.name == "" {
		s.reply.Null()
	} else {
		s.reply.BulkString(s.label.name)
	}
	return nil
}

func (s *session) clientSetName(args []string) error {
	if err := hello.CheckName([]byte(args[0])); err != nil {
		return err
	}
	s.setLabel(&s.label.name, args[0])
	s.reply.OK()
	return nil
}

func (s *session) clientSetInfo(args []string) error {
	field := map[string]*string{"lib-name": &s.label.library, "lib-ver": &s.label.libraryVersion}[strings.ToLower(args[0])]
	if field == nil {
		return resp.Errorf("ERR Unrecognized option '%s'", args[0])
	}
	if err := hello.CheckLabel([]byte(args[1]), args[0]); err != nil {
		return err
	}
	s.setLabel(field, args[1])
	s.reply.OK()
	return nil
}

func (s *session) clientInfo([]string) error { return s.describeClients(s.conn) }

func (s *session) clientList(args []string) error {
	conns, err := s.filterClients(args, false)
	if err != nil {
		return err
	}
	return s.describeClients(conns...)
}

func (s *session) clientKill(args []string) error {
	byAddress := len(args) == 1
	if byAddress {
		args = []string{"addr", args[0]}
	}
	conns, err := s.filterClients(args, !byAddress)
	switch {
	case err != nil:
		return err
	case !byAddress:
		s.reply.Int(len(conns))
	case len(conns) == 0:
		return resp.Error("ERR No such client")
	default:
		s.reply.OK()
	}
	for _, conn := range conns {
		if conn == s.conn {
			conn.CloseAfterReply()
		} else {
			conn.Close()
		}
	}
	return nil
}

// filterClients returns the connections that pass every filter.
func (s *session) filterClients(args []string, skipMe bool) ([]*server.Conn, error) {
	conns := s.server.Conns()
	keep := func(passes func(*server.Conn) bool) {
		conns = slices.DeleteFunc(conns, func(conn *server.Conn) bool { return !passes(conn) })
	}
	for len(args) > 0 {
		if len(args) == 1 {
			return nil, errSyntax
		}
		filter, value, rest := strings.ToLower(args[0]), args[1], args[2:]
		switch keyword := strings.ToLower(value); {
		case filter == "id":
			ids := map[int64]bool{}
			for rest = args[1:]; len(rest) > 0; rest = rest[1:] {
				id, err := strconv.ParseInt(rest[0], 10, 64)
				if err != nil {
					break
				}
				ids[id] = true
			}
			if len(ids) == 0 {
				return nil, errSyntax
			}
			keep(func(conn *server.Conn) bool { return ids[conn.ID()] })
		case filter == "type" && !slices.Contains([]string{"normal", "pubsub", "master", "primary", "replica", "slave"}, keyword):
			return nil, resp.Errorf("ERR Unknown client type '%.128s'", value)
		case filter == "type":
			keep(func(conn *server.Conn) bool { return keyword == typeOf(conn) })
		case filter == "user" && s.users.Get(value) == nil:
			return nil, resp.Errorf("ERR No such user '%.128s'", value)
		case filter == "user":
			keep(func(conn *server.Conn) bool { return s.labelOf(conn).user == value })
		case filter == "addr":
			keep(func(conn *server.Conn) bool { return conn.RemoteAddr().String() == value })
		case filter == "laddr":
			keep(func(conn *server.Conn) bool { return conn.LocalAddr().String() == value })
		case filter == "skipme" && (keyword == "yes" || keyword == "no"):
			skipMe = keyword == "yes"
		default:
			return nil, errSyntax
		}
		args = rest
	}
	keep(func(conn *server.Conn) bool { return !skipMe || conn != s.conn })
	return conns, nil
}

func typeOf(conn *server.Conn) string {
	if conn.Class() == server.PubSub {
		return "pubsub"
	}
	return "normal"
}

func (s *session) describeClients(conns ...*server.Conn) error {
	var text strings.Builder
	for _, conn := range conns {
		label, info, flags, protocol := s.labelOf(conn), conn.Info(), "", 2
		var channels, patterns int
		if label.subscriber != nil {
			channels, patterns = label.subscriber.Count(pubsub.Channel), label.subscriber.Count(pubsub.Pattern)
		}
		if conn.Class() == server.PubSub {
			flags += "P"
		}
		if conn.UnixPath() != "" {
			flags += "U"
		}
		if info.RESP3 {
			protocol = 3
		}
		fmt.Fprintf(&text, "id=%d addr=%s laddr=%s fd=%d name=%s age=%.0f idle=%.0f flags=%s db=0 sub=%d psub=%d ssub=0 multi=-1 watch=0 "+
			"qbuf=%d qbuf-free=%d multi-mem=0 omem=%d tot-mem=%d cmd=%s user=%s redir=-1 resp=%d lib-name=%s lib-ver=%s tot-net-in=%d tot-net-out=%d tot-cmds=%d\n",
			conn.ID(), conn.RemoteAddr(), conn.LocalAddr(), info.Descriptor, label.name, info.Age.Seconds(), info.Idle.Seconds(), cmp.Or(flags, "N"),
			channels, patterns, info.InputBytes, max(info.InputCapacity-info.InputBytes, 0), info.OutputBytes, info.InputCapacity+info.OutputBytes+info.ReplyCapacity,
			cmp.Or(label.last, "NULL"), label.user, protocol, label.library, label.libraryVersion, info.BytesIn, info.BytesOut, label.finished)
	}
	s.reply.Verbatim("txt", text.String())
	return nil
}
