package dispatch

import (
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// Databases returns how many there are.
func (c *Call) Databases() int { return c.engine.Data.Databases() }

// KeyCount returns the size of the selected database, in a command with AllKeys.
func (c *Call) KeyCount() int { return c.engine.Data.Keys(c.DB()) }

// Scan visits about count values of the selected database, expired ones too, in a command
// with AllKeys. It returns the next cursor.
func (c *Call) Scan(cursor uint64, count int, visit func(*keyspace.Value)) uint64 {
	return c.engine.Data.Scan(c.DB(), cursor, count, visit)
}

// Random points v at any value of the selected database, which may have expired, in a
// command with AllKeys. It reports whether there is one.
func (c *Call) Random(v *keyspace.Value) bool { return c.engine.Data.Random(c.DB(), v) }

// Flush empties the databases from first to last, in a command with AllKeys. The
// channel closes once their memory is free.
func (c *Call) Flush(first, last int) <-chan struct{} {
	c.announceFlush(first, last)
	if t := c.state.Transit; t != nil && t.Incoming != nil {
		others := slots.SetOf(slots.Range{Last: slots.Count - 1}).Subtract(*t.Incoming)
		freed := c.dropSlots(first, last, &others)
		c.invalidations.messages = nil // One is enough.
		c.replaced(first, last)
		return freed
	}
	for db := first; db <= last; db++ {
		c.client.stats.Changes += int64(c.engine.Data.Keys(db))
	}
	freed := c.engine.Data.Flush(first, last)
	c.changed = true
	c.replaced(first, last)
	return freed
}

func (c *Call) announceFlush(first, last int) {
	if c.engine.Hooks.Flushed == nil || c.client.origin.replays() {
		return
	}
	keys := 0
	for db := first; db <= last; db++ {
		keys += c.engine.Data.Keys(db)
	}
	what := fmt.Sprintf("FLUSHALL deleted %d keys", keys)
	if first == last && c.engine.Data.Databases() > 1 {
		what = fmt.Sprintf("FLUSHDB deleted %d keys of database %d", keys, first)
	}
	c.reportFlush(what)
}

func (c *Call) reportFlush(what string) {
	if c.client.origin == fromConnection {
		what += fmt.Sprintf(" for the user %s at %s", c.client.Profile().User.Name, c.client.Conn.RemoteAddr())
	}
	c.engine.Hooks.Flushed(what)
}

// maySwap reports whether a master of a cluster may exchange databases. Slots that move would not follow.
func (e *Engine) maySwap(state *State) bool {
	t := state.Transit
	return e.slotReaders.wanted.Load() == nil && (t == nil || t.Held == nil && t.Incoming == nil && len(t.Migrating)+len(t.Importing) == 0)
}

// CheckSwap returns why the command may not exchange databases, if it may not. In a cluster only a proxy can do so on all shards at once.
func (c *Call) CheckSwap() error {
	switch {
	case !c.settings.ClusterEnabled, c.Inherited(), c.client.bookmarked, c.inShare && c.script == nil:
		return nil
	case !c.Proxied():
		return resp.Error("ERR SWAPDB is not allowed in cluster mode")
	case !c.engine.maySwap(c.state) && !c.nested:
		return errElsewhere
	case !c.engine.maySwap(c.state):
		return resp.Error("TRYAGAIN SWAPDB cannot be part of a transaction or script while slots move")
	}
	return c.CheckCoversGroup()
}

// SwapDatabases exchanges two databases, in a command with AllKeys.
func (c *Call) SwapDatabases(a, b int) {
	c.changed = true
	if a != b {
		c.engine.Data.Swap(a, b)
		c.client.stats.Changes++
		c.replaced(a, a)
		c.invalidations.messages = nil // One is enough.
		c.replaced(b, b)
	}
}

// replaced tells all who depend on keys of these databases that any may have changed.
func (c *Call) replaced(first, last int) {
	c.changedAll = true
	c.spoilBookmarks()
	c.engine.countFlush()
	c.engine.Tracker.touchedAll(&c.invalidations)
	data := c.engine.Data
	for key := range c.engine.Watches.in(first, last) {
		var v keyspace.Value
		located := data.Locate([]byte(key.name))
		exists := data.Find(key.db, located, &v) && !c.Expired(&v)
		c.engine.Watches.touched(located.Slot(), key.db, located.Name, !exists)
	}
	c.engine.Blocker.touchedAll(first, last, &c.ready)
}
