package sentinel

import (
	"log/slog"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/credentials"
	"github.com/holdfast-kv/holdfast/internal/network/hello"
)

// catalog lists the commands and subcommands, as ACL knows them.
func catalog() (all []acl.Command) {
	for _, c := range commandTable() {
		all = append(all, acl.Command{Name: c.name, Categories: c.categories})
		for _, sub := range c.subcommands {
			all = append(all, acl.Command{Name: sub.fullName, Categories: sub.categories})
		}
	}
	return all
}

func aclSubcommands() []command {
	stored, onNodes := refuse("a sentinel stores each ACL SETUSER at once, and reads its aclfile when it starts"), refuse("only nodes have this subcommand")
	return []command{
		{name: "setuser", arity: -3, categories: administrative, run: (*session).setUser, syntax: "name [rule ...]", summary: "Creates or changes a user of this sentinel, and stores it."},
		{name: "getuser", arity: 3, categories: administrative, run: (*session).getUser, syntax: "name", summary: "Describes a user."},
		{name: "list", arity: 2, categories: administrative, run: (*session).listUsers, summary: "Returns the users as lines of an ACL file."},
		{name: "users", arity: 2, categories: administrative, run: (*session).userNames, summary: "Lists the names of the users."},
		{name: "whoami", arity: 2, run: (*session).whoAmI, summary: "Returns this connection's user."},
		{name: "cat", arity: -2, run: (*session).categories, syntax: "[category]", summary: "Lists the categories, or the commands in one."},
		{name: "deluser", arity: -3, categories: administrative, run: refuse("a sentinel deletes no user: shut one out with ACL SETUSER name reset, and CLIENT KILL USER name")},
		{name: "load", arity: 2, categories: administrative, run: stored},
		{name: "save", arity: 2, categories: administrative, run: stored},
		{name: "log", arity: -2, categories: administrative, run: onNodes},
		{name: "dryrun", arity: -4, categories: administrative, run: onNodes},
		{name: "genpass", arity: -2, run: onNodes},
	}
}

func (s *session) getUser(args []string) error {
	user := s.users.Get(args[0])
	if user == nil {
		s.reply.Null()
		return nil
	}
	rules := user.Rules()
	describe := func(selector acl.Selector) []any {
		return []any{"commands", selector.Commands(), "keys", selector.Keys(), "channels", selector.Channels()}
	}
	pairs := append([]any{"flags", func() { s.reply.BulkSet(rules.Flags()) }, "passwords", rules.Passwords}, describe(rules.Selectors[0])...)
	s.reply.MapOf(append(pairs, "selectors", func() {
		s.reply.Array(len(rules.Selectors) - 1)
		for _, selector := range rules.Selectors[1:] {
			s.reply.MapOf(describe(selector)...)
		}
	})...)
	return nil
}

func (s *session) userNames([]string) error {
	var names []string
	for _, user := range s.users.All() {
		names = append(names, user.Name)
	}
	s.reply.BulkStrings(names...)
	return nil
}

func (s *session) categories(args []string) error {
	switch {
	case len(args) == 0:
		s.reply.BulkStrings(acl.AllCategories.Names()...)
	case len(args) > 1:
		return errSyntax
	case acl.CategoryNamed(args[0]) == 0:
		return resp.Errorf("ERR Unknown category '%.128s'", args[0])
	default:
		s.listCommands(func(c *command) bool { return c.categories&acl.CategoryNamed(args[0]) != 0 })
	}
	return nil
}

func (s *session) setUser(args []string) error { return s.okUnless(s.stored.set(args[0], args[1:])) }

func (s *session) listUsers([]string) error {
	s.reply.BulkStrings(s.users.Lines()...)
	return nil
}

func (s *session) whoAmI([]string) error {
	s.reply.BulkString(s.user.Name)
	return nil
}

// loadUsers also follows the files of passwords, until stop is called.
func (f *frontend) loadUsers(logger *slog.Logger) (stop func(), err error) {
	settings := &f.settings.Get().Common
	f.catalog = catalog()
	f.users = acl.NewUsers(f.catalog, func() bool { return false })
	f.stored = &storedUsers{path: settings.Path(usersFile), users: f.users}
	if err := f.users.Load(acl.SourcesOf(settings)); err != nil {
		return nil, err
	}
	if err := f.stored.load(); err != nil {
		return nil, err
	}
	if ignored := f.users.Ignores(settings.RequirePass); ignored && f.stored.has(acl.DefaultUser) {
		logger.Warn("requirepass has no effect", "cause", acl.ErrDefaultIsSet)
	} else if ignored {
		logger.Warn(acl.PasswordIgnored)
	}
	f.settings.OnChange(func(old, next *config.Sentinel) error {
		if slices.Equal(old.Passwords(), next.Passwords()) {
			return nil
		}
		return f.users.RequirePasswords(next.Passwords())
	})
	return credentials.FollowPasswords(f.settings, logger, func(string) error {
		if f.stored.has(acl.DefaultUser) {
			return acl.ErrDefaultIsSet
		}
		return acl.SourcesOf(settings).Overruled()
	}), nil
}

func (s *session) logIn(login hello.Login) error {
	user := s.users.Get(string(login.User))
	if user == nil || !user.Rules().Admits(login.Password) {
		s.counts.deniedLogins.Add(1)
		return resp.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	s.become(user)
	return nil
}

func (s *session) become(user *acl.User) {
	s.user = user
	s.setLabel(&s.label.user, user.Name)
}

// objection takes the full name of a command that may not run before a login. It returns 0 for none.
func (s *session) objection(name string, words []string) acl.Reason {
	request := acl.Request{Command: slices.IndexFunc(s.catalog, func(c acl.Command) bool { return c.Name == name }), Args: asBytes(words)}
	if name == "subscribe" || name == "psubscribe" {
		request.FirstChannel, request.EndChannel, request.Patterns = 1, len(words), name == "psubscribe"
	}
	reason, _ := s.user.Rules().Check(&request)
	return reason
}

func (s *session) authorize(name string, words []string) error {
	switch s.objection(name, words) {
	case 0:
		return nil
	case acl.DeniedChannel:
		s.counts.deniedChannels.Add(1)
		return resp.Error("NOPERM No permissions to access a channel")
	}
	s.counts.deniedCommands.Add(1)
	return resp.Errorf("NOPERM User %s has no permissions to run the '%s' command", s.user.Name, name)
}

// visibleSettings shows the password only to a user who could change it.
func (s *session) visibleSettings(patterns []string) []config.Pair {
	pairs := s.settings.Lookup(patterns...)
	if s.objection("acl|setuser", nil) != 0 {
		return config.WithoutSecrets(pairs)
	}
	return pairs
}
