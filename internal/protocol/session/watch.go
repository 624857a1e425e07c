package session

import (
	"slices"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file lets a WATCH outlive its link and its master. The State says since when each key has been
// watched, and the next master tells from its log's offsets whether the key's slot has changed since.

// A Moment is a place in a shard's log that every later master has too, unless there is a loss.
type Moment struct {
	Shard  topology.ShardID `json:"shard"`
	Epoch  topology.Epoch   `json:"epoch"`
	Offset log.Offset       `json:"offset"`
}

// WatchedSince returns the Offset for a key whose slot was last written at lastWrite. The WATCH's
// reply waits for that write, but not for the end of the log, which a failover may yet take back.
func WatchedSince(lastWrite, end log.Offset, gate *log.Gate) log.Offset {
	return max(lastWrite, gate.Inherited, min(end, gate.LastPassed()))
}

// Marks are what a replica remembers of where its master's log has changed each slot.
type Marks struct {
	// The marks are whole for the log from one offset up to the other.
	from, upTo atomic.Int64
	// bySlot has an offset that is not before the last change. Each is guarded as its slot is.
	bySlot [slots.Count]log.Offset
}

// Follow comes before a replica applies the log between two offsets. Only a proxy with an account can ask for marks.
func (m *Marks) Follow(start, end log.Offset, ledger *Ledger) {
	if continues := m.upTo.Swap(int64(end)) == int64(start); !ledger.HasAccounts() {
		m.TouchAll()
	} else if !continues {
		m.from.Store(int64(start))
	}
}

// Touch says that this part of the log changes a slot.
func (m *Marks) Touch(slot slots.Slot) {
	if upTo := m.upTo.Load(); m.from.Load() < upTo {
		m.bySlot[slot] = log.Offset(upTo)
	}
}

// TouchAll says that any may have changed, or that the data has been replaced.
func (m *Marks) TouchAll() { m.from.Store(m.upTo.Load()) }

// Unchanged is for a master. lastWrite is that of the slot under its gate, if it has had any.
func (m *Marks) Unchanged(slot slots.Slot, since Moment, epoch topology.Epoch, gate *log.Gate, lastWrite log.Offset) bool {
	if since.Epoch == epoch {
		// A term that is resumed has a new gate.
		return max(lastWrite, gate.Inherited) <= since.Offset
	}
	promoted := gate.Inherited > 0 && log.Offset(m.upTo.Load()) == gate.Inherited
	return promoted && lastWrite <= gate.Inherited && max(log.Offset(m.from.Load()), m.bySlot[slot]) <= since.Offset
}

// unlinked says that the link which carried a flight, or would have, is gone with the watches that it had.
func (s *Session) unlinked(last flight) {
	t := &s.transaction
	for _, watcher := range t.watched {
		if watcher == last.shard {
			t.lost, t.orphans = t.lost || !s.traits.Has(Rewatches), append(t.orphans, last)
			return
		}
	}
}

// resumeWatches comes with a new link. After a loss, the session may have read what the log no longer shows.
func (r *Router) resumeWatches(s *Session, at *shard) {
	t := &s.transaction
	t.orphans = slices.DeleteFunc(t.orphans, func(last flight) bool {
		t.lost = t.lost || last.shard == at && !r.canKnow(&last)
		return last.shard == at
	})
}
