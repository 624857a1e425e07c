package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/store/evict"
)

const (
	// BaseMemoryBytes stands for what an empty node uses, so that the account of
	// memory does not rise and fall with garbage collection.
	BaseMemoryBytes = 1 << 20
	// upkeepBudget is the most of each tick that eviction takes, and compaction.
	upkeepBudget = tickInterval / 4

	// Writers help when free room in slabs passes one part in urgentShare of maxmemory.
	urgentShare = 16
	// While the process may map no more, one part in crampedShare is evicted at each tick.
	crampedShare = 32
)

// UsedMemory returns the bytes that count against maxmemory, to within a few kilobytes.
func (e *Engine) UsedMemory() int64 { return BaseMemoryBytes + e.Data.Heap().Estimate().UsedBytes }

// OutOfMemory reports whether more than maxmemory is in use and evicting cannot help, or the
// process may map no more.
func (e *Engine) OutOfMemory() bool {
	settings := e.Settings.Get()
	return e.isOutOfMemory(settings, settings.MemoryLimit())
}

// memoryLimit spares each command of a batch from working out a derived maxmemory.
func (cl *Client) memoryLimit(settings *config.Node) int64 {
	if cl.limitOf != settings {
		cl.limitOf, cl.limitBytes = settings, settings.MemoryLimit()
	}
	return cl.limitBytes
}

func (e *Engine) isOutOfMemory(settings *config.Node, limit int64) bool {
	over := limit > 0 && e.UsedMemory() > limit && (!e.mayEvict(settings) || e.evictor.exhausted.Load())
	return (over || e.Data.Heap().Cramped()) && e.State().Role != Replica
}

// WouldEvict reports whether keys are going to be evicted once no loader runs.
func (e *Engine) WouldEvict() bool {
	settings := e.Settings.Get()
	return settings.Eviction.Policy.Order != config.NoEviction && settings.MemoryLimit() > 0 && e.UsedMemory() > settings.MemoryLimit()
}

// mayEvict is false during a restore or an import, which must not report keys that are gone.
func (e *Engine) mayEvict(settings *config.Node) bool {
	return settings.Eviction.Policy.Order != config.NoEviction && e.Expiry.loaders.Load() == 0
}

// Eviction returns the policy, by which the stamps of values are read and made.
func (c *Call) Eviction() evict.Policy {
	return evict.Policy{Eviction: &c.settings.Eviction, Now: c.Now()}
}

// makeRoom comes before a write, and before any command while keys may be evicted.
func (cl *Client) makeRoom(p *plan, limit int64) {
	e := cl.engine
	usage := e.Data.Heap().Estimate()
	over := BaseMemoryBytes+usage.UsedBytes > limit
	loose := p.flags.Has(Write) && usage.HeldBytes-usage.UsedBytes > max(limit/urgentShare, 2*minSlackBytes)
	// Commands without keys, such as PING and SCRIPT KILL, wait for nothing.
	if limit == 0 || !over && !loose || p.stripes == 0 || cl.isLane {
		return
	}
	cl.breakChain()
	if e.awaitLongScripts() != nil {
		return
	}
	if over && !cl.origin.replays() {
		e.evict(limit, evictionBudget)
		// What was evicted is invalidated before the command can read it as missing.
		cl.sendPushesFirst()
	}
	if loose {
		e.compact(0)
	}
	cl.lap()
}

// keepMemory is the background's share of the work on memory.
func (e *Engine) keepMemory() {
	settings := e.Settings.Get()
	e.Data.SetFirstAccess(evict.Policy{Eviction: &settings.Eviction, Now: e.Now().UnixMilli()}.First())
	e.keepCustody()
	limit := settings.MemoryLimit()
	if e.Data.Heap().Cramped() {
		// Pages come free only as the keys that pin them go, so a cache sheds a few at a time.
		limit = min(limit, e.UsedMemory()/crampedShare*(crampedShare-1))
		defer e.Data.Heap().Trim()
	}
	var pacer pace.Pacer
	for start := time.Now(); time.Since(start) < upkeepBudget; pacer.Pace() {
		before := e.UsedMemory()
		if e.evict(limit, evictionBudget); e.UsedMemory() >= before {
			break
		}
	}
	e.compact(upkeepBudget)
	e.keepClientMemory(settings)
}
