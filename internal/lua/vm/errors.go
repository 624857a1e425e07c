package vm

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// Raise makes a value the error. Like the ways to fail, it does not return.
func (s *State) Raise(v Value) int {
	s.thrown, s.raising = v, true
	panic(struct{}{})
}

// Throw is a cheaper Raise, for a Func that returns what Throw does.
func (s *State) Throw(v Value) int {
	s.thrown = v
	return threw.asCount()
}

// abort raises an error that nothing catches.
func (s *State) abort(err error) {
	s.fatal = err
	s.Raise(value.Nil)
}

// catch is deferred where errors stop.
func (s *State) catch() {
	if s.raising {
		s.raising = false
		_ = recover() // The error is in thrown.
	}
}

// level returns the frame of the running function at 0, and of its caller at 1. It is nil
// if there is none, or a tail call has replaced it.
func (t *Thread) level(level int) *frame {
	for i := len(t.frames) - 1; i >= 0 && level >= 0; i-- {
		if level == 0 {
			return &t.frames[i]
		}
		level -= 1 + t.frames[i].tailCalls
	}
	return nil
}

// site returns where a frame is. The chunk is nil for a Func, and for no frame.
func (f *frame) site() (*bytecode.Chunk, bytecode.Site) {
	if f == nil || f.function.routine == nil {
		return nil, bytecode.Site{}
	}
	r := f.function.routine
	return r.link.chunk, r.link.chunk.Sites[int(r.Code.Start)+max(f.pc-1, 0)]
}

// origin returns where an error that has left its frames came from: the running function, or else its caller.
func (t *Thread) origin() (source string, line int) {
	for level := range 2 {
		if chunk, site := t.level(level).site(); chunk != nil {
			return chunk.Name, int(site.Line)
		}
	}
	if t.level(1) == nil {
		return "", 0
	}
	return "=[C]", -1
}

// Where begins an error message with the position of a level, if that is in Lua code.
func (t *Thread) Where(level int) Buffer {
	b := t.NewBuffer()
	if chunk, site := t.level(level).site(); chunk != nil {
		b.AddString(bytecode.ShortName(chunk.Name, bytecode.RunErrorRoom))
		b.AddByte(':')
		b.AddNumber(float64(site.Line), value.Precision)
		b.AddString(": ")
	}
	return b
}

// Message returns an error with the position of a level, from its parts.
func (t *Thread) Message(level int, parts ...string) Value {
	b := t.Where(level)
	for _, part := range parts {
		b.AddString(part)
	}
	return b.Value()
}

// Fail raises a message that starts with the position of the Func's caller.
func (t *Thread) Fail(format string, args ...any) int {
	return t.Raise(t.Message(1, fmt.Sprintf(format, args...)))
}

// failHere raises a message with the position of the running function.
func (t *Thread) failHere(parts ...string) { t.Raise(t.Message(0, parts...)) }

// failType blames a value, which is in a variable of the running function unless that is zero.
func (t *Thread) failType(verb string, v Value, variable bytecode.Variable) {
	if chunk, _ := t.level(0).site(); chunk != nil && variable != 0 {
		scope, name := chunk.Describe(variable)
		t.failHere("attempt to ", verb, " ", scope.String(), " '", name, "' (a ", v.Kind().String(), " value)")
	}
	t.failHere("attempt to ", verb, " a ", v.Kind().String(), " value")
}

// operands returns the variables that the running instruction uses.
func (t *Thread) operands() (first, second bytecode.Variable) {
	_, site := t.level(0).site()
	return site.First, site.Second
}

// calledBy returns the instruction of a frame if that has called the function in a slot, and not a metamethod.
func (f *frame) calledBy(callee int) (op bytecode.Op, ok bool) {
	if f == nil || f.function.routine == nil {
		return 0, false
	}
	in := f.function.routine.code[f.pc-1]
	return in.Op, in.Op == bytecode.NextItem || (in.Op == bytecode.Call || in.Op == bytecode.TailCall) && f.base+int(in.A) == callee
}

func (t *Thread) calleeName(callee int) (name bytecode.Variable) {
	if _, direct := t.level(0).calledBy(callee); direct {
		name, _ = t.operands()
	}
	return name
}

// BadArgument raises a complaint about an argument.
func (t *Thread) BadArgument(n int, complaint string) int {
	scope, name := bytecode.Scope(0), "?"
	if op, direct := t.level(1).calledBy(t.frame().callee); direct && op == bytecode.NextItem {
		name = "(for generator)"
	} else if direct {
		chunk, site := t.level(1).site()
		scope, name = chunk.Describe(site.First)
	}
	if scope == bytecode.Method {
		if n--; n == 0 {
			t.Fail("calling '%s' on bad self (%s)", name, complaint)
		}
	}
	return t.Fail("bad argument #%d to '%s' (%s)", n, name, complaint)
}

// WrongType raises a complaint about the type of an argument.
func (t *Thread) WrongType(n int, expected string) int {
	got := t.Arg(n).Kind().String()
	if n > t.Count() {
		got = "no value"
	}
	return t.BadArgument(n, expected+" expected, got "+got)
}
