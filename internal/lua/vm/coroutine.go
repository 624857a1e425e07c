package vm

import "github.com/holdfast-kv/holdfast/internal/lua/value"

type status uint8

const (
	suspended status = iota
	running
	// normal is a coroutine that has resumed another.
	normal
	dead
)

var statusNames = [...]string{"suspended", "running", "normal", "dead"}

// Status returns what coroutine.status does.
func (t *Thread) Status() string { return statusNames[t.status] }

// IsMain reports whether the thread is no coroutine.
func (t *Thread) IsMain() bool { return t == t.main }

// Coroutine returns the thread that a value stands for.
func (h *heap) Coroutine(v Value) *Thread { return h.threads.at(v.Handle()) }

// NewCoroutine returns one that will run a Lua function. It has a stack, and no goroutine.
func (s *State) NewCoroutine(body Value) Value {
	co := s.newThread()
	co.Push(body)
	return co.Value()
}

// Yield suspends the coroutine, for a Func that returns what Yield does. Its arguments go to whoever resumed.
func (t *Thread) Yield() int {
	if t.IsMain() || t.nesting != t.resumedAt {
		t.failHere("attempt to yield across metamethod/C-call boundary")
	}
	return yielded.asCount()
}

// Resume passes the arguments from n on to a coroutine, and leaves in their place what that
// yields or returns. After an error it leaves nothing there, and returns the error and false.
func (t *Thread) Resume(co *Thread, n int) (failure Value, ok bool) {
	t.pay(callFuel + t.Count())
	s, arguments := t.State, t.Args(n)
	t.top -= len(arguments)
	if co.status != suspended {
		return t.String("cannot resume " + co.Status() + " coroutine"), false
	}
	if s.depth+1 >= maxDepth {
		return t.String("C stack overflow"), false
	}
	nesting, depth, scratch := s.nesting, s.depth, len(s.scratch)
	s.nesting, s.depth = nesting+1, depth+1
	t.status, co.status, co.resumedAt = normal, running, s.nesting
	result := co.proceed(arguments)
	t.status, co.status, s.nesting, s.depth = running, dead, nesting, depth
	s.cutScratch(scratch)
	switch result {
	case yielded:
		results := co.Args(1)
		co.status, co.top, s.fuel = suspended, co.base, s.fuel-len(results)
		t.ReturnAll(results...)
		return value.Nil, true
	case returned:
		t.ReturnAll(co.stack[:co.top]...)
	default:
		failure, s.lastResult, s.thrown = s.thrown, s.thrown, value.Nil
	}
	co.closeCells(0)
	if co.dropStack(); s.fatal != nil {
		s.abort(s.fatal)
	}
	return failure, result == returned
}

// proceed starts a coroutine, or makes the arguments the results of its yield. An error that is raised gives threw.
func (t *Thread) proceed(arguments []Value) outcome {
	defer t.State.catch()
	if t.ReturnAll(arguments...); len(t.frames) == 0 {
		t.begin(0, all)
	} else {
		t.finish(t.base, len(arguments))
	}
	return t.execute(0)
}
