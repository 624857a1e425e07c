package sentinel

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// A frontend is what the sentinel's clients share.
type frontend struct {
	settings *config.Live[config.Sentinel]
	server   *server.Server
	// hub and tlsHub carry the same events, each with the ports of its kind of client.
	hub, tlsHub *pubsub.Hub
	users       *acl.Users
	stored      *storedUsers
	// commands is keyed by the names that clients use. catalog has the disabled ones too.
	commands map[string]*command
	catalog  []acl.Command
	quorum   *quorum
	watchers *watchers
	lookout  *lookout
	started  time.Time
	shutdown context.CancelFunc
	// labels maps the id of each connection to its label, for CLIENT LIST.
	labels sync.Map
	counts counts
}

// counts are for INFO.
type counts struct {
	commands, errors                             atomic.Int64
	deniedLogins, deniedCommands, deniedChannels atomic.Int64
}

// A session is one client's connection.
type session struct {
	*frontend
	conn       *server.Conn
	reply      *resp.Writer
	subscriber *pubsub.Subscriber
	label      label
	// user is nil until the client has logged in.
	user *acl.User
}

func (f *frontend) open(conn *server.Conn) server.Handler {
	hub := f.hub
	if conn.IsTLS() {
		hub = f.tlsHub
	}
	s := &session{frontend: f, conn: conn, reply: &conn.Reply, subscriber: hub.NewSubscriber(conn)}
	s.label.subscriber = s.subscriber
	if user := f.users.Certified(conn.CertifiedNames()); user != nil {
		s.become(user)
	} else if f.users.Open() {
		s.become(f.users.Default())
	}
	return s
}

func (s *session) Authenticated() bool { return s.user != nil }

func (s *session) Close() {
	s.subscriber.Close()
	s.labels.Delete(s.conn.ID())
}

// A command is a command or a subcommand of a sentinel.
type command struct {
	// fullName is set by commandTable.
	name, fullName string
	// arity counts all words. A negative one is a minimum.
	arity int
	// run gets the words after the name.
	run         func(s *session, args []string) error
	subcommands []command
	// categories of a subcommand add to those of its container.
	categories acl.Category
	// A command without a summary is refused, or is another name for one that has it. HELP leaves it out.
	syntax, summary             string
	beforeAuth, whileSubscribed bool
}

const (
	administrative = acl.Admin | acl.Slow | acl.Dangerous
	errSyntax      = resp.Error("ERR syntax error")
)

func commandTable() []command {
	table := append(connectionCommands(),
		command{name: "sentinel", arity: -2, categories: administrative, subcommands: sentinelSubcommands(), summary: "Concerns masters and the quorum."},
		command{name: "acl", arity: -2, categories: acl.Slow, subcommands: aclSubcommands(), summary: "Concerns this sentinel's users."},
		command{name: "info", arity: -1, categories: acl.Slow | acl.Dangerous, run: (*session).info, syntax: "[section ...]", summary: "Returns facts and statistics."},
		command{name: "role", arity: 1, categories: acl.Admin | acl.Fast | acl.Dangerous, run: (*session).role, summary: "Returns the names of the masters."},
	)
	for i := range table {
		c := &table[i]
		if c.fullName = c.name; c.subcommands != nil {
			c.subcommands = append(c.subcommands, command{name: "help", arity: 2, run: c.help, summary: "Prints this help."})
		}
		for _, sub := range c.children() {
			sub.fullName, sub.categories = c.name+"|"+sub.name, c.categories|sub.categories
		}
	}
	return table
}

// offerCommands applies rename-command.
func (f *frontend) offerCommands() error {
	f.commands = map[string]*command{}
	for _, c := range commandTable() {
		f.commands[c.name] = &c
	}
	return config.Rename(f.commands, f.settings.Get().Renames)
}

// command returns the one that clients call by a name, or nil.
func (f *frontend) command(name string) *command { return f.commands[config.CommandName(name)] }

func lookUp(table []command, name string) *command {
	for i := range table {
		if strings.EqualFold(table[i].name, name) {
			return &table[i]
		}
	}
	return nil
}

func (c *command) accepts(words int) bool {
	return words == c.arity || c.arity < 0 && words >= -c.arity
}

func (s *session) Run(request resp.Command) {
	words := make([]string, len(request.Args))
	for i, arg := range request.Args {
		words[i] = string(arg)
	}
	if err := s.dispatch(words); err != nil {
		s.counts.errors.Add(1)
		s.reply.Error(err)
	}
}

func (s *session) dispatch(words []string) error {
	c, args := s.command(words[0]), words[1:]
	switch {
	case c == nil:
		return unknownCommand(words)
	case !c.accepts(len(words)):
		return wrongArity(c.name)
	case s.user == nil && !c.beforeAuth:
		return resp.Error("NOAUTH Authentication required.")
	case s.subscribedInRESP2() && !c.whileSubscribed:
		return resp.Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", c.name)
	}
	if c.subcommands != nil && len(args) > 0 {
		if c, args = lookUp(c.subcommands, args[0]), args[1:]; c == nil {
			return resp.Errorf("ERR unknown subcommand '%.128s'. Try %s HELP.", words[1], strings.ToUpper(words[0]))
		}
		if !c.accepts(len(words)) {
			return wrongArity(c.fullName)
		}
	}
	if !c.beforeAuth && c.name != "help" {
		if err := s.authorize(c.fullName, words); err != nil {
			return err
		}
	}
	s.setLabel(&s.label.last, c.fullName)
	err := c.run(s, args)
	s.counts.commands.Add(1)
	s.label.finished++
	s.labels.Store(s.conn.ID(), s.label)
	return err
}

func (s *session) subscribedInRESP2() bool { return s.subscriber.Active() && !s.reply.RESP3 }

func (c *command) help(s *session, _ []string) error {
	lines := []string{strings.ToUpper(c.name) + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"}
	for _, sub := range c.subcommands {
		if sub.summary != "" {
			lines = append(lines, strings.TrimSpace(strings.ToUpper(sub.name)+" "+sub.syntax), "    "+sub.summary)
		}
	}
	s.reply.Array(len(lines))
	for _, line := range lines {
		s.reply.Status(line)
	}
	return nil
}

func wrongArity(name string) error {
	return resp.Errorf("ERR wrong number of arguments for '%s' command", name)
}

func unknownCommand(words []string) error {
	var args strings.Builder
	for _, word := range words[1:] {
		if args.Len() < 128 {
			fmt.Fprintf(&args, "'%.*s' ", 128-args.Len(), word)
		}
	}
	return resp.Errorf("ERR unknown command '%.128s', with args beginning with: %s", words[0], &args)
}
