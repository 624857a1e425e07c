package vm

import (
	"errors"
	"math"
)

const (
	// MaxStringBytes is the length of the longest string that a script can build.
	MaxStringBytes = 512 << 20

	// fuelPerPoll is some tens of microseconds of work.
	fuelPerPoll = 16 << 10
	// maxPollsAtOnce is more than a supervisor waits for.
	maxPollsAtOnce = 100
	// bytesPerFuel is how much can be copied, hashed or searched in the time of an instruction.
	bytesPerFuel = 8
	// stepFuel is about what a library function spends on one element.
	stepFuel = 8

	// leastGarbageBytes keeps a small heap from being collected all the time.
	leastGarbageBytes = 32 << 10
	// bytesPerAsk is how much is allocated before the supervisor is asked for more room.
	bytesPerAsk = 1 << 20
)

var errMemory = errors.New("not enough memory")

// A budget counts a state's memory, and says when to collect.
type budget struct {
	// bytes is all that the objects take, garbage too. Passing nextCheck calls for a look at the rest.
	bytes, nextCheck int
	// collectAt and askAt are the sizes at which to collect, and to ask the supervisor for room.
	collectAt, askAt int
	// inherited is what the state held when the run began.
	inherited int
	// A heap that has passed largeBytes is shrunk after the run.
	largeBytes int
	wasLarge   bool
	// wantsPause says that pause has work to do.
	wantsPause bool
	// Stopped leaves garbage alone until the run ends or needs the memory.
	Stopped bool
}

// HeapBytes returns the memory that the state's values take, with the garbage that was not yet collected.
func (s *State) HeapBytes() int { return s.bytes }

// Footprint is HeapBytes with the free places between the values.
func (s *State) Footprint() int {
	return s.bytes + s.tables.spareBytes(tableBytes) + s.strings.spareBytes(stringBytes) + s.functions.spareBytes(functionBytes) +
		s.cells.spareBytes(cellBytes) + s.threads.spareBytes(threadBytes)
}

func (s *State) unbound() { s.supervisor, s.nextCheck, s.fuel = nil, math.MaxInt, math.MaxInt }

func (s *State) supervise(supervisor Supervisor) {
	if s.largeBytes == 0 {
		s.planCollection()
		s.largeBytes = s.bytes + bytesPerAsk
	}
	s.supervisor, s.fuel, s.Stopped = supervisor, fuelPerPoll, false
	s.inherited, s.askAt = s.bytes, s.bytes+bytesPerAsk/4
	s.nextCheck = min(s.collectAt, s.askAt)
}

// planCollection lets the garbage grow with the cost of finding it.
func (s *State) planCollection() {
	s.collectAt = s.bytes + max(s.bytes, leastGarbageBytes, s.slots()*valueBytes)
	if poisoning && s.bytes+s.slots()*valueBytes < 2*leastGarbageBytes {
		s.collectAt = s.bytes + int(s.now)%1021
	}
}

// charge comes before an allocation. It may collect, or end the run.
func (s *State) charge(size int) {
	if s.bytes += size; s.bytes > s.nextCheck {
		s.checkMemory(size)
	}
}

// checkMemory lets no run take more than its limit, garbage included. One that
// a collection leaves within a sixteenth of it ends too, or it would do nothing but collect.
func (s *State) checkMemory(wanted int) {
	limit := int(s.supervisor.MemoryLimit())
	s.wasLarge = s.wasLarge || s.bytes > s.largeBytes
	if full := s.bytes-s.inherited > limit; full || s.bytes > s.collectAt && !s.Stopped {
		s.collect()
		if s.inherited = min(s.inherited, s.bytes-wanted); full && s.bytes-s.inherited > limit-limit/16 {
			s.refuse(wanted)
		}
		s.planCollection()
	}
	if s.bytes > s.askAt {
		s.findRoom(wanted)
	}
	if s.nextCheck = min(s.askAt, s.inherited+limit); !s.Stopped {
		s.nextCheck = min(s.nextCheck, s.collectAt)
	}
}

// findRoom guards the process, which other scripts and clients share.
func (s *State) findRoom(wanted int) {
	// The tables of handles and of strings grow without asking.
	if room := int64(wanted + bytesPerAsk + s.slots()*slotBytes/2); !s.supervisor.HasRoom(room) {
		s.collect()
		if !s.supervisor.HasRoom(room + int64(s.bytes/8)) {
			s.refuse(wanted)
		}
	}
	s.askAt = s.bytes + bytesPerAsk
}

func (s *State) refuse(wanted int) {
	s.bytes -= wanted
	s.abort(errMemory)
}

// Afford ends the run unless it could hold so many more bytes, which Go code will need for a moment.
func (s *State) Afford(size int) {
	s.charge(size)
	s.bytes -= size
}

// Hold counts so many bytes of Go's for as long as the state lives.
func (s *State) Hold(size int) { s.charge(size) }

// Collect frees all garbage now. It is for use during a run.
func (s *State) Collect() {
	if len(s.scratch) == 0 {
		s.dropScratch()
	}
	s.collectFully()
	s.Spend(s.bytes)
}

// CollectStep brings the next collection nearer by so many bytes, and reports whether it has come.
func (s *State) CollectStep(bytes int) bool {
	if s.collectAt -= min(max(bytes, leastGarbageBytes), s.collectAt); s.bytes < s.collectAt {
		return false
	}
	s.Collect()
	return true
}

// Shrink gives back all memory that the state does not need. It is for use between runs.
func (s *State) Shrink() {
	s.main.dropStack()
	s.dropScratch()
	s.collectFully()
	s.tables.trim()
	s.strings.trim()
	s.functions.trim()
	s.cells.trim()
	s.threads.trim()
	s.chunks.trim()
	s.rechainStrings()
	s.gray, s.porous = nil, nil
	s.planCollection()
	s.largeBytes, s.wasLarge = s.collectAt+s.bytes+bytesPerAsk, false
}

// Step counts a unit of work in a library function, which lets the run be interrupted.
func (s *State) Step() {
	if s.fuel -= stepFuel; s.fuel < 0 {
		s.Poll()
	}
}

// Spend is Step for a pass over so many bytes.
func (s *State) Spend(bytes int) {
	if s.fuel -= bytes / bytesPerFuel; s.fuel < 0 {
		s.Poll()
	}
}

// Poll asks the supervisor now whether the run must end. It asks once for each period of work that
// has passed, within reason, since the supervisor tells a long run by the number of questions.
func (s *State) Poll() {
	for range 1 + min(max(-s.fuel, 0)/fuelPerPoll, maxPollsAtOnce) {
		if err := s.supervisor.Interruption(); err != nil {
			s.abort(err)
		}
	}
	if s.fuel = fuelPerPoll; s.wantsPause {
		s.fuel = 0
	}
}

// askForPause has the next loop, call or resume do what cannot be done here.
func (s *State) askForPause() {
	if s.wantsPause = true; s.supervisor != nil {
		s.fuel = min(s.fuel, 0)
	}
}

// pay is Step for so many instructions, where Go code holds no value.
func (s *State) pay(fuel int) {
	if s.fuel -= fuel; s.fuel < 0 {
		s.pause()
	}
}

// pause is Poll for the places where Go code holds no value.
func (s *State) pause() {
	if s.wantsPause {
		if s.wantsPause = false; s.sparedWeak {
			s.collectFully()
		}
		s.charge(0)
	}
	s.Poll()
}
