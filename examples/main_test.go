// Package examples tests the recipes against real clusters, which holdfasttest runs in this process.
package examples

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/holdfast-kv/holdfast/examples/internal/connect"
	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis would log each failed dial.
	m.Run()
}

// twice runs each command again, as a client does that has lost the first reply.
type twice struct{}

func (twice) DialHook(next redis.DialHook) redis.DialHook { return next }

func (twice) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (twice) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		_ = next(ctx, command)
		command.SetErr(nil)
		return next(ctx, command)
	}
}

// A trial is work for some workers, and a check of what they have done.
type trial struct {
	step  func(client redis.UniversalClient, worker, n int) error
	check func()
}

const workers = 4

func connectTo(t *testing.T, g *holdfasttest.Group, hooks ...redis.Hook) redis.UniversalClient {
	client := connect.Cluster(g.Addrs()...)
	t.Cleanup(func() { client.Close() })
	for _, hook := range hooks {
		client.AddHook(hook)
	}
	return client
}

// start gives a parallel test a cluster of its own, and a client that sends each command twice.
func start(t *testing.T) (*holdfasttest.Group, redis.UniversalClient) {
	t.Parallel()
	g := holdfasttest.Cluster(t, 2, 1)
	return g, connectTo(t, g, twice{})
}

func TestRecipesKeepTheirGuaranteesThroughFailovers(t *testing.T) {
	g, repeating := start(t)
	var trials []trial
	for _, prepare := range []func(*testing.T, redis.UniversalClient) trial{lockTrial, saleTrial, cacheTrial, limitTrial, boardTrial, queueTrial} {
		trials = append(trials, prepare(t, repeating))
	}
	runThroughFailovers(t, g, trials, connectTo(t, g), repeating)
	for _, trial := range trials {
		trial.check()
	}
}

// runThroughFailovers kills each master in turn. Every worker must get on before,
// between and after, and none may see an error.
func runThroughFailovers(t *testing.T, g *holdfasttest.Group, trials []trial, clients ...redis.UniversalClient) {
	var running sync.WaitGroup
	var stop atomic.Bool
	defer running.Wait()
	defer stop.Store(true)
	steps := make([]atomic.Int64, len(trials)*workers)
	for i := range steps {
		running.Go(func() {
			for worker := i % workers; !stop.Load() && !t.Failed(); time.Sleep(5 * time.Millisecond) {
				must(t, trials[i/workers].step(clients[worker%len(clients)], worker, int(steps[i].Load())))
				steps[i].Add(1)
			}
		})
	}
	awaitSteps := func() {
		targets := make([]int64, len(steps))
		for i := range steps {
			targets[i] = steps[i].Load() + 3
		}
		for i := range steps {
			wait.Until(t, fmt.Sprint("trial ", i/workers, " gets on"), func() bool { return steps[i].Load() >= targets[i] || t.Failed() })
		}
	}
	awaitSteps()
	for _, master := range g.Masters() {
		g.Kill(master)
		awaitSteps()
		g.Restart(master)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestRecipesRunAsPrograms(t *testing.T) {
	g, _ := start(t)
	dir := t.TempDir()
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "./...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for program, want := range map[string]string{
		"lock":        "has entered again, with fence 3\n",
		"flashsale":   "\n5 orders shipped\n",
		"cache":       "tea is 3.50\ntea is 3.50\ngold is not sold here\n  the database is asked for tea\ntea is 4.00\n",
		"ratelimit":   "request 3 is allowed\nrequest 4 must wait",
		"leaderboard": "1. red has 30\n2. blue has 20\n3. green has 10\n",
		"delayqueue":  "sending the welcome\nsending the reminder\n",
	} {
		output, err := exec.Command(filepath.Join(dir, program), "-addrs", strings.Join(g.Addrs(), ",")).CombinedOutput()
		if err != nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: got %q and %v, want %q", program, output, err, want)
		}
	}
}
