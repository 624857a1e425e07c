package dispatch

import (
	"bytes"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
	"github.com/holdfast-kv/holdfast/internal/pubsub"
	"github.com/holdfast-kv/holdfast/internal/server"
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
func (c *Call) Replicate() { c.changed = true }

// ChangedShared is Replicate for a change of what belongs to no key, such as the
// functions, in a command with AllKeys. DependOnShared waits for its commit.
func (c *Call) ChangedShared() {
	c.changed, c.changedShared = true, true
	c.Client.stats.Changes++
}

// DependOnShared holds the reply until the last ChangedShared is committed. The command holds a stripe.
func (c *Call) DependOnShared() {
	if last := &c.Engine.lastShared; last.Gate == c.state.Gate {
		c.dependOn(last.Offset)
	}
}

// DependOnLog holds the reply until all that has been logged is committed.
func (c *Call) DependOnLog() { c.dependOn(c.Engine.Log.End()) }

// ChangedQuietly is Changed for bookkeeping, such as a consumer group's. It
// concerns the log, but not WATCH, client caches or blocked clients.
func (c *Call) ChangedQuietly(name []byte) {
	c.changed = true
	c.countChange(name)
}

func (c *Call) countChange(name []byte) slots.Slot {
	slot := c.locate(name).Slot()
	c.Client.stats.Changes++
	if c.state.Gate != nil {
		c.changedSlots = append(c.changedSlots, slot)
	}
	return slot
}

// touched tells all who depend on a key that it has changed.
func (c *Call) touched(name []byte, expired bool) {
	stripe := c.Engine.stripeOf(c.countChange(name))
	if !stripe.watchers.empty() {
		stripe.watchers.each(c.DB(), name, func(w *watch) bool {
			w.touch(expired)
			return true
		})
	}
	if len(stripe.readers) > 0 || c.Engine.trackers.clients.Load() > 0 {
		cause := c.Client
		if expired {
			cause = nil
		}
		c.invalidate(stripe, name, cause)
	}
	if !stripe.waiters.empty() {
		stripe.waiters.each(c.DB(), name, func(*waiter) bool {
			c.markReady(dbKey{c.DB(), string(name)})
			return false
		})
	}
}

// Notify publishes a keyspace event that goes with no change of its own.
func (c *Call) Notify(name []byte, class config.Events, event string) {
	if c.settings.NotifyKeyspaceEvents&class != 0 {
		c.notify(name, event)
	}
}

func (c *Call) notify(name []byte, event string) {
	hub, enabled := &c.Engine.Hub, c.settings.NotifyKeyspaceEvents
	if hub.Idle() || c.state.Shelter != nil && c.state.Shelter.Hidden.Has(slots.Of(name)) {
		return
	}
	db, name := c.DB(), bytes.Clone(name)
	c.whenLogged(func(hold server.Hold) {
		if enabled&config.EventKeyspace != 0 {
			hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__keyspace@%d__:%s", db, name), []byte(event), hold)
		}
		if enabled&config.EventKeyevent != 0 {
			hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__keyevent@%d__:%s", db, event), name, hold)
		}
	})
}

// whenLogged sends output to other clients, with a hold that covers all that
// this command or transaction has read and written.
func (c *Call) whenLogged(send func(server.Hold)) {
	if c.state.Gate == nil {
		send(server.Hold{})
		return
	}
	c.afterLog = append(c.afterLog, send)
}

// Publish sends a message to a channel or a shard channel, here and on the other
// nodes, and returns the number of receivers here.
func (c *Call) Publish(kind pubsub.Kind, channel, message []byte) int {
	e := c.Engine
	spreads := kind == pubsub.Channel && e.Hooks.Published != nil
	if !spreads {
		c.Replicate()
	}
	// The message may tell of the client's earlier writes.
	c.dependOn(min(c.Client.lastWrite, e.Log.End()))
	if c.state.Gate == nil || !c.nested {
		return e.deliver(kind, channel, message, spreads, server.Hold{Gate: c.state.Gate, Offset: c.dependsOn})
	}
	keptChannel, keptMessage := bytes.Clone(channel), bytes.Clone(message)
	c.whenLogged(func(hold server.Hold) { e.deliver(kind, keptChannel, keptMessage, spreads, hold) })
	return e.Hub.Receivers(kind, channel)
}

func (e *Engine) deliver(kind pubsub.Kind, channel, message []byte, spreads bool, hold server.Hold) int {
	if spreads {
		e.Hooks.Published(channel, message, hold)
	}
	return e.Hub.Publish(kind, channel, message, hold)
}

// Flush empties the databases from first to last, in a command with AllKeys. The
// channel closes once their memory is free.
func (c *Call) Flush(first, last int) <-chan struct{} {
	if t := c.state.Transit; t != nil && t.Incoming != nil {
		others := slots.SetOf(slots.Range{Last: slots.Count - 1}).Subtract(*t.Incoming)
		freed := c.DropSlots(&others)
		c.invalidations = nil // One is enough.
		c.replaced(first, last)
		return freed
	}
	for db := first; db <= last; db++ {
		c.Client.stats.Changes += int64(c.Engine.Data.Count(db, keyspace.AllStripes).Keys)
	}
	freed := c.Engine.Data.Flush(first, last)
	c.changed = true
	c.replaced(first, last)
	return freed
}

// SwapDatabases exchanges two databases, in a command with AllKeys.
func (c *Call) SwapDatabases(a, b int) {
	c.changed = true
	if a != b {
		c.Engine.Data.Swap(a, b)
		c.Client.stats.Changes++
		c.replaced(a, a)
		c.invalidations = nil // One is enough.
		c.replaced(b, b)
	}
}

// replaced tells all who depend on keys of these databases that any may have changed.
func (c *Call) replaced(first, last int) {
	c.changedAll = true
	c.invalidateAll()
	data := c.Engine.Data
	for i := range c.Engine.stripes {
		stripe := &c.Engine.stripes[i]
		for _, key := range stripe.watchers.keys(first, last) {
			var v keyspace.Value
			exists := data.Find(key.db, data.Locate([]byte(key.name)), &v) && !c.Expired(&v)
			stripe.watchers.each(key.db, []byte(key.name), func(w *watch) bool {
				w.touch(!exists)
				return true
			})
		}
		c.ready = append(c.ready, stripe.waiters.keys(first, last)...)
	}
}
