package dispatch

import (
	"iter"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// Watches knows which transactions depend on which keys.
type Watches struct {
	stripes [keyspace.StripeCount]keyTable[*watch]
}

// A watch is one client's WATCH of one key.
type watch struct {
	listing[*watch]
	outdated *atomic.Bool
	// existed says that the key was there, and not expired, when WATCH ran.
	existed bool
	// since is set, and it is not listed, if it comes from an earlier link of a session.
	since *session.Moment
}

// touch reports a change. vanished says that it only took away what was there.
func (w *watch) touch(vanished bool) {
	if w.existed || !vanished {
		w.outdated.Store(true)
	}
}

// add lists a watch, until its remove. The caller holds the key's stripe.
func (ws *Watches) add(slot slots.Slot, key dbKey, w *watch) {
	w.listing = ws.stripes[stripeOf(slot)].add(key, w)
}

// concern is the cheap test that comes before touched.
func (ws *Watches) concern(slot slots.Slot) bool { return !ws.stripes[stripeOf(slot)].empty() }

// touched is touch for all watches of a key.
func (ws *Watches) touched(slot slots.Slot, db int, name []byte, vanished bool) {
	ws.stripes[stripeOf(slot)].each(db, name, func(w *watch) bool {
		w.touch(vanished)
		return true
	})
}

// in yields the watched keys of the databases from first to last.
func (ws *Watches) in(first, last int) iter.Seq[dbKey] {
	return func(yield func(dbKey) bool) {
		for i := range ws.stripes {
			if ws.stripes[i].empty() {
				continue
			}
			for _, key := range ws.stripes[i].keys(first, last) {
				if !yield(key) {
					return
				}
			}
		}
	}
}

// Keys counts the keys that any client watches.
func (ws *Watches) Keys() (count int) {
	for i := range ws.stripes {
		count += int(ws.stripes[i].size.Load())
	}
	return count
}
