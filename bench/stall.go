package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const stallHeading = `| Work | Target | Longest reply, ms (spread) | Valkey's | The same without that work |
|---|---|---|---|---|
`

const (
	// stallRounds is fewer than other rows get, because a round takes up to a minute.
	stallRounds  = 3
	probeSeconds = 2
)

var (
	growthRow       = row{name: "Stall: growing to 20M keys", target: "10 ms"}
	smoothGrowthRow = row{name: "Stall: the same with disable-thp yes", target: "10 ms", deployment: deployment{ordinaryPages: true}}
	expiryRow       = row{name: "Stall: expiring 5M keys at once", target: "10 ms"}
	unlinkRow       = row{name: "Stall: unlinking a hash of 10M fields", target: "10 ms"}
)

// stalls measures the longest reply, in milliseconds, that work sees on an empty server.
func stalls(work func(context.Context, *server) (float64, error)) measure {
	return func(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
		var longest, usual [2][]float64
		err := p.inFreshRounds(ctx, r, servers, min(p.rounds, stallRounds), func(side int, s *server) error {
			idle, err := s.probe(ctx)
			if err != nil {
				return err
			}
			stall, err := work(ctx, s)
			longest[side], usual[side] = append(longest[side], stall), append(usual[side], idle)
			return err
		})
		if err != nil {
			return "", err
		}
		spread := func(figures []float64) string {
			return fmt.Sprintf("(%.1f to %.1f)", slices.Min(figures), slices.Max(figures))
		}
		return fmt.Sprintf("%s | **%.1f** %s | %.1f %s | %.1f / %.1f", r.target,
			median(longest[0]), spread(longest[0]), median(longest[1]), spread(longest[1]), median(usual[0]), median(usual[1])), nil
	}
}

// probe returns the longest reply to one client that reads without a pause.
func (s *server) probe(ctx context.Context) (float64, error) {
	result, err := runGenerator(ctx, s, "-c", "1", "--duration", strconv.Itoa(probeSeconds), "GET", "absent")
	return result.maxMilliseconds, err
}

// addMany sends count commands, each with the next number for __rand_int__, and returns the longest reply.
func (s *server) addMany(ctx context.Context, count int, command string) (float64, error) {
	n := strconv.Itoa(count)
	result, err := runGenerator(ctx, s, append([]string{"-c", "4", "-P", "50", "-n", n, "-r", n, "--sequential"}, strings.Fields(command)...)...)
	return result.maxMilliseconds, err
}

func growKeys(ctx context.Context, s *server) (float64, error) {
	return s.addMany(ctx, 20*keyCount, set+value)
}

// addExpiring gives count keys one deadline, and allows more time until all are in before it.
func (s *server) addExpiring(ctx context.Context, count int) (deadline time.Time, err error) {
	for allowed := 12 * time.Second; err == nil && time.Until(deadline) < time.Second; allowed *= 2 {
		deadline = time.Now().Add(allowed)
		_, err = s.addMany(ctx, count, fmt.Sprint(set, value, " PXAT ", deadline.UnixMilli()))
	}
	return deadline, err
}

func expireKeys(ctx context.Context, s *server) (longest float64, err error) {
	const count = 5 * keyCount
	deadline, err := s.addExpiring(ctx, count)
	if err != nil {
		return 0, err
	}
	time.Sleep(time.Until(deadline) - time.Second/2)
	for left := int64(count); left > 0; {
		stall, err := s.probe(ctx)
		if err == nil {
			left, err = s.client.DBSize(ctx).Result()
		}
		if err != nil {
			return 0, err
		}
		longest = max(longest, stall)
	}
	return longest, nil
}

func unlinkHugeKey(ctx context.Context, s *server) (longest float64, err error) {
	if _, err := s.addMany(ctx, 10*keyCount, "HSET hash item__rand_int__ "+value[:16]); err != nil {
		return 0, err
	}
	var unlinking errgroup.Group
	unlinking.Go(func() error {
		time.Sleep(time.Second / 2)
		return s.client.Unlink(ctx, "hash").Err()
	})
	// The last probe sees the memory go back to the system.
	for pending, last := "", false; !last; {
		last = pending == "0"
		stall, err := s.probe(ctx)
		if err != nil {
			return 0, err
		}
		info, err := s.client.InfoMap(ctx, "memory").Result()
		if err != nil {
			return 0, err
		}
		longest, pending = max(longest, stall), info["Memory"]["lazyfree_pending_objects"]
	}
	return longest, unlinking.Wait()
}
