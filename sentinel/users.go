package sentinel

import (
	"log/slog"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/acl"
	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/handshake"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

// catalog lists the commands and subcommands, as ACL knows them.
func catalog() (all []acl.Command) {
	for _, c := range commandTable() {
		all = append(all, acl.Command{Name: c.name, Categories: c.categories})
		for _, sub := range c.subcommands {
			all = append(all, acl.Command{Name: c.name + "|" + sub.name, Categories: c.categories | sub.categories})
		}
	}
	return all
}

func (f *frontend) loadUsers(settings *config.Common, logger *slog.Logger) error {
	f.catalog = catalog()
	f.users = acl.NewUsers(f.catalog, func() bool { return false })
	err := f.users.Load(acl.Sources{Lines: settings.Users, File: settings.Path(settings.ACLFile), Password: settings.RequirePass})
	if err == nil && f.users.Ignores(settings.RequirePass) {
		logger.Warn(acl.PasswordIgnored)
	}
	return err
}

func (s *session) logIn(login handshake.Login) error {
	user := s.users.Get(string(login.User))
	if user == nil || !user.Rules().Admits(login.Password) {
		return resp.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	s.become(user)
	return nil
}

func (s *session) become(user *acl.User) {
	s.user = user
	s.setLabel(&s.label.user, user.Name)
}

// authorize takes the full name of a command that may not run before a login.
func (s *session) authorize(name string, words []string) error {
	request := acl.Request{Command: slices.IndexFunc(s.catalog, func(c acl.Command) bool { return c.Name == name }), Args: asBytes(words)}
	if name == "subscribe" || name == "psubscribe" {
		request.FirstChannel, request.EndChannel, request.Patterns = 1, len(words), name == "psubscribe"
	}
	switch reason, _ := s.user.Rules().Check(&request); reason {
	case 0:
		return nil
	case acl.DeniedChannel:
		return resp.Error("NOPERM No permissions to access a channel")
	}
	return resp.Errorf("NOPERM User %s has no permissions to run the '%s' command", s.user.Name, name)
}
