package sentinel

import (
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/syntax"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

func commandSubcommands() []command {
	return []command{
		{name: "info", arity: -2, run: (*session).commandInfo, syntax: "[name ...]", summary: "Describes commands."},
		{name: "docs", arity: -2, run: (*session).commandDocs, syntax: "[name ...]", summary: "Returns the summaries and arguments of commands."},
		{name: "count", arity: 2, run: (*session).commandCount, summary: "Counts the commands."},
		{name: "list", arity: -2, run: (*session).commandList, syntax: "[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]", summary: "Lists the names of commands."},
		{name: "getkeys", arity: -3, run: (*session).commandKeys},
		{name: "getkeysandflags", arity: -3, run: (*session).commandKeys},
	}
}

// offered returns the commands that are not disabled, by name.
func (s *session) offered() []*command {
	return slices.SortedFunc(maps.Values(s.commands), func(a, b *command) int { return strings.Compare(a.name, b.name) })
}

// namedCommands returns nil for each unknown name, and all commands for no name.
func (s *session) namedCommands(names []string) (commands []*command) {
	if len(names) == 0 {
		return s.offered()
	}
	for _, fullName := range names {
		name, sub, isSub := strings.Cut(fullName, "|")
		c := s.command(name)
		if c != nil && isSub {
			c = lookUp(c.subcommands, sub)
		}
		commands = append(commands, c)
	}
	return commands
}

func (c *command) children() (children []*command) {
	for i := range c.subcommands {
		children = append(children, &c.subcommands[i])
	}
	return children
}

func (c *command) flags() (flags []string) {
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"admin", c.categories&acl.Admin != 0}, {"pubsub", c.categories&acl.PubSub != 0}, {"fast", c.categories&acl.Fast != 0}, {"no_auth", c.beforeAuth},
	} {
		if flag.set {
			flags = append(flags, flag.name)
		}
	}
	return flags
}

func (s *session) commandInfo(names []string) error {
	s.describeCommands(s.namedCommands(names))
	return nil
}

// describeCommands leaves the places for keys and tips empty, as a sentinel's commands have none.
func (s *session) describeCommands(commands []*command) {
	none := func() { s.reply.Set(0) }
	s.reply.Array(len(commands))
	for _, c := range commands {
		if c == nil {
			s.reply.Null()
			continue
		}
		s.reply.ArrayOf(c.fullName, c.arity, func() { s.reply.StatusSet("", c.flags()) }, 0, 0, 0,
			func() { s.reply.StatusSet("@", c.categories.Names()) }, none, none, func() { s.describeCommands(c.children()) })
	}
}

func (s *session) commandDocs(names []string) error {
	s.documentCommands(slices.DeleteFunc(s.namedCommands(names), func(c *command) bool { return c == nil }))
	return nil
}

func (s *session) documentCommands(commands []*command) {
	s.reply.Map(len(commands))
	for _, c := range commands {
		pairs := []any{"group", c.group()}
		if c.summary != "" {
			pairs = append([]any{"summary", c.summary}, pairs...)
		}
		// A test reads every syntax, so none fails here.
		if arguments, _ := syntax.Parse(c.syntax); len(arguments) > 0 {
			pairs = append(pairs, "arguments", func() { syntax.Document(s.reply, arguments, 0) })
		}
		if c.subcommands != nil {
			pairs = append(pairs, "subcommands", func() { s.documentCommands(c.children()) })
		}
		s.reply.BulkString(c.fullName)
		s.reply.MapOf(pairs...)
	}
}

func (c *command) group() string {
	switch name, _, _ := strings.Cut(c.fullName, "|"); {
	case name == "sentinel":
		return name
	case c.categories&acl.PubSub != 0:
		return "pubsub"
	case c.categories&acl.Connection != 0 && name != "command":
		return "connection"
	}
	return "server"
}

func (s *session) commandCount([]string) error {
	s.reply.Int(len(s.commands))
	return nil
}

func (s *session) commandList(args []string) error {
	passes := func(*command) bool { return true }
	switch {
	case len(args) == 0:
	case len(args) != 3 || !strings.EqualFold(args[0], "filterby"):
		return errSyntax
	case strings.EqualFold(args[1], "module"):
		passes = func(*command) bool { return false }
	case strings.EqualFold(args[1], "aclcat"):
		passes = func(c *command) bool { return c.categories&acl.CategoryNamed(args[2]) != 0 }
	case strings.EqualFold(args[1], "pattern"):
		passes = func(c *command) bool { return glob.Match([]byte(args[2]), []byte(c.fullName), true) }
	default:
		return errSyntax
	}
	s.listCommands(passes)
	return nil
}

func (s *session) listCommands(passes func(*command) bool) {
	var names []string
	for _, container := range s.offered() {
		for _, c := range append([]*command{container}, container.children()...) {
			if passes(c) {
				names = append(names, c.fullName)
			}
		}
	}
	s.reply.BulkStrings(names...)
}

func (s *session) commandKeys(args []string) error {
	if s.command(args[0]) == nil {
		return resp.Error("ERR Invalid command specified")
	}
	return resp.Error("ERR The command has no key arguments")
}
