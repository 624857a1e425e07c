package clustertest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

const databases = 3

var withDatabases = []string{"--cluster-databases", fmt.Sprint(databases)}

// inDatabase returns a client of the same server that has selected a database.
func inDatabase(t *testing.T, server *redis.Client, db int) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Options().Addr, DB: db})
	t.Cleanup(func() { client.Close() })
	return client
}

// allContents is contents for each database.
func allContents(t *testing.T, servers ...*redis.Client) (all [databases]map[string]string) {
	for db := range all {
		var clients []*redis.Client
		for _, server := range servers {
			clients = append(clients, inDatabase(t, server, db))
		}
		all[db] = contents(t, clients...)
	}
	return all
}

func mastersOf(g *harness.Group) (masters []*redis.Client) {
	for _, shard := range g.Status().Group.Shards {
		masters = append(masters, g.Master(shard.ID).Client())
	}
	return masters
}

// fillDatabases gives each database the same 50 names, with values of its own.
func fillDatabases(t *testing.T, masters ...*redis.Client) {
	for db := range databases {
		written := 0
		for _, master := range masters {
			replies, _ := inDatabase(t, master, db).Pipelined(t.Context(), func(p redis.Pipeliner) error {
				for n := range 50 {
					p.RPush(t.Context(), fmt.Sprint("key", n), db, n)
				}
				return nil
			})
			for _, reply := range replies { // The others' keys are redirected.
				if reply.Err() == nil {
					written++
				}
			}
		}
		if written != 50 {
			t.Fatalf("wrote %d keys to database %d", written, db)
		}
	}
}

func TestEveryDatabaseOfAClusterComesAlong(t *testing.T) {
	t.Parallel()
	tool := clusterTool(t)
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, DownAfter: calm, NodeArgs: withDatabases})
	fillDatabases(t, mastersOf(g)...)
	// This key is in one of the first slots, which valkey-cli moves.
	mustRun(t, inDatabase(t, g.Master(1).Client(), 2), "SET {t644}largest "+strings.Repeat("v", 10000))
	want := allContents(t, mastersOf(g)...)
	requireAll := func(g *harness.Group, after string) {
		t.Helper()
		if diff := cmp.Diff(want, allContents(t, mastersOf(g)...)); diff != "" {
			t.Fatal("after ", after, ": ", diff)
		}
	}
	if output := g.MustCLI("keys", "--big", "--count", "1", "--json"); !strings.Contains(output, `"db": 2`) {
		t.Error(output)
	}

	before := inDatabase(t, g.Master(2).Client(), 2).DBSize(t.Context()).Val()
	tool("reshard", g.Master(1).Addr(), "--cluster-from", idOf(t, g.Master(1)), "--cluster-to", idOf(t, g.Master(2)), "--cluster-slots", "20")
	if inDatabase(t, g.Master(2).Client(), 2).DBSize(t.Context()).Val() == before {
		t.Fatal("valkey-cli moved no key of database 2")
	}
	requireAll(g, "valkey-cli's reshard")
	g.MustCLI("check", "--data")

	backup := filepath.Join(t.TempDir(), "backup")
	g.MustCLI("backup", backup)
	other := harness.Start(t, harness.Options{Shards: 3, DownAfter: calm, NodeArgs: withDatabases})
	other.MustCLI("restore", backup, "--yes")
	requireAll(other, "a restore")
	other.MustCLI("remove-node", other.Master(3).Addr(), "--yes")
	requireAll(other, "a shard has left")

	small := g.AddNode("--cluster-databases", "2")
	g.AwaitRegistered(5)
	const cause = "has 2 databases, and"
	mustRefuse(t, g, cause, "add-node", small.Addr(), "--replica-of", g.Master(1).Addr(), "--yes")
	g.MustCLI("add-node", small.Addr(), "--yes")
	mustRefuse(t, g, cause, "rebalance", "--yes")
	mustRefuse(t, g, "the data uses database 2", "restore", backup, "--merge", "--yes")
	if output, _ := g.CLI("check"); !strings.Contains(output, cause) {
		t.Error(output)
	}
}

//test:waiting
func TestAFlushOnOneMasterOfAnImportsSourceTakesOnlyItsKeys(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, NodeArgs: withDatabases}, func(t *testing.T, g *harness.Group) {
		_, masters := startValkeyCluster(t, withDatabases...)
		fillDatabases(t, masters...)
		command := startFollowing(g, masters[0])
		mustRun(t, masters[0], "FLUSHALL", "SET b after")
		mustRun(t, inDatabase(t, masters[1], 1), "FLUSHDB", "SET c after", "COPY c c DB 2")
		mustRun(t, masters[2], fmt.Sprint("CLUSTER FLUSHSLOT ", slots.Of([]byte(masters[2].RandomKey(t.Context()).Val()))))
		switchOver(t, command)
		if diff := cmp.Diff(allContents(t, masters...), allContents(t, mastersOf(g)...)); diff != "" {
			t.Fatal(diff)
		}
		g.MustCLI("check", "--data")

		command = startFollowing(g, masters[0], "--merge")
		mustRun(t, masters[0], "CLUSTER FLUSHSLOT 3300")
		command.AwaitOutput("it ran CLUSTER FLUSHSLOT, which would reach the keys that the group had before")
		command = startFollowing(g, masters[0], "--merge")
		mustRun(t, masters[0], "CLUSTER MIGRATESLOTS SLOTSRANGE 0 10 NODE "+masters[1].ClusterMyID(t.Context()).Val())
		command.AwaitOutput("slots are moving between the source's shards")
	})
}

func TestAnImportThatCannotTakeItsSourcesDataAsksOnceAndSaysWhy(t *testing.T) {
	t.Parallel()
	source, g := startSource(t, nodetest.Redis), harness.Start(t, harness.Options{})
	command := startFollowing(g, source)
	mustRun(t, source, "VADD vectors VALUES 2 1 1 e")
	command.AwaitOutput(`the source ran "VADD"`)
	mustRefuse(t, g, "vectorset", "import", "--from", source.Options().Addr, "--yes")
	if stats := source.Info(t.Context(), "stats").Val(); !strings.Contains(stats, "sync_full:1\r") {
		t.Error(stats)
	}
}

// The nodes of that release have one database, and would put the others' writes in it.
func testDatabasesBesideARelease(t *testing.T, release string) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, Release: release, DownAfter: calm})
	old, upgraded := g.Master(1), g.Replicas(1)[0]
	mustRun(t, old.Client(), "SET b zero")
	harness.Stop(upgraded)
	upgraded.Upgrade()
	upgraded.Args = append(upgraded.Args, withDatabases...)
	upgraded.Start()
	upgraded.AwaitAnswer()
	g.AwaitWhole()
	_, _ = g.CLI("failover", old.Addr(), "--yes", "--timeout", "1s") // It may wait for the old master to be in sync.
	harness.Eventually(t, "the old master is refused", func() bool { return strings.Contains(old.Log(), "the master has 3 databases and this node only 1") })
	second := inDatabase(t, upgraded.Client(), 2)
	harness.Eventually(t, "the new master takes writes", func() bool { return second.Set(t.Context(), "b", "two", 0).Err() == nil })
	if g.InSync(old) {
		t.Error("the old node is in sync")
	}
	if _, err := upgraded.Do("ACL", "SETUSER", "app", "db=1"); err == nil || !strings.Contains(err.Error(), "to be upgraded") {
		t.Error("a user that older nodes cannot read: ", err)
	}

	mustRefuse(t, g, "has 1 database, and", "reshard", "--slots", "3300", "--to", g.Master(2).Addr(), "--yes")
	// The older release's command checks nothing.
	harness.StartCommand(t, filepath.Join(release, "holdfast"), "reshard", "--slots", "3300", "--to", g.Master(2).Addr(), "--yes",
		"--sentinels", strings.Join(g.SentinelAddrs(), ","))
	g.Await("the job names its problem", func(group *topology.Group) bool {
		return group.RunningJob() != nil && strings.Contains(group.RunningJob().Problem, "a release with only one")
	})
	if got := upgraded.Client().Get(t.Context(), "b").Val() + second.Get(t.Context(), "b").Val(); got != "zerotwo" {
		t.Errorf("the key is %q in the two databases", got)
	}
}
