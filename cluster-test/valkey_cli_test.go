package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/fault"
	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

func runClusterTool(ctx context.Context, cli string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, cli, append(append([]string{"--cluster"}, args...), "--cluster-yes")...)
	command.Stdin = strings.NewReader("yes\n")
	output, err := command.CombinedOutput()
	// Some of its failures leave the exit code at 0.
	if err != nil || strings.Contains(strings.ToLower(string(output)), "error") {
		return "", errors.Join(err, fmt.Errorf("valkey-cli --cluster %v:\n%s", args, output[max(0, len(output)-1500):]))
	}
	return string(output), nil
}

func clusterTool(t *testing.T) func(args ...string) string {
	cli := harness.Tool(t, "valkey-cli")
	return func(args ...string) string {
		t.Helper()
		output, err := runClusterTool(t.Context(), cli, args...)
		if err != nil {
			t.Fatal(err)
		}
		return output
	}
}

func TestValkeyCLIManagesACluster(t *testing.T) {
	t.Parallel()
	tool := clusterTool(t)
	g := harness.StartSentinels(t, harness.Options{Shards: 3, DownAfter: calm})
	create := []string{"create", "--cluster-replicas", "1"}
	for range 6 {
		g.AddNode()
	}
	g.AwaitRegistered(6)
	for _, node := range g.Nodes {
		create = append(create, node.Addr())
	}
	tool(create...)
	g.AwaitWhole()
	if shards := g.Status().Group.Shards; len(shards) != 3 || len(shards[0].Replicas) != 1 {
		t.Fatalf("created %+v", shards)
	}
	library := "#!lua name=lib\nredis.register_function('one', function() return 1 end)"
	if err := g.Nodes[0].Client().FunctionLoad(t.Context(), library).Err(); err != nil {
		t.Fatal(err)
	}
	filled := fill(t, g, 2000)
	load := startLoad(t, g)

	entry, master, replica := g.Nodes[0].Addr(), g.AddNode(), g.AddNode()
	g.AwaitRegistered(8)
	tool("add-node", master.Addr(), entry)
	tool("add-node", replica.Addr(), entry, "--cluster-replica", "--cluster-master-id", idOf(t, master))
	g.AwaitWhole()
	tool("reshard", entry, "--cluster-from", "all", "--cluster-to", idOf(t, master), "--cluster-slots", "30")
	if output := tool("check", entry); !strings.Contains(output, "All 16384 slots covered") || master.Client().DBSize(t.Context()).Val() == 0 {
		t.Fatalf("the new master has no keys, or:\n%s", output)
	}
	tool("rebalance", entry, "--cluster-weight", idOf(t, master)+"=0")
	tool("del-node", entry, idOf(t, replica))
	tool("del-node", entry, idOf(t, master))
	if group := g.Status().Group; len(group.Shards) != 3 || len(group.Spares()) != 2 {
		t.Errorf("left with %+v", group.Shards)
	}
	load.finish(filled)
	g.MustCLI("check", "--data")
}

//test:waiting
func TestOpenSlotRedirectsWithASKSurvivesAFailoverAndIsFixed(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, DownAfter: calm})
	source, target, client, ctx := g.Master(1), g.Master(2), g.Client(), t.Context()
	must := func(p *harness.Process, args ...any) {
		t.Helper()
		if err := p.Client().Do(ctx, args...).Err(); err != nil {
			t.Fatalf("%v: %v", args, err)
		}
	}
	must(source, "MSET", "{b}moved", "1", "{b}stays", "2", "{b}also", "3") // Slot 3300.
	must(target, "CLUSTER", "SETSLOT", 3300, "IMPORTING", idOf(t, source))
	must(source, "CLUSTER", "SETSLOT", 3300, "MIGRATING", idOf(t, target))
	host, port, _ := strings.Cut(target.Addr(), ":")
	must(source, "MIGRATE", host, port, "", 0, 30000, "KEYS", "{b}moved", "{b}also")
	if err := target.Client().Do(ctx, "CLUSTER", "SETSLOT", 3300, "NODE", idOf(t, target)).Err(); err == nil || !strings.Contains(err.Error(), "still hold keys") {
		t.Fatalf("the slot was given away with a key in it: %v", err)
	}

	for _, shard := range []topology.ShardID{1, 2} {
		g.MustCLI("failover", g.Master(shard).Addr(), "--yes")
	}
	g.AwaitWhole()
	source, target = g.Master(1), g.Master(2)
	if err, want := source.Client().Get(ctx, "{b}moved").Err(), "ASK 3300 "+target.Addr(); fmt.Sprint(err) != want {
		t.Fatalf("got %v, want %s", err, want)
	}
	if got, err := client.Get(ctx, "{b}moved").Result(); got != "1" {
		t.Fatalf("go-redis got %q, %v", got, err)
	}
	if output, err := g.CLI("check"); err == nil || !strings.Contains(output, "slot 3300 is open") {
		t.Errorf("check: %v\n%s", err, output)
	}

	clusterTool(t)("fix", source.Addr())
	must(source, "CLUSTER", "DELSLOTS", 7)
	g.AwaitWhole()
	clusterTool(t)("fix", source.Addr())
	g.MustCLI("check")
	if got := fmt.Sprint(target.Client().MGet(ctx, "{b}moved", "{b}stays", "{b}also").Val()); got != "[1 2 3]" {
		t.Errorf("after the fix the target has %s", got)
	}
}

// Redis answers SETSLOT by itself, so its tool expects no trouble there, and never tries again.
func TestValkeyCLIReshardsWhileTheSentinelsSuffer(t *testing.T) {
	t.Parallel()
	cli := harness.Tool(t, "valkey-cli")
	setup := fault.Setup{Options: harness.Options{Shards: 1, Replicas: 1, Valved: true, DownAfter: 6 * calm}}
	r := startTrial(t, setup, *faultSeed, fmt.Sprintf("go test ./cluster-test -run %s -fault-seed %d -faults-per-run %d", t.Name(), *faultSeed, *faultsPerRun))
	from, to := r.group.AddShard(), r.group.AddShard()
	var used slots.Set
	for _, slot := range r.used {
		used.Add(slot)
	}
	r.group.MustCLI("reshard", "--slots", used.String(), "--to", from.Addr(), "--yes")
	r.group.Await("the old copies are deleted", func(group *topology.Group) bool { return group.Shard(1).Stale == nil })
	ids := map[*harness.Process]string{from: idOf(t, from), to: idOf(t, to)}
	r.migrate = func(*harness.Group, topology.ShardID, []slots.Slot, int) func() {
		ctx, stop := context.WithCancel(t.Context())
		var moving sync.WaitGroup
		moving.Go(func() {
			for ; ctx.Err() == nil && !t.Failed(); from, to = to, from {
				_, err := runClusterTool(t.Context(), cli, "reshard", from.Addr(), "--cluster-from", ids[from], "--cluster-to", ids[to], "--cluster-slots", fmt.Sprint(used.Len()))
				if err != nil {
					t.Error(err)
				}
			}
		})
		return func() {
			stop()
			moving.Wait()
		}
	}
	setup.DownAfter, setup.Only = hasty, regexp.MustCompile("Raft|sentinels")
	rounds := fault.Plan(*faultSeed, setup, *faultsPerRun/4)
	for i := range rounds {
		rounds[i].Migrate, rounds[i].ByKey = true, false
	}
	mustSurvive(r, rounds)
}

// An overloaded machine can leave the sentinels without a leader for that long.
//
//test:waiting
func TestSETSLOTOutlastsALongElection(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm})
	source, target := g.Master(1), idOf(t, g.Master(2))
	for _, sentinel := range g.Sentinels[1:] {
		sentinel.Freeze()
		defer time.AfterFunc(11*time.Second, sentinel.Resume).Stop()
	}
	if err := source.Client().Do(t.Context(), "CLUSTER", "SETSLOT", 0, "MIGRATING", target).Err(); err != nil {
		t.Fatal(err)
	}
}
