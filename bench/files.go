package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const filesHeading = `| Files | Target | Speed ratio (spread) | Seconds |
|---|---|---|---|
`

// recordKeys have values like an application's, which compress a little.
var recordKeys = fill{2 * keyCount, func(i int) []any {
	return []any{"SET", numbered("key:", i), fmt.Sprintf(`{"id":%d,"name":"user%d","token":"%016x","plan":"basic"}`, i, i, uint64(i)*0x9e3779b97f4a7c15)}
}}

// noise does not compress.
var noise = func() string {
	random, letters := rand.New(rand.NewPCG(1, 2)), make([]byte, 1000)
	for i := range letters {
		letters[i] = byte('A' + random.IntN(58))
	}
	return string(letters)
}()

func noiseOf(count int) fill { return stringsOf(count, noise) }

// awaitInfo polls a field of INFO.
func (s *server) awaitInfo(ctx context.Context, field, value string) error {
	for ; ; time.Sleep(5 * time.Millisecond) {
		if info, err := s.client.Info(ctx).Result(); err != nil || strings.Contains(info, "\n"+field+":"+value+"\r") {
			return err
		}
	}
}

// append switches the append-only file on, on a replica too. No rewrite follows the first.
func (s *server) append(ctx context.Context, fsync string) error {
	if fsync == "" {
		return nil
	}
	if s.replica != nil {
		if err := s.replica.append(ctx, fsync); err != nil {
			return err
		}
	}
	for _, setting := range [][]any{{"auto-aof-rewrite-percentage", 0}, {"appendfsync", fsync}, {"appendonly", "yes"}} {
		if err := s.client.Do(ctx, append([]any{"CONFIG", "SET"}, setting...)...).Err(); err != nil {
			return err
		}
	}
	return s.awaitInfo(ctx, "aof_rewrite_in_progress", "0")
}

// timed measures how long a job takes on servers that hold the row's data.
func timed(job func(context.Context, *server) (time.Duration, error)) measure {
	return func(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
		var seconds [2][]float64
		err := p.inFreshRounds(ctx, r, servers, p.rounds, func(side int, s *server) error {
			if err := s.load(ctx, r.fill); err != nil {
				return err
			}
			took, err := job(ctx, s)
			seconds[side] = append(seconds[side], took.Seconds())
			return err
		})
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s | %.2f / %.2f", r.verdict(ratiosOf(seconds[1], seconds[0])), median(seconds[0]), median(seconds[1])), nil
	}
}

func timeSave(ctx context.Context, s *server) (time.Duration, error) {
	began := time.Now()
	err := s.client.Save(ctx).Err()
	return time.Since(began), err
}

// timeLoad times a second server from its start until it serves the first one's snapshot.
func timeLoad(ctx context.Context, s *server) (time.Duration, error) {
	if err := s.client.Save(ctx).Err(); err != nil {
		return 0, err
	}
	began := time.Now()
	second, err := start(ctx, s.program, "--dir", s.dir)
	defer second.stop()
	if err == nil {
		err = second.awaitInfo(ctx, "loading", "0")
	}
	return time.Since(began), err
}

// timeFullSync has both ends on the servers' core, and neither use a file.
func timeFullSync(ctx context.Context, master *server) (time.Duration, error) {
	replica, err := start(ctx, master.program, "--repl-diskless-load", "swapdb")
	defer replica.stop()
	if err == nil {
		err = master.client.ConfigSet(ctx, "repl-diskless-sync-delay", "0").Err()
	}
	began := time.Now()
	if err == nil {
		err = replica.client.Do(ctx, "REPLICAOF", "127.0.0.1", master.port).Err()
	}
	if err == nil {
		err = replica.awaitInfo(ctx, "master_link_status", "up")
	}
	return time.Since(began), err
}

const snapshotHeading = `| Snapshot | Memory added | Longest reply, ms | The same without a snapshot | Seconds |
|---|---|---|---|---|
`

var snapshotRow = row{
	name: "Snapshot of 2 GB under uniform writes", fill: noiseOf(2 * keyCount),
	command: []string{"SET", "key:__rand_int__", noise}, keys: 2 * keyCount, pipeline: 1, requests: 20_000,
}

func measureSnapshot(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	var memory, stalls, usualStalls, seconds [2][]float64
	err := p.inFreshRounds(ctx, r, servers, min(p.rounds, memoryRounds), func(side int, s *server) error {
		if err := s.load(ctx, r.fill); err != nil {
			return err
		}
		cost, err := snapshotUnderWrites(ctx, r, s)
		memory[side], seconds[side] = append(memory[side], 100*cost.memory), append(seconds[side], cost.took.Seconds())
		stalls[side], usualStalls[side] = append(stalls[side], cost.stall), append(usualStalls[side], cost.usualStall)
		return err
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%.1f%% / %.1f%% | %.1f / %.1f | %.1f / %.1f | %.1f / %.1f", median(memory[0]), median(memory[1]),
		median(stalls[0]), median(stalls[1]), median(usualStalls[0]), median(usualStalls[1]), median(seconds[0]), median(seconds[1])), nil
}

type snapshotCost struct {
	// memory is a share of the resident set, and the stalls are in milliseconds.
	memory, stall, usualStall float64
	took                      time.Duration
}

func snapshotUnderWrites(ctx context.Context, r row, s *server) (cost snapshotCost, err error) {
	usual, err := generateLoad(ctx, r.times(10*r.requests), s)
	if err != nil {
		return cost, err
	}
	before, err := s.residentBytes()
	if err != nil {
		return cost, err
	}
	// The writes run when the snapshot begins, since that is when a fork stalls them.
	started, began := make(chan error, 1), time.Now()
	time.AfterFunc(100*time.Millisecond, func() { started <- s.client.BgSave(ctx).Err() })
	peak := before
	for first, saving := true, true; saving; first = false {
		result, err := generateLoad(ctx, r, s)
		if err != nil {
			return cost, err
		}
		if first {
			if err := <-started; err != nil {
				return cost, err
			}
		}
		info, err := s.client.InfoMap(ctx, "persistence").Result()
		if err != nil {
			return cost, err
		}
		resident, err := s.residentBytes()
		if err != nil {
			return cost, err
		}
		// The pages that a forked child keeps for itself are not in its parent's resident set.
		copied, _ := strconv.Atoi(info["Persistence"]["rdb_last_cow_size"])
		peak, cost.stall = max(peak, resident+copied), max(cost.stall, result.maxMilliseconds)
		saving = info["Persistence"]["rdb_bgsave_in_progress"] == "1"
	}
	cost.memory, cost.usualStall, cost.took = float64(peak-before)/float64(before), usual.maxMilliseconds, time.Since(began)
	return cost, nil
}
