package clustertest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

const numberedKeys = 60

func numbered(i int) string { return fmt.Sprint("key:", i) }

func setNumbered(t *testing.T, client redis.UniversalClient, value string) {
	t.Helper()
	for i := range numberedKeys {
		if err := client.Set(t.Context(), numbered(i), value, 0).Err(); err != nil {
			t.Fatal(err)
		}
	}
}

// mustHoldNumbered takes the empty string for a key that is missing.
func mustHoldNumbered(t *testing.T, client redis.UniversalClient, want func(key string) string) {
	t.Helper()
	for i := range numberedKeys {
		if got := client.Get(t.Context(), numbered(i)); got.Val() != want(numbered(i)) {
			t.Fatalf("%v, want %q", got, want(numbered(i)))
		}
	}
}

func mustSay(t *testing.T, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Fatalf("want %q in:\n%s", want, output)
		}
	}
}

func backUp(t *testing.T, g *harness.Group) (dir string) {
	dir = filepath.Join(t.TempDir(), "backup")
	g.MustCLI("backup", dir)
	return dir
}

//test:waiting
func TestRestoringAPartChangesNothingElse(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 3, NodeArgs: []string{"--cluster-require-full-coverage", "no"}})
	client, ctx := g.Client(), t.Context()
	setNumbered(t, client, "old")
	client.Set(ctx, "b", "old", 0) // Shard 1 has b.
	g.Master(1).Client().FunctionLoad(ctx, greeter)
	dir := backUp(t, g)
	setNumbered(t, client, "new")
	g.Master(1).Client().FunctionFlush(ctx)

	lost := slots.SetOf(g.Shard(2).Slots...)
	g.Master(2).Client().FlushAll(ctx)
	mustRefuse(t, g, "use --slots or --match", "restore", dir, "--yes")
	mustRefuse(t, g, "--slots needs ranges", "restore", dir, "--slots", "", "--yes")
	mustRefuse(t, g, "--exact needs", "restore", dir, "--exact", "--yes")
	mustSay(t, g.MustCLI("restore", dir, "--slots", lost.String(), "--yes"), "into 1 shard", "The group has 0 such keys.")
	restored := func(key string) string {
		if lost.Has(slots.Of([]byte(key))) {
			return "old"
		}
		return "new"
	}
	mustHoldNumbered(t, client, restored)

	client.Set(ctx, "key:1x", "since", 0)
	mustSay(t, g.MustCLI("restore", dir, "--match", "key:1*", "--yes"), "Restore 11 keys", "The group has 12 such keys", "the others stay")
	mustSay(t, client.Get(ctx, "key:1x").Val(), "since")
	mustSay(t, g.MustCLI("restore", dir, "--match", "key:1*", "--exact", "--yes"), "deleted first", "Restored 11 keys")
	mustHoldNumbered(t, client, func(key string) string {
		if strings.HasPrefix(key, "key:1") {
			return "old"
		}
		return restored(key)
	})
	if extra, libraries := client.Exists(ctx, "key:1x").Val(), g.Master(1).Client().FunctionList(ctx, redis.FunctionListQuery{}).Val(); extra != 0 || len(libraries) != 0 {
		t.Fatalf("the group has %d keys that the backup lacks, and the libraries %v", extra, libraries)
	}

	first, own := nodetest.Dial(t, g.Master(1).Addr()), slots.SetOf(g.Shard(1).Slots...)
	first.Expect("MSET b new {b}since 1", "+OK")
	g.Master(3).Kill()
	g.MustCLI("restore", dir, "--match", "b", "--yes")
	first.Expect("GET b", `"old"`)
	first.Expect("EXISTS {b}since", ":1")
	g.MustCLI("restore", dir, "--slots", own.String(), "--exact", "--yes")
	first.Expect("EXISTS b {b}since", ":1")
}

func TestASingleShardRestoresSomeSlotsAndShowsNoHalfOfAValue(t *testing.T) {
	t.Parallel()
	const elements = 100_000
	g := harness.Start(t, harness.Options{})
	client, ctx, other := g.Client(), t.Context(), nodetest.Dial(t, g.Master(1).Addr())
	setNumbered(t, client, "old")
	other.Expect("SELECT 3", "+OK")
	// These three are in slots below 8000. One list goes in one command, and the other is staged.
	other.SendWords([]string{"EVAL", `for i = 1, ARGV[1] do redis.call('rpush', '{b}large', 'element ' .. i) end
		for i = 1, 5000 do redis.call('rpush', '{b}middling', 'element ' .. i) end
		return redis.call('expireat', '{b}large', 4102444800)`, "0", fmt.Sprint(elements)})
	other.Expect("", ":1")
	dir := backUp(t, g)
	setNumbered(t, client, "new")
	other.Expect("LTRIM {b}large 0 0", "+OK")
	other.Expect("LTRIM {b}middling 0 0", "+OK")
	other.Expect("PERSIST {b}large", ":1")

	third := redis.NewClient(&redis.Options{Addr: g.Master(1).Addr(), DB: 3})
	defer third.Close()
	command := g.StartCLI("restore", dir, "--slots", "0-7999", "--yes")
	for deadline, large, middling := time.Now().Add(time.Minute), int64(1), int64(1); large == 1 || middling == 1; {
		large, middling = third.LLen(ctx, "{b}large").Val(), third.LLen(ctx, "{b}middling").Val()
		if large != 1 && large != elements || middling != 1 && middling != 5000 || time.Now().After(deadline) {
			t.Fatalf("a client saw lists of %d and %d elements", large, middling)
		}
	}
	command.AwaitOutput("had expired")
	other.Expect("EXPIRETIME {b}large", ":4102444800")
	other.Expect("SET {b}since 1", "+OK")
	g.MustCLI("restore", dir, "--slots", "0-7999", "--exact", "--yes")
	other.Expect("DBSIZE", ":2")
	mustHoldNumbered(t, client, func(key string) string {
		if slots.Of([]byte(key)) < 8000 {
			return "old"
		}
		return "new"
	})
}

//test:waiting
func TestARestoreGoesOnAfterAFailover(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1})
	setNumbered(t, g.Client(), "old")
	dir := backUp(t, g)
	setNumbered(t, g.Client(), "new")
	master := g.Master(2)
	nodetest.Dial(t, master.Addr()).Expect("CLIENT PAUSE 60000 WRITE", "+OK")
	command := g.StartCLI("restore", dir, "--merge", "--yes")
	harness.Eventually(t, "the first shard is restored", func() bool {
		first := g.Master(1).Client()
		return first.Get(t.Context(), first.RandomKey(t.Context()).Val()).Val() == "old"
	})
	master.Freeze()
	command.AwaitOutput(fmt.Sprintf("Restored %d keys; 0 had expired.", numberedKeys))
	master.Kill()
	mustHoldNumbered(t, g.Client(), func(string) string { return "old" })
}

//test:waiting
func TestARestoreWaitsForAReservedKey(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Proxies: 1, DefaultFiles: true, Metrics: true})
	first, home := g.Master(1), g.Master(2)
	client, direct := nodetest.Dial(t, g.Proxies[0].Addr()), nodetest.Dial(t, first.Addr())
	// Shard 1 has b.
	client.Expect("MSET a old b old", "+OK")
	dir := backUp(t, g)
	home.Freeze()
	client.Send("MSET a new b new")
	awaitMetrics(t, first, map[string]float64{"holdfast_reservations": 1})
	command := g.StartCLI("restore", dir, "--match", "b", "--yes")
	awaitMetrics(t, first, map[string]float64{"holdfast_reservation_waiters": 1})
	// Keys go on expiring meanwhile.
	direct.Expect("SET {b}brief 1 PX 1", "+OK")
	harness.Eventually(t, "the key expires", func() bool { return first.Info("expired_keys") == "1" })
	home.Resume()
	client.Expect("", "+OK")
	command.AwaitOutput("Restored 1 key;")
}
