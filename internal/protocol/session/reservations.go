package session

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/murmur"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// MaxReservedBytes bounds the commands that wait in one shard's reservations.
const MaxReservedBytes = 256 << 20

// An Attempt is one try at commands whose keys are on several shards. All its steps have one frame.
type Attempt struct {
	Account Account `json:"account"`
	Frame   Frame   `json:"frame"`
}

func compareAttempts(a, b Attempt) int {
	return cmp.Or(cmp.Compare(a.Account, b.Account), cmp.Compare(a.Frame, b.Frame))
}

// A Key stands for a name in every database. Names that share one only wait for each other.
type Key uint64

// KeyOf takes a name and its slot.
func KeyOf(name []byte, slot slots.Slot) Key {
	return Key(murmur.Sum(name, 0)&^(slots.Count-1) | uint64(slot))
}

// Slot undoes KeyOf.
func (k Key) Slot() slots.Slot { return slots.Slot(k % slots.Count) }

// A Scope is the keys that something uses on one shard. Whole stands for those that it cannot name.
type Scope struct {
	Keys  []Key
	Whole bool
}

// A Reservation keeps all else off some keys until its attempt is decided, and Work has run or never will.
type Reservation struct {
	Attempt
	Session ID
	Home    topology.ShardID
	// Patience is how long the proxy is left to end it.
	Patience time.Duration
	Scope
	// Work is the driver's own.
	Work []byte

	wait errandWait
}

// A Decision says that an attempt takes effect. It stays at the home until all its parts have.
type Decision struct {
	Attempt
	// Anchor is a slot of the home, which cannot move meanwhile. So the home cannot be removed.
	Anchor   slots.Slot
	Patience time.Duration
	Parts    []Part

	wait errandWait
	// finished has the shards that have told this master of having applied their parts.
	finished []topology.ShardID
}

// A Part is a shard with a reservation that must be applied, and what it must apply before its Work.
type Part struct {
	Shard   topology.ShardID
	Effects []byte
}

func (d *Decision) partOf(shard topology.ShardID) int {
	return slices.IndexFunc(d.Parts, func(p Part) bool { return p.Shard == shard })
}

// Reservations are a shard's, with its decisions and the commands that wait. They are part of a Ledger.
// A driver changes one only while no command on its keys runs.
type Reservations struct {
	// busy counts the reservations and the turns, and near the reserved keys by their slots. With
	// wholes, they spare most commands the lock.
	busy, wholes atomic.Int32
	near         [nearCount]atomic.Int32
	// used says that a reservation or a decision has ended in this log.
	used atomic.Bool

	mu        sync.Mutex // guards the rest; a leaf
	byAttempt map[Attempt]*Reservation
	// holders counts the reservations of each key. A log may have the next before the end of the last.
	holders   map[Key]int
	workBytes int
	decisions map[Attempt]*Decision
	turns     turns
	errands   errands
}

const nearCount = 1024

// Idle reports whether any command may run without asking Admit.
func (t *Reservations) Idle() bool { return t.busy.Load() == 0 }

// MayHold is false if no key of a slot is reserved.
func (t *Reservations) MayHold(slot slots.Slot) bool {
	return t.wholes.Load() != 0 || t.near[slot%nearCount].Load() != 0
}

// Holds reports whether a key is reserved. It may then neither expire nor be evicted.
func (t *Reservations) Holds(name []byte, slot slots.Slot) bool {
	return t.MayHold(slot) && !t.Admit(Scope{Keys: []Key{KeyOf(name, slot)}}, nil)
}

func (t *Reservations) conflicts(scope Scope) bool {
	if scope.Whole {
		return len(t.byAttempt) > 0
	}
	return len(scope.Keys) > 0 && t.wholes.Load() > 0 || slices.ContainsFunc(scope.Keys, func(k Key) bool { return t.holders[k] > 0 })
}

// Find returns an attempt's reservation, which must not be changed, or nil.
func (t *Reservations) Find(attempt Attempt) *Reservation {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byAttempt[attempt]
}

// Concern reports whether some slots must stay where they are. With none, it asks only about whole reservations.
func (t *Reservations) Concern(set *slots.Set) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.holders {
		if set.Has(key.Slot()) {
			return true
		}
	}
	for _, d := range t.decisions {
		if set.Has(d.Anchor) {
			return true
		}
	}
	return t.wholes.Load() > 0
}

// Used reports whether a failover could bring back a reservation or a decision, unless the log is committed.
func (t *Reservations) Used() bool { return t.used.Load() }

func (t *Reservations) insert(r *Reservation) {
	if t.end(r.Attempt); t.byAttempt == nil {
		t.byAttempt, t.holders = map[Attempt]*Reservation{}, map[Key]int{}
	}
	t.byAttempt[r.Attempt] = r
	t.count(r, 1)
}

func (t *Reservations) end(attempt Attempt) {
	if r := t.byAttempt[attempt]; r != nil {
		delete(t.byAttempt, attempt)
		t.used.Store(true)
		t.count(r, -1)
		t.turns.wake(r.Scope, len(t.byAttempt) == 0)
	}
}

func (t *Reservations) count(r *Reservation, sign int32) {
	for _, key := range r.Keys {
		t.near[key.Slot()%nearCount].Add(sign)
		if t.holders[key] += int(sign); t.holders[key] == 0 {
			delete(t.holders, key)
		}
	}
	if r.Whole {
		t.wholes.Add(sign)
	}
	t.workBytes += int(sign) * len(r.Work)
	t.busy.Add(sign)
}

func (t *Reservations) decide(d *Decision) {
	if t.decisions == nil {
		t.decisions = map[Attempt]*Decision{}
	}
	if len(d.Parts) > 0 {
		t.decisions[d.Attempt] = d
	}
	t.end(d.Attempt)
}

func (t *Reservations) apply(kind byte, account Account, f *fields) {
	attempt := Attempt{account, Frame(f.number())}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch kind {
	case reserveRecord:
		if r := readReservation(attempt, f); !f.broken {
			t.insert(r)
		}
	case decideRecord:
		if d := readDecision(attempt, f); !f.broken {
			t.decide(d)
		}
	case endRecord:
		t.end(attempt)
	case forgetRecord:
		t.used.Store(true)
		for delete(t.decisions, attempt); len(f.rest) > 0; {
			delete(t.decisions, Attempt{account, Frame(f.number())})
		}
	}
}

// records yields those that rebuild the reservations and the decisions.
func (t *Reservations) records(yield func(Record) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, attempt := range slices.SortedFunc(maps.Keys(t.decisions), compareAttempts) {
		if !yield(t.decisions[attempt].appendRecord(nil)) {
			return
		}
	}
	for _, attempt := range slices.SortedFunc(maps.Keys(t.byAttempt), compareAttempts) {
		if !yield(t.byAttempt[attempt].appendRecord(nil)) {
			return
		}
	}
}

// adopt keeps the turns.
func (t *Reservations) adopt(other *Reservations) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for attempt := range t.byAttempt {
		t.end(attempt)
	}
	for _, r := range other.byAttempt {
		t.insert(r)
	}
	t.decisions = other.decisions
}

func (r *Reservation) appendRecord(to Record) Record {
	var whole uint64
	if r.Whole {
		whole = 1
	}
	to = beginRecord(to, reserveRecord, r.Account, uint64(r.Frame), uint64(r.Session), uint64(r.Home), uint64(r.Patience.Milliseconds()), whole, uint64(8*len(r.Keys)))
	for _, key := range r.Keys {
		to = order.AppendUint64(to, uint64(key))
	}
	return append(to, r.Work...)
}

func readReservation(attempt Attempt, f *fields) *Reservation {
	r := &Reservation{Attempt: attempt, Session: ID(f.number()), Home: topology.ShardID(f.number()), Patience: f.patience()}
	r.Whole = f.number() != 0
	for keys := f.sized(); len(keys) >= 8; keys = keys[8:] {
		r.Keys = append(r.Keys, Key(order.Uint64(keys)))
	}
	r.Work = slices.Clone(f.rest)
	return r
}

func (d *Decision) appendRecord(to Record) Record {
	return appendParts(beginRecord(to, decideRecord, d.Account, uint64(d.Frame), uint64(d.Anchor), uint64(d.Patience.Milliseconds())), d.Parts)
}

func readDecision(attempt Attempt, f *fields) *Decision {
	return &Decision{Attempt: attempt, Anchor: slots.Slot(f.number() % slots.Count), Patience: f.patience(), Parts: f.parts()}
}

func appendParts(to []byte, parts []Part) []byte {
	for _, p := range parts {
		to = append(binary.AppendUvarint(binary.AppendUvarint(to, uint64(p.Shard)), uint64(len(p.Effects))), p.Effects...)
	}
	return to
}

func (f *fields) parts() (parts []Part) {
	for len(f.rest) > 0 {
		parts = append(parts, Part{topology.ShardID(f.number()), slices.Clone(f.sized())})
	}
	return parts
}

func (f *fields) patience() time.Duration {
	return time.Duration(min(f.number(), uint64(maxKeep.Milliseconds()))) * time.Millisecond
}
