package keyspace

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// Scan visits about count keys from a cursor on, and returns the next cursor.
// A scan starts and ends at zero, and visits exactly once each key that is there
// throughout. The caller holds all stripes, and visit only reads.
func (k *Keyspace) Scan(db int, from uint64, count int, visit func(*Value)) uint64 {
	next, _ := k.ScanHeld(db, AllStripes, from, count, visit)
	return next
}

// tableBits is how many bits of a cursor's table tell apart those of one stripe.
func (k *Keyspace) tableBits() int {
	if k.clustered {
		return bits.Len(slots.Count/StripeCount - 1)
	}
	return 0
}

// StripeAt returns the stripe in which a scan goes on from a cursor. It needs no lock.
func (k *Keyspace) StripeAt(from uint64) Stripes {
	return 1 << (cursor(from).table() >> k.tableBits() % StripeCount)
}

// ScanHeld is Scan for a caller that holds some stripes, at least one. It reports whether it
// stopped at another, which may have keys, before it had come to a key past the count.
func (k *Keyspace) ScanHeld(db int, held Stripes, from uint64, count int, visit func(*Value)) (next uint64, cutShort bool) {
	tableBits := k.tableBits()
	for at := cursor(from); at.table() < StripeCount<<tableBits; {
		stripe, index := at.table()>>tableBits, at.table()&(1<<tableBits-1)
		// Only one who holds all stripes takes a part away, so a missing one needs no lock.
		p := k.part(db, stripe).Load()
		if p != nil && held&(1<<stripe) == 0 {
			return uint64(at), true
		}
		// Empty tables are passed whatever the count, so that a scan of few keys ends in one call.
		used, found := p.nextUsed(index)
		switch slot := slotAt(stripe, index); {
		case !found:
			at = cursor(stripe+1) << tableBits << positionBits
		case used > index:
			at = cursor(stripe<<tableBits+used) << positionBits
		case count <= 0 && k.KeysInSlot(db, slot) > 0:
			return uint64(at), false
		default:
			next, visited := k.scanTable(db, slot, at.position(), count, visit)
			at, count = at.at(next), count-visited
		}
	}
	return 0, false
}

// nextUsed returns the first table from an index on that may have keys. p may be nil.
func (p *part) nextUsed(index int) (used int, found bool) {
	for ; p != nil && p.keys > 0 && index < len(p.tables); index = index | 63 + 1 {
		if word := p.used[index/64] >> (index % 64); word != 0 {
			return index + bits.TrailingZeros64(word), true
		}
	}
	return 0, false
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
	var room [64]offheap.Ref
	for from < endPosition && visited < count {
		if s := t.segment(from.hash()); from.starts(s) && s.count <= count-visited {
			for some := range slices.Chunk(s.buckets(), len(room)) {
				visited += p.show(t, usedRefs(room[:], some), visit)
			}
			from = from.end(s)
			continue
		}
		// A small table is taken whole, however its few keys are spread.
		refs, buckets := room[:0], max(min(count-visited, len(room)/2), 16)
		from = t.visitGrains(p, from, buckets, 1<<FreeCursorBits, func(ref offheap.Ref) { refs = append(refs, ref) })
		visited += p.show(t, refs, visit)
	}
	return from, visited
}

// usedRefs gathers the entries of some buckets, without a branch that depends on which are empty.
func usedRefs(room []offheap.Ref, buckets []uint64) []offheap.Ref {
	used := 0
	for _, bucket := range buckets {
		room[used] = refIn(bucket)
		used += int((bucket | -bucket) >> 63)
	}
	return room[:used]
}

// show visits some entries, and returns their number. The handle has no hash, which only a change needs.
func (p *part) show(t *table, refs []offheap.Ref, visit func(*Value)) int {
	for _, ref := range refs {
		ref.Prefetch()
	}
	v := &p.sampled
	for i, ref := range refs {
		if i == 0 {
			v.attach(p, t, ref, 0)
		} else {
			v.entry, v.keyEnd = entryAt(ref)
			v.ref = ref
		}
		visit(v)
	}
	return len(refs)
}
