// Package vm runs Lua 5.1: a register machine, and a heap of its own with a collector, so that
// it knows what a script holds. It has no standard library and knows nothing of commands.
//
// A Value in a Go variable is no root for that collector, which may run at any allocation. A Func
// may rely on its arguments and what they lead to, on what it has pushed, and on what it has made or
// been given by Call since it last called a Lua function. The same holds for the bytes of a string.
package vm

import (
	"errors"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// A Value is any Lua value. One with a handle belongs to one State.
type Value = value.Value

// A Supervisor bounds a run.
type Supervisor interface {
	// Interruption is asked now and then. An error ends the run, and no pcall catches it.
	Interruption() error
	// MemoryLimit returns how many bytes the run may hold.
	MemoryLimit() int64
	// HasRoom reports whether the process can spare so many more bytes.
	HasRoom(wanted int64) bool
}

// A State is one interpreter. One goroutine uses it at a time.
type State struct {
	// fuel is the work that is left before the supervisor is asked, in instructions.
	fuel int
	heap
	budget
	// Globals is read-only for scripts, and reading a missing field of it is an error.
	Globals *Table
	main    *Thread

	// strict is the metatable of Globals. stringMeta is that of strings, and methods its __index.
	strict, stringMeta, methods *Table
	kindNames                   [value.Number + 1]Value
	// NextField is Lua's next, and NextElement the function that ipairs returns.
	NextField, NextElement Value
	// pinned is never collected, and lastResult not before the next Call has returned.
	pinned     []Value
	lastResult Value

	links     map[*bytecode.Chunk]*link
	linkBytes int
	// scratch holds the strings that are being built, one after the other.
	scratch []byte

	supervisor Supervisor
	// nesting counts the calls from Go into Lua that are in progress, and depth those of them that libraries have made.
	nesting, depth int
	// thrown is the error on its way to a pcall, and raising says that it goes by a panic.
	thrown  Value
	raising bool
	// fatal ends the run.
	fatal error
	// Outside is set while code runs that is no part of the interpreter. If that panics,
	// its invariants are broken, and the panic does not become a Lua error.
	Outside bool
	// Broken says that the interpreter itself has panicked, and must not be used again.
	Broken bool
}

// New returns a state with no globals.
func New() *State {
	s := &State{heap: newHeap()}
	s.unbound()
	s.main = s.newThread()
	for e, name := range eventNames {
		s.events[e] = s.Pin(s.String(name))
	}
	for kind := range s.kindNames {
		s.kindNames[kind] = s.Pin(s.String(value.Kind(kind).String()))
	}
	s.NextField, s.NextElement = s.Pin(s.NewFunc(nextField)), s.Pin(s.NewFunc(nextElement))
	s.strict = s.NewLibrary(Library{"__index": failMissingGlobal})
	s.Globals = s.NewLibrary(nil)
	s.MakeStrict(s.Globals)
	s.Pin(s.Globals.Value())
	return s
}

func failMissingGlobal(t *Thread) int {
	if !t.Arg(2).IsText() {
		t.Fail("Second argument to luaProtectedTableError must be a string or number")
	}
	return t.Fail("Script attempted to access nonexistent global variable '%s'", value.BeforeZero(t.TextArg(2)))
}

// MakeStrict gives a table the protection that Globals has.
func (s *State) MakeStrict(table *Table) { table.SetMetatable(s.strict) }

// SetStringMethods makes the functions of a read-only table the methods of all strings. It must come before the first Run.
func (s *State) SetStringMethods(methods *Table) {
	s.stringMeta, s.methods = s.NewLibrary(nil), methods
	s.Set(s.stringMeta, s.events[onIndex], methods.Value())
	s.Pin(s.stringMeta.Value())
}

// Pin keeps a value for as long as the state lives.
func (s *State) Pin(v Value) Value {
	s.pinned = append(s.pinned, v)
	return v
}

// TypeOf returns what Lua's type returns.
func (s *State) TypeOf(v Value) Value { return s.kindNames[v.Kind()] }

// An Error is a Lua error that was not caught.
type Error struct {
	// Value is the error, unless Fatal is set: then the run was interrupted or hit a limit.
	Value Value
	Fatal error
	// Source and Line say where it was raised. Line is zero if that is not known.
	Source string
	Line   int
}

// Run calls the function that start pushes, with the values that it pushes after that. What start
// allocates is not the run's. The first result, or the error, stays valid until Settle, which must follow.
func (s *State) Run(supervisor Supervisor, start func(*Thread)) (result Value, failure *Error) {
	if s.Broken {
		return value.Nil, &Error{Fatal: errors.New("internal error in the Lua interpreter, in an earlier call")}
	}
	t := s.main
	defer func() {
		if s.Outside {
			return
		}
		if cause := recover(); cause != nil {
			s.Broken, failure = true, &Error{Fatal: fmt.Errorf("internal error in the Lua interpreter: %v", cause)}
		}
	}()
	s.now += tick
	start(t)
	s.supervise(supervisor)
	s.depth = 1
	ok := t.attempt(0, 1)
	if s.unbound(); ok {
		return t.stack[0], nil
	}
	failure = &Error{Value: s.thrown, Fatal: s.fatal}
	failure.Source, failure.Line = t.origin()
	return value.Nil, failure
}

// Settle ends a run, and gives back the memory if that was a large one.
func (s *State) Settle() {
	t := s.main
	t.closeCells(0)
	t.frames, t.base, t.top = t.frames[:0], 0, 0
	s.nesting, s.thrown, s.lastResult, s.fatal, s.scratch = 0, value.Nil, value.Nil, nil, s.scratch[:0]
	if s.bytes > s.largeBytes || s.wasLarge {
		s.Shrink()
	} else if s.bytes > s.collectAt || s.sparedWeak { // The run's arguments may be all that it has allocated.
		s.collectFully()
	}
	s.wantsPause = false
}
