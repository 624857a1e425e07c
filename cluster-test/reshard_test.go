package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

func awaitAttempt(t *testing.T, g *harness.Group) (attempt topology.Migration) {
	t.Helper()
	harness.Eventually(t, "slots are moving", func() bool {
		running := g.Status().Group.Migrations
		if len(running) > 0 {
			attempt = running[0]
		}
		return len(running) > 0
	})
	return attempt
}

// awaitJob waits for the newest job to end well, and for the group to pass its own check.
func awaitJob(t *testing.T, g *harness.Group) {
	t.Helper()
	for moved := -1; g.Status().Group.RunningJob() != nil; {
		harness.Eventually(t, "the job gets on", func() bool {
			job := g.Status().Group.RunningJob()
			if job == nil || job.Moved == moved {
				return job == nil
			}
			moved = job.Moved
			return true
		})
	}
	if jobs := g.Status().Group.Jobs; jobs[len(jobs)-1].State != topology.JobDone {
		t.Fatalf("the job ended as %+v", jobs[len(jobs)-1])
	}
	g.AwaitWhole()
	g.MustCLI("check")
}

// wantShares checks that, by each node's own account, every slot has one owner, in even shares.
func wantShares(t *testing.T, g *harness.Group, shards int) {
	t.Helper()
	for _, shard := range g.Status().Group.Shards {
		ranges, err := g.Master(shard.ID).Client().ClusterSlots(t.Context()).Result() //nolint:staticcheck // Most clients still send it.
		var covered slots.Set
		shares, total := map[string]int{}, 0
		for _, r := range ranges {
			covered.AddRange(slots.Range{First: slots.Slot(r.Start), Last: slots.Slot(r.End)})
			shares[r.Nodes[0].ID] += r.End - r.Start + 1
			total += r.End - r.Start + 1
		}
		if err != nil || covered.Len() != slots.Count || total != slots.Count || len(shares) != shards {
			t.Fatalf("shard %d says that the masters have %v slots, %d distinct: %v", shard.ID, shares, covered.Len(), err)
		}
		for _, share := range shares {
			if share < slots.Count/shards || share > slots.Count/shards+1 {
				t.Errorf("the masters have %v slots", shares)
			}
		}
	}
}

func TestGrowingAndShrinkingFailsNoCommand(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 3, Replicas: 1, DownAfter: calm})
	filled := fill(t, g, 2000)
	client := g.Nodes[0].ClusterClient()
	load := load{Run: workload.Start(t.Context(), "load", client), t: t, group: g}

	g.AddShard()
	g.AddShard()
	g.MustCLI("rebalance", "--yes")
	wantShares(t, g, 5)
	for _, id := range []topology.ShardID{1, 4, 3} {
		load.awaitWrites()
		replica := g.Replicas(id)[0]
		g.MustCLI("remove-node", g.Master(id).Addr(), "--yes")
		g.MustCLI("remove-node", replica.Addr(), "--yes")
	}
	wantShares(t, g, 2)
	load.finishWithoutErrors(filled)
	g.MustCLI("check", "--data")
}

func TestGrowingAndShrinkingUnderKillsLosesNoWrite(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 3, Replicas: 1, DownAfter: 2 * harness.DownAfter})
	filled := fill(t, g, 3000)
	load := startLoad(t, g)
	bounce := func(p *harness.Process) {
		p.Kill()
		p.Start()
	}
	// disturb kills the command, and then whatever harm does, in the middle of its job.
	disturb := func(harm func(topology.Migration), args ...string) {
		command := g.StartCLI(append(args, "--yes", "--rate", "500kb")...)
		attempt := awaitAttempt(t, g)
		command.AwaitOrKill(0)
		harm(attempt)
		awaitJob(t, g)
	}

	g.AddShard()
	g.AddShard()
	disturb(func(m topology.Migration) {
		source, target := g.Master(m.Source), g.Master(m.Target)
		bounce(source)
		bounce(g.Leader())
		bounce(target)
	}, "rebalance")
	wantShares(t, g, 5)

	disturb(func(m topology.Migration) { bounce(g.Master(m.Target)) }, "remove-node", g.Master(1).Addr())
	disturb(func(topology.Migration) { bounce(g.Leader()) }, "remove-node", g.Master(4).Addr())
	disturb(func(m topology.Migration) {
		// This one stays dead until the sentinels have noticed by themselves.
		before, source := g.Shard(m.Source), g.Master(m.Source)
		source.Kill()
		harness.Eventually(t, "the source has failed over", func() bool {
			now := g.Shard(m.Source)
			return now == nil || now.Epoch > before.Epoch
		})
		source.Start()
	}, "remove-node", g.Master(3).Addr())
	wantShares(t, g, 2)
	load.finish(filled)
	g.MustCLI("check", "--data")
}

func TestJobOutlivesItsCommandAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm})
	filled := fill(t, g, 3000)
	to := g.Master(2).Addr()
	command := g.StartCLI("reshard", "--slots", "0-4095", "--to", to, "--rate", "1kb", "--yes")
	awaitAttempt(t, g)
	command.AwaitOrKill(0)
	if output, err := g.CLI("reshard", "--slots", "5000", "--to", to, "--dry-run"); err == nil || !strings.Contains(output, "holdfast jobs cancel 1") {
		t.Fatalf("a second job: %v\n%s", err, output)
	}
	if output := g.MustCLI("jobs"); !strings.Contains(output, "running") {
		t.Fatalf("the job died with its command:\n%s", output)
	}
	g.MustCLI("jobs", "cancel", "1", "--yes")
	mustKeep(t, g, filled)

	// The next job needs no repair first.
	g.MustCLI("reshard", "--slots", "0-4095", "--to", to, "--yes")
	g.MustCLI("check")
	mustKeep(t, g, filled)
	if keys := g.Client().DBSize(t.Context()).Val(); keys != int64(len(filled.Writes)) {
		t.Errorf("the masters have %d keys, want %d", keys, len(filled.Writes))
	}
}

func TestHugeKeyMovesWhileItIsWritten(t *testing.T) {
	t.Parallel()
	const fields, batch = 1_000_000, 5_000
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, DownAfter: 3 * harness.DownAfter})
	before, client, ctx := g.Status().Group, g.Client(), t.Context()
	key := keyIn(before.Shard(1))
	for first := 0; first < fields; first += batch {
		pairs := make([]any, 0, 2*batch)
		for n := range batch {
			pairs = append(pairs, first+n, "old")
		}
		if err := client.HSet(ctx, key, pairs...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	command := g.StartCLI("reshard", "--slots", fmt.Sprint(slots.Of([]byte(key))), "--to", g.Master(2).Addr(), "--yes")
	var changed []string
	for running := true; running; time.Sleep(time.Millisecond) {
		select {
		case <-command.Exited():
			running = false
		default:
		}
		changed = append(changed, fmt.Sprint(len(changed)*7919%fields))
		if err := client.HSet(ctx, key, changed[len(changed)-1], "new").Err(); err != nil {
			t.Fatal(err)
		}
	}

	target := g.Master(2).Client()
	if size, err := target.HLen(ctx, key).Result(); size != fields {
		t.Fatalf("the hash arrived with %d fields: %v", size, err)
	}
	if values := target.HMGet(ctx, key, changed...).Val(); len(values) != len(changed) || slices.ContainsFunc(values, func(v any) bool { return v != "new" }) {
		t.Errorf("some of %d changes are lost", len(changed))
	}
	if after := g.Status().Group; after.Epoch != before.Epoch {
		t.Error("a shard failed over")
	}
}

// With the sentinels out of the source's reach, an attempt stops just before the
// ownership moves.
func TestMasterThatDiesAtTheHandoverLosesNoWrite(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		victim topology.ShardID
		after  bool
	}{{"source before", 1, false}, {"target before", 2, false}, {"source after", 1, true}, {"target after", 2, true}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, Valved: true, DownAfter: 3 * harness.DownAfter})
			filled := fill(t, g, 2000)
			load := startLoad(t, g)
			source, victim, key := g.Master(1), g.Master(c.victim), keyIn(&topology.Shard{Slots: []slots.Range{{Last: 999}}})
			g.StartCLI("reshard", "--slots", "0-999", "--to", g.Master(2).Addr(), "--rate", "200kb", "--yes")
			// The attempt is so short that it may be over before anyone has seen it run.
			g.Await("an attempt has begun", func(group *topology.Group) bool { return group.LastAttempt > 0 })
			attempt := g.Status().Group.LastAttempt
			if c.after {
				harness.Eventually(t, "the ownership has moved", func() bool { return g.Status().Group.Owner(0).ID == 2 })
			} else {
				harness.Eventually(t, "the source is sending", func() bool {
					status := g.Status()
					return status.Reports[status.Group.Shard(1).Master.Node].Migration != nil || status.Group.MigrationOf(1) == nil
				})
				g.Network.Cut(source, g.Sentinels...)
				impatient := source.Client().WithTimeout(300 * time.Millisecond)
				harness.Eventually(t, "the source has paused the slots", func() bool { return impatient.Exists(t.Context(), key).Err() != nil })
			}
			victim.Kill()
			victim.Start()
			if !c.after {
				harness.Eventually(t, "the attempt is over", func() bool {
					now := g.Status().Group.MigrationOf(1)
					return now == nil || now.ID != attempt
				})
			}
			g.Network.Heal()
			awaitJob(t, g)
			load.finish(filled)
			g.MustCLI("check", "--data")
		})
	}
}

func TestBlockedClientFollowsItsSlot(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm})
	source, target, ctx := g.Master(1), g.Master(2), t.Context()
	list, stream := "{b}list", "{b}stream" // Slot 3300.
	moved := "MOVED 3300 " + target.Addr()
	direct, followed := make(chan error, 2), make(chan []string, 1)
	pinned, following := source.Client(), source.ClusterClient()
	go func() { direct <- pinned.BLPop(ctx, 0, list).Err() }()
	go func() { direct <- pinned.XRead(ctx, &redis.XReadArgs{Streams: []string{stream, "$"}}).Err() }()
	go func() { followed <- following.BLPop(ctx, 0, list).Val() }()
	harness.Eventually(t, "three clients are blocked", func() bool { return source.Info("blocked_clients") == "3" })

	g.MustCLI("reshard", "--slots", "3300", "--to", target.Addr(), "--yes")
	harness.Eventually(t, "they are released", func() bool { return len(direct) == 2 })
	for range 2 {
		if err := <-direct; err == nil || err.Error() != moved {
			t.Errorf("got %v, want %s", err, moved)
		}
	}
	target.Client().RPush(ctx, list, "next")
	harness.Eventually(t, "the cluster client gets the element", func() bool { return len(followed) == 1 })
	if got := <-followed; !slices.Equal(got, []string{list, "next"}) {
		t.Errorf("got %v", got)
	}
}

func TestRebalanceEvensOutKeysAndKeysFindsTheLargest(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm})
	client, ctx := g.Client(), t.Context()
	pipeline := client.Pipeline()
	for n, written := 0, 0; written < 1000; n++ {
		if key := fmt.Sprint("key", n); slots.Of([]byte(key)) < 2000 {
			pipeline.Set(ctx, key, "v", 0)
			written++
		}
	}
	pipeline.Set(ctx, "the\nlargest", incompressible(1), 0)
	if _, err := pipeline.Exec(ctx); err != nil {
		t.Fatal(err)
	}
	if output := g.MustCLI("rebalance", "--by", "memory", "--dry-run"); !strings.Contains(output, "from shard 1") {
		t.Error(output)
	}
	g.MustCLI("rebalance", "--by", "keys", "--yes")
	if keys := g.Master(1).Client().DBSize(ctx).Val(); keys < 490 || keys > 511 {
		t.Errorf("the first shard has %d of 1001 keys", keys)
	}
	if output := g.MustCLI("rebalance", "--by", "keys"); !strings.Contains(output, "as even by keys") {
		t.Error(output)
	}
	if output := g.MustCLI("keys", "--big", "--count", "1"); !strings.HasSuffix(output, ` "the\nlargest"`+"\n") {
		t.Error(output)
	}

	counting := g.StartCLI("keys", "--hot", "--count", "1")
	harness.Eventually(t, "the uses are counted without an evicting policy", func() bool {
		client.StrLen(ctx, "the\nlargest")
		return counting.Output() != ""
	})
	if !counting.State().Success() || !strings.HasSuffix(counting.Output(), ` "the\nlargest"`+"\n") {
		t.Error(counting.Output())
	}
	g.MustCLI("config", "set", "maxmemory-policy", "allkeys-lfu", "lfu-log-factor", "0", "--yes")
	for range 300 {
		client.Incr(ctx, "popular")
	}
	if output := g.MustCLI("keys", "--hot", "--count", "1", "--json"); !strings.Contains(output, `"key": "popular"`) {
		t.Error(output)
	}
}
