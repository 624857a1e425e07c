package keyspace

import (
	"hash/maphash"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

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

// CursorSpace names the order of the keys within a slot. A cursor of ScanSlot means nothing
// to a keyspace that has another. It needs no lock.
func (k *Keyspace) CursorSpace() uint64 { return maphash.String(k.seed, "") }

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
