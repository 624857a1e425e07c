package dispatch

import (
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

const (
	// Compaction starts when it can free minSlackBytes and one part in slackShare.
	minSlackBytes = 4 << 20
	slackShare    = 25
	// Data that has stopped changing its size will not reuse the room, so for a
	// few ticks these replace the two above. After those the heap settles.
	quietSlackBytes = 1 << 20
	quietSlackShare = 100
	maxQuietCalls   = 5
)

// A compactor keeps the slabs nearly full.
type compactor struct {
	mu      sync.Mutex // guards the rest; it comes before the stripes
	running *keyspace.Compaction
	// restUntil follows a look that found too little to gain.
	restUntil time.Time
	// quietCalls counts the calls in a row that found lastUsedBytes in use.
	quietCalls    int
	lastUsedBytes int64
	settled       bool
	spells        stats.Spells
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
	slackBytes, share := c.toleratedSlack(usage.UsedBytes)
	worthwhile := max(usage.UsedBytes/share, slackBytes)
	if c.running == nil && usage.HeldBytes-usage.UsedBytes > worthwhile && start.After(c.restUntil) {
		if c.running = e.Data.Compact(worthwhile / 2); c.running == nil {
			c.restUntil = start.Add(tickInterval / 2)
		}
	}
	c.spells.Set(c.running != nil)
	for pacer := (pace.Pacer{}); c.running != nil; pacer.Pace() {
		if !c.running.Step() {
			c.running = nil
		}
		if time.Since(start) >= budget {
			break
		}
	}
	c.spells.Set(c.running != nil)
	heap.TrimAbove(int(slackBytes))
	if c.quietCalls > maxQuietCalls && c.running == nil && !c.settled {
		c.settled = true
		heap.Settle()
	}
}

func (c *compactor) toleratedSlack(usedBytes int64) (bytes, share int64) {
	if c.quietCalls++; usedBytes != c.lastUsedBytes {
		c.quietCalls, c.lastUsedBytes, c.settled = 0, usedBytes, false
	}
	if c.quietCalls == 0 || c.quietCalls > maxQuietCalls {
		return minSlackBytes, slackShare
	}
	return quietSlackBytes, quietSlackShare
}
