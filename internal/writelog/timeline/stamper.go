package timeline

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// idleSpacing parts the stamps of a log without writes. They show an archive that there were none.
const idleSpacing = Time(500 * time.Millisecond / time.Microsecond)

// maxLapseBytes is the most log without stamps that a reader is given. It has to hold all of that.
const maxLapseBytes = 16 << 20

// A Tenure is what a master's topology says of its shard. It never changes.
type Tenure struct {
	Holding
	Epoch topology.Epoch
	// Move is the attempt that the shard is in, or nil.
	Move *topology.Migration
}

// A Stamper stamps one node's log. The zero Stamper is ready, and safe for concurrent use. Whoever
// gives it a Tenure holds a stripe of a master that may write.
type Stamper struct {
	Clock
	// last is the latest stamp in the log, and seen a Tenure that the log is up to date with.
	last atomic.Int64
	seen atomic.Pointer[Tenure]
	// interrupted makes the next stamp Fresh.
	interrupted atomic.Bool

	mu sync.Mutex // guards the fields below; it comes after the stripes, and before the log's lock
	// holding is the latest in the log. epoch and move, the attempt of its Arrived or Leaving, are known only if this node logged it.
	holding Holding
	epoch   topology.Epoch
	move    topology.AttemptID
	// end is the offset after this node's last stamp.
	end log.Offset
	// resumed is where its stamps began again after more than maxLapseBytes without them.
	resumed log.Offset
	scratch []byte
}

// Due reports whether an entry needs a Stamp before it.
func (s *Stamper) Due(now Time, t *Tenure) bool {
	last := Time(s.last.Load())
	return now-last >= Spacing || s.Latest() > last || s.seen.Load() != t
}

// Stamp adds one if it is still Due.
func (s *Stamper) Stamp(l *log.Log, now Time, t *Tenure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Due(now, t) {
		s.stamp(l, now, t, false)
	}
}

// Divide adds a stamp that is later than all before, and returns its time and where it starts.
func (s *Stamper) Divide(l *log.Log, now Time, t *Tenure) (Time, log.Offset) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stamp(l, now, t, false)
}

// Restate is Divide with the Holding after it, for a reader that starts there.
func (s *Stamper) Restate(l *log.Log, now Time, t *Tenure) (Time, log.Offset) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stamp(l, now, t, true)
}

// Tick adds a stamp if the log has grown since the last, or if that is old. All shards choose the same moments.
func (s *Stamper) Tick(l *log.Log, now Time, t *Tenure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := Time(s.last.Load()); l.End() != s.end || now/idleSpacing != last/idleSpacing || s.seen.Load() != t {
		s.stamp(l, now, t, false)
	}
}

// Handover notes that the source of the tenure's Move has paused its slots, or that the target has them all. It returns when.
func (s *Stamper) Handover(l *log.Log, now Time, t *Tenure) Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The outcome of the attempt before must come first.
	s.stamp(l, now, t, false)
	if s.move = t.Move.ID; t.Move.Target == t.Shard {
		s.holding.Arrived = t.Move.Slots
	} else {
		s.holding.Leaving, s.holding.Heir = t.Move.Slots, t.Move.Target
	}
	at, _ := s.stamp(l, now, t, true)
	return at
}

// Interrupt says that a master may write without stamps.
func (s *Stamper) Interrupt() { s.interrupted.Store(true) }

// LastTerm returns the shard of the latest Holding and, if this node has logged that, its epoch.
func (s *Stamper) LastTerm() (topology.ShardID, topology.Epoch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holding.Shard, s.epoch
}

// Resumed returns the offset before which the log is of no use to an archive.
func (s *Stamper) Resumed() log.Offset {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.resumed
}

// Blank returns that of the latest Holding.
func (s *Stamper) Blank() *log.Offset {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holding.Blank
}

func (s *Stamper) stamp(l *log.Log, now Time, t *Tenure, restates bool) (Time, log.Offset) {
	last := Time(s.last.Load())
	stamp := Stamp{Epoch: t.Epoch, Fresh: s.interrupted.Swap(false)}
	if end := l.End(); stamp.Fresh && end-s.end > maxLapseBytes {
		s.resumed = end
	}
	if s.Correct(now); last > now+MaxSkew {
		last, stamp.Fresh = 0, true
	}
	stamp.At = max(now, s.Latest(), last+1)
	// Whoever finds the stamp in the log must find it in the clock.
	s.raise(stamp.At)
	next, blank := s.follow(t, stamp.Fresh)
	restates = restates || stamp.Fresh || s.epoch != t.Epoch || !next.sameSlots(&s.holding)
	if s.scratch = stamp.Append(s.scratch[:0]); restates {
		s.holding, s.epoch = next, t.Epoch
		s.scratch = s.holding.Append(s.scratch)
	}
	s.end = l.Append(log.AnyDB, log.AnyDB, s.scratch)
	start := s.end - log.Offset(len(s.scratch))
	if blank && restates {
		s.holding.Blank = new(start)
		l.ForgetDB()
	}
	s.last.Store(int64(stamp.At))
	if t.Version >= s.holding.Version {
		s.seen.Store(t)
	}
	return stamp.At, start
}

// follow returns the holding that a tenure makes of the last, and whether the log has no key that counts.
func (s *Stamper) follow(t *Tenure, fresh bool) (next Holding, blank bool) {
	// A command that was admitted under an earlier topology may come last.
	if s.epoch == t.Epoch && t.Version < s.holding.Version {
		return s.holding, false
	}
	if next = t.Holding; s.holding.Shard == t.Shard && !fresh {
		next.Blank = s.holding.Blank
	}
	if t.Move != nil && t.Move.ID == s.move {
		next.Arrived, next.Leaving, next.Heir = s.holding.Arrived, s.holding.Leaving, s.holding.Heir
	}
	// An attempt belongs to one term, so nothing of it comes before the term's first stamp.
	return next, len(t.Owned)+len(t.Importing) == 0 && (t.Move == nil || s.epoch != t.Epoch && !fresh)
}

// Replay takes a memo of a master's log, or of a file.
func (s *Stamper) Replay(memo []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if IsHolding(memo) {
		holding, err := ParseHolding(memo)
		s.holding, s.epoch, s.move = holding, 0, 0
		return err
	}
	stamp, err := ParseStamp(memo)
	if stamp.Fresh {
		s.Correct(stamp.At)
	}
	s.raise(stamp.At)
	s.last.Store(int64(stamp.At))
	s.interrupted.Store(false)
	s.resumed = 0
	return err
}
