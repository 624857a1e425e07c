package keyspace

import (
	"math/bits"

	"github.com/holdfast-kv/holdfast/slots"
)

// Flush empties the databases from first to last. The caller holds all stripes.
// The channel closes once the memory that no snapshot needs is free.
func (k *Keyspace) Flush(first, last int) <-chan struct{} {
	var garbage []*part
	for i := first * StripeCount; i < (last+1)*StripeCount; i++ {
		if k.parts[i].Load() == nil {
			continue
		}
		if p := k.parts[i].Swap(nil); p.snapshot != nil {
			p.dropped = true
		} else {
			garbage = append(garbage, p)
		}
	}
	return k.sweeper.freeParts(garbage)
}

// Swap exchanges two databases. The caller holds all stripes.
func (k *Keyspace) Swap(a, b int) {
	for i := range k.stripes {
		if first, second := k.part(a, i).Load(), k.part(b, i).Load(); first != second {
			k.part(a, i).Store(second)
			k.part(b, i).Store(first)
		}
	}
}

// Blank returns an empty keyspace of the same shape and memory, to load data
// into. It needs no lock, and neither does the result while one goroutine has
// it. The result ends in Adopt or Discard, never in Close.
func (k *Keyspace) Blank() *Keyspace {
	blank := newKeyspace(k.Databases(), k.clustered, k.seed, k.heap, k.sweeper)
	blank.SetFirstAccess(k.firstAccess.Load())
	return blank
}

// Adopt replaces all data by that of a keyspace from Blank. The caller holds all stripes.
func (k *Keyspace) Adopt(loaded *Keyspace) {
	k.Discard()
	for i := range k.parts {
		k.parts[i].Store(loaded.parts[i].Swap(nil))
	}
}

// Discard empties every database. The caller holds all stripes.
func (k *Keyspace) Discard() { k.Flush(0, k.Databases()-1) }

// DropSlots deletes the keys that some slots of a clustered keyspace have in the databases from
// first to last, in a time that does not depend on their number, which it returns. The caller
// holds all stripes. The channel closes once the memory that no snapshot needs is free.
func (k *Keyspace) DropSlots(first, last int, set *slots.Set) (keys int, freed <-chan struct{}) {
	var garbage []*part
	for i := first * StripeCount; i < (last+1)*StripeCount; i++ {
		p := k.parts[i].Load()
		if p == nil {
			continue
		}
		severed := p.sever(func(index int) bool { return set.Has(slotAt(i%StripeCount, index)) })
		switch keys += severed.keys; {
		case severed.tables == nil:
		case p.snapshot != nil:
			p.severed = append(p.severed, severed)
		default:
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
