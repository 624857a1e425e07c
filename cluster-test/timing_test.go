package clustertest

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/freeport"
)

func BenchmarkUpUntilReady(b *testing.B) {
	port := freeport.BlockFor(b, upProcesses)
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		up := startUp(b, b.TempDir(), port)
		times = append(times, time.Since(start))
		up.stop()
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "worst-ms")
}
