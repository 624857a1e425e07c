package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

func (h *host) aclFamily() Family {
	if h.Group == nil {
		return aclFamily
	}
	g := groupWide{Sharer: h.Group}
	return rewire(aclFamily, func(spec *Spec) {
		if run := map[string]func(*Call) error{"setuser": g.setUser, "deluser": g.deleteUsers, "load": g.loadUsers}[spec.Name]; run != nil {
			spec.RunAdmin = run
		}
	})
}

func (g groupWide) shareUsers(c *Call, edit func(*topology.Shared) error) error {
	return c.ChangeUsers(func() error { return g.share(c, edit) })
}

func (g groupWide) setUser(c *Call) error {
	name, words := string(c.Args[2]), parse.Strings(c.Args[3:])
	return okUnless(c, g.shareUsers(c, func(shared *topology.Shared) (err error) {
		base, known := shared.Users[name]
		if user := c.Engine.Users.Get(name); !known && user != nil {
			base = user.Rules().String()
		}
		shared.Users[name], err = c.Engine.Users.Amend(name, base, words)
		// An older process could not read the user, and would keep its wider rights.
		if acl.LimitsDatabases(shared.Users[name]) && g.Level() < topology.LevelContacts {
			return errors.New("db= and resetdbs need all nodes and sentinels of the group to be upgraded. See: holdfast status")
		}
		return err
	}))
}

func (g groupWide) deleteUsers(c *Call) error {
	names := parse.Strings(c.Args[2:])
	if slices.Contains(names, acl.DefaultUser) {
		return errDefaultUserStays
	}
	deleted := map[string]bool{}
	err := g.shareUsers(c, func(shared *topology.Shared) error {
		for _, name := range names {
			if rules, known := shared.Users[name]; rules != "" || !known && c.Engine.Users.Get(name) != nil {
				shared.Users[name], deleted[name] = "", true
			}
		}
		return nil
	})
	if err == nil {
		c.Reply.Int(len(deleted))
	}
	return err
}

// loadUsers lets the group's users win over the file's.
func (g groupWide) loadUsers(c *Call) error {
	if err := loadACLFile(c); err != nil {
		return err
	}
	err := ApplyUsers(c.Engine, g.Shared())
	c.EnforceUsers()
	return okUnless(c, err)
}

// ApplyUsers gives an engine the group's users. The caller then enforces them.
func ApplyUsers(engine *dispatch.Engine, shared topology.Shared) (err error) {
	// The group's password wins over a default user that the node's own files declare.
	if shared.Settings[config.ClientPassword] != "" && shared.Users[acl.DefaultUser] == "" {
		err = engine.Users.RequirePasswords(engine.Settings.Get().Passwords())
	}
	for name, rules := range shared.Users {
		if rules == "" {
			engine.Users.Delete(name)
		} else if failure := engine.Users.Set(name, append([]string{"reset"}, strings.Split(rules, " ")...)...); failure != nil {
			err = errors.Join(err, fmt.Errorf("the group's user %q: %w", name, failure))
		}
	}
	return err
}
