package clustertest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

func startSource(t *testing.T, program string, flags ...string) *redis.Client {
	addr := nodetest.StartPeer(t, program, append(flags, "--repl-diskless-sync-delay", "0")...)
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	return client
}

func startValkeyCluster(t *testing.T, flags ...string) (*redis.ClusterClient, []*redis.Client) {
	var masters []*redis.Client
	for _, share := range slots.Split(3) {
		masters = append(masters, startSource(t, nodetest.Valkey, append(flags, "--cluster-enabled", "yes")...))
		mustRun(t, masters[len(masters)-1], fmt.Sprint("CLUSTER ADDSLOTSRANGE ", share.First, share.Last),
			"CLUSTER MEET "+strings.Replace(masters[0].Options().Addr, ":", " ", 1))
	}
	for _, master := range masters {
		harness.Eventually(t, "Valkey's cluster is up", func() bool { return strings.Contains(master.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{masters[0].Options().Addr}})
	t.Cleanup(func() { client.Close() })
	return client, masters
}

// contents describes every key of some servers.
func contents(t *testing.T, servers ...*redis.Client) map[string]string {
	ctx, described := t.Context(), map[string]string{}
	for _, server := range servers {
		for _, key := range server.Keys(ctx, "*").Val() {
			read := map[string][]any{
				"string": {"GET", key}, "list": {"LRANGE", key, 0, -1}, "set": {"SORT", key, "ALPHA"}, "hash": {"HGETALL", key},
				"zset": {"ZRANGE", key, 0, -1, "WITHSCORES"}, "stream": {"XRANGE", key, "-", "+"},
			}[server.Type(ctx, key).Val()]
			value, err := server.Do(ctx, read...).Result()
			if err != nil {
				t.Fatal(key, ": ", err)
			}
			described[key] = fmt.Sprint(value, server.Do(ctx, "PEXPIRETIME", key).Val())
		}
	}
	return described
}

// keepWriting makes changes that must not be repeated, until stop is called.
func keepWriting(t *testing.T, client redis.UniversalClient) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	write := func(ctx context.Context, i int) error {
		_, err := client.Pipelined(ctx, func(p redis.Pipeliner) error {
			n := fmt.Sprint(i % 20)
			p.Incr(ctx, "count"+n)
			p.RPush(ctx, "list"+n, i)
			p.SAdd(ctx, "set"+n, i, i+1)
			p.SPop(ctx, "set"+n)
			p.HIncrBy(ctx, "hash"+n, fmt.Sprint(i%7), 1)
			p.ZIncrBy(ctx, "zset"+n, 0.5, fmt.Sprint(i%7))
			p.XAdd(ctx, &redis.XAddArgs{Stream: "stream" + n, MaxLen: 50, Values: []any{"n", i}})
			p.Set(ctx, "timed"+n, i, time.Hour)
			return nil
		})
		return err
	}
	for i := range 100 {
		if err := write(ctx, i); err != nil {
			t.Fatal(err)
		}
	}
	writing.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if err := write(context.WithoutCancel(ctx), i); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
	stop = func() {
		cancel()
		writing.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// startFollowing returns once an import follows its source.
func startFollowing(g *harness.Group, source *redis.Client, flags ...string) harness.Command {
	command := g.StartCLI(append([]string{"import", "--from", source.Options().Addr, "--follow", "--yes"}, flags...)...)
	command.AwaitOutput("Following.")
	return command
}

func switchOver(t *testing.T, command harness.Command) {
	t.Helper()
	command.Signal(syscall.SIGINT)
	if command.AwaitOutput("Imported "); !command.State().Success() {
		t.Fatal(command.State())
	}
}

func TestAnImportFromALiveValkeyClusterEndsWithEqualData(t *testing.T) {
	t.Parallel()
	source, masters := startValkeyCluster(t)
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1})
	if err := masters[0].FunctionLoad(t.Context(), greeter).Err(); err != nil {
		t.Fatal(err)
	}
	stop := keepWriting(t, source)
	command := startFollowing(g, masters[1])
	// This must not reach the other two masters' keys.
	mustRun(t, masters[1], "FLUSHALL")
	stop()
	mustRun(t, source, "SET last write")
	switchOver(t, command)
	if diff := cmp.Diff(contents(t, masters...), contents(t, g.Master(1).Client(), g.Master(2).Client())); diff != "" {
		t.Fatal(diff)
	}
	awaitGreeter(t, g.Client())

	// A key that moves is deleted in one log and made in another, in no certain order.
	mustRun(t, source, "SET b moves")
	command = startFollowing(g, masters[1], "--merge")
	mustRun(t, masters[1], fmt.Sprint("CLUSTER SETSLOT ", slots.Of([]byte("b")), " IMPORTING ", masters[0].ClusterMyID(t.Context()).Val()))
	mustRun(t, masters[0], "MIGRATE "+strings.Replace(masters[1].Options().Addr, ":", " ", 1)+" b 0 10000")
	command.AwaitOutput("slots are moving between the source's shards")
}

func TestAnImportSpreadsASingleRedisOverShards(t *testing.T) {
	t.Parallel()
	source := startSource(t, nodetest.Redis, "--repl-diskless-sync", "no")
	g := harness.Start(t, harness.Options{Shards: 2})
	stop := keepWriting(t, source)
	command := startFollowing(g, source)
	stop()
	// The keys a and b are in different shards.
	mustRun(t, source, "MSET a 1 b 2 c 3 d 4", "DEL c d")
	if err := source.Eval(t.Context(), "for i = 1, 5000 do redis.call('zadd', '{a}z', i % 90, i) end return 1", nil).Err(); err != nil {
		t.Fatal(err)
	}
	mustRun(t, source, "RENAME {a}z {b}z", "SETRANGE {a}s 5000000 x", "COPY {a}s {b}s", "MSETEX 2 {a}m 1 {b}m 2 EX 9000",
		"SORT {b}z BY nosort LIMIT 0 30 GET # GET hash*->1 STORE {a}sorted", "GEOSEARCHSTORE {a}near {b}z FROMMEMBER 1 BYRADIUS 1 km")

	// The group learns of a key's new deadline only after the old one.
	mustRun(t, source, "SET session kept PX 2000")
	client, deadline := g.Client(), time.Now().Add(2*time.Second)
	harness.Eventually(t, "the key is imported", func() bool { return time.Now().After(deadline) || client.Exists(t.Context(), "session").Val() == 1 })
	command.Freeze()
	kept := source.Persist(t.Context(), "session").Val()
	time.Sleep(time.Until(deadline))
	harness.Eventually(t, "the key seems gone", func() bool { return client.Exists(t.Context(), "session").Val() == 0 })
	command.Resume()
	switchOver(t, command)
	t.Log("the source kept the key:", kept)
	if diff := cmp.Diff(contents(t, source), contents(t, g.Master(1).Client(), g.Master(2).Client())); diff != "" {
		t.Fatal(diff)
	}

	mustRun(t, source, "MOVE b 3")
	mustRefuse(t, g, "the data uses database 3", "import", "--from", source.Options().Addr, "--merge", "--yes")
	mustRefuse(t, g, "itself", "import", "--from", g.Master(1).Addr(), "--merge", "--yes")
}

func TestAnImportSpreadsANodeThatRunsCommandsOnSeveralSlots(t *testing.T) {
	t.Parallel()
	source := harness.Start(t, harness.Options{}).Master(1).Client()
	g := harness.Start(t, harness.Options{Shards: 2})
	// Keys with the tags a and b are in different shards.
	mustRun(t, source, "RPUSH {a}list 1 2 3", "SADD {a}set 1 2", "SET a v EX 9000")
	command := startFollowing(g, source)
	mustRun(t, source, "RENAME a b", "LMOVE {a}list {b}list LEFT LEFT", "SMOVE {a}set {b}set 1", "ZUNIONSTORE {a}zset 2 {a}set {b}set")
	switchOver(t, command)
	if diff := cmp.Diff(contents(t, source), contents(t, g.Master(1).Client(), g.Master(2).Client())); diff != "" {
		t.Fatal(diff)
	}
}

func TestAnImportIntoOneShardKeepsDatabasesAndFieldDeadlines(t *testing.T) {
	t.Parallel()
	source := startSource(t, nodetest.Valkey)
	g := harness.Start(t, harness.Options{Replicas: 1})
	mustRun(t, source, "HSET hash f v", "HPEXPIREAT hash 4102444800000 FIELDS 1 f", "SET k three", "MOVE k 3", "SET k zero", "CONFIG SET requirepass secret")
	mustRefuse(t, g, "wants a password", "import", "--from", source.Options().Addr, "--yes")
	g.MustCLI("import", "--from", source.Options().Addr, "--from-password", "secret", "--yes")
	conn, ctx := g.Master(1).Client().Conn(), t.Context()
	defer conn.Close()
	got := fmt.Sprint(conn.HPExpireTime(ctx, "hash", "f").Val(), conn.Get(ctx, "k").Val(), conn.Select(ctx, 3).Val(), conn.Get(ctx, "k").Val())
	if want := "[4102444800000]zeroOKthree"; got != want {
		t.Fatalf("imported %s, want %s", got, want)
	}
}
