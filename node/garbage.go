package node

import (
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
)

const (
	shedInterval = 500 * time.Millisecond
	// A process that allocates less than calmBytes in an interval would keep its garbage for minutes.
	calmBytes = 64 << 10
	// minShedBytes is about what the collector takes for itself when it first runs.
	minShedBytes = 2 << 20
)

// shedGarbage gives back what a burst of work, such as loading a file, has left on Go's heap,
// until stop is called. It collects no more often than Go would if the work went on.
func shedGarbage() (stop func()) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var atLastLook, atLastShed uint64
	return wakeup.Repeat(shedInterval, func() {
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if allocated-atLastLook < calmBytes && allocated-atLastShed > max(minShedBytes, live) {
			debug.FreeOSMemory()
			atLastShed = allocated
		}
		atLastLook = allocated
	})
}
