package dispatch

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/evict"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
	"github.com/holdfast-kv/holdfast/internal/pace"
)

const (
	// baseMemoryBytes stands for what an empty node uses, so that the account of
	// memory does not rise and fall with garbage collection.
	baseMemoryBytes = 1 << 20
	// evictionBudget is how long a command evicts, provided that memory is falling.
	// The background does the rest.
	evictionBudget = 500 * time.Microsecond
	// upkeepBudget is the most of each tick that eviction takes, and compaction.
	upkeepBudget = tickInterval / 4

	// Compaction starts when it can free minSlackBytes and one part in slackShare.
	minSlackBytes = 4 << 20
	slackShare    = 25
	// Writers help when free room in slabs passes one part in urgentShare of maxmemory.
	urgentShare = 16
)

// An evictor keeps the data within maxmemory.
type evictor struct {
	// exhausted says that the last attempt found no key to evict.
	exhausted atomic.Bool

	mu     sync.Mutex // guards the rest; it comes before the stripes
	client *Client
	pool   evict.Pool
	// stoppedAt is the memory in use when time last ran out.
	stoppedAt int64
}

// A compactor keeps the slabs nearly full.
type compactor struct {
	mu      sync.Mutex // guards the rest; it comes before the stripes
	running *keyspace.Compaction
	// restUntil follows a look that found too little to gain.
	restUntil time.Time
}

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
	if !over && !loose || p.stripes == 0 || e.scripts.busy(0, e) != nil {
		return
	}
	cl.breakChain()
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

// evict deletes keys until the data fits, or the budget is spent and memory is falling.
func (e *Engine) evict(budget time.Duration) {
	x, settings := &e.evictor, e.Settings.Get()
	if settings.MaxMemory == 0 || settings.Eviction.Policy.Order == config.NoEviction || e.State().Role != Master {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	start := time.Now()
	policy := evict.Policy{Eviction: &settings.Eviction, Now: start.UnixMilli()}
	x.exhausted.Store(false)
	for used := e.UsedMemory(); used > settings.MaxMemory; used = e.UsedMemory() {
		if x.client.began.Sub(start) > budget && (used < x.stoppedAt || x.stoppedAt == 0) {
			x.stoppedAt = used
			e.Spikes.Add("eviction-cycle", time.Since(start), settings.LatencyMonitorThreshold)
			return
		}
		// What is being freed in the background may be enough.
		if e.Data.Freeing() {
			time.Sleep(100 * time.Microsecond)
			if x.client.resetClocks(); time.Since(start) > budget {
				return
			}
			continue
		}
		victim := x.pool.Next(e.Data, policy)
		if victim == nil {
			x.exhausted.Store(true)
			return
		}
		if !x.delete(victim) {
			return
		}
	}
	x.stoppedAt = 0
}

// delete evicts a key unless it has been used meanwhile. It reports false if the
// node may not change its data now.
func (x *evictor) delete(victim *evict.Victim) (allowed bool) {
	data := x.client.engine.Data
	key := data.Locate(victim.Name)
	x.client.profile.DB = victim.DB
	x.client.background(keyspace.StripeOf(key.Slot()), func(c *Call) {
		v := c.newHandle()
		if allowed = c.state.Role == Master && c.MayExpire(); !allowed || !data.Find(victim.DB, key, v) || !victim.Unchanged(v) {
			return
		}
		// The pool may have drawn the key before its slot began to move.
		if data.Sheltered(key.Slot()) {
			return
		}
		v.Remove()
		c.Counters().EvictedKeys++
		c.logEffect("DEL", victim.Name)
		c.touched(victim.Name, true)
		c.Notify(victim.Name, config.EventEvicted, "evicted")
	})
	return allowed
}

// compact takes at least one step of a compaction, if one is worth its while, and
// gives the freed pages back.
func (e *Engine) compact(budget time.Duration) {
	c, heap := &e.compactor, e.Data.Heap()
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	start, usage := time.Now(), heap.Estimate()
	worthwhile := max(usage.UsedBytes/slackShare, minSlackBytes)
	if c.running == nil && usage.HeldBytes-usage.UsedBytes > worthwhile && start.After(c.restUntil) {
		if c.running = e.Data.Compact(worthwhile / 2); c.running == nil {
			c.restUntil = start.Add(tickInterval / 2)
		}
	}
	for pacer := (pace.Pacer{}); c.running != nil; pacer.Pace() {
		if !c.running.Step() {
			c.running = nil
		}
		if time.Since(start) >= budget {
			break
		}
	}
	heap.TrimAbove(minSlackBytes)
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
