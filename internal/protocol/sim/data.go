package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

const keyCount = 6

// A key has a slot to itself. Keys lie evenly among the slots.
type key int

func (k key) slot() slots.Slot { return slots.Slot((2*int(k) + 1) * slots.Count / (2 * keyCount)) }

func (k key) name() []byte { return []byte{byte(k)} }

func (k key) String() string { return fmt.Sprint("k", int(k)) }

// A keySet has a bit for each key.
type keySet uint8

func keysIn(ranges []slots.Range) (set keySet) {
	for _, r := range ranges {
		for k := range key(keyCount) {
			if r.Has(k.slot()) {
				set |= 1 << k
			}
		}
	}
	return set
}

func (s keySet) has(k key) bool { return s&(1<<k) != 0 }

func (s keySet) all(yield func(key) bool) {
	for k := range key(keyCount) {
		if s.has(k) && !yield(k) {
			return
		}
	}
}

// A value is a list to which each write appends, so it shows every write that led to it.
// The empty value is nil.
type value struct {
	write  int
	before *value
	length int
	// deadline, unless 0, is the wall time at which a master changes the key by itself.
	deadline time.Duration
	// copies counts the times that a run has come to hold it.
	copies int
	// acknowledged says that its writer got a reply, whatever was excused since.
	acknowledged bool
	// by is set if it was written through a proxy, after so many pardons of its key.
	by      *execution
	pardons int
}

func (v *value) len() int {
	if v == nil {
		return 0
	}
	return v.length
}

func (v *value) append(write int) *value {
	return &value{write: write, before: v, length: v.len() + 1}
}

// holds reports whether v is other, or came from it.
func (v *value) holds(other *value) bool {
	for v.len() > other.len() {
		v = v.before
	}
	return v == other
}

// shared returns the longest value that both hold.
func (v *value) shared(other *value) *value {
	for !other.holds(v) {
		v = v.before
	}
	return v
}

func (v *value) String() string {
	if v == nil {
		return "nothing"
	}
	return fmt.Sprint("w", v.write)
}

type data [keyCount]*value

func (d *data) keys() (set keySet) {
	for k, v := range d {
		if v != nil {
			set |= 1 << k
		}
	}
	return set
}

// An entry of the log takes a key from one value to another, drops keys, or changes the ledger.
type entry struct {
	key      key
	from, to *value
	drop     keySet
	record   session.Record
	// bound says that no file or replica may have it without the next.
	bound bool
}

func (d *data) apply(e entry) {
	switch {
	case e.to == nil:
		for k := range key(keyCount) {
			if e.drop.has(k) {
				d[k] = nil
			}
		}
	case d[e.key] == e.from:
		d[e.key] = e.to
		// A migration brings many writes in one entry.
		for v := e.to; v != e.from; v = v.before {
			v.copies++
		}
	default:
		// The same command on other data gives a value that its author never had.
		d[e.key] = d[e.key].append(e.to.write)
	}
}

// A writeLog counts its offsets in entries.
type writeLog struct {
	start   log.Offset
	entries []entry
}

func (l *writeLog) end() log.Offset { return l.start + log.Offset(len(l.entries)) }

func (l *writeLog) since(offset log.Offset) []entry { return slices.Clip(l.entries[offset-l.start:]) }
