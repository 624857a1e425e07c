package clustertest

import (
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/freeport"
	"github.com/holdfast-kv/holdfast/internal/topology"
)

// measure reports the median and the worst of the times that round returns.
func measure(b *testing.B, round func() time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, round())
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "worst-ms")
}

// eagerClient finds the master through the sentinels, and adds no back-off to the times.
func eagerClient(b *testing.B, g *harness.Group) *redis.Client {
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: topology.DefaultGroup, SentinelAddrs: g.SentinelAddrs(), MaxRetries: -1, DialerRetries: 1,
		// go-redis stops dialling for a second once as many dials as this have failed.
		PoolSize: 10000,
	})
	b.Cleanup(func() { client.Close() })
	return client
}

func writeOnce(b *testing.B, client *redis.Client) {
	for start := time.Now(); client.Incr(b.Context(), "counter").Err() != nil; time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			b.Fatal("writes did not resume")
		}
	}
}

// BenchmarkWritesResumeAfterSIGKILL runs with down-after-milliseconds 1000.
func BenchmarkWritesResumeAfterSIGKILL(b *testing.B) {
	g := harness.Start(b, harness.Options{Replicas: 1})
	client := eagerClient(b, g)
	measure(b, func() time.Duration {
		master := g.Master(1)
		writeOnce(b, client)
		start := time.Now()
		master.Kill()
		writeOnce(b, client)
		gap := time.Since(start)
		master.Start()
		g.AwaitWhole()
		return gap
	})
}

// BenchmarkPlannedFailoverPause reports the slowest write of each failover.
func BenchmarkPlannedFailoverPause(b *testing.B) {
	g := harness.Start(b, harness.Options{Replicas: 1})
	client := eagerClient(b, g)
	measure(b, func() (longest time.Duration) {
		done := make(chan error, 1)
		go func() {
			_, err := g.CLI("failover", "--yes")
			done <- err
		}()
		for len(done) == 0 {
			start := time.Now()
			writeOnce(b, client)
			longest = max(longest, time.Since(start))
		}
		if err := <-done; err != nil {
			b.Fatal(err)
		}
		g.AwaitWhole()
		return longest
	})
}

func BenchmarkUpUntilReady(b *testing.B) {
	port := freeport.BlockFor(b, upProcesses)
	measure(b, func() time.Duration {
		start := time.Now()
		defer startUp(b, b.TempDir(), port).stop()
		return time.Since(start)
	})
}
