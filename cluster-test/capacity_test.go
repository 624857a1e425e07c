package clustertest

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// mustFail also fails the test if the command advises what would destroy data.
func mustFail(t *testing.T, command harness.Command, want string) {
	t.Helper()
	harness.Eventually(t, "the command ends", func() bool {
		select {
		case <-command.Exited():
			return true
		default:
			return false
		}
	})
	output := command.Output()
	if command.State().Success() || !strings.Contains(output, want) || strings.Contains(output, "Imported") || strings.Contains(output, "FLUSHALL") {
		t.Fatalf("the command ended with %v, want a failure with %q", command.State(), want)
	}
}

func requireKeys(t *testing.T, node *harness.Process, want int64) {
	t.Helper()
	if got, err := node.Client().DBSize(t.Context()).Result(); got != want {
		t.Fatalf("%s has %d keys, want %d: %v", node, got, want, err)
	}
}

func TestARestoreOrImportThatWouldNotFitChangesNothing(t *testing.T) {
	t.Parallel()
	const keys = 16_000
	old, dir := harness.Start(t, harness.Options{}), filepath.Join(t.TempDir(), "backup")
	source := old.Master(1)
	if err := setMany(t, source.Client(), "k", keys, 300); err != nil {
		t.Fatal(err)
	}
	old.MustCLI("backup", dir)
	needed := mustInfo(t, source, "used_memory")
	g := harness.Start(t, harness.Options{Replicas: 1, NodeArgs: []string{"--maxmemory-policy", "allkeys-lru"}})
	master, replica := g.Master(1), g.Replicas(1)[0]
	limit := func(node *harness.Process, bytes int64) {
		mustRun(t, node.Client(), fmt.Sprint("CONFIG SET maxmemory ", bytes))
	}
	commands := [][]string{{"restore", dir, "--yes"}, {"import", "--from", source.Addr(), "--yes"}}
	for _, small := range []*harness.Process{master, replica} {
		limit(small, needed-needed/50)
		for _, args := range commands {
			mustFail(t, g.StartCLI(args...), small.Addr()+" takes")
			requireKeys(t, master, 0)
		}
		limit(small, needed+needed/10)
	}
	for _, args := range commands {
		mustRun(t, master.Client(), "FLUSHALL SYNC")
		g.MustCLI(args...)
		requireKeys(t, master, keys)
	}

	// No plan can foresee what the source writes later.
	mustRun(t, master.Client(), "FLUSHALL SYNC")
	following := startFollowing(g, source.Client())
	mustFill(t, source.Client(), "later", needed)
	following.Signal(syscall.SIGINT)
	mustFail(t, following, "OOM")
}

func TestSlotsMoveOnlyWhereTheyFit(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1})
	mustFill(t, g.Client(), "k", 16*megabyte)
	leaving, target, replica := g.Master(1), g.Master(2), g.Replicas(2)[0]
	before := target.Client().DBSize(t.Context()).Val()
	for _, small := range []*harness.Process{target, replica} {
		mustRun(t, small.Client(), "CONFIG SET maxmemory 13mb")
		mustFail(t, g.StartCLI("remove-node", leaving.Addr(), "--yes"), "shard 2 has no room")
		mustFail(t, g.StartCLI("reshard", "--slots", "0-7000", "--to", target.Addr(), "--yes"), small.Addr()+" takes")
		requireKeys(t, target, before)
		mustRun(t, small.Client(), "CONFIG SET maxmemory 0")
	}
	mustRun(t, target.Client(), "CONFIG SET maxmemory 13mb")
	g.MustCLI("reshard", "--slots", "0-2000", "--to", target.Addr(), "--yes")
	mustRun(t, leaving.Client(), "CONFIG SET maxmemory 8mb")
	mustFail(t, g.StartCLI("rebalance", "--yes"), "shard 1 has no room")

	mustRun(t, target.Client(), "CONFIG SET maxmemory-policy allkeys-lru")
	mustFail(t, g.StartCLI("remove-node", leaving.Addr(), "--yes"), "--allow-eviction")
	g.MustCLI("remove-node", leaving.Addr(), "--allow-eviction", "--yes")
}

func TestCreateGivesNoMasterAReplicaThatIsTooSmall(t *testing.T) {
	t.Parallel()
	alone := harness.StartStandalone(t, "--appendonly", "no")
	mustFill(t, alone.Client(), "k", 4*megabyte)
	harness.Stop(alone)
	g := harness.StartSentinels(t, harness.Options{})
	g.AddNode("--dir", alone.Dir())
	g.AddNode("--maxmemory", "3mb")
	g.AwaitRegistered(2)
	mustRefuse(t, g, "too small to be a replica", "create", "--yes")
}

func TestAnImportSucceedsOnlyWithEveryWrite(t *testing.T) {
	t.Parallel()
	source, g := startSource(t, nodetest.Valkey), harness.Start(t, harness.Options{})
	mustRun(t, source, "SET k v")
	hungUp := startFollowing(g, source)
	hungUp.Signal(syscall.SIGHUP)
	mustFail(t, hungUp, "terminal has closed")

	stop := keepWriting(t, source)
	early := startFollowing(g, source, "--merge", "--timeout", "1s")
	early.Signal(syscall.SIGINT)
	mustFail(t, early, "still writing")
	stop()

	mustRun(t, source, "ACL SETUSER reader on >p +info")
	from := []string{"import", "--from", source.Options().Addr, "--yes"}
	mustFail(t, g.StartCLI(append(from, "--merge", "--from-user", "reader", "--from-password", "p")...), "No key was written")
	mustFail(t, g.StartCLI(from...), "add --merge")
}

//test:waiting
func TestAnImportFromAReplicaAsksItsMaster(t *testing.T) {
	t.Parallel()
	master, replica := harness.StartStandalone(t, "--save", ""), harness.StartStandalone(t, "--save", "")
	g, source := harness.Start(t, harness.Options{}), replica.Client()
	follow(t, replica, master.Addr())
	awaitLink(t, replica)
	switchOver(t, startFollowing(g, source))

	// Valkey applies nothing of its master's while it is paused, and its link stays up.
	lagging := startSource(t, nodetest.Valkey, "--replicaof", "127.0.0.1", strings.TrimPrefix(master.Addr(), "127.0.0.1:"))
	harness.Eventually(t, "Valkey follows", func() bool { return strings.Contains(lagging.Info(t.Context()).Val(), "master_link_status:up") })
	requireLastWrite(t, g, master.Client(), lagging)

	following := startFollowing(g, source, "--merge", "--retry-for", "100ms")
	mustRun(t, master.Client(), "ACL SETUSER default -psync", "CLIENT KILL TYPE replica", "SET missed 1")
	harness.Eventually(t, "the link is down", func() bool { return replica.Info("master_link_status") == "down" })
	following.Signal(syscall.SIGINT)
	mustFail(t, following, "is down, so it may lack writes")
	mustFail(t, g.StartCLI("import", "--from", replica.Addr(), "--merge", "--yes"), "is down, so it may lack writes")
}

func requireLastWrite(t *testing.T, g *harness.Group, master, lagging *redis.Client) {
	t.Helper()
	following := startFollowing(g, lagging, "--merge")
	mustRun(t, lagging, "CLIENT PAUSE 1500 WRITE")
	mustRun(t, master, "SET last write")
	switchOver(t, following)
	if got := g.Client().Get(t.Context(), "last").Val(); got != "write" {
		t.Errorf("the import succeeded, and the master's last write is %q", got)
	}
}
