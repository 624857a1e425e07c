package clustertest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/process/health"
)

// The harness starts nodes without files. These give them the defaults again, or only snapshots.
var (
	everyWriteSynced = []string{"--appendonly", "yes"}
	snapshotsOnly    = []string{"--appendonly", "no", "--save", "3600 1"}
)

func judged(t *testing.T, g *harness.Group) (seen health.Group) {
	t.Helper()
	if err := json.Unmarshal([]byte(g.MustCLI("status", "--json")), &seen); err != nil {
		t.Fatal(err)
	}
	return seen
}

func awaitStatusText(t *testing.T, g *harness.Group, want string) {
	t.Helper()
	harness.Eventually(t, "status says "+want, func() bool {
		output, _ := g.CLI("status")
		return strings.Contains(output, want)
	})
}

// count raises a counter of the first shard on a master, until it has been acknowledged at a value.
func count(t *testing.T, master *harness.Process, key string, to int64) {
	t.Helper()
	client := master.Client()
	harness.Eventually(t, fmt.Sprint(key, " is ", to), func() bool { return client.Set(t.Context(), key, to, 0).Err() == nil })
}

func mustCount(t *testing.T, p *harness.Process, key string, want int64) {
	t.Helper()
	var got int64
	harness.Eventually(t, "the counter can be read", func() bool {
		var err error
		got, err = p.Client().Get(t.Context(), key).Int64()
		return err == nil
	})
	if got != want {
		t.Fatalf("%s has %s = %d, want %d", p, key, got, want)
	}
}

// mustHaveSetAside opens, as status advises, the one file that it names.
func mustHaveSetAside(t *testing.T, g *harness.Group, owner *harness.Process, key string, want int64) {
	t.Helper()
	awaitStatusText(t, g, owner.Addr()+" has "+filepath.Join(owner.Dir(), "set-aside"))
	copies, dir := judged(t, g).SetAside, t.TempDir()
	if len(copies) != 1 {
		t.Fatalf("the copies are %v", copies)
	}
	if err := os.Link(copies[0].Path, filepath.Join(dir, "dump.rdb")); err != nil {
		t.Fatal(err)
	}
	mustCount(t, harness.StartStandalone(t, "--dir", dir), key, want)
}

// mustShowALoss finds it everywhere, until it is acknowledged.
func mustShowALoss(t *testing.T, g *harness.Group) {
	t.Helper()
	const metric = `holdfast_shard_may_have_lost_writes{group="mymaster",shard="1"}`
	if status := g.MustCLI("status"); !strings.Contains(status, "WARNING, shard 1") || g.Leader().Metrics()[metric] != 1 {
		t.Fatalf("the metric is %v, and status says:\n%s", g.Leader().Metrics()[metric], status)
	}
	mustRefuse(t, g, "holdfast acknowledge-loss 1", "check")
	g.MustCLI("acknowledge-loss", "--yes")
	harness.Eventually(t, "check passes", func() bool {
		_, err := g.CLI("check", "--data")
		return err == nil
	})
	events := g.MustCLI("events")
	if strings.Contains(g.MustCLI("status"), "WARNING") || g.Leader().Metrics()[metric] != 0 || !strings.Contains(events, "+loss shard 1") || !strings.Contains(events, "-loss shard 1") {
		t.Fatalf("the loss still shows, or is not in the history:\n%s", events)
	}
}

func restart(processes []*harness.Process, meanwhile func(i int)) {
	for _, p := range processes {
		p.Kill()
	}
	for i, p := range processes {
		meanwhile(i)
		p.Start()
	}
}

func backUpSentinels(g *harness.Group) (restore func()) {
	restores := make([]func(), len(g.Sentinels))
	restart(g.Sentinels, func(i int) { restores[i] = g.Sentinels[i].Backup() })
	g.AwaitWhole()
	return func() { restart(g.Sentinels, func(i int) { restores[i]() }) }
}

func awaitAlone(g *harness.Group) {
	g.Await("the master is alone", func(group *topology.Group) bool { return len(group.Shard(1).InSync.Members) == 1 })
}

// mustRecover tries until the nodes that have just started answer.
func mustRecover(t *testing.T, g *harness.Group) {
	t.Helper()
	harness.Eventually(t, "the recovery succeeds", func() bool {
		_, err := g.CLI("recover", "--yes")
		return err == nil
	})
	g.AwaitWhole()
}

//test:waiting
func TestSentinelsThatWerePutBackPromoteNobody(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Valved: true, NodeArgs: everyWriteSynced})
	putBack := backUpSentinels(g)
	master, replica := g.Master(1), g.Replicas(1)[0]
	g.Network.Cut(master, replica)
	awaitAlone(g)
	count(t, master, "n", 1333)
	harness.Eventually(t, "the replica knows that it is out", func() bool { return replica.Info("holdfast_in_sync") == "0" })
	epoch := g.Shard(1).Epoch
	master.Kill()
	putBack()

	awaitStatusText(t, g, "shard 1: "+replica.Addr()+" knows a topology that the sentinels lack")
	mustRefuse(t, g, "holdfast recover", "failover", replica.Addr(), "--yes")
	mustRefuse(t, g, master.Addr()+" does not answer", "recover", "--yes")
	if shard := g.Shard(1); shard.Epoch > epoch || replica.Info("role") != "slave" {
		t.Fatalf("the shard is %+v", shard)
	}
	g.Network.Heal()
	master.Start()
	mustRecover(t, g)
	mustCount(t, g.Master(1), "n", 1333)
	g.MustCLI("check", "--data")
}

//test:waiting
func TestClientsFindTheMasterThatMostSentinelsHaveForgotten(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: 2 * harness.DownAfter, NodeArgs: everyWriteSynced})
	most, intact := g.Sentinels[:2], g.Sentinels[2]
	putBack := make([]func(), len(most))
	restart(most, func(i int) { putBack[i] = most[i].Backup() })
	g.MustCLI("failover", "--yes")
	g.AwaitWhole()
	g.AwaitSentinels()
	master := g.Master(1)
	intact.Freeze()
	restart(most, func(i int) { putBack[i]() })
	awaitStatusText(t, g, "holdfast recover")
	intact.Resume()
	allName := func(master *harness.Process) {
		for _, sentinel := range g.Sentinels {
			harness.Eventually(t, fmt.Sprint(sentinel, " names ", master), func() bool {
				named, _ := sentinel.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "mymaster")
				return strings.Contains(fmt.Sprint(named), portOf(master.Addr()))
			})
		}
	}
	harness.Eventually(t, "the intact sentinel starts over", func() bool { return strings.Contains(intact.Log(), "gone back to an earlier state") })
	g.AwaitQuorum()
	allName(master)
	g.MustCLI("recover", "--yes")
	g.AwaitWhole()
	g.MustCLI("failover", "--yes")
	g.AwaitSentinels()
	allName(g.Master(1))
}

//test:waiting
func TestSentinelsThatWerePutBackHearFromAMasterThatHasMovedSince(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, NodeArgs: everyWriteSynced})
	putBack := backUpSentinels(g)
	before, master, replica := g.Shard(1), g.Master(1), g.Replicas(1)[0]
	replica.Kill()
	awaitAlone(g)
	restart([]*harness.Process{master}, func(int) { master.Move() })
	g.AwaitFailover(before)
	count(t, master, "n", 101)
	putBack()
	awaitStatusText(t, g, master.Addr()+" knows a topology that the sentinels lack")
	replica.Start()
	mustRecover(t, g)
	mustCount(t, g.Master(1), "n", 101)
}

// Nobody who knows better is up, so the sentinels cannot but go on.
//
//test:waiting
func TestARestoreThatNobodyCouldNoticeShowsOnceTheMasterReturns(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Valved: true, Metrics: true, NodeArgs: everyWriteSynced})
	putBack := backUpSentinels(g)
	before, master, replica := g.Shard(1), g.Master(1), g.Replicas(1)[0]
	count(t, master, "n", 1)
	g.Network.Isolate(replica)
	awaitAlone(g)
	count(t, master, "n", 2)
	master.Kill()
	replica.Kill()
	putBack()
	g.Network.Heal()
	replica.Start()
	g.AwaitFailover(before)

	master.Start()
	awaitStatusText(t, g, "holdfast recover")
	harness.Eventually(t, "recover sees both histories", func() bool {
		output, err := g.CLI("recover", "--yes")
		return err != nil && strings.Contains(output, "two histories")
	})
	g.MustCLI("recover", "--yes", "--accept-data-loss")
	g.AwaitWhole()
	mustCount(t, replica, "n", 1)
	mustHaveSetAside(t, g, master, "n", 2)
	mustShowALoss(t, g)
}

//test:waiting
func TestTheMasterThatRecoverWentOnWithoutSetsItsCopyAside(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Valved: true, Metrics: true, NodeArgs: everyWriteSynced})
	master, replica := g.Master(1), g.Replicas(1)[0]
	count(t, master, "n", 1)
	g.Network.Isolate(replica)
	awaitAlone(g)
	count(t, master, "n", 2)
	master.Kill()
	replica.Kill()
	restart(g.Sentinels, func(i int) { g.Sentinels[i].Wipe() })
	g.Network.Heal()
	replica.Start()
	awaitStatusText(t, g, "holdfast recover")
	g.MustCLI("recover", "--yes", "--accept-data-loss")
	mustCount(t, replica, "n", 1)

	master.Start()
	g.AwaitWhole()
	mustHaveSetAside(t, g, master, "n", 2)
	// The loss outlasts its epoch.
	g.MustCLI("failover", "--yes")
	mustShowALoss(t, g)
}

//test:waiting
func TestAnOldSnapshotDoesNotWipeAReplicaThatWasFrozen(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Metrics: true, NodeArgs: snapshotsOnly})
	master, replica := g.Master(1), g.Replicas(1)[0]
	count(t, master, "n", 24)
	mustRun(t, master.Client(), "SAVE")
	count(t, master, "n", 1030)
	replica.Freeze()
	awaitAlone(g)
	master.Kill()
	master.Start()
	awaitStatusText(t, g, replica.Addr()+" may have more than the others")
	replica.Resume()
	g.AwaitWhole()
	mustCount(t, g.Master(1), "n", 1030)
	if copies := judged(t, g).SetAside; len(copies) > 0 {
		t.Errorf("a part of what went on was set aside: %v", copies)
	}
	mustShowALoss(t, g)
}

//test:waiting
func TestAShardGoesOnFromOneCompleteCopy(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: 2 * harness.DownAfter, NodeArgs: everyWriteSynced})
	before, master, replica := g.Shard(1), g.Master(1), g.Replicas(1)[0]
	count(t, master, "n", 7)
	replica.Freeze()
	master.Kill()
	restart(append(g.Sentinels[:3:3], replica), func(int) {})
	mustCount(t, g.AwaitFailover(before), "n", 7)
	if seen := judged(t, g); len(seen.Losses) > 0 {
		t.Error(seen.Losses)
	}
}

//test:waiting
func TestAReplicaThatHasMoreThanACopyOfItsMastersDirectorySetsItAside(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: 2 * harness.DownAfter, NodeArgs: everyWriteSynced})
	before, master, replica := g.Shard(1), g.Master(1), g.Replicas(1)[0]
	count(t, master, "n", 10)
	master.Freeze()
	putBack := master.Backup()
	master.Resume()
	count(t, master, "n", 100)
	replica.Freeze()
	master.Kill()
	replica.Kill()
	putBack()
	master.Start()
	g.AwaitFailover(before)
	replica.Start()
	mustHaveSetAside(t, g, replica, "n", 100)
}

//test:waiting
func TestADirectoryThatRanStandaloneBeatsNoCompleteCopy(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, NodeArgs: everyWriteSynced})
	master, replica := g.Master(1), g.Replicas(1)[0]
	harness.Stop(replica)
	count(t, master, "n", 10)
	harness.Stop(master)
	managed := replica.Args
	replica.Args = nil
	replica.Start()
	for n := range int64(20) {
		count(t, replica, "n", 100+n)
	}
	harness.Stop(replica)
	replica.Args = managed
	replica.Start()
	replica.AwaitAnswer()
	master.Start()
	g.AwaitWhole()
	mustCount(t, g.Master(1), "n", 10)
	mustHaveSetAside(t, g, replica, "n", 119)
}

//test:waiting
func TestASpareKeepsTheLastCopyOfAShardThatIsDown(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, NodeArgs: everyWriteSynced})
	key, spare := keyIn(g.Shard(1)), g.Replicas(1)[0]
	count(t, g.Master(1), key, 49)
	g.MustCLI("remove-node", spare.Addr(), "--yes")
	g.Master(1).Kill()
	g.Await("the master is down", func(group *topology.Group) bool { return group.Node(group.Shard(1).Master.Node).Down })
	g.MustCLI("add-node", spare.Addr(), "--replica-of", g.Master(2).Addr(), "--yes")
	mustHaveSetAside(t, g, spare, key, 49)
}

func TestAShardThatRanWithWeakerFilesGoesOnAtTheDefaults(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Metrics: true, NodeArgs: snapshotsOnly})
	restart(g.Nodes, func(i int) { g.Nodes[i].Args = append(g.Nodes[i].Args, everyWriteSynced...) })
	g.AwaitWhole()
	mustShowALoss(t, g)
}

//test:waiting
func TestOneStartOnBlankDirectoriesLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, NodeArgs: everyWriteSynced})
	count(t, g.Master(1), "n", 3)
	g.Replicas(1)[0].Freeze()
	putBack := make([]func(), len(g.Nodes))
	restart(g.Nodes, func(i int) {
		putBack[i] = g.Nodes[i].Backup()
		g.Nodes[i].Wipe()
	})
	g.Await("both are back", func(group *topology.Group) bool { return len(group.Nodes) == 4 })
	awaitStatusText(t, g, "restart it on its own")
	restart(g.Nodes, func(i int) { putBack[i]() })
	g.AwaitWhole()
	mustCount(t, g.Master(1), "n", 3)
	g.MustCLI("check", "--data")
}

func TestARewriteBeforeTheAppointmentLeavesTheFilesComplete(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{NodeArgs: everyWriteSynced})
	node := g.Nodes[0]
	count(t, node, "n", 50)
	for _, p := range g.Processes() {
		p.Kill()
	}
	for _, end := range []func(){node.Kill, func() { harness.Stop(node) }} {
		node.Start()
		harness.Eventually(t, "a rewrite begins", func() bool { return node.Client().BgRewriteAOF(t.Context()).Err() == nil })
		harness.Eventually(t, "it ends", func() bool { return node.Info("aof_rewrites") == "1" })
		end()
	}
	for _, p := range g.Processes() {
		p.Start()
	}
	g.AwaitWhole()
	mustCount(t, node, "n", 50)
	g.MustCLI("check")
}

//test:waiting
func TestAShardWhoseFilesAreNotWhatTheyPromiseWaitsForItsOperator(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Metrics: true, NodeArgs: everyWriteSynced})
	master := g.Nodes[0]
	count(t, master, "n", 1)
	var putBack func()
	restart(g.Nodes, func(int) { putBack = master.Backup() })
	g.AwaitWhole()
	count(t, master, "n", 2)
	g.Await("the master has served for a while", func(group *topology.Group) bool { return group.Shard(1).Predecessor == "" })
	restart(g.Nodes, func(int) { putBack() })
	awaitStatusText(t, g, "none has the complete files that its settings promise")
	g.MustCLI("failover", master.Addr(), "--accept-data-loss", "--yes")
	mustCount(t, master, "n", 1)
	mustShowALoss(t, g)
}

//test:waiting
func TestACacheGoesOnUnlessItsGroupSaysManual(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Metrics: true})
	restart(g.Nodes, func(int) {})
	g.AwaitWhole()
	mustShowALoss(t, g)

	mustRefuse(t, g, "best-effort or manual", "config", "set", "restart-recovery", "never", "--yes")
	g.MustCLI("config", "set", "Restart-Recovery", "MANUAL", "--yes")
	if got := g.MustCLI("config", "get", "restart-*"); !strings.Contains(got, `"manual"`) {
		t.Error(got)
	}
	restart(g.Nodes, func(int) {})
	awaitStatusText(t, g, "restart-recovery is manual")
	g.MustCLI("config", "unset", "restart-recovery", "--yes")
	g.AwaitWhole()
}

//test:waiting
func TestAnAsyncFailoverShowsAsALossAndAPlannedOneDoesNot(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Metrics: true, DownAfter: calm, NodeArgs: []string{"--commit-mode", "async"}})
	g.MustCLI("failover", "--yes")
	g.AwaitWhole()
	g.MustCLI("check")
	restart([]*harness.Process{g.Master(1)}, func(int) {})
	g.AwaitWhole()
	mustShowALoss(t, g)
}

//test:waiting
func TestOneCommandGivesADeadShardToSpares(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, Metrics: true, NodeArgs: everyWriteSynced}, func(t *testing.T, g *harness.Group) {
		key, master, replica := keyIn(g.Shard(1)), g.Master(1), g.Replicas(1)[0]
		command := []string{"replace-shard", "1", "--accept-data-loss", "--old-master-is-stopped", "--yes"}
		count(t, master, key, 5)
		mustRefuse(t, g, "may have the shard's data", command...)
		replica.Freeze()
		master.Kill()
		replica.Kill()
		awaitStatusText(t, g, "holdfast "+strings.Join(command[:4], " "))
		mustRefuse(t, g, "no spare is up", command...)
		spares := []*harness.Process{g.AddNode(), g.AddNode()}
		g.AwaitRegistered(len(g.Nodes) - 2)
		mustRefuse(t, g, "--accept-data-loss", "replace-shard", "1", "--yes")
		g.MustCLI(command...)
		g.AwaitWhole()
		if !slices.Contains(spares, g.Master(1)) || len(g.Replicas(1)) != 1 {
			t.Fatalf("the shard is %+v", g.Shard(1))
		}
		count(t, g.Master(1), key, 1)

		master.Start()
		mustHaveSetAside(t, g, master, key, 5)
		mustShowALoss(t, g)
	})
}

func TestAReplicaThatStartsOnOtherDataSetsItAside(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, NodeArgs: everyWriteSynced})
	replica, other := g.Replicas(1)[0], harness.StartStandalone(t)
	count(t, other, "n", 9)
	harness.Stop(other, replica)
	replica.Wipe()
	if err := os.CopyFS(replica.Dir(), os.DirFS(other.Dir())); err != nil {
		t.Fatal(err)
	}
	replica.Start()
	g.AwaitWhole()
	mustHaveSetAside(t, g, replica, "n", 9)
	g.MustCLI("check", "--data")
}

//test:waiting
func TestTheHistoryOutlivesTheSentinelsAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm})
	g.MustCLI("failover", "--yes")
	g.MustCLI("config", "set", "masterauth", "hush-hush", "--yes")
	mustRun(t, g.Master(1).Client(), "ACL SETUSER app on >hush-hush", "SET a 1", "FLUSHALL")
	harness.Eventually(t, "the flush is recorded", func() bool { return strings.Contains(g.MustCLI("events"), "+flush") })
	restart(g.Sentinels, func(int) {})
	following := g.StartCLI("events", "--follow")
	for _, want := range []string{"+new-master shard 1", "was planned", "+settings changed masterauth", "+users changed app", "FLUSHALL deleted 1 keys for the user default at 127.0.0.1"} {
		following.AwaitOutput(want)
	}
	mustRun(t, g.Master(1).Client(), "SELECT 3", "FLUSHDB")
	following.AwaitOutput("FLUSHDB deleted 0 keys")
	if output := following.Output(); strings.Count(output, "+new-master") != 1 || strings.Contains(output, "hush") {
		t.Error(output)
	}
}

func TestAChangeToOneUserIsASmallRaftEntry(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{DownAfter: calm})
	client := g.Nodes[0].Client()
	mustRun(t, client, "ACL SETUSER large ~"+strings.Repeat("k", 300_000))
	size := func() int64 {
		info, err := os.Stat(filepath.Join(g.Sentinels[0].Dir(), "raft.db"))
		if err != nil {
			t.Fatal(err)
		}
		return info.Size()
	}
	before, began := size(), time.Now()
	for n := range 30 {
		mustRun(t, client, fmt.Sprint("ACL SETUSER user", n))
	}
	if grown := size() - before; grown > 2<<20 {
		t.Errorf("raft.db grew by %d bytes in %v", grown, time.Since(began))
	}
}
