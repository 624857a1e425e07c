package keyspace

import (
	"hash/maphash"

	"github.com/holdfast-kv/holdfast/internal/chunk"
	"github.com/holdfast-kv/holdfast/internal/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// A part is what one database has in one stripe. Flushing and swapping
// databases exchange parts.
type part struct {
	// tables has one element, or in a cluster one for each slot of the stripe.
	tables  []table
	arena   *offheap.Arena
	seed    maphash.Seed
	sweeper *sweeper

	keys, withDeadline, withAlarm int
	// deadlineSum adds up coarse(deadline), for the average time to live.
	deadlineSum int64
	// dueCursor is where the search for due keys goes on.
	dueCursor cursor
	// sampleCursor is where Sample goes on, and sampled is the handle that it lends.
	sampleCursor cursor
	sampled      Value

	// stores holds the chunks of large values, which entries name by index.
	stores     []*chunk.Store
	freeStores []uint32

	// snapshot has yet to finish this part, which was snapshotDB when it began.
	// If the part is dropped meanwhile, the snapshot frees it.
	snapshot   *Snapshot
	snapshotDB int
	dropped    bool
}

func newPart(k *Keyspace, arena *offheap.Arena) *part {
	tables := 1
	if k.clustered {
		tables = slots.Count / StripeCount
	}
	return &part{tables: make([]table, tables), arena: arena, seed: k.seed, sweeper: k.sweeper}
}

func (p *part) table(slot slots.Slot) *table {
	return &p.tables[int(slot/StripeCount)&(len(p.tables)-1)]
}

func (p *part) addStore(store *chunk.Store) uint32 {
	if last := len(p.freeStores) - 1; last >= 0 {
		index := p.freeStores[last]
		p.freeStores, p.stores[index] = p.freeStores[:last], store
		return index
	}
	p.stores = append(p.stores, store)
	return uint32(len(p.stores) - 1)
}

func (p *part) removeStore(index uint32) {
	p.stores[index] = nil
	p.freeStores = append(p.freeStores, index)
}

// countTime adds a deadline or an alarm to the totals, or with sign -1 takes it out.
func (p *part) countTime(field header, when int64, sign int) {
	switch {
	case when == 0:
	case field == hasAlarm:
		p.withAlarm += sign
	default:
		p.withDeadline += sign
		p.deadlineSum += int64(sign) * coarse(when)
	}
}

// coarse scales a deadline down so that billions of them can be added.
func coarse(deadline int64) int64 { return min(deadline, 1<<43) >> coarseShift }

const coarseShift = 6

// free releases everything. Nothing else may still reach the part.
func (p *part) free() {
	for i := range p.tables {
		table := &p.tables[i]
		for at := position(0); at < endPosition; {
			s := table.segment(at.hash())
			for _, bucket := range s.buckets() {
				if bucket != 0 {
					entry, _ := entryAt(refIn(bucket))
					p.arena.Free(refIn(bucket), len(entry))
				}
			}
			s.free(p.arena)
			at = at.end(s)
		}
	}
	for _, store := range p.stores {
		if store != nil {
			store.Release()
		}
	}
}
