package clustertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/workload"
	"github.com/holdfast-kv/holdfast/internal/move/backup"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

func manifestIn(t *testing.T, dir string) (manifest backup.Manifest) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "manifest.json"))
	if err != nil || json.Unmarshal(text, &manifest) != nil {
		t.Fatalf("the manifest is %q: %v", text, err)
	}
	return manifest
}

// mustFallShort runs a command that keeps a backup, and says that it is not all that it should be.
func mustFallShort(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), harness.Binary("holdfast"), args...).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 {
		t.Fatalf("holdfast %v: %v, want exit status 3:\n%s", args, err, output)
	}
	return string(output)
}

func TestBackupsDuringJobsHoldEachKeyOnceAndWholeTransactions(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 3, Proxies: 1})
	client, accounts := openAccounts(t, g)
	setNumbered(t, client, "old")
	earlier := workload.Start(t.Context(), "earlier", g.Client())
	startLoad(t, g).finish()
	acknowledged := earlier.Stop()
	stop := transferAmong(t, client, accounts)
	defer stop()
	var dirs []string
	layouts := map[string]bool{}
	for _, target := range []string{g.Master(3).Addr(), g.Master(1).Addr()} {
		job := g.StartCLI("reshard", "--slots", "0-16383", "--to", target, "--yes")
		for running := true; running; {
			dir := backUp(t, g)
			if layout := fmt.Sprint(manifestIn(t, dir).Parts[0].Slots, manifestIn(t, dir).Parts[1].Slots); !layouts[layout] {
				layouts[layout], dirs = true, append(dirs, dir)
			}
			select {
			case <-job.Exited():
				running = false
			default:
			}
		}
		if !job.State().Success() {
			t.Fatal(job.Output())
		}
	}
	if stop(); len(layouts) < 4 {
		t.Fatalf("the backups met only these layouts: %v", layouts)
	}
	for _, dir := range dirs {
		client.FlushAll(t.Context())
		mustSay(t, g.MustCLI("restore", dir, "--yes"), fmt.Sprint("Restore ", new(manifestIn(t, dir)).Keys(), " keys"))
		mustHoldNumbered(t, client, func(string) string { return "old" })
		mustKeep(t, g, acknowledged)
		if _, err := balanced(t, client, accounts); err != nil {
			t.Fatal(err)
		}
	}

	slot := slots.Of([]byte("b"))
	nodetest.Dial(t, g.Master(2).Addr()).Expect(fmt.Sprint("CLUSTER SETSLOT ", slot, " IMPORTING ", idOf(t, g.Master(1))), "+OK")
	refused := t.TempDir()
	mustRefuse(t, g, "key by key", "backup", refused)
	if left, _ := os.ReadDir(refused); len(left) > 0 {
		t.Fatal("a backup that failed has left ", left)
	}
}

//test:waiting
func TestABackupSavesWhatItCanWithoutAShardOrAQuorum(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 3, Replicas: 1, Proxies: 1, Metrics: true})
	setNumbered(t, g.Client(), "old")
	first, lost := g.Master(1), slots.SetOf(g.Shard(3).Slots...)
	second, standIn, gone := g.Master(2), g.Replicas(2)[0], append(g.Replicas(3), g.Master(3))
	proxied := nodetest.Dial(t, g.Proxies[0].Addr())
	// Shard 1 has b, and shard 3 has a.
	proxied.Expect("MSET a old b old", "+OK")

	leader := g.Leader()
	followers := slices.DeleteFunc(slices.Clone(g.Sentinels), func(p *harness.Process) bool { return p == leader })
	followers[0].Kill()
	leader.Kill()
	whole := filepath.Join(t.TempDir(), "whole")
	mustSay(t, g.MustCLI("backup", whole), "what its nodes know", fmt.Sprint("Saved ", numberedKeys+2, " keys"))

	followers[1].Kill()
	gone[1].Freeze()
	proxied.Send("MSET a new b new")
	awaitMetrics(t, first, map[string]float64{"holdfast_reservations": 1})
	for _, node := range append(gone, second) {
		node.Kill()
	}
	dir := filepath.Join(t.TempDir(), "partial")
	rest := "--slots " + slots.SetOf(slots.Range{Last: slots.Count - 1}).Subtract(lost).String()
	mustSay(t, mustFallShort(t, "backup", dir, "--nodes", first.Addr(), "--timeout", "1s"),
		"slots "+lost.String()+" of shard 3: it has no master", rest, standIn.Addr()+" stood in", "whose outcome only shard 3 knows")
	if manifest := manifestIn(t, dir); len(manifest.Missing) != 1 || manifest.Missing[0].Slots != lost || manifest.Parts[1].StandIn != standIn.Addr() {
		t.Fatalf("the manifest is %+v", manifest)
	}
	mustSay(t, mustFallShort(t, "check-file", dir), "is sound", "of shard 3")

	target := harness.Start(t, harness.Options{})
	mustRefuse(t, target, rest, "restore", dir, "--yes")
	mustRefuse(t, target, "has none of those slots", "restore", dir, "--slots", lost.String(), "--exact", "--yes")
	mustSay(t, target.MustCLI("restore", dir, "--slots", rest[len("--slots "):], "--yes"), "stood in")
	mustSay(t, target.Client().Get(t.Context(), "b").Val(), "old")
	mustHoldNumbered(t, target.Client(), func(key string) string {
		if lost.Has(slots.Of([]byte(key))) {
			return ""
		}
		return "old"
	})
	target.MustCLI("restore", whole, "--slots", lost.String(), "--yes")
	mustHoldNumbered(t, target.Client(), func(string) string { return "old" })
}
