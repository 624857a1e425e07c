package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const cacheHeading = `| Cache | Ratio (spread) | Holdfast / Valkey |
|---|---|---|
`

var cacheRows = []row{
	{name: "Hit rate on a Zipf trace, LRU", policy: "allkeys-lru"},
	{name: "Hit rate on a Zipf trace, LFU", policy: "allkeys-lfu"},
}

var shiftRows = []row{{name: "Peak resident set at maxmemory 1 GB, shifting sizes", policy: "allkeys-lru"}}

const (
	cacheBytes    = 64 << 20
	traceKeys     = 10_000_000
	traceRequests = 6_000_000
	batchSize     = 200
	// maxMisfits is how often Holdfast's limit may be lowered.
	maxMisfits = 6
)

func (s *server) limit(ctx context.Context, policy string, bytes int) error {
	return s.client.Do(ctx, "CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", bytes).Err()
}

// measureHitRate gives Valkey cacheBytes, and Holdfast whatever limit leaves it
// with no more resident memory than Valkey then has.
func measureHitRate(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	var percent, megabytes [2][]float64
	limits := [2]int{cacheBytes * 31 / 32, cacheBytes}
	for misfits := 0; len(percent[0]) < min(p.rounds, memoryRounds); {
		var hits [2]float64
		var bytes [2]int
		err := p.onFreshPair(ctx, r, func(side int, s *server, empty int) (err error) {
			if hits[side], err = replayTrace(ctx, s, r.policy, limits[side]); err == nil {
				bytes[side], err = s.residentBytes()
			}
			bytes[side] -= empty
			return err
		})
		switch {
		case err != nil:
			return "", err
		case bytes[0] <= bytes[1]:
			for side := range hits {
				percent[side], megabytes[side] = append(percent[side], 100*hits[side]), append(megabytes[side], float64(bytes[side])/1e6)
			}
		case misfits == maxMisfits:
			return "", errors.New("no limit brought Holdfast down to Valkey's resident memory")
		default:
			limits[0], misfits = limits[0]-(bytes[0]-bytes[1]+cacheBytes/200), misfits+1
		}
	}
	return fmt.Sprintf("%s | %.1f%% in %.1f MB / %.1f%% in %.1f MB", spreadOf(ratiosOf(percent[0], percent[1])),
		median(percent[0]), median(megabytes[0]), median(percent[1]), median(megabytes[1])), nil
}

// replayTrace reads keys and sets those that miss. It returns the share of hits in the second half.
func replayTrace(ctx context.Context, s *server, policy string, limit int) (hitRate float64, err error) {
	err = s.limit(ctx, policy, limit)
	trace := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, traceKeys)
	var hits int
	for done := 0; done < traceRequests && err == nil; done += batchSize {
		names := make([]string, batchSize)
		for i := range names {
			names[i] = numbered("key:", int(trace.Uint64()))
		}
		var found []any
		found, err = s.client.MGet(ctx, names...).Result()
		misses := s.client.Pipeline()
		for i, text := range found {
			if text == nil {
				misses.Set(ctx, names[i], value, 0)
			} else if done >= traceRequests/2 {
				hits++
			}
		}
		_, setErr := misses.Exec(ctx)
		err = errors.Join(err, setErr)
	}
	return float64(hits) / (traceRequests / 2), err
}

const shiftBytes = 1 << 30

// measureShift fills the limit with values of one size after another, so that
// eviction leaves holes that the next size cannot use.
func measureShift(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	var peaks [2][]float64
	err := p.inFreshRounds(ctx, r, servers, min(p.rounds, memoryRounds), func(side int, s *server) error {
		if err := s.limit(ctx, r.policy, shiftBytes); err != nil {
			return err
		}
		highest := 0
		for _, size := range []int{300, 900, 5000, 40_000, 600} {
			peak, err := writeValues(ctx, s, size)
			if err != nil {
				return err
			}
			highest = max(highest, peak)
		}
		peaks[side] = append(peaks[side], float64(highest)/shiftBytes)
		return nil
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s | %.2f / %.2f times maxmemory", spreadOf(ratiosOf(peaks[0], peaks[1])), median(peaks[0]), median(peaks[1])), nil
}

// writeValues writes shiftBytes in values of about one size, and returns the largest resident set it saw.
func writeValues(ctx context.Context, s *server, size int) (peak int, err error) {
	text := strings.Repeat("v", size+size/4)
	var lastLook time.Time
	for written, i := 0, 0; written < shiftBytes && err == nil; {
		_, err = s.client.Pipelined(ctx, func(batch redis.Pipeliner) error {
			for end := written + 256<<10; written < end; i++ {
				length := size + rand.IntN(size/4)
				batch.Set(ctx, strconv.Itoa(size)+":"+strconv.Itoa(i), text[:length], 0)
				written += length
			}
			return nil
		})
		if err == nil && time.Since(lastLook) > 10*time.Millisecond {
			var resident int
			resident, err = s.residentBytes()
			peak, lastLook = max(peak, resident), time.Now()
		}
	}
	return peak, err
}
