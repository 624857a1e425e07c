package clustertest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func TestFailoverOutlivesTheRaftLeader(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, Valved: true, DownAfter: 3 * harness.DownAfter}, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		before, master, replica, name := g.Shard(1), g.Master(1), g.Replicas(1)[0], sentinelName(g)
		// With the master dead and the replica out of reach, the failover stops half-way.
		master.Kill()
		if err := g.Leader().Client().Do(t.Context(), "SENTINEL", "FAILOVER", name).Err(); err != nil {
			t.Fatal(err)
		}
		g.Network.Cut(replica, g.Sentinels...)
		if g.Shard(1).Failover == nil {
			t.Fatal("no failover is running")
		}
		g.Leader().Kill()
		g.Network.Heal()
		if g.AwaitFailover(before) != replica {
			t.Error("the replica is not master")
		}
		load.finish()
	})
}

// sentinelName is what Sentinel clients call the first shard.
func sentinelName(g *harness.Group) string {
	if len(g.Status().Group.Shards) > 1 {
		return "mymaster-1"
	}
	return "mymaster"
}

func TestMasterAndRaftLeaderMayDieTogether(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1})
	load := startLoad(t, g)
	before, master, leader := g.Shard(1), g.Master(1), g.Leader()
	master.Kill()
	leader.Kill()
	g.AwaitFailover(before)
	load.finish()
}

func TestShardsServeWithoutSentinels(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1}, func(t *testing.T, g *harness.Group) {
		before, master := g.Shard(1), g.Master(1)
		client := master.Client()
		load := startLoad(t, g)
		load.fixed = g.Status().Group
		for _, sentinel := range g.Sentinels {
			sentinel.Kill()
		}
		// Every lease is renewed several times meanwhile.
		for start := time.Now(); time.Since(start) < 2*harness.DownAfter; {
			if err := client.Incr(t.Context(), keyIn(before)).Err(); err != nil {
				t.Fatal(err)
			}
			load.awaitWrites()
		}
		// They come back from their directories, and still know the shard.
		for _, sentinel := range g.Sentinels {
			sentinel.Start()
		}
		g.AwaitWhole()
		master.Kill()
		g.AwaitFailover(before)
		load.finish()
	})
}

//test:waiting
func TestSentinelThatLostItsDiskRejoinsUnderANewID(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1})
	before, wiped := g.Shard(1), g.Leader()
	oldID := wiped.Info("run_id")
	wiped.Kill()
	wiped.Wipe()
	wiped.Start()
	harness.Eventually(t, "it is one of three voters again", func() bool {
		voters := g.Status().Sentinels
		return len(voters) == 3 && wiped.Info("sentinel_masters") == "1" &&
			!slices.ContainsFunc(voters, func(s message.SentinelStatus) bool { return s.ID == oldID })
	})
	// The failover now needs its vote.
	g.Sentinels[(slices.Index(g.Sentinels, wiped)+1)%3].Kill()
	g.Master(1).Kill()
	g.AwaitFailover(before)
}

//test:waiting
func TestStatusExplainsALostQuorum(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1})
	leader := g.Leader()
	for _, sentinel := range g.Sentinels {
		if sentinel != leader {
			sentinel.Kill()
		}
	}
	harness.Eventually(t, "status says so", func() bool { return strings.Contains(g.MustCLI("status"), "the sentinels have no leader") })
}
