package dispatch

import (
	"context"
	"time"

	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// lastWrites holds, for each slot of one stripe, the offset after its last write, which gate
// has to pass before a reply may show the slot. The stripe's lock guards it.
type lastWrites struct {
	gate    *log.Gate
	offsets [slots.Count / keyspace.StripeCount]log.Offset
}

// under returns the offsets for a gate. Those of an earlier gate mean nothing to it.
func (w *lastWrites) under(gate *log.Gate) []log.Offset {
	if w.gate != gate {
		w.gate = gate
		for i := range w.offsets {
			w.offsets[i] = gate.Inherited
		}
	}
	return w.offsets[:]
}

// stripeOf returns a slot's index in whatever is kept by stripe.
func stripeOf(slot slots.Slot) int { return int(slot % keyspace.StripeCount) }

func (c *Call) lastWriteOf(slot slots.Slot) *log.Offset {
	return &c.engine.lastWrites[stripeOf(slot)].under(c.state.Gate)[slot/keyspace.StripeCount]
}

// appended makes whatever reads the changed slots wait for the log up to end.
func (c *Call) appended(end log.Offset) {
	c.client.lastWrite, c.client.logged = end, true
	gate := c.state.Gate
	if gate == nil {
		return
	}
	c.dependOn(end)
	if c.changedShared {
		c.engine.lastShared = server.Hold{Gate: gate, Offset: end}
	}
	for _, slot := range c.changedSlots {
		*c.lastWriteOf(slot) = end
	}
	c.changedSlots = c.changedSlots[:0]
	for i := 0; c.changedAll && i < keyspace.StripeCount; i++ {
		offsets := c.engine.lastWrites[i].under(gate)
		for slot := range offsets {
			offsets[slot] = end
		}
	}
}

func (c *Call) dependOn(offset log.Offset) { c.dependsOn = max(c.dependsOn, offset) }

// DependOnShared holds the reply until the last ChangedShared is committed. The command holds a stripe.
func (c *Call) DependOnShared() {
	if last := &c.engine.lastShared; last.Gate == c.state.Gate {
		c.dependOn(last.Offset)
	}
}

// AwaitCommit waits, under its stripes, until all that the command has seen is committed.
func (c *AdminCall) AwaitCommit(patience time.Duration) error {
	if c.state.Gate == nil || c.state.Gate.Passed(c.dependsOn) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c.engine.Log.Wake()
	return c.state.Gate.Wait(c.dependsOn, ctx.Done())
}

// DependOnLog holds the reply until all that has been logged is committed.
func (c *Call) DependOnLog() { c.dependOn(c.engine.Log.End()) }

// commit logs the effects, holds all output until they are committed, and
// releases the stripes. In a chain, it may leave all that to a later command.
func (c *Call) commit(raw []byte) {
	if len(c.postings) > 0 {
		c.post()
	}
	if c.changed && c.Logging() || c.effects.count > 0 {
		c.appendEffects(raw)
	}
	if len(c.memo) > 0 {
		c.appendEntry(c.DB(), c.DB(), nil)
	}
	chain := &c.client.chain
	mayOwe := chain.mayOwe
	if chain.mayOwe = false; len(chain.unlogged) > 0 {
		// Output for other clients needs the offset now.
		if mayOwe && c.invalidations.messages == nil && len(c.afterLog)+len(c.postings) == 0 {
			chain.owing, chain.holds, c.held = chain.owing|c.held, 0, 0
			return
		}
		c.appended(c.appendOwed())
	}
	c.changedAll, c.changedShared = false, false
	hold := c.holdReply()
	if c.invalidations.messages != nil {
		c.invalidations.send(hold)
	}
	if hold.Gate != nil {
		for _, send := range c.afterLog {
			send(hold)
		}
		clear(c.afterLog)
		c.afterLog, c.changedSlots = reuse(c.afterLog), reuse(c.changedSlots)
	}
	if len(c.postings) > 0 {
		c.deliverPostings(hold)
	}
	if c.roaming {
		c.endRoaming()
	}
	if chain.owing != 0 {
		c.client.releaseOwing()
	}
	if chain.holds == 0 && !c.client.isLane {
		c.engine.Data.Unlock(c.held)
	}
	c.held = 0
}

func (c *Call) holdReply() server.Hold {
	hold := server.Hold{Gate: c.state.Gate, Offset: c.dependsOn}
	if conn := c.client.Conn; conn != nil && hold.Gate != nil {
		conn.Hold(hold)
	}
	return hold
}
