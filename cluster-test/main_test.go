// Package clustertest tests Holdfast as its users meet it: real binaries, real
// clients and real faults.
package clustertest

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/holdfast-kv/holdfast/cluster-test/check"
	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis would log each failed dial.
	os.Exit(harness.Main(m))
}

// inBothShapes runs a test on a cluster of two shards and on a single shard.
func inBothShapes(t *testing.T, options harness.Options, test func(*testing.T, *harness.Group)) {
	t.Parallel()
	for name, shards := range map[string]int{"cluster": 2, "single shard": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := options
			options.Shards = shards
			test(t, harness.Start(t, options))
		})
	}
}

// A load is a workload on a group.
type load struct {
	*workload.Run
	t     *testing.T
	group *harness.Group
	// fixed, if set, spares asking the sentinels which shards there are.
	fixed *topology.Group
}

// startLoad returns once every shard has acknowledged writes.
func startLoad(t *testing.T, g *harness.Group) load {
	t.Helper()
	l := load{Run: workload.Start(t.Context(), "load", g.Client()), t: t, group: g}
	l.awaitWrites()
	return l
}

// awaitWrites waits until every shard has acknowledged writes that were sent after the call.
func (l load) awaitWrites() {
	l.t.Helper()
	start, group := time.Now(), l.fixed
	if group == nil {
		group = l.group.Status().Group
	}
	harness.Eventually(l.t, "every shard acknowledges writes", func() bool {
		counts := map[topology.ShardID]int{}
		for _, key := range l.WritesSince(start) {
			counts[group.Owner(slots.Of([]byte(key))).ID]++
		}
		for _, shard := range group.Shards {
			if counts[shard.ID] < min(50, slots.SetOf(shard.Slots...).Len()/100) {
				return false
			}
		}
		return true
	})
}

// finish sees writes flow once more, stops them, and checks that all were kept.
func (l load) finish(others ...workload.History) workload.History {
	l.t.Helper()
	l.awaitWrites()
	history := l.Stop()
	mustKeep(l.t, l.group, append(others, history)...)
	return history
}

func mustKeep(t *testing.T, g *harness.Group, histories ...workload.History) {
	t.Helper()
	if err := verdict(t, g, histories...); err != nil {
		t.Fatal(err)
	}
}

// verdict reads until the store answers, and returns the promise that it broke, if any.
func verdict(t *testing.T, g *harness.Group, histories ...workload.History) (err error) {
	t.Helper()
	harness.Eventually(t, "the store can be read", func() bool {
		err = check.Kept(t.Context(), g.Client(), histories...)
		judged := err == nil || errors.Is(err, check.ErrLost) || errors.Is(err, check.ErrGrantedTwice)
		if !judged {
			t.Log(err)
		}
		return judged
	})
	return err
}

// keyIn returns a key of a shard.
func keyIn(shard *topology.Shard) string {
	for n := 0; ; n++ {
		if key := fmt.Sprint("key", n); shard.Slots[0].Has(slots.Of([]byte(key))) {
			return key
		}
	}
}
