package clustertest

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

func TestOldMasterThatReturnsElsewhereBecomesAReplica(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1}, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		before, master := g.Shard(1), g.Master(1)
		master.Kill()
		g.AwaitFailover(before)
		master.Move()
		direct := workload.Start(t.Context(), "direct", master.Client())
		master.Start()
		g.AwaitWhole()

		if history := direct.Stop(); len(history.Writes)+len(history.Grants) > 0 {
			t.Errorf("the old master acknowledged %d writes", len(history.Writes)+len(history.Grants))
		}
		if got := g.Shard(1).Replicas; !slices.Equal(got, []topology.NodeID{before.Master.Node}) {
			t.Errorf("the replicas are %v, want the old master %s", got, before.Master.Node)
		}
		load.finish()
	})
}

func TestClusterFormsAgainWhenEveryAddressChanges(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{
		Shards: 2, Replicas: 1, NodeArgs: []string{"--save", "3600 1", "--appendonly", "no"}, SentinelArgs: []string{"--restart-recovery", "manual"},
	})
	load := startLoad(t, g)
	before := g.Status().Group
	harness.Stop(g.Nodes...)
	history := load.Stop()
	for _, node := range g.Nodes {
		node.Move()
		node.Start()
	}
	g.AwaitWhole()
	mustKeep(t, g, history)

	ranges, err := g.Nodes[0].Client().ClusterSlots(t.Context()).Result() //nolint:staticcheck // Most clients still send it.
	if err != nil || len(ranges) != len(before.Shards) {
		t.Fatalf("CLUSTER SLOTS: %v, %v", ranges, err)
	}
	for i, shard := range before.Shards {
		master, got := g.Master(shard.ID), ranges[i]
		if got.Start != int(shard.Slots[0].First) || got.End != int(shard.Slots[0].Last) || got.Nodes[0].Addr != master.Addr() {
			t.Errorf("CLUSTER SLOTS has %v, want %v at %s", got, shard.Slots, master.Addr())
		}
		if err := g.Replicas(shard.ID)[0].Client().Get(t.Context(), keyIn(&shard)).Err(); err == nil || !strings.HasSuffix(err.Error(), " "+master.Addr()) {
			t.Errorf("a replica answers %v, want MOVED to %s", err, master.Addr())
		}
	}
}

//test:waiting
func TestNodeThatReachesNoSentinelLearnsTheTopologyFromAPeer(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, Valved: true})
	before, bystander := g.Shard(1), g.Replicas(2)[0]
	g.Network.Cut(bystander, g.Sentinels...)
	g.Master(1).Kill()
	successor, client := g.AwaitFailover(before), bystander.Client()
	harness.Eventually(t, "the bystander redirects to the new master", func() bool {
		err := client.Get(t.Context(), keyIn(before)).Err()
		return err != nil && strings.HasSuffix(err.Error(), " "+successor.Addr())
	})
}
