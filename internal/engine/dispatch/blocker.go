package dispatch

import (
	"container/list"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Blocker knows which clients are blocked on which keys, and gives them their turns.
type Blocker struct {
	data *keyspace.Keyspace
	// arrivals numbers the waiters in the order in which they came.
	arrivals atomic.Uint64
	stripes  [keyspace.StripeCount]waitList
	claims   claims
}

// A waitList holds the waiters for the keys of one stripe.
type waitList struct {
	keyTable[*waiter]
	// endWithKey counts those that a missing key concerns.
	endWithKey atomic.Int32
}

// readyKeys are changed keys that clients are blocked on. They are served once the stripes are free.
type readyKeys []dbKey

// enlist makes a waiter wait for one more key. The caller holds its stripe.
func (b *Blocker) enlist(w *waiter, slot slots.Slot, key dbKey) {
	stripe := &b.stripes[stripeOf(slot)]
	w.listings = append(w.listings, stripe.add(key, w))
	if w.EndsWithKey {
		stripe.endWithKey.Add(1)
		w.counted = append(w.counted, stripe)
	}
}

func (b *Blocker) delist(w *waiter) {
	for _, listing := range w.listings {
		listing.remove()
	}
	for _, stripe := range w.counted {
		stripe.endWithKey.Add(-1)
	}
}

// concerns is the cheap test that comes before touched.
func (b *Blocker) concerns(slot slots.Slot) bool { return !b.stripes[stripeOf(slot)].empty() }

// touched adds a changed key to ready, if anybody waits for it.
func (b *Blocker) touched(slot slots.Slot, db int, name []byte, ready *readyKeys) {
	b.stripes[stripeOf(slot)].each(db, name, func(*waiter) bool {
		if key, last := (dbKey{db, string(name)}), len(*ready)-1; last < 0 || (*ready)[last] != key {
			*ready = append(*ready, key)
		}
		return false
	})
}

// touchedAll is touched for every key of the databases from first to last.
func (b *Blocker) touchedAll(first, last int, ready *readyKeys) {
	for i := range b.stripes {
		if !b.stripes[i].empty() {
			*ready = append(*ready, b.stripes[i].keys(first, last)...)
		}
	}
}

// serve gives each key's waiters their turns. The caller holds no stripe and no waiter.
func (b *Blocker) serve(ready readyKeys) {
	var chained []keyspace.Stripes
	for ; len(ready) > 0; ready = ready[1:] {
		// Those that come later have seen the key as it is now.
		newest := b.arrivals.Load()
		for w := b.next(ready[0], &waiter{}); w != nil && w.arrival <= newest; w = b.next(ready[0], w) {
			more, claimed := w.takeTurn()
			if ready = append(ready, more...); claimed != 0 {
				chained = append(chained, claimed)
			}
		}
	}
	for _, claimed := range chained {
		b.claims.release(claimed)
	}
}

// next returns the oldest waiter after another that the key, as it is now, concerns.
func (b *Blocker) next(key dbKey, after *waiter) (next *waiter) {
	located := b.data.Locate([]byte(key.name))
	kind, exists := b.kindOf(key.db, located)
	stripe := &b.stripes[stripeOf(located.Slot())]
	if !exists && stripe.endWithKey.Load() == 0 {
		return nil
	}
	var element *list.Element
	for _, listing := range after.listings {
		if listing.key == key {
			element = listing.element
		}
	}
	stripe.eachAfter(element, key.db, located.Name, func(w *waiter) bool {
		if w.arrival > after.arrival && (w.EndsWithKey || exists && w.Kind == kind) {
			next = w
		}
		return next == nil
	})
	return next
}

func (b *Blocker) kindOf(db int, key keyspace.Key) (kind keyspace.Kind, exists bool) {
	b.data.Lock(keyspace.StripeOf(key.Slot()))
	defer b.data.Unlock(keyspace.StripeOf(key.Slot()))
	var v keyspace.Value
	if !b.data.Find(db, key, &v) {
		return 0, false
	}
	return v.Kind(), true
}

// Keys counts the keys that clients are blocked on, and those among them whose
// removal would end a wait.
func (b *Blocker) Keys() (keys, endWithKey int) {
	for i := range b.stripes {
		stripe := &b.stripes[i]
		for _, key := range stripe.keys(0, b.data.Databases()-1) {
			keys++
			stripe.each(key.db, []byte(key.name), func(w *waiter) bool {
				if w.EndsWithKey {
					endWithKey++
				}
				return !w.EndsWithKey
			})
		}
	}
	return keys, endWithKey
}
