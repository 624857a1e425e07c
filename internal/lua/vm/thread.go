package vm

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

const (
	// maxCalls and maxDepth are the limits of Lua 5.1 on all calls, and on those that pass through a library function.
	maxCalls = 20000
	maxDepth = 200
	// maxSlots bounds a stack. Only calls that each pass on thousands of arguments reach it before maxCalls.
	maxSlots = 6 << 20
	// maxKeptSlots bounds the stack that Shrink leaves.
	maxKeptSlots = 1024
	// spareSlots lets a few calls nest before a stack grows again.
	spareSlots = 32
	// all is the number of results that a caller wants if it takes any.
	all = -1
)

// A Thread is a coroutine, or the one that a run starts in. A Func finds its arguments on it.
type Thread struct {
	*State
	stack []Value
	// A Func has its arguments and results from base to top. For a Lua function, top
	// matters only between an instruction that leaves any number of values and the one that takes them.
	base, top int
	frames    []frame
	// open has the cells that point into the stack, by slot.
	open   []*cell
	handle uint32
	status status
	// resumedAt is the state's nesting while this coroutine may yield.
	resumedAt int
	// stackBytes is what was charged for the stack and the frames.
	stackBytes int
}

// A frame is a call in progress.
type frame struct {
	function *function
	// callee is the slot of the function, where its results go. base is that of its first register or argument.
	callee, base int
	// pc is the index of the next instruction.
	pc, wanted int
	// tailCalls counts the callers whose frames this one has replaced.
	tailCalls int
}

func (t *Thread) frame() *frame { return &t.frames[len(t.frames)-1] }

// Value returns the thread as a value.
func (t *Thread) Value() Value { return value.Object(value.Thread, t.handle) }

func (s *State) newThread() *Thread {
	s.charge(threadBytes)
	handle, t := s.threads.take(s.now)
	*t = Thread{State: s, handle: handle}
	return t
}

// freeThread first closes the cells, as a function that lives on may use them.
func (s *State) freeThread(t *Thread) {
	t.closeCells(0)
	s.bytes -= threadBytes + t.stackBytes
	s.valueBlocks.give(t.stack)
	*t = Thread{}
}

// dropStack frees a stack that nothing uses, if it is large.
func (t *Thread) dropStack() {
	if len(t.stack) > maxKeptSlots || t.status == dead {
		t.bytes -= t.stackBytes
		t.valueBlocks.give(t.stack)
		t.stack, t.frames, t.open, t.top, t.stackBytes = nil, nil, nil, 0, 0
	}
}

// reserve makes the stack so long. It never collects, so a Func can push a value that nothing else holds.
func (t *Thread) reserve(slots int) {
	if slots > len(t.stack) {
		t.enlarge(slots)
	}
}

func (t *Thread) enlarge(slots int) {
	if slots > maxSlots {
		t.failOverflow()
	}
	stack := t.newElements(capacityFor(min(max(slots+spareSlots, 2*len(t.stack), bytecode.Registers+spareSlots), maxSlots)))
	t.account((len(stack) - copy(stack, t.stack)) * valueBytes)
	t.stack = stack
	for _, c := range t.open {
		c.at = &stack[c.slot]
	}
}

func (t *Thread) account(bytes int) {
	if t.stackBytes, t.bytes = t.stackBytes+bytes, t.bytes+bytes; t.bytes > t.nextCheck {
		t.askForPause()
	}
}

// makeFrameRoom comes before a call that lacks a frame or stack, while the callee and its arguments are below top.
func (t *Thread) makeFrameRoom(slots int) {
	if len(t.frames) == cap(t.frames) {
		if len(t.frames) >= maxCalls {
			t.failOverflow()
		}
		frames := make([]frame, len(t.frames), min(max(2*len(t.frames), 4), maxCalls))
		t.account((cap(frames) - copy(frames, t.frames)) * frameBytes)
		t.frames = frames
	}
	t.reserve(slots)
	t.charge(0)
}

func (t *Thread) pushFrame(f *function, callee, base, wanted int) {
	t.frames = t.frames[:len(t.frames)+1]
	*t.frame() = frame{function: f, callee: callee, base: base, wanted: wanted}
}

// failOverflow has Lua's words for metamethods that call themselves, which there reach maxDepth first.
func (t *Thread) failOverflow() {
	if t.nesting >= maxDepth {
		t.failHere("C stack overflow")
	}
	t.failHere("stack overflow")
}
