package keyspace

import (
	"math/bits"

	"github.com/holdfast-kv/holdfast/slots"
)

// A Shelter protects the slots that are on their way from one node to another. Find,
// Insert and snapshots ignore it.
type Shelter struct {
	// Hidden slots are not counted, scanned or drawn from. Like them, Pinned slots
	// are never due.
	Hidden, Pinned slots.Set
}

// SetShelter replaces the shelter of a clustered keyspace. Nil is none. It needs no lock.
func (k *Keyspace) SetShelter(shelter *Shelter) { k.shelter.Store(shelter) }

// Hidden reports whether clients must not learn of a slot's keys. It needs no lock.
func (k *Keyspace) Hidden(slot slots.Slot) bool { return k.shelter.Load().hides(slot) }

// Sheltered reports whether a slot's keys must neither expire nor be evicted. It needs no lock.
func (k *Keyspace) Sheltered(slot slots.Slot) bool { return k.shelter.Load().Covers(slot) }

// Covers reports whether a slot is hidden or pinned. s may be nil.
func (s *Shelter) Covers(slot slots.Slot) bool {
	return s != nil && (s.Hidden.Has(slot) || s.Pinned.Has(slot))
}

func (s *Shelter) hides(slot slots.Slot) bool { return s != nil && s.Hidden.Has(slot) }

// slotAt returns the slot of a table in a clustered keyspace.
func slotAt(stripe, table int) slots.Slot { return slots.Slot(table*StripeCount + stripe) }

// visible returns the totals of a part without its hidden tables.
func (s *Shelter) visible(p *part, stripe int) (keys int, times timeCounts) {
	keys, times = p.keys, p.timeCounts
	for i := 0; s != nil && i < len(p.used); i++ {
		for word := p.used[i]; word != 0; word &= word - 1 {
			if index := 64*i + bits.TrailingZeros64(word); s.hides(slotAt(stripe, index)) {
				keys -= int(p.tables[index].keys)
				if p.ledgers != nil {
					times.subtract(p.ledgers[index].timeCounts)
				}
			}
		}
	}
	return keys, times
}

// DropSlots deletes all keys of some slots in a clustered keyspace, in a time that does
// not depend on their number, which it returns. The caller holds all stripes. The channel
// closes once the memory that no snapshot needs is free.
func (k *Keyspace) DropSlots(db int, set *slots.Set) (keys int, freed <-chan struct{}) {
	var garbage []*part
	for stripe := range k.stripes {
		p := k.part(db, stripe).Load()
		if p == nil {
			continue
		}
		severed := p.sever(func(index int) bool { return set.Has(slotAt(stripe, index)) })
		keys += severed.keys
		if p.snapshot != nil {
			p.severed = append(p.severed, severed)
		} else {
			garbage = append(garbage, severed)
		}
	}
	return keys, k.sweeper.freeParts(garbage)
}

// sever moves some tables to a dropped part of their own, and leaves them empty here.
func (p *part) sever(chosen func(index int) bool) *part {
	severed := &part{arena: p.arena, seed: p.seed, sweeper: p.sweeper, snapshot: p.snapshot, snapshotDB: p.snapshotDB, dropped: true}
	for i, word := range p.used {
		for ; word != 0; word &= word - 1 {
			index := 64*i + bits.TrailingZeros64(word)
			if !chosen(index) {
				continue
			}
			severed.tables = append(severed.tables, table{index: uint8(len(severed.tables))})
			t := &severed.tables[len(severed.tables)-1]
			t.take(&p.tables[index])
			p.used[i] &^= 1 << (index % 64)
			p.keys, severed.keys = p.keys-int(t.keys), severed.keys+int(t.keys)
			if p.ledgers != nil {
				p.subtract(p.ledgers[index].timeCounts)
				severed.ledgers = append(severed.ledgers, p.ledgers[index])
				p.ledgers[index] = ledger{}
			}
		}
	}
	return severed
}
