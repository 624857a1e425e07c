package admin

import (
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
)

// rateSamples is how many ticks the instantaneous rates of INFO span.
const rateSamples = 16

// gauges holds the figures of INFO that need a history.
type gauges struct {
	mu         sync.Mutex // guards the rest; a leaf
	samples    []traffic
	peakMemory int64
}

type traffic struct {
	at                          time.Time
	commands, bytesIn, bytesOut int64
}

// tick keeps up what must not wait until someone asks.
func (h *host) tick() {
	h.sample()
	h.engine.Meters.HotKeys()
	if settings := h.engine.Settings.Get(); settings.ClusterEnabled && settings.SlotStats != (config.SlotMetrics{}) {
		own := h.ownSlots()
		h.engine.Meters.ForgetSlots(&own)
	}
}

func (h *host) sample() {
	network := h.Server.Stats()
	now := traffic{time.Now(), h.engine.Stats.Counters().Commands, network.BytesIn, network.BytesOut}
	h.gauges.peak(h.engine.UsedMemory())
	g := &h.gauges
	g.mu.Lock()
	defer g.mu.Unlock()
	g.samples = append(g.samples[max(0, len(g.samples)-rateSamples):], now)
}

// rates returns the recent traffic of one second.
func (g *gauges) rates() (commands, bytesIn, bytesOut float64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.samples) < 2 {
		return 0, 0, 0
	}
	first, last := g.samples[0], g.samples[len(g.samples)-1]
	rate := func(from, to int64) float64 { return float64(max(to-from, 0)) / last.at.Sub(first.at).Seconds() }
	return rate(first.commands, last.commands), rate(first.bytesIn, last.bytesIn), rate(first.bytesOut, last.bytesOut)
}

// peak records the memory in use, and returns the most that has been.
func (g *gauges) peak(used int64) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.peakMemory = max(g.peakMemory, used)
	return g.peakMemory
}

func (g *gauges) reset(engine *dispatch.Engine) {
	used := engine.UsedMemory()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.samples, g.peakMemory = nil, used
}
