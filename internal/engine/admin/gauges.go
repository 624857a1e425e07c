package admin

import (
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/replication"
)

// rateSamples is how many ticks the instantaneous rates of INFO span.
const rateSamples = 16

// gauges holds the figures of INFO that need a history.
type gauges struct {
	// overLimit times the ticks at which more than maxmemory was in use.
	overLimit stats.Spells

	mu         sync.Mutex // guards the rest; a leaf
	samples    []traffic
	peakMemory int64
	peakAt     time.Time
}

// traffic holds totals, or what one second adds to them. Bytes include those of replication.
type traffic struct {
	at                                           time.Time
	commands, bytesIn, bytesOut, replIn, replOut int64
}

// tick keeps up what must not wait until someone asks.
func (h *host) tick() {
	settings, used := h.engine.Settings.Get(), h.engine.UsedMemory()
	h.gauges.add(h.traffic())
	h.gauges.peak(used)
	h.gauges.overLimit.Set(settings.MemoryLimit() > 0 && used > settings.MemoryLimit())
	h.engine.Meters.HotKeys()
	if settings.ClusterEnabled && settings.SlotStats != (config.SlotMetrics{}) {
		own := h.ownSlots()
		h.engine.Meters.ForgetSlots(&own)
	}
}

func (h *host) traffic() traffic {
	clients, links := h.Server.Stats(), h.linkTraffic()
	return traffic{
		at: time.Now(), commands: h.engine.Stats.Counters().Commands,
		bytesIn: clients.BytesIn + links.Received, bytesOut: clients.BytesOut + links.Sent, replIn: links.Received, replOut: links.Sent,
	}
}

func (h *host) linkTraffic() replication.Traffic {
	if h.Roles == nil {
		return replication.Traffic{}
	}
	return h.Roles.Replicator.Traffic()
}

func (g *gauges) add(now traffic) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.samples = append(g.samples[max(0, len(g.samples)-rateSamples):], now)
}

// rates returns the recent traffic of one second.
func (g *gauges) rates() traffic {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.samples) < 2 {
		return traffic{}
	}
	first, last := g.samples[0], g.samples[len(g.samples)-1]
	rate := func(from, to int64) int64 { return int64(float64(max(to-from, 0)) / last.at.Sub(first.at).Seconds()) }
	return traffic{
		commands: rate(first.commands, last.commands), bytesIn: rate(first.bytesIn, last.bytesIn), bytesOut: rate(first.bytesOut, last.bytesOut),
		replIn: rate(first.replIn, last.replIn), replOut: rate(first.replOut, last.replOut),
	}
}

// peak records the memory in use, and returns the most that has been, and when.
func (g *gauges) peak(used int64) (int64, time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if used > g.peakMemory {
		g.peakMemory, g.peakAt = used, time.Now()
	}
	return g.peakMemory, g.peakAt
}

func (g *gauges) reset() {
	g.overLimit.Reset()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.samples, g.peakMemory = nil, 0
}
