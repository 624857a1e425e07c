package clustertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

//test:waiting
func TestSavedKeysOutliveAReshardAndTheDeathOfEveryProcess(t *testing.T) {
	t.Parallel()
	const keys = 2000
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, DownAfter: calm, NodeArgs: snapshotsOnly})
	g.Await("the feature level has risen", func(group *topology.Group) bool { return group.Level >= topology.LevelLosses })
	pipeline := g.Client().Pipeline()
	for n := range keys {
		pipeline.Set(t.Context(), fmt.Sprint("key", n), n, 0)
	}
	if _, err := pipeline.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, node := range g.Nodes {
		mustRun(t, node.Client(), "SAVE")
	}
	target := g.Master(2)
	g.MustCLI("reshard", "--slots", "0-4095", "--to", target.Addr(), "--yes")
	if snapshots := target.Info("aof_rewrites"); snapshots != "1" || target.Info("rdb_saves") != "1" {
		t.Errorf("four attempts cost %s rewrites, and there were %s saves", snapshots, target.Info("rdb_saves"))
	}

	restart(g.Processes(), func(int) {})
	g.AwaitWhole()
	g.MustCLI("acknowledge-loss", "--yes")
	harness.Eventually(t, "no node has strays", func() bool {
		_, err := g.CLI("check", "--data")
		return err == nil
	})
	client, lost := g.Client(), 0
	for n := range keys {
		if client.Get(t.Context(), fmt.Sprint("key", n)).Val() != fmt.Sprint(n) {
			lost++
		}
	}
	if lost > 0 {
		t.Errorf("%d of %d keys are lost", lost, keys)
	}
}

//test:waiting
func TestANodeWithSnapshotsOnlyGoesBackToThemAfterAMove(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, NodeArgs: snapshotsOnly})
	target := g.Master(2)
	count(t, g.Master(1), "{b}n", 1) // Slot 3300.
	g.MustCLI("reshard", "--slots", "3300", "--to", target.Addr(), "--yes")
	harness.Eventually(t, "it has saved", func() bool { return target.Info("aof_enabled") == "0" && target.Info("rdb_saves") == "1" })
	count(t, target, "{b}n", 2)
	mustRun(t, target.Client(), "SAVE")
	restart([]*harness.Process{target}, func(int) {})
	mustCount(t, target, "{b}n", 2)
}

//test:waiting
func TestFixFinishesAMoveWhicheverMasterDied(t *testing.T) {
	t.Parallel()
	for name, died := range map[string]topology.ShardID{"source": 1, "target": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tool := clusterTool(t)
			g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, DownAfter: calm, NodeArgs: []string{"--commit-mode", "async"}})
			g.Await("the feature level has risen", func(group *topology.Group) bool { return group.Level >= topology.LevelLosses })
			source, target := g.Master(1), g.Master(2)
			mustRun(t, source.Client(), "MSET {b}1 1 {b}2 2 {b}3 3 {b}4 4") // Slot 3300.
			mustRun(t, target.Client(), "CLUSTER SETSLOT 3300 IMPORTING "+idOf(t, source))
			mustRun(t, source.Client(), "CLUSTER SETSLOT 3300 MIGRATING "+idOf(t, target))
			migrate := "MIGRATE " + strings.Replace(target.Addr(), ":", " ", 1)
			mustRun(t, source.Client(), migrate+" {b}1 0 30000")
			mustRun(t, g.Client(), "SET {b}1 newer")
			// This stands for a RESTORE whose answer was lost with the source.
			if died == 1 {
				asking := target.Client().Pipeline()
				asking.Do(t.Context(), "ASKING")
				asking.Set(t.Context(), "{b}2", "stale", 0)
				if _, err := asking.Exec(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			// It waits for the target's whole set, and so for the writes before it.
			mustRun(t, source.Client(), migrate+" {b}3 0 30000")
			restart([]*harness.Process{g.Master(died)}, func(int) {})
			g.AwaitWhole()
			mustRun(t, g.Master(1).Client(), "DEL {b}2")
			tool("fix", g.Master(1).Addr())
			if got := fmt.Sprint(g.Master(2).Client().MGet(t.Context(), "{b}1", "{b}2", "{b}3", "{b}4").Result()); got != "[newer <nil> 3 4] <nil>" {
				t.Errorf("after the fix the target has %s", got)
			}
		})
	}
}

func TestSlotsMoveBetweenReleasesOnlyTowardsTheOneThatPromisesFiles(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm, Release: harness.BuildRelease(t, releasedCommit), NodeArgs: snapshotsOnly})
	older, newer := g.Master(1), g.Master(2)
	harness.Stop(newer)
	newer.Upgrade()
	newer.Start()
	g.AwaitWhole()
	count(t, older, "{b}n", 7) // Slot 3300.
	if plan := g.MustCLI("reshard", "--slots", "3300", "--to", newer.Addr(), "--yes"); !strings.Contains(plan, "does not say which scripts") {
		t.Errorf("the plan does not say what the older master cannot know:\n%s", plan)
	}
	restart([]*harness.Process{newer}, func(int) {})
	mustCount(t, newer, "{b}n", 7)

	g.StartCLI("reshard", "--slots", "3300", "--to", older.Addr(), "--yes")
	g.Await("the job names its problem", func(group *topology.Group) bool {
		return strings.Contains(group.Jobs[len(group.Jobs)-1].Problem, "upgrade it first")
	})
	mustCount(t, newer, "{b}n", 7)
}
