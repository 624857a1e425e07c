package dispatch

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// Changed reports, after the fact, that the command changed a key. WATCH, client
// caches, blocked clients, notifications and the log all learn of it here. The
// command is logged as it was sent, unless it calls Effect.
func (c *Call) Changed(name []byte, class config.Events, event string) {
	c.changed = true
	c.touched(name, false)
	c.Notify(name, class, event)
}

// Replicate has the command logged though it changed no key.
func (c *AdminCall) Replicate() { c.changed = true }

// ChangedShared is Replicate for a change of what belongs to no key, such as the
// functions, in a command with AllKeys. DependOnShared waits for its commit.
func (c *AdminCall) ChangedShared() {
	c.changed, c.changedShared = true, true
	c.client.stats.Changes++
}

// ChangedQuietly is Changed for bookkeeping, such as a consumer group's. It
// concerns the log, but not WATCH, client caches or blocked clients.
func (c *Call) ChangedQuietly(name []byte) {
	c.changed = true
	c.countChange(name)
}

func (c *Call) countChange(name []byte) slots.Slot {
	slot := c.locate(name).Slot()
	c.client.stats.Changes++
	if counts := c.engine.changes.Load(); counts != nil {
		counts.bySlot[slot]++
	}
	if c.Inherited() {
		c.engine.marks.Touch(slot)
	}
	if c.state.Gate != nil {
		c.changedSlots = append(c.changedSlots, slot)
	}
	return slot
}

// touched tells all who depend on a key that it has changed.
func (c *Call) touched(name []byte, expired bool) {
	e, slot := c.engine, c.countChange(name)
	if c.settings.Eviction.Policy.Order == config.LeastRecentlyModified && !c.expiring {
		c.stampChange(name)
	}
	if e.Bookmarks.AnyUnshared() && !expired {
		c.shareBookmarks()
	}
	if e.Watches.concern(slot) {
		e.Watches.touched(slot, c.DB(), name, expired)
	}
	if e.Tracker.concerns(slot) {
		cause := c.client
		if expired || c.expiring {
			cause = nil
		}
		e.Tracker.touched(slot, name, cause, &c.invalidations)
	}
	if e.Blocker.concerns(slot) {
		e.Blocker.touched(slot, c.DB(), name, &c.ready)
	}
}

// retire deletes a key by the node's own decision, which is logged apart from the running command.
func (c *Call) retire(v *keyspace.Value, name []byte, class config.Events, event string) {
	v.Remove()
	c.logEffect("DEL", name)
	c.touched(name, true)
	c.Notify(name, class, event)
}
