package keyspace

import (
	"hash/maphash"
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// A cursor is a table's number followed by a position in that table.
type cursor uint64

func (c cursor) table() int { return int(c >> positionBits) }

func (c cursor) position() position { return position(c) % endPosition }

// at returns the cursor of a position in the same table; the end leads to the next table.
func (c cursor) at(p position) cursor { return c - cursor(c.position()) + cursor(p) }

// view points v at an entry whose hash is not at hand.
func (v *Value) view(p *part, t *table, ref offheap.Ref) {
	v.attach(p, t, ref, maphash.Bytes(p.seed, keyAt(ref)))
}

// Scan visits about count keys from a cursor on, and returns the next cursor.
// A scan starts and ends at zero, and visits exactly once each key that is there
// throughout. The caller holds all stripes, and visit only reads.
func (k *Keyspace) Scan(db int, from uint64, count int, visit func(*Value)) uint64 {
	tables := StripeCount
	if k.clustered {
		tables = slots.Count
	}
	at := cursor(from)
	for count > 0 && at.table() < tables {
		next, visited := k.scanTable(db, slots.Slot(at.table()), at.position(), count, visit)
		at, count = at.at(next), count-visited
	}
	// Look past empty tables, so that a scan of few keys ends in the same call.
	for at.table() < tables && at.position() == 0 && k.KeysInSlot(db, slots.Slot(at.table())) == 0 {
		at = at.at(endPosition)
	}
	if at.table() >= tables {
		return 0
	}
	return uint64(at)
}

// ScanSlot is Scan for one slot of a clustered keyspace, and needs only its stripe.
func (k *Keyspace) ScanSlot(db int, slot slots.Slot, from uint64, count int, visit func(*Value)) uint64 {
	next, _ := k.scanTable(db, slot, cursor(from).position(), count, visit)
	return uint64(next % endPosition)
}

func (k *Keyspace) scanTable(db int, slot slots.Slot, from position, count int, visit func(*Value)) (next position, visited int) {
	if k.KeysInSlot(db, slot) == 0 {
		return endPosition, 0
	}
	p := k.part(db, int(slot%StripeCount)).Load()
	t := p.table(slot)
	var v Value
	for from < endPosition && visited < count {
		// A small table is taken whole, however its few keys are spread.
		buckets := max(min(count-visited, splitBuckets), 16)
		from = t.visit(p, from, buckets, func(ref offheap.Ref) {
			v.view(p, t, ref)
			visit(&v)
			visited++
		})
	}
	return from, visited
}

// KeysInSlot counts the keys in one slot of a clustered keyspace.
func (k *Keyspace) KeysInSlot(db int, slot slots.Slot) int {
	p := k.part(db, int(slot%StripeCount)).Load()
	if p == nil || k.Hidden(slot) {
		return 0
	}
	return int(p.table(slot).keys)
}

// Random points v at a random key, if there is one. The caller holds all stripes.
func (k *Keyspace) Random(db int, v *Value) bool {
	shelter := k.shelter.Load()
	keys := k.count(db, AllStripes, shelter).Keys
	if keys == 0 {
		return false
	}
	rank := rand.IntN(keys)
	for i := range k.stripes {
		p := k.part(db, i).Load()
		if p == nil {
			continue
		}
		if keys, _ := shelter.visible(p, i); rank >= keys {
			rank -= keys
			continue
		}
		for j := range p.tables {
			if shelter.hides(slotAt(i, j)) {
				continue
			}
			t := &p.tables[j]
			if rank -= int(t.keys); rank < 0 {
				v.view(p, t, t.random())
				return true
			}
		}
	}
	panic("keyspace: the counts of keys disagree")
}

// random returns an entry of a table that is not empty.
func (t *table) random() offheap.Ref {
	for {
		s := t.segment(rand.Uint64())
		if bucket := s.buckets()[rand.IntN(s.layout().capacity())]; bucket != 0 {
			return refIn(bucket)
		}
	}
}

// Counts describes the keys of a database.
type Counts struct {
	Keys, WithDeadline, WithAlarm int
	// MeanDeadline is in Unix milliseconds, or zero if no key has a deadline.
	MeanDeadline int64
}

// Count adds up a database's keys in a set of stripes, which the caller holds.
func (k *Keyspace) Count(db int, set Stripes) Counts { return k.count(db, set, k.shelter.Load()) }

func (k *Keyspace) count(db int, set Stripes, shelter *Shelter) Counts {
	var counts Counts
	var deadlineSum float64
	for ; set != 0; set &= set - 1 {
		if p := k.part(db, set.first()).Load(); p != nil {
			keys, times := shelter.visible(p, set.first())
			counts.Keys += keys
			counts.WithDeadline += times.withDeadline
			counts.WithAlarm += times.withAlarm
			deadlineSum += float64(times.deadlineSum)
		}
	}
	if counts.WithDeadline > 0 {
		counts.MeanDeadline = int64(deadlineSum/float64(counts.WithDeadline)) << coarseShift
	}
	return counts
}
