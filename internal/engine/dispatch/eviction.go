package dispatch

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/evict"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// evictionBudget is how long a command evicts, provided that memory is falling.
// The background does the rest.
const evictionBudget = 500 * time.Microsecond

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

// evict deletes keys until the data fits, or the budget is spent and memory is falling.
func (e *Engine) evict(limit int64, budget time.Duration) {
	x, settings := &e.evictor, e.Settings.Get()
	if limit == 0 || !e.mayEvict(settings) || e.State().Role != Master {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	start := time.Now()
	policy := evict.Policy{Eviction: &settings.Eviction, Now: e.Now().UnixMilli()}
	x.exhausted.Store(false)
	for used := e.UsedMemory(); used > limit; used = e.UsedMemory() {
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
		if allowed = c.state.Role == Master && c.engine.Expiry.allowed(c); !allowed || !data.Find(victim.DB, key, v) || !victim.Unchanged(v) {
			return
		}
		// The pool may have drawn the key before its slot began to move.
		if data.Sheltered(key.Slot()) {
			return
		}
		// All keys may be reserved, by a transaction that waits for this eviction to end.
		if allowed = !c.engine.isReserved(victim.Name); !allowed {
			return
		}
		c.Counters().EvictedKeys++
		c.retire(v, victim.Name, config.EventEvicted, "evicted")
	})
	return allowed
}

// stampChange records for an LRM policy that a key has changed, if it is still there.
func (c *Call) stampChange(name []byte) {
	if v := &c.stamped; c.engine.Data.Find(c.DB(), c.locate(name), v) {
		v.SetAccess(c.Eviction().First())
	}
}
