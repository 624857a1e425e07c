package admin

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
)

// changesLibraries takes every stripe, so no function runs meanwhile.
const changesLibraries = write | noScript | allKeys

func (s scripting) functionFamily() Family {
	return Family{Group: "scripting", Category: acl.Scripting, Commands: []Spec{
		{Name: "function", Arity: -2, Summary: "Manages libraries of functions.", Subcommands: []Spec{
			{Name: "load", Arity: -3, Flags: changesLibraries | denyOOM, Tips: dispatch.OnAllShards, Prepare: prepareLoad, RunAdmin: s.addLibraries,
				Syntax: "[REPLACE] code", Summary: "Adds a library and returns its name."},
			{Name: "delete", Arity: 3, Flags: changesLibraries, Tips: dispatch.OnAllShards, RunAdmin: s.deleteLibrary,
				Syntax: "library", Summary: "Deletes a library."},
			{Name: "flush", Arity: -2, Flags: changesLibraries, Tips: dispatch.OnAllShards, RunAdmin: s.flushLibraries,
				Syntax: "[ASYNC | SYNC]", Summary: "Deletes every library."},
			{Name: "list", Arity: -2, Flags: noScript, Tips: dispatch.Unordered, RunAdmin: s.listLibraries,
				Syntax: "[LIBRARYNAME pattern] [WITHCODE]", Summary: "Describes the libraries."},
			{Name: "dump", Arity: 2, Flags: noScript, RunAdmin: s.dumpLibraries,
				Summary: "Returns all libraries as a payload for FUNCTION RESTORE."},
			{Name: "restore", Arity: -3, Flags: changesLibraries | denyOOM, Tips: dispatch.OnAllShards, Prepare: prepareRestore, RunAdmin: s.addLibraries,
				Syntax: "payload [FLUSH | APPEND | REPLACE]", Summary: "Adds all the libraries of a payload, or none."},
			{Name: "kill", Arity: 2, Flags: noScript | allowBusy, Tips: dispatch.OnAnyOfShard, RunAdmin: kill(true),
				Summary: "Ends a busy function that has not written."},
			{Name: "stats", Arity: 2, Flags: noScript | allowBusy, RunAdmin: s.functionStats,
				Tips:    dispatch.PerShard,
				Summary: "Describes the function that has run longest, and counts the libraries."},
		}},
	}}
}

func (s scripting) install(c *Call, libraries *script.Libraries, err error) error {
	if err != nil {
		return err
	}
	s.SetLibraries(libraries)
	c.ChangedShared()
	return nil
}

// An addition is FUNCTION LOAD or RESTORE, done as far as it can be without stripes.
type addition struct {
	candidates        *script.Candidates
	flushes, restores bool
}

func prepareAddition(c *dispatch.Call, sources [][]byte, options script.LoadOptions, flushes bool) addition {
	c.BeginWork(sources...)
	options.Patient, options.Workplace, options.Log = c.Replayed(), c, script.LogTo(c.Logger())
	return addition{script.LoadLibraries(sources, options), flushes, options.Restores}
}

func (s scripting) addLibraries(c *Call) error {
	prepared, err := c.Prepared()
	if err != nil {
		return err
	}
	a, libraries := prepared.(addition), s.Libraries()
	if a.flushes {
		libraries = new(script.Libraries)
	}
	libraries, err = libraries.Add(a.candidates)
	if err == nil && !a.restores {
		c.Reply.BulkString(a.candidates.Name())
	} else {
		c.Reply.OK()
	}
	return s.install(c, libraries, err)
}

func parseLoad(c *dispatch.Call) (replace bool, sources [][]byte, err error) {
	last := len(c.Args) - 1
	for _, option := range c.Args[2:last] {
		if replace = parse.Is(option, "REPLACE"); !replace {
			return false, nil, resp.Errorf("ERR Unknown option given: %.128s", option)
		}
	}
	return replace, c.Args[last:], nil
}

func prepareLoad(c *dispatch.Call) (any, error) {
	replace, sources, err := parseLoad(c)
	if err != nil {
		return nil, err
	}
	return prepareAddition(c, sources, script.LoadOptions{Replace: replace}, false), nil
}

func (s scripting) deleteLibrary(c *Call) error {
	libraries, err := s.Libraries().Without(string(c.Args[2]))
	c.Reply.OK()
	return s.install(c, libraries, err)
}

func checkFlushLibraries(c *Call) error {
	if len(c.Args) > 3 {
		return c.UnknownSubcommand()
	}
	if len(c.Args) == 3 && !isFlushMode(c.Args[2]) {
		return resp.Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	return nil
}

func (s scripting) flushLibraries(c *Call) error {
	if err := checkFlushLibraries(c); err != nil {
		return err
	}
	c.Reply.OK()
	return s.install(c, new(script.Libraries), nil)
}

func (s scripting) dumpLibraries(c *Call) error {
	c.Reply.Bulk(rdb.DumpFunctions(s.Libraries().Sources()))
	c.DependOnLog()
	return nil
}

func parseRestorePolicy(c *dispatch.Call) (flush, replace bool, err error) {
	switch {
	case len(c.Args) > 4:
		return false, false, c.UnknownSubcommand()
	case len(c.Args) == 3 || parse.Is(c.Args[3], "APPEND"):
		return false, false, nil
	case parse.Is(c.Args[3], "REPLACE"), parse.Is(c.Args[3], "FLUSH"):
		return parse.Is(c.Args[3], "FLUSH"), parse.Is(c.Args[3], "REPLACE"), nil
	}
	return false, false, resp.Error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
}

func prepareRestore(c *dispatch.Call) (any, error) {
	flush, replace, err := parseRestorePolicy(c)
	if err != nil {
		return nil, err
	}
	sources, err := rdb.RestoreFunctions(c.Args[2])
	if err != nil {
		return nil, err
	}
	return prepareAddition(c, sources, script.LoadOptions{Replace: replace, Restores: true}, flush), nil
}

func (s scripting) listLibraries(c *Call) error {
	var pattern []byte
	var withCode, filters bool
	for o := parse.Options(c.Args[2:]); o.More(); {
		switch {
		case !withCode && o.Flag("WITHCODE"):
			withCode = true
		case !filters && o.With("LIBRARYNAME", 1):
			pattern, filters = o.Next(), true
		case !filters && o.Flag("LIBRARYNAME"):
			return resp.Error("ERR library name argument was not given")
		default:
			return resp.Errorf("ERR Unknown argument %.128s", o.Next())
		}
	}
	start, count := c.Reply.Mark(), 0
	for _, library := range s.Libraries().All() {
		if !filters || glob.Match(pattern, []byte(library.Name), true) {
			replyLibrary(c.Reply, library, withCode)
			count++
		}
	}
	c.Reply.StartAt(start, (*resp.Writer).Array, count)
	c.DependOnLog()
	return nil
}

func replyLibrary(w *resp.Writer, library *script.Library, withCode bool) {
	pairs := []any{"library_name", library.Name, "engine", "LUA", "functions", func() {
		w.Array(len(library.Functions))
		for _, f := range library.Functions {
			var description any
			if f.Description != nil {
				description = *f.Description
			}
			w.MapOf("name", f.Name, "description", description, "flags", func() { w.StatusSet("", f.Flags.Names()) })
		}
	}}
	if withCode {
		pairs = append(pairs, "library_code", library.Source)
	}
	w.MapOf(pairs...)
}

func (s scripting) functionStats(c *Call) error {
	w, usage := c.Reply, s.Usage()
	var longest []any
	c.Engine.Scripts.Each(func(running dispatch.Script, runningFor time.Duration) {
		if longest == nil && running.IsFunction {
			longest = []any{"name", running.Name, "command", parse.Strings(running.Command), "duration_ms", runningFor.Milliseconds()}
		}
	})
	var running any
	if longest != nil {
		running = func() { w.MapOf(longest...) }
	} else if err := c.Engine.Scripts.Busy(); err != nil {
		return err
	}
	counts := func() { w.MapOf("libraries_count", usage.Libraries, "functions_count", usage.Functions) }
	w.MapOf("running_script", running, "engines", func() { w.MapOf("LUA", counts) })
	return nil
}
