package vm

import (
	"errors"
	"runtime"
	"runtime/metrics"
	"time"
)

const (
	// MaxStringBytes is the length of the longest string that a script can build.
	MaxStringBytes = 512 << 20
	// MaxResults is how many values a library function may return.
	MaxResults = 8000

	// maxCalls and maxDepth are the limits of Lua 5.1 on all calls and on those
	// that pass through a library function.
	maxCalls       = 20000
	maxDepth       = 200
	maxStackValues = 1 << 18

	defaultMemoryLimitBytes = 1 << 30
	// A metamethod or an iterator nests on Go's stack, with fewer than eight frames. So maxGoFrames
	// allows maxCalls of them, and stays far below the size at which Go ends the process.
	maxGoFrames = 8 * maxCalls
	// Counting frames walks them all, so not every check does it.
	checksPerStackWalk = 8

	// A run is checked after so many steps, or so many bytes that it announced.
	stepsPerCheck = 2048
	bytesPerCheck = 1 << 20
	longRunChecks = 64
)

var (
	errMemory = errors.New("not enough memory")
	errStack  = errors.New("stack overflow")
)

// A budget is what one run has used.
type budget struct {
	steps, announcedBytes, checks int
	// baseline is the size of the heap at the first check.
	baseline int64
	// askedAt is the size of the heap when HasRoom was last asked, or the least since.
	askedAt int64
	fatal   error
}

// usedHeapBytes is about the whole process, whose data set is not on the Go heap.
func usedHeapBytes() int64 {
	used, _ := HeapBytes()
	return used
}

func goStackIsTooDeep() bool {
	var beyond [1]uintptr
	return runtime.Callers(maxGoFrames, beyond[:]) > 0
}

func (s *State) step() {
	if s.steps++; s.steps >= stepsPerCheck {
		s.check(0)
	}
}

func (s *State) reserve(size int) {
	if s.announcedBytes += size; s.announcedBytes >= bytesPerCheck {
		s.check(int64(size))
	}
}

func (s *State) check(wantedBytes int64) {
	if s.fatal == nil && s.Interrupt != nil {
		s.fatal = s.Interrupt()
	}
	if s.checks++; s.fatal == nil && s.checks%checksPerStackWalk == 0 && goStackIsTooDeep() {
		s.fatal = errStack
	}
	if s.fatal == nil {
		s.fatal = s.checkMemory(wantedBytes)
	}
	if s.fatal != nil {
		s.steps = stepsPerCheck // Whatever catches this is stopped at its next step.
		raise(String(s.fatal.Error()))
	}
	s.steps, s.announcedBytes = 0, 0
}

func (s *State) checkMemory(wantedBytes int64) error {
	now := usedHeapBytes()
	if s.checks == 1 {
		s.baseline, s.askedAt = now, now
	}
	// The margin keeps a script near the limit from collecting at every check.
	limit := s.baseline + s.MemoryLimitBytes - wantedBytes
	if now > limit+s.MemoryLimitBytes/4 {
		if runtime.GC(); usedHeapBytes() > limit {
			return errMemory
		}
	}
	return s.checkRoom(now, wantedBytes)
}

// checkRoom bounds the heap as a whole. MemoryLimitBytes cannot, as it comes on top of whatever
// garbage the collector had yet to reach when the run began.
func (s *State) checkRoom(heapBytes, wantedBytes int64) error {
	if s.askedAt = min(s.askedAt, heapBytes); s.HasRoom == nil || heapBytes+wantedBytes < s.askedAt+bytesPerCheck {
		return nil
	}
	if s.askedAt = heapBytes; s.HasRoom(wantedBytes, heapBytes-s.baseline) {
		return nil
	}
	// What seemed to be the run's may have been garbage.
	if runtime.GC(); s.HasRoom(wantedBytes, usedHeapBytes()-s.baseline) {
		return nil
	}
	return errMemory
}

// A pacer is a State in the form of a context, because gopher-lua's only hook
// is that it calls Done before each instruction.
type pacer State

func (p *pacer) Done() <-chan struct{} {
	(*State)(p).step()
	return nil
}

func (*pacer) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*pacer) Err() error                  { return nil }
func (*pacer) Value(any) any               { return nil }

// Step counts a unit of work in a library function, which lets the run be interrupted.
func (t Thread) Step() { t.state().step() }

// Check asks Interrupt now, rather than after some more steps.
func (t Thread) Check() { t.state().check(0) }

// Reserve comes before an allocation whose size the script chooses.
func (t Thread) Reserve(size int) { t.state().reserve(size) }

// ReserveString is Reserve for one string.
func (t Thread) ReserveString(size int) {
	if size > MaxStringBytes {
		raise(String(errMemory.Error()))
	}
	t.Reserve(size)
}

// HeapBytes returns what the whole process has on the Go heap, garbage too, and the size at which it next collects.
func HeapBytes() (used, goal int64) {
	samples := [...]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	metrics.Read(samples[:])
	return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
}
