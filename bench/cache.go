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

const cacheHeading = `| Cache | Ratio | Holdfast / Valkey |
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
)

func (s *server) limit(ctx context.Context, policy string, bytes int) error {
	return s.client.Do(ctx, "CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", bytes).Err()
}

// measureHitRate gives Valkey cacheBytes, and Holdfast whatever limit leaves it
// with no more resident memory than Valkey then has.
func measureHitRate(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	valkeyHits, valkeyBytes, err := replayTrace(ctx, servers[1], r.policy, cacheBytes)
	if err != nil {
		return "", err
	}
	holdfast, limit := servers[0], cacheBytes*31/32
	for range 4 {
		hits, bytes, err := replayTrace(ctx, holdfast, r.policy, limit)
		if err != nil {
			return "", err
		}
		if bytes <= valkeyBytes {
			return fmt.Sprintf("**%.3f** | %.1f%% in %.1f MB / %.1f%% in %.1f MB",
				hits/valkeyHits, 100*hits, float64(bytes)/1e6, 100*valkeyHits, float64(valkeyBytes)/1e6), nil
		}
		limit -= bytes - valkeyBytes + cacheBytes/200
		holdfast, err = startHoldfast(ctx, p.binaries, r)
		defer holdfast.stop()
		if err != nil {
			return "", err
		}
	}
	return "", errors.New("no limit brought Holdfast down to Valkey's resident memory")
}

// replayTrace reads keys and sets those that miss. It returns the share of hits in
// the second half, and how much the server's resident set has grown.
func replayTrace(ctx context.Context, s *server, policy string, limit int) (hitRate float64, bytes int, err error) {
	empty, err := s.residentBytes()
	if err == nil {
		err = s.limit(ctx, policy, limit)
	}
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
	loaded, statErr := s.residentBytes()
	return float64(hits) / (traceRequests / 2), loaded - empty, errors.Join(err, statErr)
}

const shiftBytes = 1 << 30

// measureShift fills the limit with values of one size after another, so that
// eviction leaves holes that the next size cannot use.
func measureShift(ctx context.Context, _ plan, r row, servers [2]*server) (string, error) {
	var peaks [2]float64
	for side, s := range servers {
		if err := s.limit(ctx, r.policy, shiftBytes); err != nil {
			return "", err
		}
		for _, size := range []int{300, 900, 5000, 40_000, 600} {
			peak, err := writeValues(ctx, s, size)
			if err != nil {
				return "", err
			}
			peaks[side] = max(peaks[side], float64(peak)/shiftBytes)
		}
		if err := s.client.FlushAll(ctx).Err(); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("**%.2f** | %.2f / %.2f times maxmemory", peaks[0]/peaks[1], peaks[0], peaks[1]), nil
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
