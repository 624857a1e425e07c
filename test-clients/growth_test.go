package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// postponed is the number of the job that goes through a library's scheduler.
const postponed = -1

func TestFrameworksRunWhileTheirGroupGrowsToThreeShardsAndLosesMasters(t *testing.T) {
	g := startProxied(t, harness.Options{})
	flows := startFlows(t, g, func(library proxiedLibrary) bool { return library.grows })
	g.MustCLI("convert", "--yes")
	awaitProgress(t, flows)
	g.AddShard()
	g.AddShard()
	awaitProgress(t, flows)
	g.MustCLI("rebalance", "--yes")
	awaitProgress(t, flows)

	for _, f := range flows {
		if f.jobs {
			must(t, f.name+" postponing a job", f.sender.(*process).ask("postpone", postponed))
		}
	}
	// The last shard decides the transactions that it takes part in.
	for _, ids := range [][]topology.ShardID{{3}, {1, 2}} {
		killMastersAndRejoin(g, flows, true, ids...)
		awaitProgress(t, flows)
	}
	for _, f := range flows {
		f.requireThreeShards(t, g)
		harness.Eventually(t, f.name+" runs the postponed job", func() bool { return !f.jobs || countRuns(t, f.runs)[fmt.Sprint(postponed)] > 0 })
	}
	finishFlows(t, g, flows)
	if g.Proxies[0].Metrics()["holdfast_proxy_cross_shard_total"] == 0 {
		t.Error("no command went to several shards")
	}
	for _, f := range flows {
		if f.jobs && countRuns(t, f.runs)[fmt.Sprint(postponed)] != 1 {
			t.Errorf("%s ran the postponed job more than once", f.name)
		}
		// A reconnect runs a job twice only now and then, so it counts as a failure by itself.
		if f.name == "Celery" && strings.Contains(f.workerProcess.Output(), "Connection to broker lost") {
			t.Error("Celery's worker was made to reconnect")
		}
	}
}

// requireThreeShards fails unless each has keys of the library, and one of its queues. An empty queue has no key.
func (f *flow) requireThreeShards(t *testing.T, g *harness.Group) {
	group := g.Status().Group
	shards := group.Shards
	if len(shards) != 3 {
		t.Fatalf("the group has %d shards", len(shards))
	}
	for _, shard := range shards {
		harness.Eventually(t, fmt.Sprintf("%s has keys on shard %d", f.name, shard.ID), func() bool {
			return strings.Contains(g.Master(shard.ID).Client().Info(t.Context(), "keyspace").Val(), fmt.Sprintf("db%d:", f.database))
		})
		if f.jobs && !slices.ContainsFunc(queues, func(name string) bool { return group.Owner(slots.Of([]byte(f.queuePrefix+name))).ID == shard.ID }) {
			t.Errorf("%s has no queue on shard %d, which has the slots %v", f.name, shard.ID, shard.Slots)
		}
	}
}
