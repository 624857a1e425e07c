package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

const (
	crashHeading = `| Event | Target, ms | Median, ms | Worst, ms |
|---|---|---|---|
`
	handoverHeading = `| Event | Target | Slowest write: median, ms | Worst, ms | Failed commands |
|---|---|---|---|---|
`
	// These are for each round.
	crashTries    = 4
	handoverTries = 2
)

var (
	crashRow     = row{name: "Failover: from SIGKILL of the master to the next write", target: "≤ 1250, worst ≤ 1500"}
	handoverRows = []row{
		{name: "Failover: planned, in a cluster", target: "< 100 ms, none fails", deployment: deployment{cluster: true}},
		{name: "Failover: planned, in one shard", target: "< 100 ms, none fails"},
	}
)

// alternate gives Holdfast and Valkey a new shard in each round, and returns the times of their tries in milliseconds.
func alternate(ctx context.Context, p plan, r row, tries int, try func(side int, s *shard) (time.Duration, error)) (times [2][]float64, err error) {
	logging.Disable() // go-redis would log each dial of a dead master.
	round := func() error {
		var shards [2]shard
		defer shards[0].stop()
		defer shards[1].stop()
		if err := errors.Join(shards[0].startHoldfast(ctx, p.binaries, r.cluster), shards[1].startValkey(ctx, r.cluster)); err != nil {
			return err
		}
		for range tries {
			for side := range shards {
				if err := shards[side].settle(ctx); err != nil {
					return err
				}
				took, err := try(side, &shards[side])
				if err != nil {
					return fmt.Errorf("%s, after %d tries: %w", shards[side].nodes[0].argv[0], len(times[side]), err)
				}
				times[side] = append(times[side], took.Seconds()*1000)
			}
		}
		return nil
	}
	for n := 0; n < p.rounds && err == nil; n++ {
		err = round()
	}
	return times, err
}

func timeCells(r row, times [2][]float64) string {
	return fmt.Sprintf("%s | **%.0f** / %.0f | **%.0f** / %.0f", r.target, median(times[0]), median(times[1]), slices.Max(times[0]), slices.Max(times[1]))
}

// measureCrash starts servers of its own.
func measureCrash(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	times, err := alternate(ctx, p, r, crashTries, func(_ int, s *shard) (time.Duration, error) {
		// It adds no back-off to the time. go-redis would stop dialling after PoolSize failures.
		client := redis.NewFailoverClient(&redis.FailoverOptions{
			MasterName: shardName, SentinelAddrs: addrsOf(s.sentinels), MaxRetries: -1, DialerRetries: 1, PoolSize: 100_000,
		})
		defer client.Close()
		write := func() error {
			return await(ctx, "a write", func() bool { return client.Incr(ctx, "counter").Err() == nil })
		}
		if err := write(); err != nil {
			return 0, err
		}
		// The kill must not keep step with anybody's probes.
		time.Sleep(rand.N(shardDownAfter / 2))
		master, began := s.nodes[0], time.Now()
		master.process.AwaitOrKill(0)
		err := write()
		return time.Since(began), errors.Join(err, s.revive(master))
	})
	if err != nil {
		return "", err
	}
	return timeCells(r, times), nil
}

// measureHandover writes through go-redis at its defaults, about once a millisecond.
func measureHandover(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	var failed [2]int
	times, err := alternate(ctx, p, r, handoverTries, func(side int, s *shard) (slowest time.Duration, err error) {
		var client redis.UniversalClient
		if r.cluster {
			client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrsOf(s.nodes)})
		} else {
			client = redis.NewFailoverClient(&redis.FailoverOptions{MasterName: shardName, SentinelAddrs: addrsOf(s.sentinels)})
		}
		defer client.Close()
		if err := client.Incr(ctx, "counter").Err(); err != nil {
			return 0, err
		}
		done := make(chan error, 1)
		go func() { done <- s.handOver(ctx) }()
		// The last write is sent once the roles have changed, so it goes to the new master.
		for last := false; !last; time.Sleep(time.Millisecond) {
			last = len(done) > 0
			began := time.Now()
			if err := client.Incr(ctx, "counter").Err(); err != nil {
				fmt.Fprintf(os.Stderr, "%s failed a command after %v: %v\n", s.nodes[0].argv[0], time.Since(began), err)
				failed[side]++
			}
			slowest = max(slowest, time.Since(began))
		}
		return slowest, <-done
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s | **%d** / %d", timeCells(r, times), failed[0], failed[1]), nil
}
