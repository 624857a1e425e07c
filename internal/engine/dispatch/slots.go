package dispatch

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// siftedPerStep is how many keys siftSlots looks at before it lets other commands run.
const siftedPerStep = 1000

// ScanSlot is Scan for one slot of a cluster, with cursors of its own.
func (c *Call) ScanSlot(slot slots.Slot, cursor uint64, count int, visit func(*keyspace.Value)) uint64 {
	return c.engine.Data.ScanSlot(c.DB(), slot, cursor, count, visit)
}

// CursorSpace differs between any two runs whose cursors of ScanSlot do.
func (c *Call) CursorSpace() uint64 { return c.engine.Data.CursorSpace() }

// HasWhole reports whether all keys of a slot are on this node of a cluster, and not about to leave.
func (c *Call) HasWhole(slot slots.Slot) bool {
	t, served := c.state.Transit, c.state.Slots
	if c.Proxied() {
		served = c.state.Owned
	}
	return has(served, slot) && !c.engine.Data.Hidden(slot) && (t == nil || !has(t.Held, slot) && t.Migrating[slot] == nil)
}

// FlushSlot deletes a slot's keys in all databases for a client, in a command with AllKeys.
// Hidden keys count as none: they are another shard's, or may yet have to be set aside.
func (c *AdminCall) FlushSlot(slot slots.Slot) <-chan struct{} {
	keys := c.engine.Data.SlotSize(slot)
	if keys == 0 {
		return nil
	}
	if c.engine.Hooks.Flushed != nil {
		c.reportFlush(fmt.Sprintf("CLUSTER FLUSHSLOT deleted %d keys of slot %d", keys, slot))
	}
	c.changedAll = true
	c.spoilBookmarks()
	return c.dropSlots(0, c.Databases()-1, new(slots.SetOf(slots.Range{First: slot, Last: slot})))
}

// DropSlots deletes the keys that some slots have in the databases from first to last, which
// are all or the selected one. It is for a replayed command with AllKeys.
func (c *AdminCall) DropSlots(first, last int, set *slots.Set) (err error) {
	if c.settings.ClusterEnabled {
		c.changedAll = c.changedAll || c.client.origin == fromLoader
		c.dropSlots(first, last, set)
		return nil
	}
	for db := first; db <= last && err == nil; db++ {
		c.In(db, func() { err = c.siftSlots(set) })
	}
	return err
}

// dropSlots returns a channel that closes once the keys' memory is free.
func (c *Call) dropSlots(first, last int, set *slots.Set) <-chan struct{} {
	e := c.engine
	keys, freed := e.Data.DropSlots(first, last, set)
	c.client.stats.Changes += int64(keys)
	e.countFlush()
	if e.Hooks.SlotsDropped != nil && (keys > 0 || c.nested) {
		e.Hooks.SlotsDropped()
	}
	if last-first+1 == c.Databases() {
		c.Effect("HOLDFAST", []byte("DROPSLOTS"), []byte(set.String()))
	} else {
		c.Effect("HOLDFAST", []byte("DROPSLOTS"), []byte(set.String()), []byte("SELECTED"))
	}
	// Caches go whole, as a search for the slots' keys in them could take long.
	e.Tracker.touchedAll(&c.invalidations)
	for key := range e.Watches.in(first, last) {
		if name := []byte(key.name); set.Has(slots.Of(name)) {
			e.Watches.touched(slots.Of(name), key.db, name, true)
		}
	}
	e.Blocker.touchedAll(first, last, &c.ready)
	return freed
}

// siftSlots is dropSlots for a node that copies a cluster's data and is in none itself, so
// that its keys are not kept by slot. It logs a DEL for each, which any replica understands.
func (c *Call) siftSlots(set *slots.Set) error {
	for cursor := uint64(0); ; {
		var found [][]byte
		cursor = c.Scan(cursor, siftedPerStep, func(v *keyspace.Value) {
			if set.Has(slots.Of(v.Key())) {
				found = append(found, c.Keep(v.Key()))
			}
		})
		for _, name := range found {
			if v := c.Peek(name); v != nil {
				c.Delete(name, v)
				c.Effect("DEL", name)
			}
			c.Forget()
		}
		if cursor == 0 {
			return nil
		}
		if c.Yield(); c.client.origin != fromMaster && !c.client.writable(c.state) {
			return errNotWritable
		}
	}
}
