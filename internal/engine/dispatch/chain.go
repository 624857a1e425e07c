package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

const (
	// maxChained is how many commands of a pipeline run before other clients get a turn.
	maxChained = 16
	// briefBytes bounds a brief command with its reply.
	briefBytes = 1 << 10
	// minSharedThreshold is far more than a chain of brief commands takes, so that
	// timing them together puts none in the slow log.
	minSharedThreshold = time.Millisecond
)

// A chain is a run of one command in a pipeline. It keeps its stripes for as long as the
// next call needs the same, and brief calls share one reading of the clock. Taking and
// releasing every stripe costs a third as much as a short script.
type chain struct {
	length int
	// holds has the stripes that the client keeps while no command runs.
	holds keyspace.Stripes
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
func (cl *Client) extendChain() bool {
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
	return true
}

// breakChain releases the stripes, if they were kept.
func (cl *Client) breakChain() {
	cl.engine.Data.Unlock(cl.chain.holds)
	cl.chain = chain{}
}
