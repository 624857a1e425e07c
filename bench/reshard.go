package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/slots"
)

const reshardHeading = `| Work | Time ratio (spread) | Time, ms | Slowest command, ms |
|---|---|---|---|
`

const (
	movedSlots = 4096
	movedKeys  = 250_000
	// reshardPatience bounds each wait for a cluster.
	reshardPatience = time.Minute
)

var reshardRows = []row{
	{name: "Reshard 4,096 slots, 250,000 keys"},
	{name: "Reshard the same, with a replica each", replicas: 1},
}

// A pair is a cluster, as a rule of two shards. Its processes share both cores.
type pair struct {
	// nodes holds the two masters, and then their replicas.
	nodes []*server
	all   []*server
	// move asks for the slots to go from one master to the other. It may return early.
	move func(ctx context.Context, from, to *server) error
}

func (p *pair) start(ctx context.Context, program string, flags func(port string) []string) (*server, error) {
	s, err := startOn(ctx, serverCore+","+loadCore, program, flags)
	p.all = append(p.all, s)
	return s, err
}

func (p *pair) stop() {
	for _, s := range p.all {
		s.stop()
	}
}

func (p *pair) startHoldfast(ctx context.Context, binaries string, replicas int) error {
	sentinel, err := p.start(ctx, filepath.Join(binaries, "holdfast-sentinel"), func(port string) []string {
		return []string{"--sentinels", "127.0.0.1:" + port}
	})
	if err != nil {
		return err
	}
	quorum := []string{"--sentinels", sentinel.addr()}
	p.move = func(ctx context.Context, _, to *server) error {
		output, err := exec.CommandContext(ctx, filepath.Join(binaries, "holdfast"),
			append([]string{"reshard", "--slots", fmt.Sprint("0-", movedSlots-1), "--to", to.addr(), "--yes"}, quorum...)...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("holdfast reshard: %w: %s", err, output)
		}
		return nil
	}
	return p.form(ctx, filepath.Join(binaries, "holdfast-node"), quorum, replicas)
}

func (p *pair) startValkey(ctx context.Context, replicas int) error {
	p.move = func(ctx context.Context, from, to *server) error {
		return from.client.Do(ctx, "CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", 0, movedSlots-1, "NODE", to.client.ClusterMyID(ctx).Val()).Err()
	}
	return p.form(ctx, "valkey-server", []string{"--repl-diskless-sync-delay", "0"}, replicas)
}

// form builds the cluster with the commands that both know.
func (p *pair) form(ctx context.Context, program string, flags []string, replicas int) error {
	for i := range 2 * (1 + replicas) {
		node, err := p.start(ctx, program, func(string) []string { return append([]string{"--save", "", "--cluster-enabled", "yes"}, flags...) })
		if err != nil {
			return err
		}
		p.nodes = append(p.nodes, node)
		steps := [][]any{{"CLUSTER", "MEET", "127.0.0.1", p.nodes[0].port}}
		if i < 2 {
			steps = append(steps, []any{"CLUSTER", "ADDSLOTSRANGE", i * slots.Count / 2, (i+1)*slots.Count/2 - 1})
		} else {
			steps = append(steps, []any{"CLUSTER", "REPLICATE", p.nodes[i%2].client.ClusterMyID(ctx).Val()})
		}
		for _, step := range steps {
			if err := await(ctx, fmt.Sprint(step), func() bool { return node.client.Do(ctx, step...).Err() == nil }); err != nil {
				return err
			}
		}
	}
	return p.settle(ctx)
}

// settle waits until every node serves, and every replica has as many keys as its master.
func (p *pair) settle(ctx context.Context) error {
	for i, node := range p.nodes {
		err := await(ctx, "a whole cluster", func() bool {
			return strings.Contains(node.client.ClusterInfo(ctx).Val(), "cluster_state:ok") &&
				!strings.Contains(node.client.Info(ctx, "replication").Val(), "master_link_status:down") &&
				node.client.DBSize(ctx).Val() == p.nodes[i%2].client.DBSize(ctx).Val()
		})
		if err != nil {
			return err
		}
	}
	time.Sleep(settleTime / 2)
	return nil
}

func await(ctx context.Context, what string, holds func() bool) error {
	for deadline := time.Now().Add(reshardPatience); !holds(); time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("gave up waiting for %s", what), ctx.Err())
		}
	}
	return nil
}

func movingKeys() []string {
	var keys []string
	for i := 0; len(keys) < movedKeys; i++ {
		if key := numbered("key:", i); slots.Of([]byte(key)) < movedSlots {
			keys = append(keys, key)
		}
	}
	return keys
}

// measureReshard starts servers of its own.
func measureReshard(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	keys := movingKeys()
	var took, stalls [2][]float64
	for range p.rounds {
		for side := range took {
			duration, stall, err := reshardFreshPair(ctx, p, r, side, keys)
			if err != nil {
				return "", err
			}
			took[side], stalls[side] = append(took[side], duration.Seconds()*1000), append(stalls[side], stall.Seconds()*1000)
		}
	}
	return fmt.Sprintf("%s | %.0f / %.0f | %.1f / %.1f", spreadOf(ratiosOf(took[0], took[1])),
		median(took[0]), median(took[1]), slices.Max(stalls[0]), slices.Max(stalls[1])), nil
}

func reshardFreshPair(ctx context.Context, p plan, r row, side int, keys []string) (took, stall time.Duration, err error) {
	var shards pair
	defer shards.stop()
	if side == 0 {
		err = shards.startHoldfast(ctx, p.binaries, r.replicas)
	} else {
		err = shards.startValkey(ctx, r.replicas)
	}
	if err == nil {
		err = shards.nodes[0].load(ctx, fill{len(keys), func(i int) []any { return []any{"SET", keys[i], value} }})
	}
	if err != nil {
		return 0, 0, err
	}
	return shards.round(ctx, keys)
}

// round times a move, from the request until the target shows every key and the source none.
func (p *pair) round(ctx context.Context, keys []string) (took, stall time.Duration, err error) {
	if err := p.settle(ctx); err != nil {
		return 0, 0, err
	}
	from, to := p.nodes[0], p.nodes[1]
	running, ctx := errgroup.WithContext(ctx)
	moving, moved := context.WithCancel(ctx)
	began := time.Now()
	running.Go(func() error { return p.move(ctx, from, to) })
	running.Go(func() (err error) {
		stall, err = slowestWrite(moving, [2]*server{from, to}, keys)
		return err
	})
	running.Go(func() error {
		defer moved()
		err := await(ctx, "the keys to move", func() bool {
			return from.client.DBSize(ctx).Val() == 0 && to.client.DBSize(ctx).Val() == int64(len(keys))
		})
		took = time.Since(began)
		return err
	})
	err = running.Wait()
	return took, stall, err
}

// slowestWrite overwrites moving keys, about one a millisecond, and follows redirections.
func slowestWrite(moving context.Context, masters [2]*server, keys []string) (slowest time.Duration, err error) {
	for i := 0; moving.Err() == nil; i++ {
		began := time.Now()
		for side := 0; side == 0 || redis.HasErrorPrefix(err, "MOVED") && moving.Err() == nil; side++ {
			err = masters[side%2].client.Set(context.WithoutCancel(moving), keys[i%len(keys)], value, 0).Err()
		}
		if err != nil && moving.Err() == nil {
			return 0, err
		}
		slowest = max(slowest, time.Since(began))
		time.Sleep(time.Millisecond)
	}
	return slowest, nil
}
