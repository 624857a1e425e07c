package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/acl"
	"github.com/holdfast-kv/holdfast/internal/dispatch"
	"github.com/holdfast-kv/holdfast/internal/rdb"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/script"
	"github.com/holdfast-kv/holdfast/internal/topology"
)

// shareTimeout covers an election among the sentinels.
const shareTimeout = 10 * time.Second

// A Sharer is a managed node's way to what its group has alike.
type Sharer interface {
	// Shared returns the newest that the node knows.
	Shared() topology.Shared
	// Share has the sentinels commit an edit, and returns once the nodes have put it
	// into effect. The edit may run more than once.
	Share(ctx context.Context, edit func(*topology.Shared) error) error
}

// groupWide holds the handlers that take the place of a node's own.
type groupWide struct {
	Sharer
	scripts *script.Engine
}

// rewire returns a copy of a family, with the subcommands of its containers changed.
func rewire(family Family, change func(*Spec)) Family {
	family.Commands = slices.Clone(family.Commands)
	for i := range family.Commands {
		subcommands := slices.Clone(family.Commands[i].Subcommands)
		for j := range subcommands {
			change(&subcommands[j])
		}
		family.Commands[i].Subcommands = subcommands
	}
	return family
}

func (h *host) aclFamily() Family {
	if h.Group == nil {
		return aclFamily
	}
	g := groupWide{Sharer: h.Group}
	return rewire(aclFamily, func(spec *Spec) {
		if run := map[string]func(*Call) error{"setuser": g.setUser, "deluser": g.deleteUsers, "load": g.loadUsers}[spec.Name]; run != nil {
			spec.Run = run
		}
	})
}

// functionFamily leaves a single shard's libraries to its log, which reaches all its nodes.
func (h *host) functionFamily() Family {
	family := scripting{h.Scripts}.functionFamily()
	if h.Group == nil || !h.engine.Settings.Get().ClusterEnabled {
		return family
	}
	g := groupWide{Sharer: h.Group, scripts: h.Scripts}
	return rewire(family, func(spec *Spec) {
		shared := map[string]func(*Call) error{"load": g.loadLibrary, "delete": g.deleteLibrary, "flush": g.flushLibraries, "restore": g.restoreLibraries}[spec.Name]
		if own := spec.Run; shared != nil {
			spec.Flags &^= write | allKeys
			spec.Categories |= acl.Write
			spec.Run = func(c *Call) error {
				if c.FromMaster() {
					return own(c)
				}
				return shared(c)
			}
		}
	})
}

func (g groupWide) share(c *Call, edit func(*topology.Shared) error) (err error) {
	if !c.CanBlock() {
		return resp.Errorf("ERR '%s' changes the whole group, so it cannot be part of a transaction", c.Spec.FullName())
	}
	var own error
	c.Wait(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, shareTimeout)
		defer cancel()
		err = g.Share(ctx, func(shared *topology.Shared) error {
			own = edit(shared)
			return own
		})
	})
	if err != nil && own == nil {
		return resp.Errorf("ERR the sentinels did not confirm the change: %v", err)
	}
	return err
}

func (g groupWide) setUser(c *Call) error {
	name, words := string(c.Args[2]), toStrings(c.Args[3:])
	return okUnless(c, g.share(c, func(shared *topology.Shared) (err error) {
		base, known := shared.Users[name]
		if user := c.Engine.Users.Get(name); !known && user != nil {
			base = user.Rules().String()
		}
		shared.Users[name], err = c.Engine.Users.Amend(name, base, words)
		return err
	}))
}

func (g groupWide) deleteUsers(c *Call) error {
	names := toStrings(c.Args[2:])
	if slices.Contains(names, acl.DefaultUser) {
		return errDefaultUserStays
	}
	deleted := map[string]bool{}
	err := g.share(c, func(shared *topology.Shared) error {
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
	for name, rules := range shared.Users {
		if rules == "" {
			engine.Users.Delete(name)
		} else if failure := engine.Users.Set(name, append([]string{"reset"}, strings.Split(rules, " ")...)...); failure != nil {
			err = errors.Join(err, fmt.Errorf("the group's user %q: %w", name, failure))
		}
	}
	return err
}

// SharedLibraries compiles the group's libraries. While it has never had any, those are own.
func SharedLibraries(shared topology.Shared, own *script.Libraries) (*script.Libraries, error) {
	if len(shared.Functions) == 0 {
		return own, nil
	}
	var sources [][]byte
	for _, name := range slices.Sorted(maps.Keys(shared.Functions)) {
		if source := shared.Functions[name]; source != "" {
			sources = append(sources, []byte(source))
		}
	}
	if slices.EqualFunc(sources, own.Sources(), slices.Equal) {
		return own, nil
	}
	return new(script.Libraries).With(sources, script.LoadOptions{Patient: true})
}

// changeLibraries keeps the name of a deleted library, with no source.
func (g groupWide) changeLibraries(c *Call, change func(*topology.Shared, *script.Libraries) (*script.Libraries, error)) error {
	return g.share(c, func(shared *topology.Shared) error {
		before, err := SharedLibraries(*shared, g.scripts.Libraries())
		if err != nil {
			return err
		}
		after, err := change(shared, before)
		if err != nil {
			return err
		}
		for _, library := range before.All() {
			shared.Functions[library.Name] = ""
		}
		for _, library := range after.All() {
			shared.Functions[library.Name] = library.Source
		}
		return nil
	})
}

// with passes over libraries that are there already, letter for letter: cluster
// clients send each of these commands to every master.
func with(libraries *script.Libraries, sources [][]byte, options script.LoadOptions) (*script.Libraries, error) {
	present := libraries.Sources()
	return libraries.With(slices.DeleteFunc(slices.Clone(sources), func(source []byte) bool {
		return slices.ContainsFunc(present, func(other []byte) bool { return slices.Equal(source, other) })
	}), options)
}

func (g groupWide) loadLibrary(c *Call) error {
	replace, sources, err := parseLoad(c)
	if err != nil {
		return err
	}
	var name string
	err = g.changeLibraries(c, func(_ *topology.Shared, before *script.Libraries) (*script.Libraries, error) {
		after, err := with(before, sources, script.LoadOptions{Replace: replace})
		if err == nil {
			all := after.All()
			name = all[slices.IndexFunc(all, func(l *script.Library) bool { return l.Source == string(sources[0]) })].Name
		}
		return after, err
	})
	if err == nil {
		c.Reply.BulkString(name)
	}
	return err
}

func (g groupWide) deleteLibrary(c *Call) error {
	name := string(c.Args[2])
	return okUnless(c, g.changeLibraries(c, func(shared *topology.Shared, before *script.Libraries) (*script.Libraries, error) {
		if source, known := shared.Functions[name]; known && source == "" {
			return before, nil
		}
		return before.Without(name)
	}))
}

func (g groupWide) flushLibraries(c *Call) error {
	if err := checkFlushLibraries(c); err != nil {
		return err
	}
	return okUnless(c, g.changeLibraries(c, func(*topology.Shared, *script.Libraries) (*script.Libraries, error) {
		return new(script.Libraries), nil
	}))
}

func (g groupWide) restoreLibraries(c *Call) error {
	flush, replace, err := parseRestorePolicy(c)
	if err != nil {
		return err
	}
	sources, err := rdb.RestoreFunctions(c.Args[2])
	if err != nil {
		return err
	}
	return okUnless(c, g.changeLibraries(c, func(_ *topology.Shared, libraries *script.Libraries) (*script.Libraries, error) {
		if flush {
			libraries = new(script.Libraries)
		}
		return with(libraries, sources, script.LoadOptions{Replace: replace, Restores: true})
	}))
}

func okUnless(c *Call, err error) error {
	if err == nil {
		c.Reply.OK()
	}
	return err
}
