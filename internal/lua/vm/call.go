package vm

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// An outcome says how far a call has come. After threw and yielded, its frames are still there.
type outcome int

const (
	threw outcome = iota
	returned
	yielded
	// entered says that a Lua function has a frame, and is yet to be executed.
	entered
)

// asCount and outcomeOf let a Func return an outcome in place of the number of its results.
func (o outcome) asCount() int    { return ^int(o) }
func outcomeOf(count int) outcome { return outcome(^count) }

// callFuel is about what a call costs, in instructions.
const callFuel = 8

// begin calls the value in a slot, with those from there to top as its arguments.
func (t *Thread) begin(callee, wanted int) outcome {
	s := t.State
	s.now += tick
	if !t.stack[callee].Is(value.Function) {
		t.insertCallHandler(callee)
	}
	f := s.functions.at(t.stack[callee].Handle())
	if f.routine != nil {
		// Code that has no loop runs at most once, so this and the loops count all of it.
		s.pay(callFuel + len(f.routine.code))
		t.enter(f, callee, wanted)
		return entered
	}
	if len(t.frames) == cap(t.frames) {
		t.makeFrameRoom(0)
	}
	t.pushFrame(f, callee, callee+1, wanted)
	t.base = callee + 1
	s.fuel -= callFuel
	count := f.native(t)
	if count < 0 {
		return outcomeOf(count)
	}
	t.finish(t.top-count, count)
	return returned
}

func (t *Thread) insertCallHandler(callee int) {
	object := t.stack[callee]
	handler := t.handler(object, onCall)
	if !handler.Is(value.Function) {
		t.failType("call", object, t.calleeName(callee))
	}
	t.Push(value.Nil)
	copy(t.stack[callee+1:t.top], t.stack[callee:])
	t.stack[callee] = handler
}

// enter gives a Lua function its frame. A variadic one leaves its arguments where
// they are, and has its registers above them.
func (t *Thread) enter(f *function, callee, wanted int) {
	r := f.routine
	first, parameters := callee+1, int(r.Parameters)
	base := first
	if r.Variadic {
		base = max(t.top, first+parameters)
	}
	if len(t.frames) == cap(t.frames) || base+bytecode.Registers > len(t.stack) {
		t.makeFrameRoom(base + bytecode.Registers)
	}
	for slot := t.top; slot < first+parameters; slot++ {
		t.stack[slot] = value.Nil
	}
	t.pushFrame(f, callee, base, wanted)
	if r.Variadic {
		copy(t.stack[base:base+parameters], t.stack[first:])
		if t.stack[base+parameters] = value.Nil; r.NeedsArg {
			t.stack[base+parameters] = t.argTable(t.stack[first+parameters : base])
		}
	}
}

func (t *Thread) argTable(arguments []Value) Value {
	table := t.NewTable(len(arguments), 1)
	copy(table.elements, arguments)
	table.add(t.String("n"), value.Int(len(arguments)))
	return table.Value()
}

// finish ends the last call, whose results are so many values from a slot on.
func (t *Thread) finish(from, count int) {
	f := t.frame()
	to, wanted := f.callee, f.wanted
	t.frames = t.frames[:len(t.frames)-1]
	if wanted == all {
		t.fuel -= count
		wanted = count
	}
	t.top = to + wanted
	results := t.stack[to:t.top]
	for i := range results {
		if i < count {
			results[i] = t.stack[from+i]
		} else {
			results[i] = value.Nil
		}
	}
}

// tailCall is begin for a call that takes the place of the running function. A Func keeps its caller, as in Lua.
func (t *Thread) tailCall(callee int) outcome {
	if !t.stack[callee].Is(value.Function) {
		t.insertCallHandler(callee)
	}
	f := t.functions.at(t.stack[callee].Handle())
	if f.routine == nil {
		return t.begin(callee, all)
	}
	// Whatever can fail comes while the old frame is still there.
	t.reserve(t.top + int(f.routine.Parameters) + bytecode.Registers)
	t.pay(callFuel + len(f.routine.code) + t.top - callee)
	old := *t.frame()
	t.closeCells(old.base)
	t.top = old.callee + copy(t.stack[old.callee:], t.stack[callee:t.top])
	t.frames = t.frames[:len(t.frames)-1]
	t.now += tick
	t.enter(f, old.callee, old.wanted)
	t.frame().tailCalls = old.tailCalls + 1
	return entered
}

// copyVarargs puts so many of a frame's further arguments, or all, in the slots from one on.
func (t *Thread) copyVarargs(f *frame, to, wanted int) {
	first := f.callee + 1 + int(f.function.routine.Parameters)
	if wanted == all {
		wanted = f.base - first
		t.reserve(to + wanted)
		t.top, t.fuel = to+wanted, t.fuel-wanted
	}
	clear(t.stack[to+copy(t.stack[to:to+wanted], t.stack[first:f.base]) : to+wanted])
}

// call runs a whole call from Go. It reports false if that has thrown an error, and panics if it raises one.
func (t *Thread) call(callee, wanted int) bool {
	s, base := t.State, t.base
	if s.nesting++; s.nesting > maxCalls {
		t.failOverflow()
	}
	result := t.begin(callee, wanted)
	if result == entered {
		result = t.execute(len(t.frames) - 1)
	}
	s.nesting, t.base = s.nesting-1, base
	return result == returned
}

// callForOne calls a function from a Func or an instruction, and returns its first result.
func (t *Thread) callForOne(function Value, args ...Value) Value {
	top := t.top
	if f := t.frame(); f.function.routine != nil {
		t.top = f.base + int(f.function.routine.Registers)
	}
	callee := t.top
	t.Push(function)
	for _, arg := range args {
		t.Push(arg)
	}
	if !t.call(callee, 1) {
		t.Raise(t.thrown)
	}
	t.top, t.lastResult = top, t.stack[callee]
	return t.lastResult
}

// descend counts a call that a library makes.
func (t *Thread) descend() {
	if t.depth++; t.depth >= maxDepth {
		t.failHere("C stack overflow")
	}
}

// Call calls a function and returns its first result.
func (t *Thread) Call(function Value, args ...Value) Value {
	t.descend()
	result := t.callForOne(function, args...)
	t.depth--
	return result
}

// attempt is call, with false for any error.
func (t *Thread) attempt(callee, wanted int) bool {
	defer t.State.catch()
	if len(t.frames) > 0 {
		t.descend()
	}
	return t.call(callee, wanted)
}

// Try calls argument n with those after it, and leaves the results in their place.
// After an error it leaves nothing there, and returns the error and false.
func (t *Thread) Try(n int) (failure Value, ok bool) {
	s, callee := t.State, t.base+n-1
	frames, base, nesting, depth, scratch := len(t.frames), t.base, s.nesting, s.depth, len(s.scratch)
	if ok = t.attempt(callee, all); !ok {
		if s.fatal != nil {
			s.abort(s.fatal)
		}
		t.closeCells(callee)
		s.cutScratch(scratch)
		t.frames, t.base, t.top = t.frames[:frames], base, callee
		failure, s.lastResult, s.thrown = s.thrown, s.thrown, value.Nil
	}
	s.nesting, s.depth = nesting, depth
	return failure, ok
}
