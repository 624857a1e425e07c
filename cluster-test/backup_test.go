package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
)

const greeter = "#!lua name=greeter\nredis.register_function('greet', function() return 'hello' end)"

func awaitGreeter(t *testing.T, client redis.UniversalClient) {
	t.Helper()
	harness.Eventually(t, "the library is there", func() bool { return client.FCall(t.Context(), "greet", []string{"k"}).Val() == "hello" })
}

func TestABackupOfThreeShardsUnderLoadRestoresIntoTwo(t *testing.T) {
	t.Parallel()
	old, dir := harness.Start(t, harness.Options{Shards: 3}), filepath.Join(t.TempDir(), "monday")
	if err := old.Master(1).Client().FunctionLoad(t.Context(), greeter).Err(); err != nil {
		t.Fatal(err)
	}
	awaitGreeter(t, old.Client())
	earlier := workload.Start(t.Context(), "earlier", old.Client())
	load := startLoad(t, old)
	acknowledged := earlier.Stop()
	old.MustCLI("backup", dir)
	load.finish()
	mustRefuse(t, old, "is not empty", "backup", dir)
	mustRefuse(t, old, "add --merge", "restore", dir, "--yes")

	g := harness.Start(t, harness.Options{Shards: 2, Replicas: 1})
	g.MustCLI("restore", dir, "--yes")
	// What the command has reported is on the replicas too.
	shard := g.Shard(1)
	g.Master(1).Kill()
	g.AwaitFailover(shard)
	mustKeep(t, g, acknowledged)
	awaitGreeter(t, g.Client())
}

func TestABackupOfTheFirstFormatRestoresUnlessItIsDamaged(t *testing.T) {
	t.Parallel()
	const stored = "testdata/backup-1"
	g := harness.Start(t, harness.Options{})
	for want, damage := range map[string]struct{ file, old, new string }{
		"the checksum is":          {"shard-1.rdb", "Ada", "Bob"},
		"Use a later release":      {"manifest.json", `"format": 1`, `"format": 2`},
		"does not name each slot":  {"manifest.json", "-16383", "-16000"},
		"which is not in the back": {"manifest.json", "shard-1.rdb", "../shard-1.rdb"},
	} {
		dir := t.TempDir()
		err := os.CopyFS(dir, os.DirFS(stored))
		text, _ := os.ReadFile(filepath.Join(dir, damage.file))
		if err != nil || os.WriteFile(filepath.Join(dir, damage.file), []byte(strings.Replace(string(text), damage.old, damage.new, 1)), 0o600) != nil {
			t.Fatal("cannot copy the backup: ", err)
		}
		mustRefuse(t, g, want, "restore", dir, "--yes")
	}
	mustRefuse(t, g, "has no manifest.json", "restore", t.TempDir(), "--yes")
	g.MustCLI("restore", stored, "--dry-run")

	// This would be refused had any of the above written a key.
	if output := g.MustCLI("restore", stored, "--yes"); !strings.Contains(output, "Restored 3 keys; 1 had expired.") {
		t.Fatal(output)
	}
	client, ctx := g.Client(), t.Context()
	got := fmt.Sprint(client.HGetAll(ctx, "user").Val(), client.LRange(ctx, "queue", 0, -1).Val(), client.ExpireTime(ctx, "lasting").Val()/time.Second)
	if want := fmt.Sprint(map[string]string{"name": "Ada"}, []string{"a", "b"}, time.Duration(4102444800)); got != want {
		t.Fatalf("restored %s, want %s", got, want)
	}
	awaitGreeter(t, client)
}
