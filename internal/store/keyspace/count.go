package keyspace

import (
	"math/bits"

	"github.com/holdfast-kv/holdfast/slots"
)

// Counts describes the keys of a database.
type Counts struct {
	Keys, WithDeadline, WithAlarm int
	deadlineSum                   float64
}

// MeanDeadline is in Unix milliseconds, or zero if no key has a deadline.
func (c Counts) MeanDeadline() int64 {
	return int64(c.deadlineSum/float64(max(c.WithDeadline, 1))) << coarseShift
}

func (c *Counts) add(keys int, times timeCounts) {
	c.Keys += keys
	c.WithDeadline += times.withDeadline
	c.WithAlarm += times.withAlarm
	c.deadlineSum += float64(times.deadlineSum)
}

// UsedDatabases returns those that may have keys. It needs no lock.
func (k *Keyspace) UsedDatabases() (used []int) {
	for db := range k.Databases() {
		parts := k.parts[db*StripeCount:][:StripeCount]
		for i := range parts {
			if parts[i].Load() != nil {
				used = append(used, db)
				break
			}
		}
	}
	return used
}

// AddCount adds to counts what a database has in a set of stripes, which the caller holds.
func (k *Keyspace) AddCount(counts *Counts, db int, set Stripes) {
	k.addCount(counts, db, set, k.shelter.Load())
}

// Keys is the Keys of Count, for all stripes.
func (k *Keyspace) Keys(db int) (keys int) {
	if shelter := k.shelter.Load(); shelter != nil {
		return k.count(db, AllStripes, shelter).Keys
	}
	for stripe := range StripeCount {
		if p := k.part(db, stripe).Load(); p != nil {
			keys += p.keys
		}
	}
	return keys
}

// Count adds up a database's keys in a set of stripes, which the caller holds.
func (k *Keyspace) Count(db int, set Stripes) Counts { return k.count(db, set, k.shelter.Load()) }

// CountUnsheltered is Count without the pinned slots either: the keys that Sample can visit.
func (k *Keyspace) CountUnsheltered(db int, set Stripes) Counts {
	if shelter := k.shelter.Load(); shelter != nil {
		return k.count(db, set, &Shelter{Hidden: shelter.Hidden.Union(shelter.Pinned)})
	}
	return k.count(db, set, nil)
}

func (k *Keyspace) count(db int, set Stripes, shelter *Shelter) (counts Counts) {
	k.addCount(&counts, db, set, shelter)
	return counts
}

func (k *Keyspace) addCount(counts *Counts, db int, set Stripes, shelter *Shelter) {
	for ; set != 0; set &= set - 1 {
		switch p := k.part(db, set.first()).Load(); {
		case p == nil:
		case shelter == nil:
			counts.add(p.keys, p.timeCounts)
		default:
			counts.add(shelter.visible(p, set.first()))
		}
	}
}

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

// KeysInSlot counts the keys in one slot of a clustered keyspace.
func (k *Keyspace) KeysInSlot(db int, slot slots.Slot) int {
	p := k.part(db, int(slot%StripeCount)).Load()
	if p == nil || k.Hidden(slot) {
		return 0
	}
	return int(p.table(slot).keys)
}

// SlotSize is KeysInSlot for all databases together.
func (k *Keyspace) SlotSize(slot slots.Slot) (keys int) {
	for db := range k.Databases() {
		keys += k.KeysInSlot(db, slot)
	}
	return keys
}

// Holds reports whether any database has a key in some slots, sheltered or not. Outside a
// cluster, the set must be all slots. It takes each stripe in turn.
func (k *Keyspace) Holds(set slots.Set) (found bool) {
	others := &Shelter{Hidden: slots.SetOf(slots.Range{Last: slots.Count - 1}).Subtract(set)}
	for stripe := Stripes(1); stripe != 0 && !found; stripe <<= 1 {
		k.Lock(stripe)
		for db := range k.Databases() {
			found = found || k.count(db, stripe, others).Keys > 0
		}
		k.Unlock(stripe)
	}
	return found
}

// Size counts the keys of all databases in a set of stripes, which the caller holds.
func (k *Keyspace) Size(set Stripes) (keys int) {
	for db := range k.Databases() {
		keys += k.Count(db, set).Keys
	}
	return keys
}
