// Package lib holds the libraries that scripts may use: the safe part of Lua 5.1's
// own, and cjson, cmsgpack, struct and bit. None reaches files, processes or the network.
package lib

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

type (
	thread  = vm.Thread
	library = vm.Library
)

// Libraries is what the libraries of one state know of the running script.
type Libraries struct {
	json      jsonCodec
	random    generator
	collector collector
}

// Open adds every library to a state's globals. strings is what OpenStringMethods has returned.
func Open(s *vm.State, strings *vm.Table) *Libraries {
	l, opened := new(Libraries), time.Now()
	add := func(name string, table *vm.Table) { s.SetNamed(s.Globals, name, table.Value()) }
	s.Extend(s.Globals, baseLibrary)
	s.Extend(s.Globals, library{"collectgarbage": l.collector.control})
	s.SetNamed(s.Globals, "next", s.NextField)
	s.SetNamed(s.Globals, "_VERSION", s.String("Lua 5.1"))
	add("_G", s.Globals)
	add("string", strings)
	add("table", s.NewLibrary(tableLibrary))
	add("math", newMath(s, &l.random))
	add("coroutine", s.NewLibrary(coroutineLibrary))
	add("os", s.NewLibrary(library{"clock": func(t *thread) int { return t.Return(value.Float(time.Since(opened).Seconds())) }}))
	add("cjson", l.json.fill(s, s.NewLibrary(nil)))
	add("cmsgpack", newMessagePack(s))
	add("struct", s.NewLibrary(structLibrary))
	add("bit", s.NewLibrary(bitLibrary))
	return l
}

// OpenStringMethods gives strings their methods, and returns the table of those. It adds no global.
func OpenStringMethods(s *vm.State) *vm.Table {
	methods := s.NewLibrary(stringLibrary)
	s.SetStringMethods(methods)
	return methods
}

// Begin comes before a run, and gives it what earlier scripts have set.
func (l *Libraries) Begin(json *JSONSettings, random *Random) {
	l.json.settings, l.json.changed = json.current(), false
	l.random, l.collector = generator{shared: random}, collector{pause: defaultTuning, stepMultiplier: defaultTuning}
}

// End hands on what the run has set. Scripts that ran beside it have seen none of that.
func (l *Libraries) End(json *JSONSettings) {
	if l.json.changed {
		json.latest.Store(l.json.settings)
	}
	if l.random.seeded {
		l.random.shared.state.Store(l.random.state | started)
	}
}
