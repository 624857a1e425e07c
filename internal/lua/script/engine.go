// Package script keeps a node's Lua scripts and function libraries, and runs them
// with Redis's API. It reaches commands only through a Host, and takes no stripe.
package script

import (
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/lua/lib"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// maxIdleMachines is as many scripts as can run at once, in a cluster.
const maxIdleMachines = 64

// An Engine holds the scripts and libraries of one node. Its zero value is empty and ready.
type Engine struct {
	cache cache
	// libraries is replaced, never changed. Whoever replaces it excludes others who do.
	libraries atomic.Pointer[Libraries]

	// These are what a script can set for those after it.
	scriptJSON, functionJSON lib.JSONSettings
	random                   lib.Random

	idleMu sync.Mutex // guards idle; a leaf
	// idle holds the machines for EVAL. Where scripts run one at a time there is one.
	idle []*machine
}

// A Host runs the commands of one script, and says when it must end.
type Host interface {
	vm.Supervisor
	// Call runs a command. Its reply, or else the error, is what the script gets.
	Call(args [][]byte, reply *resp.Writer) error
	// Permits reports whether ACL allows a command, and whether there is such a command.
	Permits(args [][]byte) (allowed, known bool)
	// Log writes to the node's log, at a level from 0 (debug) to 3 (warning).
	Log(level int, message string)
	// Await runs lock, which may wait for another script.
	Await(lock func())
}

// A Program is a script or a function.
type Program struct {
	// Name is a script's SHA-1, or a function's name.
	Name  string
	Flags Flags
	// Description is nil if a function has none, and for a script.
	Description *string
	// Habit is for the host to note what the runs so far have shown.
	Habit atomic.Uint32

	// A script has the first of these, and a function the second.
	script   *cached
	function *function
}

// A Failure is an error reply that comes from a command, and so is in the statistics already.
type Failure struct{ Reply resp.Error }

func (f Failure) Error() string { return string(f.Reply) }
func (f Failure) Unwrap() error { return f.Reply }

// Run runs a program and writes its result. If that is an error it is returned instead.
func (e *Engine) Run(p *Program, host Host, keys, args [][]byte, reply *resp.Writer) error {
	if p.function != nil {
		return p.function.run(e, host, keys, args, reply)
	}
	m := e.takeMachine()
	err := m.eval(e, p.script.chunk, host, keys, args, reply)
	e.idleMu.Lock()
	defer e.idleMu.Unlock()
	if len(e.idle) < maxIdleMachines && !m.Broken {
		e.idle = append(e.idle, m)
	}
	return err
}

func (e *Engine) takeMachine() *machine {
	e.idleMu.Lock()
	if last := len(e.idle) - 1; last >= 0 {
		defer e.idleMu.Unlock()
		m := e.idle[last]
		e.idle = e.idle[:last]
		return m
	}
	e.idleMu.Unlock()
	m := newMachine()
	m.Extend(m.open(), evalAPI)
	return m
}

// Usage is what INFO shows of scripts.
type Usage struct {
	Scripts, Libraries, Functions int
	// ScriptBytes and LibraryBytes count source. The other two are the heaps of the interpreters, between runs.
	ScriptBytes, LibraryBytes             int64
	EvalMachineBytes, LibraryMachineBytes int64
	Evicted                               int64
}

// Usage returns the present figures.
func (e *Engine) Usage() Usage {
	libraries := e.Libraries()
	u := Usage{Libraries: len(libraries.byName), Functions: len(libraries.functions)}
	for _, library := range libraries.byName {
		u.LibraryBytes += int64(len(library.Source))
		u.LibraryMachineBytes += library.heapBytes.Load()
	}
	e.idleMu.Lock()
	for _, m := range e.idle {
		u.EvalMachineBytes += int64(m.Footprint())
	}
	e.idleMu.Unlock()
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	u.Scripts, u.ScriptBytes, u.Evicted = len(e.cache.bySHA), e.cache.loadedBytes+e.cache.recentBytes, e.cache.evicted
	return u
}
