package clustertest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

func infoNumber(p *harness.Process, field string) int {
	number, _ := strconv.Atoi(p.Info(field))
	return number
}

func TestReplicaJoinsABusyMasterWithOneFullSync(t *testing.T) {
	// With the default down-after the master's other work cannot pass for a failure.
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: 3 * harness.DownAfter, NodeArgs: []string{"--enable-debug-command", "yes"}})
	master, replica := g.Master(1), g.Replicas(1)[0]
	client, backlog := master.Client(), infoNumber(master, "repl_backlog_size")
	replica.Kill()
	harness.Eventually(t, "the replica is dropped", func() bool { return !g.InSync(replica) })
	if err := client.Do(t.Context(), "DEBUG", "POPULATE", 100_000, "old", 1000).Err(); err != nil {
		t.Fatal(err)
	}
	load := startLoad(t, g)

	// The replica is frozen in the middle of its sync, so that the test does not depend
	// on whether writing or syncing is quicker.
	syncing := func() bool { return strings.Contains(master.Info("slave0"), "state=send_bulk") }
	var syncs int
	harness.Eventually(t, "the replica is caught in a full sync", func() bool {
		syncs = infoNumber(master, "sync_full")
		replica.Start()
		harness.Eventually(t, "the replica attaches", func() bool { return infoNumber(master, "sync_full") > syncs })
		replica.Freeze()
		if syncing() {
			return true
		}
		replica.Kill()
		return false
	})
	value := strings.Repeat("x", 64<<10)
	write := func(n int) {
		if err := client.Set(t.Context(), fmt.Sprint("busy:", n%10), value, 0).Err(); err != nil {
			t.Fatal(err)
		}
	}
	for n := range 3 * backlog / len(value) {
		write(n)
	}
	replica.Resume()

	// From here on the master writes as fast as it can.
	mostKept := 0
	harness.Eventually(t, "the replica enters the in-sync set", func() bool {
		for n := range 200 {
			write(n)
		}
		mostKept = max(mostKept, infoNumber(master, "repl_backlog_histlen"))
		return g.InSync(replica)
	})
	if got := infoNumber(master, "sync_full") - syncs; got != 1 || mostKept > 256<<20 {
		t.Errorf("it took %d full syncs, and the master kept %d bytes of log", got, mostKept)
	}
	history := load.finish()
	// Such a load, and a digest, may each have the replica dropped for a while.
	g.AwaitWhole()
	digest := func(p *harness.Process) string { return p.Client().Do(t.Context(), "DEBUG", "DIGEST").String() }
	if ours, theirs := digest(master), digest(replica); ours != theirs {
		t.Errorf("the master has %s, and the replica %s", ours, theirs)
	}
	g.AwaitWhole()
	before := g.Shard(1)
	master.Kill()
	g.AwaitFailover(before)
	mustKeep(t, g, history)
}

func TestSilentReplicaIsDroppedAndIsNoCandidateUntilItHasCaughtUp(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, Valved: true}, func(t *testing.T, g *harness.Group) {
		before, master, replica := g.Shard(1), g.Master(1), g.Replicas(1)[0]
		load := startLoad(t, g)

		// The sentinels still reach the replica, so only the master can tell.
		g.Network.Cut(replica, master)
		harness.Eventually(t, "a write is acknowledged", func() bool { return master.Client().Set(t.Context(), keyIn(before), "v", 0).Err() == nil })
		if g.InSync(replica) {
			t.Fatal("a write was acknowledged that an in-sync replica lacks")
		}
		load.awaitWrites()
		if output, err := g.CLI("failover", replica.Addr(), "--yes"); err == nil || !strings.Contains(output, "not in the in-sync set") {
			t.Fatalf("failover to the silent replica: %v\n%s", err, output)
		}

		g.Network.Heal()
		g.AwaitWhole()
		if syncs := master.Info("sync_full"); syncs != "1" || g.Shard(1).Epoch != before.Epoch {
			t.Errorf("it took %s full syncs, and the epoch went from %d to %d", syncs, before.Epoch, g.Shard(1).Epoch)
		}
		master.Kill()
		g.AwaitFailover(before)
		load.finish()
	})
}
