package dispatch

import (
	"math/bits"
	"time"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// maxChained is how many commands of a pipeline run before other clients get a turn.
	maxChained = 16
	// maxOwingStripes weighs fewer appends to the log against more waiting for stripes.
	maxOwingStripes = 4
	// briefBytes bounds a brief command with its reply.
	briefBytes = 1 << 10
	// minSharedThreshold is far more than a chain of brief commands takes, so that
	// timing them together puts none in the slow log.
	minSharedThreshold = time.Millisecond
)

// A chain is a run of one command in a pipeline. It keeps its stripes for as long as the
// next call needs the same, and brief calls share one reading of the clock. Taking and
// releasing every stripe costs a third as much as a short script.
//
// Brief writes also share an append to the log, whose end all cores compete for. Their
// stripes stay locked until then, so nobody can see a write that the log lacks.
type chain struct {
	length int
	// holds has the stripes that the client keeps while no command runs.
	holds keyspace.Stripes
	// unlogged has the effects that are yet to be appended, and owing the stripes that wait for that.
	unlogged []byte
	// entries counts those.
	entries int
	owing   keyspace.Stripes
	// mayOwe lets the running command add to those.
	mayOwe bool
}

// wasBrief reports whether the command that has just run cannot have taken long.
func (c *Call) wasBrief(raw []byte) bool {
	flags, threshold := c.Spec.Flags, c.settings.SlowlogLogSlowerThan
	return flags.Has(Fast|Brief) && flags.Has(Write|ReadOnly) && !flags.Has(Blocking|AllKeys) &&
		raw != nil && len(raw)+c.replyBytes() <= briefBytes &&
		(threshold < 0 || threshold >= minSharedThreshold) && !c.engine.Meters.watchAll()
}

// extendChain reports whether the next command goes on with the chain, and decides
// whether the stripes are kept for it.
func (cl *Client) extendChain(brief bool) bool {
	c, b := &cl.call, &cl.batch
	// Tracking, and serving blocked clients, take stripes between two commands.
	if cl.chain.length++; cl.chain.length == maxChained || b.next == len(b.plans) || b.plans[b.next].spec != c.Spec ||
		len(c.ready) > 0 || c.roaming || c.replyAfter != nil || cl.profile.Tracking.On {
		cl.chain.length = 0
		return false
	}
	if b.plans[b.next].stripes == c.held && !cl.isLane {
		cl.chain.holds = c.held
	}
	cl.chain.mayOwe = brief && c.Logging() && c.state.Transit == nil && !cl.isLane &&
		bits.OnesCount64(uint64(cl.chain.owing|c.held)) < maxOwingStripes
	return true
}

// breakChain releases the stripes, if they were kept.
func (cl *Client) breakChain() {
	cl.payLog()
	cl.engine.Data.Unlock(cl.chain.holds)
	cl.chain.length, cl.chain.holds = 0, 0
}

// payLog comes between two commands. It logs what the chain owes, and releases those stripes.
func (cl *Client) payLog() {
	if c := &cl.call; len(cl.chain.unlogged) > 0 {
		c.appended(c.appendOwed())
		c.holdReply()
		cl.releaseOwing()
	}
}

func (c *Call) appendOwed() log.Offset {
	chain := &c.client.chain
	owed, entries := chain.unlogged, chain.entries
	chain.unlogged, chain.entries = owed[:0], 0
	if s := c.client.session; s != nil && s.progress.Owes() {
		owed = s.withReceipt(owed, entries)
	}
	c.stamp()
	return c.engine.Log.Append(c.DB(), c.DB(), owed)
}

func (cl *Client) releaseOwing() {
	cl.engine.Data.Unlock(cl.chain.owing)
	cl.chain.owing = 0
}

// lockBesideOwing takes the next command's stripes if that needs no waiting, which the order
// of the locks forbids here. Otherwise it leaves the chain owing nothing.
func (cl *Client) lockBesideOwing(stripes keyspace.Stripes) bool {
	e, more := cl.engine, stripes&^cl.chain.owing
	if !e.Data.Crowded() && e.Scripts.count.Load() == 0 && e.Data.TryLock(more) {
		if !e.Blocker.claims.cover(more) {
			cl.chain.owing &^= stripes
			return true
		}
		e.Data.Unlock(more)
	}
	cl.payLog()
	return false
}
