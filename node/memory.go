package node

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/wakeup"
)

const ceilingInterval = 100 * time.Millisecond

// keepWithinCeiling shares the process's ceiling between Go's heap and the slabs, until stop is called.
func (p *parts) keepWithinCeiling() (stop func()) {
	settings := p.settings.Get()
	ceiling := settings.Ceiling()
	if ceiling.Bytes == 0 {
		return func() {}
	}
	p.logger.Info("limiting memory", "ceiling", ceiling.Bytes, "from", ceiling.Source,
		"maxmemory", settings.MemoryLimit(), "maxmemory-clients", settings.ClientMemoryLimit())
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	setsGoLimit, goLimit, warned := os.Getenv("GOMEMLIMIT") == "", int64(0), false
	adjust := func() {
		settings := p.settings.Get()
		metrics.Read(samples)
		mapped, live := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()+samples[2].Value.Uint64())
		p.engine.Data.Heap().LimitMappings(settings.MappingLimit(mapped))
		// A limit below what is live would only make the collector run all the time.
		if wanted := max(settings.GoMemoryLimit(), live+live/2); setsGoLimit && wanted != goLimit {
			goLimit = wanted
			debug.SetMemoryLimit(goLimit)
		}
		if !warned && outgrown(settings) && p.engine.Writable() {
			warned = true
			p.logger.Warn("the data is larger than maxmemory auto would allow, so it can stay but not grow; give the node more memory, or state maxmemory",
				"bytes", p.engine.UsedMemory(), "ceiling", ceiling.Bytes)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { wakeup.Every(ctx, ceilingInterval, adjust) })
	return func() {
		cancel()
		running.Wait()
	}
}

func outgrown(settings *config.Node) bool {
	derived := settings.DerivedMemoryLimit()
	// A cache that was full comes back a little above its limit.
	return settings.DerivesMemoryLimit() && settings.MemoryLimit() > derived+derived/32
}
