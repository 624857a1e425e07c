package admin

import (
	"maps"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
)

// functionFamily leaves a single shard's libraries to its log, which reaches all its nodes.
func (h *host) functionFamily() Family {
	family := scripting{h.Scripts}.functionFamily()
	if h.Group == nil || !h.engine.Settings.Get().ClusterEnabled {
		return family
	}
	g := groupWide{Sharer: h.Group, scripts: h.Scripts}
	return rewire(family, func(spec *Spec) {
		shared := map[string]func(*Call) error{"load": g.loadLibrary, "delete": g.deleteLibrary, "flush": g.flushLibraries, "restore": g.restoreLibraries}[spec.Name]
		if own := spec.RunAdmin; shared != nil {
			spec.Flags = spec.Flags&^(write|allKeys) | dispatch.Replayable
			if prepare := spec.Prepare; prepare != nil {
				// The group's command holds no stripe, and loads the libraries itself.
				spec.Prepare = func(c *dispatch.Call) (any, error) {
					if !c.Replayed() {
						return nil, nil
					}
					return prepare(c)
				}
			}
			spec.Categories |= acl.Write
			spec.RunAdmin = func(c *Call) error {
				switch {
				case c.Replayed():
					return g.replay(c, own)
				case g.Converting() && !c.AsMaster():
					return dispatch.ErrReadOnly // Its libraries may lag, and would become the group's.
				}
				return shared(c)
			}
		}
	})
}

// replay runs a command from the node's time in a single shard, unless the group's libraries have
// taken over. They may do so at any moment, and then make it fail.
func (g groupWide) replay(c *Call, own func(*Call) error) error {
	if len(g.Shared().Functions) > 0 {
		return nil
	}
	if err := own(c); len(g.Shared().Functions) == 0 {
		return err
	}
	return nil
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

// withMissing passes over libraries that are there already, letter for letter: cluster
// clients send each of these commands to every master.
func withMissing(libraries *script.Libraries, sources [][]byte, options script.LoadOptions) (*script.Libraries, error) {
	present := libraries.Sources()
	return libraries.With(slices.DeleteFunc(slices.Clone(sources), func(source []byte) bool {
		return slices.ContainsFunc(present, func(other []byte) bool { return slices.Equal(source, other) })
	}), options)
}

func (g groupWide) loadLibrary(c *Call) error {
	replace, sources, err := parseLoad(c.Call)
	if err != nil {
		return err
	}
	var name string
	err = g.changeLibraries(c, func(_ *topology.Shared, before *script.Libraries) (*script.Libraries, error) {
		after, err := withMissing(before, sources, script.LoadOptions{Replace: replace, Workplace: c.Call})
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
	flush, replace, err := parseRestorePolicy(c.Call)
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
		return withMissing(libraries, sources, script.LoadOptions{Replace: replace, Restores: true, Workplace: c.Call})
	}))
}
