package clustertest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/check"
	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

func TestKilledMasterLosesNoWrite(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1}, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		// The second round finds out whether the first master came back with everything.
		for range 2 {
			before, master := g.Shard(1), g.Master(1)
			master.Kill()
			g.AwaitFailover(before)
			load.awaitWrites()
			master.Start()
			g.AwaitWhole()
		}
		load.finish()
	})
}

func TestClusterOfOneShardFailsOver(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 1, Replicas: 2})
	load := startLoad(t, g)
	before := g.Shard(1)
	g.Master(1).Kill()
	g.AwaitFailover(before)
	load.finish()
}

func TestFrozenMasterAcknowledgesNothingWhenItResumes(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1}, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		before, master := g.Shard(1), g.Master(1)
		loyal, key := master.Client(), keyIn(before)
		if err := loyal.Set(t.Context(), key, "old", 0).Err(); err != nil {
			t.Fatal(err)
		}
		// These clients never look for another master, and contend for the same locks.
		stuck := workload.Start(t.Context(), "load", master.Client())

		master.Freeze()
		successor := g.AwaitFailover(before)
		if err := successor.Client().Set(t.Context(), key, "new", 0).Err(); err != nil {
			t.Fatal(err)
		}
		load.awaitWrites()
		master.Resume()
		if err := loyal.Set(t.Context(), key, "late", 0).Err(); err == nil {
			t.Error("the deposed master acknowledged a write")
		}
		g.AwaitWhole()
		load.finish(stuck.Stop())
	})
}

func TestIsolatedMasterStopsBeforeItsSuccessorStarts(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, Valved: true}, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		before, master := g.Shard(1), g.Master(1)
		stuck := workload.Start(t.Context(), "load", master.Client())

		g.Network.Isolate(master)
		g.AwaitFailover(before)
		// Clients still reach it, so any answer for a key would be a stale read.
		if err := master.Client().Get(t.Context(), keyIn(before)).Err(); err == nil || errors.Is(err, redis.Nil) {
			t.Error("the isolated master answered a read after its successor had started")
		}
		g.Network.Heal()
		g.AwaitWhole()
		load.finish(stuck.Stop())
	})
}

func TestMasterThatReturnsEmptyWipesNobody(t *testing.T) {
	// Only the restart itself can start a failover this soon.
	inBothShapes(t, harness.Options{Replicas: 1, DownAfter: 3 * harness.DownAfter}, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		for _, blank := range []bool{false, true} {
			before, master := g.Shard(1), g.Master(1)
			master.Kill()
			if blank {
				master.Wipe()
			}
			master.Start()
			if g.AwaitFailover(before) == master {
				t.Fatal("the empty node is master")
			}
			g.AwaitWhole()
			if !g.InSync(master) {
				t.Error("the empty node did not become a replica")
			}
		}
		load.finish()
	})
}

func TestMasterKilledWhileItsReplicaLagsLosesNoWrite(t *testing.T) {
	inBothShapes(t, laggingOptions("sync"), func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		before, master, replica := g.Shard(1), g.Master(1), g.Replicas(1)[0]
		// These clients know no other master, so no other shard keeps them busy.
		extra := workload.Start(t.Context(), "extra", master.Client())
		g.Network.Isolate(master)
		harness.Eventually(t, "the master is ahead of its replica", func() bool {
			return master.Info("master_repl_offset") != replica.Info("master_repl_offset")
		})
		master.Kill()
		g.AwaitFailover(before)
		load.finish(extra.Stop())
	})
}

// The same fault shows that the checker can fail, and what sync mode is for.
func TestAsyncModeLosesWhatTheReplicaLacks(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, laggingOptions("async"))
	load := startLoad(t, g)
	before, master := g.Shard(1), g.Master(1)
	g.Network.Isolate(master)
	cutAt := time.Now()
	harness.Eventually(t, "the isolated master acknowledges a write", func() bool { return len(load.WritesSince(cutAt)) > 0 })
	master.Kill()
	g.AwaitFailover(before)
	load.awaitWrites()
	if err := verdict(t, g, load.Stop()); !errors.Is(err, check.ErrLost) {
		t.Errorf("got %v, want lost writes", err)
	}
}

// laggingOptions let a test isolate the master. One that reached the sentinels would have its replica dropped.
func laggingOptions(commitMode string) harness.Options {
	return harness.Options{Replicas: 1, Valved: true, DownAfter: 2 * harness.DownAfter, NodeArgs: []string{"--commit-mode", commitMode}}
}

//test:waiting
func TestReplicaThatWasDroppedIsNotPromoted(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1}, func(t *testing.T, g *harness.Group) {
		before, master, replica := g.Shard(1), g.Master(1), g.Replicas(1)[0]
		replica.Freeze()
		harness.Eventually(t, "the replica is dropped", func() bool { return !g.InSync(replica) })
		harness.Eventually(t, "the master goes on alone", func() bool { return master.Client().Set(t.Context(), keyIn(before), "only here", 0).Err() == nil })
		master.Kill()
		replica.Resume()

		harness.Eventually(t, "status says why the shard is down", func() bool {
			status := g.MustCLI("status")
			// The master may count as without a lease a moment before it counts as silent.
			return strings.Contains(status, "no safe replica to promote") && strings.Contains(status, replica.Addr()+" is not in the in-sync set") &&
				strings.Contains(status, master.Addr()+" does not answer")
		})
		for _, attempt := range [][]string{{}, {"--accept-data-loss"}} {
			if output, err := g.CLI(append([]string{"failover", replica.Addr(), "--yes"}, attempt...)...); err == nil || !strings.Contains(output, "--old-master-is-stopped") {
				t.Fatalf("failover %v: %v\n%s", attempt, err, output)
			}
		}
		if shard := g.Shard(1); shard.Epoch != before.Epoch || shard.Failover != nil {
			t.Fatalf("a failover was begun: %+v", shard)
		}

		g.MustCLI("failover", replica.Addr(), "--yes", "--accept-data-loss", "--old-master-is-stopped")
		if err := replica.Client().Set(t.Context(), keyIn(before), "again", 0).Err(); err != nil {
			t.Error(err)
		}
		if status := g.MustCLI("status"); !strings.Contains(status, "acknowledged writes may be lost") {
			t.Errorf("status does not warn of the loss:\n%s", status)
		}
	})
}

func TestEmptyMasterDoesNotWipeAReplicaThatWasDropped(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1})
	history := startLoad(t, g).Stop()
	master, replica := g.Master(1), g.Replicas(1)[0]
	replica.Freeze()
	harness.Eventually(t, "the replica is dropped", func() bool { return !g.InSync(replica) })
	master.Kill()
	replica.Resume()
	master.Start()

	g.Await("the shard goes on from the replica, and shows a loss", func(group *topology.Group) bool {
		return group.Node(group.Shard(1).Master.Node).Addr() == replica.Addr() && len(group.OpenLosses()) == 1
	})
	mustKeep(t, g, history)
}
