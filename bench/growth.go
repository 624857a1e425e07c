package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const growthHeading = `| Work | Target | Cost ratio (spread) | Cost, µs |
|---|---|---|---|
`

// The size of each of these rows is in its keys, or else in its dataBytes.
var (
	sparseEvictionRows = atBothSizes("Growth: evicting SET, 450 keys with a TTL among", deployment{})
	tagScanRows        = atBothSizes("Growth: SCAN of one hash tag in a cluster, among", inCluster)
	slowReaderRows     = atBothSizes("Growth: SET beside a snapshot read at 2 MB/s, among", deployment{})
	largeValueRows     = []row{
		{name: "Growth: SET of 30 MB until a replica has it", target: growthTarget, deployment: inSyncMode, dataBytes: 30 << 20},
		{name: "Growth: SET of 300 MB until a replica has it", target: growthTarget, deployment: inSyncMode, dataBytes: 300 << 20},
	}
)

const growthTarget = "≤ 1.5"

func atBothSizes(name string, d deployment) []row {
	return []row{
		{name: name + " 250,000", target: growthTarget, deployment: d, keys: keyCount / 4},
		{name: name + " 2.5M", target: growthTarget, deployment: d, keys: keyCount * 10 / 4},
	}
}

// growth compares a cost in nanoseconds.
func growth(cost func(context.Context, row, *server) (float64, error)) measure {
	return func(ctx context.Context, p plan, r row, first [2]*server) (string, error) {
		var costs [2][]float64
		err := p.inFreshRounds(ctx, r, first, p.rounds, func(side int, s *server) error {
			figure, err := cost(ctx, r.waiting().on(side), s)
			costs[side] = append(costs[side], figure/1000)
			return err
		})
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s | %.2f / %.2f", r.verdict(ratiosOf(costs[0], costs[1])), median(costs[0]), median(costs[1])), nil
	}
}

func (s *server) infoNumber(ctx context.Context, section, field string) (int, error) {
	info, err := s.client.InfoMap(ctx, section).Result()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(info[section][field])
}

// evictAmongFew is the CPU time of a SET that must evict one of the few keys with a TTL.
func evictAmongFew(ctx context.Context, r row, s *server) (float64, error) {
	// With many more writes, Valkey's table of keys would grow until no key with a TTL was left.
	const timedKeys, count = 450, 20_000
	setTimed := func(name string) string { return "SET " + name + ":__rand_int__ " + noise + " EX 86400" }
	// One client, since Valkey counts the buffers of each against maxmemory.
	send := func(count int, command string) error {
		n := strconv.Itoa(count)
		_, err := runGenerator(ctx, s, append([]string{"-c", "1", "-P", "10", "-n", n, "-r", n, "--sequential"}, strings.Fields(command)...)...)
		return err
	}
	if _, err := s.addMany(ctx, r.keys, set+value); err != nil {
		return 0, err
	}
	time.Sleep(settleTime)
	if err := send(timedKeys, setTimed("old")); err != nil {
		return 0, err
	}
	used, err := s.infoNumber(ctx, "Memory", "used_memory")
	if err == nil {
		err = s.client.Do(ctx, "CONFIG", "SET", "maxmemory-policy", "volatile-lru", "maxmemory", used).Err()
	}
	if err != nil {
		return 0, err
	}
	each, err := s.nanosecondsEach(ctx, count, func() error { return send(count, setTimed("new")) })
	if evicted, _ := s.infoNumber(ctx, "Stats", "evicted_keys"); err == nil && evicted < count*9/10 {
		err = fmt.Errorf("%d writes evicted only %d keys", count, evicted)
	}
	return each, err
}

// scanOneTag is the CPU time of a whole scan for the 100 keys of one hash tag.
func scanOneTag(ctx context.Context, r row, s *server) (float64, error) {
	const tagged, scans = 100, 1000
	data := fill{r.keys + tagged, func(i int) []any {
		if i < tagged {
			return []any{"SET", numbered("{tag}", i), value}
		}
		return []any{"SET", numbered("key:", i), value}
	}}
	if err := s.load(ctx, data); err != nil {
		return 0, err
	}
	time.Sleep(settleTime)
	return s.nanosecondsEach(ctx, scans, func() error {
		for range scans {
			found, keys := 0, s.client.Scan(ctx, 0, "{tag}*", 0).Iterator()
			for range keys.Vals(ctx) {
				found++
			}
			if keys.Err() != nil || found < tagged {
				return errors.Join(fmt.Errorf("a scan found %d of %d keys", found, tagged), keys.Err())
			}
		}
		return nil
	})
}

// writeBesideSlowReader is the time from one SET to the next while a snapshot trickles out.
func writeBesideSlowReader(ctx context.Context, r row, s *server) (float64, error) {
	const bytesPerTick, tick = 20 << 10, 10 * time.Millisecond
	command := set + noise[:400]
	if _, err := s.addMany(ctx, r.keys, command); err != nil {
		return 0, err
	}
	if err := s.client.Do(ctx, "CONFIG", "SET", "repl-diskless-sync-delay", 0).Err(); err != nil {
		return 0, err
	}
	reader, err := net.Dial("tcp", s.addr())
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	_ = reader.SetDeadline(time.Now().Add(reshardPatience)) // If this fails, so do the reads.
	// Valkey refuses SYNC while a reply is unsent.
	for _, step := range []struct {
		request    string
		replyBytes int64
	}{{"REPLCONF capa eof rdb-only 1\r\n", int64(len("+OK\r\n"))}, {"SYNC\r\n", bytesPerTick}} {
		_, err := io.WriteString(reader, step.request)
		if err == nil {
			_, err = io.CopyN(io.Discard, reader, step.replyBytes)
		}
		if err != nil {
			return 0, err
		}
	}
	stopped := make(chan error, 1)
	go func() {
		var err error
		for ; err == nil; time.Sleep(tick) {
			_, err = io.CopyN(io.Discard, reader, bytesPerTick)
		}
		stopped <- err
	}()
	r.command, r.pipeline, r.requests, r.waits = strings.Fields(command), 16, keyCount, false
	result, err := generateLoad(ctx, r, s)
	if replicas, _ := s.infoNumber(ctx, "Replication", "connected_slaves"); err == nil && (replicas != 1 || len(stopped) > 0) {
		err = errors.New("the snapshot ended before the writes did")
	}
	reader.Close()
	<-stopped
	return 1e9 / result.perSecond, err
}

// setLargeValue is the time until a SET is on the replica. It fails if the replica was lost.
func setLargeValue(ctx context.Context, r row, s *server) (float64, error) {
	client := redis.NewClient(&redis.Options{Addr: s.addr(), PoolSize: 1, ReadTimeout: time.Minute, MaxRetries: -1})
	defer client.Close()
	if r.waits {
		// At its default, Valkey drops the replica.
		if err := client.ConfigSet(ctx, "client-output-buffer-limit", "replica 0 0 0").Err(); err != nil {
			return 0, err
		}
	}
	if err := s.catchUp(ctx); err != nil {
		return 0, err
	}
	text := strings.Repeat("v", r.dataBytes)
	began := time.Now()
	err := client.Set(ctx, "large", text, 0).Err()
	if err == nil && r.waits {
		err = client.Wait(ctx, 1, reshardPatience/2).Err()
	}
	return float64(time.Since(began)), errors.Join(err, s.catchUp(ctx))
}
