package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	crossingHeading = "| Work | Target | Latency to that on one shard (spread) | Median latency, µs: several shards, one |\n|---|---|---|---|\n"
	hotKeyHeading   = "| Work | Target | Rate to that on one shard (spread) | Transactions/s: two shards, one |\n|---|---|---|---|\n"

	crossingShards = 3
	crossingTime   = time.Second
	hotKeyClients  = 50
)

// A request writes the commands of one round trip, and returns how many. key(shard, n) names a key.
type request func(w *resp.Writer, key func(shard, n int) string, client int) (commands int)

var (
	crossingRows = []row{
		{name: "Across shards: a transaction on two", target: "≤ 4", appendFsync: "always", replicas: 1, request: transfer},
		{name: "Across shards: the same without replicas", target: "≤ 4", appendFsync: "always", request: transfer},
		{name: "Across shards: the same without files or replicas", request: transfer},
		{name: "Across shards: a pipeline of 100 SETs on three", target: "≤ 5", appendFsync: "always", replicas: 1, request: hundredSets},
		{name: "Across shards: that pipeline without replicas", target: "≤ 5", appendFsync: "always", request: hundredSets},
		{name: "Across shards: MGET of 30 keys on three", appendFsync: "always", replicas: 1, request: thirtyKeys},
		{name: "Across shards: RPUSH and LMOVE", appendFsync: "always", replicas: 1, request: pushAndMove},
	}
	hotKeyRows = []row{
		{name: "Across shards: one hot key, on the earlier shard", appendFsync: "always", replicas: 1, request: hotTransfer(0)},
		{name: "Across shards: one hot key, on the home", appendFsync: "always", replicas: 1, request: hotTransfer(1)},
	}
)

func transfer(w *resp.Writer, key func(int, int) string, client int) int {
	return hotTransfer(0)(w, key, client)
}

// hotTransfer has all clients pay from one key of a shard, each to a key of its own on the other of the first two.
func hotTransfer(shard int) request {
	return func(w *resp.Writer, key func(int, int) string, client int) int {
		w.BulkStrings("MULTI")
		w.BulkStrings("DECR", key(shard, 0))
		w.BulkStrings("INCR", key(1-shard, 1+client))
		w.BulkStrings("EXEC")
		return 4
	}
}

func hundredSets(w *resp.Writer, key func(int, int) string, _ int) int {
	for i := range 100 {
		w.BulkStrings("SET", key(i%crossingShards, i), value)
	}
	return 100
}

func thirtyKeys(w *resp.Writer, key func(int, int) string, _ int) int {
	words := []string{"MGET"}
	for i := range 30 {
		words = append(words, key(i%crossingShards, i))
	}
	w.BulkStrings(words...)
	return 1
}

func pushAndMove(w *resp.Writer, key func(int, int) string, _ int) int {
	w.BulkStrings("RPUSH", key(0, 0), value)
	w.BulkStrings("LMOVE", key(0, 0), key(1, 1), "LEFT", "RIGHT")
	return 2
}

// keyOn returns a key well within the slots that holdfast create gives a shard.
func keyOn(shard, n int) string {
	for salt := 0; ; salt++ {
		key, share := fmt.Sprint("key:", n, ":", salt), slots.Count/crossingShards
		if offset := int(slots.Of([]byte(key))) - shard*share; 10 < offset && offset < share-10 {
			return key
		}
	}
}

// sides has the keys of a request where it asks for them, and all on one shard.
var sides = [2]func(shard, n int) string{keyOn, func(_, n int) string { return keyOn(0, n) }}

func measureCrossing(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	return p.compareSides(ctx, r, func(proxy *server, key func(int, int) string) (float64, error) {
		var microseconds []float64
		err := repeat(ctx, proxy, r.request, key, 0, func(took time.Duration) { microseconds = append(microseconds, float64(took)/1000) })
		if err != nil {
			return 0, err
		}
		return median(microseconds), nil
	})
}

func measureHotKey(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	return p.compareSides(ctx, r, func(proxy *server, key func(int, int) string) (float64, error) {
		var done atomic.Int64
		var clients errgroup.Group
		began := time.Now()
		for client := range hotKeyClients {
			clients.Go(func() error { return repeat(ctx, proxy, r.request, key, client, func(time.Duration) { done.Add(1) }) })
		}
		err := clients.Wait()
		return float64(done.Load()) / time.Since(began).Seconds(), err
	})
}

// compareSides has them take turns in one cluster, whose processes share both cores.
func (p plan) compareSides(ctx context.Context, r row, figure func(*server, func(int, int) string) (float64, error)) (string, error) {
	var group pair
	defer group.stop()
	proxy, err := group.startBehindProxy(ctx, p.binaries, r)
	var figures [2][]float64
	for turn := 0; turn < 2*p.rounds && err == nil; turn++ {
		var next float64
		side := (turn + turn/2) % 2
		next, err = figure(proxy, sides[side])
		figures[side] = append(figures[side], next)
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s | %.0f / %.0f", r.verdict(ratiosOf(figures[0], figures[1])), median(figures[0]), median(figures[1])), nil
}

func (p *pair) startBehindProxy(ctx context.Context, binaries string, r row) (*server, error) {
	sentinel, err := p.start(ctx, filepath.Join(binaries, "holdfast-sentinel"), func(port string) []string { return []string{"--sentinels", "127.0.0.1:" + port} })
	flags := []string{"--cluster-enabled", "yes", "--save", "", "--sentinels", sentinel.addr()}
	if r.appendFsync != "" {
		flags = append(flags, "--appendonly", "yes", "--appendfsync", r.appendFsync)
	}
	for i := 0; i < crossingShards*(1+r.replicas) && err == nil; i++ {
		_, err = p.start(ctx, filepath.Join(binaries, "holdfast-node"), func(string) []string { return flags })
	}
	if err == nil {
		err = operate(ctx, binaries, sentinel, "create", "--shards", strconv.Itoa(crossingShards), "--replicas", strconv.Itoa(r.replicas))
	}
	if err != nil {
		return nil, err
	}
	proxy, err := startProxy(ctx, plan{binaries: binaries}, nil, sentinel)
	if p.all = append(p.all, proxy); err == nil {
		err = pin(proxy.pid, serverCore+","+loadCore)
	}
	return proxy, err
}

// repeat sends a request again and again for crossingTime, on a connection of its own.
func repeat(ctx context.Context, to *server, write request, key func(int, int) string, client int, answered func(took time.Duration)) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", to.addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	var text resp.Writer
	commands, replies := write(&text, key, client), bufio.NewReader(conn)
	for end := time.Now().Add(crossingTime); time.Now().Before(end); {
		began := time.Now()
		if _, err := conn.Write(text.Buffer); err != nil {
			return err
		}
		for range commands {
			if reply, err := resp.ReadValue(replies, 1<<20); err != nil {
				return err
			} else if reply.Type == '-' {
				return fmt.Errorf("the proxy answered %v", reply)
			}
		}
		answered(time.Since(began))
	}
	return nil
}
