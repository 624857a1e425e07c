package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

var (
	errNotImporting = errors.New("this node does not import that slot now")
	errNotOwned     = errors.New("its slot has moved, or is moving")
	errNotWritable  = errors.New("this node is not a master that takes writes")
)

// NewImporter returns an applier by which a master fills the Incoming slots of an
// attempt. It logs what it applies, and is refused once the State has moved on.
func (e *Engine) NewImporter(attempt uint64) *Applier {
	a := e.newApplier(fromReshard, 0)
	a.client.importedAttempt = attempt
	return a
}

// NewLoader returns an applier by which a master takes another server's data and log into
// its own slots. Until done is called only writes expire keys, because that log may be
// behind, and may yet give a key more time.
func (e *Engine) NewLoader() (loader *Applier, done func()) {
	e.Expiry.loaders.Add(1)
	return e.newApplier(fromLoader, 0), func() { e.Expiry.loaders.Add(-1) }
}

// NewLiveLoader is NewLoader for a node that clients are using. Keys go on expiring and being evicted.
func (e *Engine) NewLiveLoader() *Applier { return e.newApplier(fromLoader, 0) }

// ownsAll reports whether all keys of a command are in slots that the node has for good.
func ownsAll(keys []keyspace.Key, d *demand, state *State) bool {
	t, owned := state.Transit, cmp.Or(state.Owned, state.Slots)
	return owned == nil || (t == nil || !t.holds(d)) && !slices.ContainsFunc(keys, func(key keyspace.Key) bool {
		return !owned.Has(key.Slot()) || t != nil && (has(t.Held, key.Slot()) || t.Migrating[key.Slot()] != nil)
	})
}

func allIn(keys []keyspace.Key, set *slots.Set) bool {
	return !slices.ContainsFunc(keys, func(key keyspace.Key) bool { return !has(set, key.Slot()) })
}

func (cl *Client) admitImport(d *demand, state *State) error {
	switch t := state.Transit; {
	case cl.origin == fromLoader && !ownsAll(cl.call.keys, d, state):
		return errNotOwned
	case cl.origin == fromReshard && (t == nil || t.Attempt != cl.importedAttempt || !allIn(cl.call.keys, t.Incoming)):
		return errNotImporting
	case !cl.writable(state):
		return errNotWritable
	case state.RefuseWrites != nil:
		return state.RefuseWrites
	case d.flags.Has(DenyOOM) && cl.engine.OutOfMemory():
		return errOutOfMemory
	}
	return nil
}

func (cl *Client) writable(state *State) bool {
	return state.Role == Master && !state.Paused && cl.hasLease(state)
}

// Writable reports whether the node is a master with a lease and no pause.
func (e *Engine) Writable() bool { return new(Client).writable(e.State()) && e.activePause() == nil }

// AwaitWritable returns once the node is Writable.
func (e *Engine) AwaitWritable(ctx context.Context) error {
	for !e.Writable() {
		if !wakeup.Sleep(ctx, heldRetry) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Purge deletes the keys of the State's Stale slots, and returns those slots.
func (e *Engine) Purge() (purged slots.Set, err error) {
	e.background(keyspace.AllStripes, func(c *Call) {
		if t := c.state.Transit; !c.client.writable(c.state) {
			err = errNotWritable
		} else if t != nil && t.Stale != nil {
			purged = *t.Stale
			err = c.logTokens(e.DropOfTokens(purged)...)
			c.dropSlots(0, c.Databases()-1, t.Stale)
		}
	})
	return purged, err
}
