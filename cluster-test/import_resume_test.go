package clustertest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// A mortalSource is a Redis or Valkey that can be killed, and started again with its files.
type mortalSource struct {
	*redis.Client
	start, kill func()
}

func startMortal(t *testing.T, program string, flags ...string) *mortalSource {
	port, dir, s := freeport.For(t), t.TempDir(), new(mortalSource)
	s.Client = redis.NewClient(&redis.Options{Addr: net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), MaxRetries: -1, DialerRetries: 1})
	s.start = func() {
		s.kill = nodetest.RunPeer(t, program, port, dir, append([]string{"--repl-diskless-sync-delay", "0", "--repl-backlog-size", "64mb"}, flags...)...)
		nodetest.AwaitListener(t, strconv.Itoa(port))
		harness.Eventually(t, "the source answers", func() bool { return s.Ping(t.Context()).Err() == nil })
	}
	s.start()
	t.Cleanup(func() {
		s.Close()
		s.kill()
	})
	return s
}

func spaced(client *redis.Client) string { return strings.Replace(client.Options().Addr, ":", " ", 1) }

func awaitInfo(t *testing.T, server *redis.Client, text string) {
	t.Helper()
	harness.Eventually(t, "INFO has "+text, func() bool { return strings.Contains(server.Info(t.Context()).Val(), text) })
}

// awaitImported returns once the group has a write that the source takes now.
func awaitImported(t *testing.T, g *harness.Group, source redis.UniversalClient, key string) {
	t.Helper()
	want, client := fmt.Sprint(source.Incr(t.Context(), key).Val()), g.Client()
	harness.Eventually(t, "the group has the source's write", func() bool { return client.Get(t.Context(), key).Val() == want })
}

func requireSame(t *testing.T, g *harness.Group, sources ...*redis.Client) {
	t.Helper()
	if diff := cmp.Diff(contents(t, sources...), contents(t, mastersOf(g)...)); diff != "" {
		t.Fatal(diff)
	}
}

func TestAnImportGoesOnThroughBreaksOnBothSidesWithoutAnotherCopy(t *testing.T) {
	t.Parallel()
	source := startMortal(t, nodetest.Redis)
	heir := startMortal(t, nodetest.Redis, append([]string{"--replicaof"}, strings.Fields(spaced(source.Client))...)...)
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1, NodeArgs: withDatabases})
	awaitInfo(t, heir.Client, "master_link_status:up")
	// Redis's log names a database only when that changes, so a resumed import must remember it.
	second := inDatabase(t, source.Client, 1)
	stop, random := keepWriting(t, second), rand.New(rand.NewPCG(3, 4))
	command := startFollowing(g, source.Client)
	cross := func() {
		for range 40 {
			_, _ = second.TxPipelined(t.Context(), func(p redis.Pipeliner) error { // Some find no key.
				for range 3 {
					var args []any
					for _, word := range crossingWrite(random) {
						args = append(args, word)
					}
					p.Do(t.Context(), args...)
				}
				return nil
			})
		}
	}
	for _, harm := range []func(){
		func() { mustRun(t, second, "CLIENT KILL TYPE replica") },
		func() { g.Master(1).Freeze() },
		func() {
			command.Signal(syscall.SIGKILL)
			command = startFollowing(g, source.Client, "--verify")
		},
	} {
		cross()
		harm()
		cross()
		awaitImported(t, g, source.Client, "b") // It is in shard 1.
	}
	stop()
	if err := source.Do(t.Context(), "WAIT", 2, 10_000).Err(); err != nil {
		t.Fatal(err)
	}
	awaitInfo(t, source.Client, "sync_full:2\r")
	source.kill()
	mustRun(t, heir.Client, "REPLICAOF NO ONE")
	keepWriting(t, heir.Client)()
	switchOver(t, command)
	if diff := cmp.Diff(allContents(t, heir.Client), allContents(t, mastersOf(g)...)); diff != "" || !strings.Contains(command.Output(), "has taken over") {
		t.Fatal(diff, command.Output())
	}
}

//test:waiting
func TestAnImportFollowsTheFailoverOfAMasterInItsSourceCluster(t *testing.T) {
	t.Parallel()
	source, masters := startValkeyCluster(t)
	heir := startSource(t, nodetest.Valkey, "--cluster-enabled", "yes")
	mustRun(t, heir, "CLUSTER MEET "+spaced(masters[0]))
	harness.Eventually(t, "the heir knows its master", func() bool {
		return heir.ClusterReplicate(t.Context(), masters[0].ClusterMyID(t.Context()).Val()).Err() == nil
	})
	g := harness.Start(t, harness.Options{Shards: 2})
	awaitInfo(t, heir, "master_link_status:up")
	stop := keepWriting(t, source)
	command := startFollowing(g, masters[1], "--verify")
	mustRun(t, heir, "CLUSTER FAILOVER TAKEOVER")
	command.AwaitOutput(heir.Options().Addr + " has taken over")
	stop()
	switchOver(t, command)
	requireSame(t, g, heir, masters[1], masters[2])
}

//test:waiting
func TestAnImportCopiesAgainOnlyWhereThatLosesNothing(t *testing.T) {
	t.Parallel()
	source, g := startMortal(t, nodetest.Valkey), harness.Start(t, harness.Options{})
	from := []string{"import", "--from", source.Options().Addr, "--yes"}
	outrun := func(command harness.Command, key string) {
		command.Freeze()
		mustRun(t, source.Client, "CONFIG SET repl-backlog-size 16kb", "CLIENT KILL TYPE replica", "DEL "+key)
		for range 100 {
			mustRun(t, source.Client, "SET filler "+strings.Repeat("x", 4000))
		}
		command.Resume()
	}
	mustRun(t, source.Client, "MSET a 1 b 2 c 3")
	command := startFollowing(g, source.Client)
	outrun(command, "a")
	command.AwaitOutput("afresh: its log no longer reaches back")
	awaitImported(t, g, source.Client, "n")
	requireSame(t, g, source.Client)

	_ = source.ShutdownSave(t.Context()) // It ends the connection.
	source.kill()
	source.start()
	command.AwaitOutput("Going on from offset")
	awaitImported(t, g, source.Client, "n")

	// Its snapshot now lacks a write.
	source.kill()
	source.start()
	mustFail(t, command, "or from old files")
	mustRun(t, source.Client, "FLUSHALL", "DEBUG CHANGE-REPL-ID", "CONFIG RESETSTAT")
	mustFail(t, g.StartCLI(from...), "may have restarted empty")
	requireKeys(t, g.Master(1), 4)
	mustRun(t, source.Client, "MSET d 4 e 5")
	command = startFollowing(g, source.Client, "--recopy")
	requireSame(t, g, source.Client)

	// Once a client has written, the group's keys are no longer all the import's.
	mustRun(t, g.Client(), "SET own kept")
	outrun(command, "d")
	mustFail(t, command, "has keys of its own")
	mustFail(t, g.StartCLI(from...), "add --merge")
	if output := g.MustCLI(append(from, "--merge", "--verify")...); !strings.Contains(output, "since the earlier import stay") {
		t.Fatal(output)
	}
	requireKeys(t, g.Master(1), 4)

	command = startFollowing(g, source.Client, "--merge")
	mustRun(t, source.Client, "SET brief 1 PX 200")
	awaitImported(t, g, source.Client, "n")
	command.Signal(syscall.SIGHUP)
	mustFail(t, command, "--abandon")
	g.MustCLI("import", "--abandon", "--yes")
	harness.Eventually(t, "keys expire again", func() bool { return g.Client().DBSize(t.Context()).Val() == 5 })
}

//test:waiting
func TestAnImportCopiesAgainAfterItsSourceRestartsFromItsAppendOnlyFile(t *testing.T) {
	t.Parallel()
	source, g := startMortal(t, nodetest.Redis, "--appendonly", "yes", "--appendfsync", "always"), harness.Start(t, harness.Options{})
	keepWriting(t, source.Client)()
	command := startFollowing(g, source.Client)
	command.Freeze()
	source.kill()
	source.start()
	mustRun(t, source.Client, "DEL list1", "INCR count1")
	command.Resume()
	command.AwaitOutput("restarted from its append-only file")
	switchOver(t, command)
	requireSame(t, g, source.Client)
}

func TestADryRunNamesAllThatWouldStopAnImport(t *testing.T) {
	t.Parallel()
	source, g := startSource(t, nodetest.Redis), harness.Start(t, harness.Options{Shards: 2, NodeArgs: []string{"--maxmemory", "3mb"}})
	from := []string{"import", "--from", source.Options().Addr, "--dry-run"}
	mustRun(t, source, "SET k v")
	g.MustCLI(from...)
	mustRun(t, source, "VADD v1 VALUES 2 1 1 e", "VADD v2 VALUES 2 1 1 e", "VCARD v1", "ARSET cells 0 x", "DEBUG POPULATE 8000 key 1000")
	mustRun(t, inDatabase(t, source, 5), "SET k v")
	output, err := g.CLI(from...)
	for _, want := range []string{
		`"vectorset". Keys that have it: 2, such as "v`, `"array". Keys that have it: 1, such as "cells" in database 0`,
		`"VADD", which writes, and which Holdfast lacks. Calls: 2`, `"ARSET"`, "uses database 5", "has no room",
	} {
		if err == nil || !strings.Contains(output, want) || strings.Contains(output, "VCARD") {
			t.Fatalf("%v, want a failure with %q in:\n%s", err, want, output)
		}
	}
	awaitInfo(t, source, "sync_full:0\r")
}

func TestAnImportScansASourceThatRefusesPSYNCAndVerifiesBothWays(t *testing.T) {
	t.Parallel()
	source := startSource(t, nodetest.Redis, "--rename-command", "PSYNC", "", "--rename-command", "PEXPIRETIME", "")
	g := harness.Start(t, harness.Options{Shards: 2, NodeArgs: withDatabases})
	from := []string{"import", "--from", source.Options().Addr, "--yes"}
	keepWriting(t, inDatabase(t, source, 2))()
	mustRun(t, source, "DEBUG POPULATE 30000", "SETRANGE large 3000000 x", "HSET hash f v g v", "HPEXPIREAT hash 4102444800000 FIELDS 1 f")
	mustRefuse(t, g, "no log to follow", append(from, "--follow")...)
	command := g.StartCLI(append(from, "--verify")...)
	harness.Eventually(t, "the scan is under way", func() bool { return g.Master(1).Client().DBSize(t.Context()).Val() > 5000 })
	mustRun(t, source, "CLIENT KILL TYPE normal")
	command.AwaitOutput("Verified 30142 keys")
	if output := command.Output(); !strings.Contains(output, "no single moment") || !strings.Contains(output, "Imported 30142 keys") {
		t.Fatal(output)
	}

	mustRun(t, source, "FLUSHDB", "MSET same 1 other 1 timed 1 kind 1 missing 1")
	for _, master := range mastersOf(g) {
		mustRun(t, master, "FLUSHDB")
	}
	mustRun(t, source, "XGROUP CREATE jobs workers 0 MKSTREAM", "XAUTOCLAIM jobs workers idle 0 0")
	mustRun(t, g.Client(), "XGROUP CREATE jobs workers 0 MKSTREAM", "SET same 1", "SET other 2", "SET timed 1 EX 999", "RPUSH kind 1", "SET stray 1")
	output, err := g.CLI(append(from, "--verify-only")...)
	for _, want := range []string{
		"differs from the source in 5 keys", `"other" in database 0 has another value`, `"timed" in database 0 has no deadline in the source`,
		`"kind" in database 0 is a string in the source, and a list`, `"missing" in database 0 is missing`, `"stray" in database 0 is only in the group`,
	} {
		if err == nil || !strings.Contains(output, want) {
			t.Fatalf("%v, want a failure with %q in:\n%s", err, want, output)
		}
	}
}

//test:waiting
func TestAnImportScansAClusterWhoseUserMayNotSync(t *testing.T) {
	t.Parallel()
	source, masters := startValkeyCluster(t)
	g := harness.Start(t, harness.Options{})
	keepWriting(t, source)()
	source.Set(t.Context(), "brief", 1, time.Millisecond)
	for _, master := range masters {
		mustRun(t, master, "ACL SETUSER default -psync -sync -function")
	}
	g.MustCLI("import", "--from", masters[0].Options().Addr, "--yes", "--verify")
	requireSame(t, g, masters...)
}
