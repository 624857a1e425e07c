package dispatch

import "github.com/holdfast-kv/holdfast/internal/keyspace"

// maxChainedScripts is how many scripts of a pipeline run before other clients get a turn.
const maxChainedScripts = 16

// A chain is a run of pipelined scripts that each need every stripe. Taking and
// releasing those costs a third as much as a short script, so they are kept in between.
type chain struct {
	length int
	// holds says that the client has all stripes while no command runs.
	holds bool
}

// extendChain decides whether the script that ends keeps its stripes for the next command.
func (cl *Client) extendChain() {
	c, b := &cl.call, &cl.batch
	// Tracking, and serving blocked clients, take stripes between two commands.
	cl.chain.holds = c.held == keyspace.AllStripes && cl.chain.length < maxChainedScripts &&
		b.next < len(b.plans) && b.plans[b.next].flags.Has(Scripting) && b.plans[b.next].stripes == c.held &&
		len(c.ready) == 0 && c.replyAfter == nil && !cl.profile.Tracking.On
	if cl.chain.length++; !cl.chain.holds {
		cl.chain.length = 0
	}
}

// breakChain releases the stripes, if they were kept.
func (cl *Client) breakChain() {
	if cl.chain.holds {
		cl.chain = chain{}
		cl.engine.Data.Unlock(keyspace.AllStripes)
	}
}
