package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/evict"
	"github.com/holdfast-kv/holdfast/internal/pace"
)

const (
	// baseMemoryBytes stands for what an empty node uses, so that the account of
	// memory does not rise and fall with garbage collection.
	baseMemoryBytes = 1 << 20
	// upkeepBudget is the most of each tick that eviction takes, and compaction.
	upkeepBudget = tickInterval / 4

	// Writers help when free room in slabs passes one part in urgentShare of maxmemory.
	urgentShare = 16
)

// UsedMemory returns the bytes that count against maxmemory, to within a few kilobytes.
func (e *Engine) UsedMemory() int64 { return baseMemoryBytes + e.Data.Heap().Estimate().UsedBytes }

// OutOfMemory reports whether more than maxmemory is in use, and evicting cannot help.
func (e *Engine) OutOfMemory() bool {
	settings := e.Settings.Get()
	return settings.MaxMemory > 0 && e.UsedMemory() > settings.MaxMemory && e.State().Role != Replica &&
		(settings.Eviction.Policy.Order == config.NoEviction || e.evictor.exhausted.Load())
}

// Eviction returns the policy, by which the stamps of values are read and made.
func (c *Call) Eviction() evict.Policy {
	return evict.Policy{Eviction: &c.settings.Eviction, Now: c.Now()}
}

// makeRoom comes before a command while there is a limit on memory.
func (cl *Client) makeRoom(p *plan, limit int64) {
	e := cl.engine
	usage := e.Data.Heap().Estimate()
	over := baseMemoryBytes+usage.UsedBytes > limit
	loose := p.flags.Has(Write) && usage.HeldBytes-usage.UsedBytes > max(limit/urgentShare, 2*minSlackBytes)
	// Commands without keys, such as PING and SCRIPT KILL, wait for nothing.
	if !over && !loose || p.stripes == 0 {
		return
	}
	cl.breakChain()
	if e.awaitLongScripts() != nil {
		return
	}
	if over && !cl.fromMaster {
		e.evict(evictionBudget)
		// What was evicted is invalidated before the command can read it as missing.
		cl.Conn.TakePushes()
		cl.call.replyStart = cl.call.Reply.Mark()
	}
	if loose {
		e.compact(0)
	}
	cl.lap()
}

// keepMemory is the background's share of the work on memory.
func (e *Engine) keepMemory() {
	settings := e.Settings.Get()
	e.Data.SetFirstAccess(evict.Policy{Eviction: &settings.Eviction, Now: time.Now().UnixMilli()}.First())
	var pacer pace.Pacer
	for start := time.Now(); time.Since(start) < upkeepBudget; pacer.Pace() {
		before := e.UsedMemory()
		if e.evict(evictionBudget); e.UsedMemory() >= before {
			break
		}
	}
	e.compact(upkeepBudget)
	if limit := settings.ClientMemoryLimit(); limit > 0 {
		e.evictClients(limit)
	}
}
