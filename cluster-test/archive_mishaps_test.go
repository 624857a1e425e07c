package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

var withDebug = harness.Options{DownAfter: calm, NodeArgs: []string{"--enable-debug-command", "yes"}}

func startStandby(g *harness.Group, dir string, flags ...string) harness.Command {
	follower := g.StartCLI(append([]string{"restore", dir, "--follow", "--yes"}, flags...)...)
	follower.AwaitOutput("msg=following")
	return follower
}

func awaitValue(t *testing.T, p *harness.Process, key, want string) {
	t.Helper()
	harness.Eventually(t, key+" is "+want, func() bool { value, _ := p.Do("GET", key); return value == want })
}

//test:waiting
func TestAStandbyTakesKeysOnlyFromItsArchiveAndIsPromotedOnce(t *testing.T) {
	t.Parallel()
	g, standby := harness.Start(t, withDebug), harness.Start(t, harness.Options{Shards: 2, DownAfter: calm})
	dir, key := t.TempDir(), keyFile(t, storedKey)
	with := func(args ...string) []string { return append(args, key...) }
	g.StartCLI(with("archive", dir)...)
	mustRun(t, g.Client(), "INCR n", "SETRANGE large 20000000 x")
	awaitArchived(t, dir, time.Now(), key...)
	followers := []harness.Command{standby.StartCLI(with("restore", dir, "--follow", "--yes")...), standby.StartCLI(with("restore", dir, "--follow", "--yes")...)}
	harness.Eventually(t, "one of two follows", func() bool { return strings.Contains(followers[0].Output()+followers[1].Output(), "msg=following") })
	for _, part := range [][]string{{"--merge"}, {"--match", "n"}, {"--slots", "0-16383", "--exact"}} {
		mustRefuse(t, standby, "is a standby", append(with("restore", dir, "--yes"), part...)...)
	}
	standby.MustCLI("config", "set", "maxmemory-policy", "allkeys-lru", "maxmemory", "10mb", "--yes")
	mustRefuse(t, standby, "so it would evict keys", with("promote", "--yes")...)
	standby.MustCLI("config", "set", "maxmemory", "0", "--yes")

	// This one has seen a standby, and waits for its key while another promotes the group.
	slowKey := filepath.Join(t.TempDir(), "key")
	if err := syscall.Mkfifo(slowKey, 0o600); err != nil {
		t.Fatal(err)
	}
	late := standby.StartCLI("promote", "--yes", "--key-file", slowKey)
	late.AwaitOutput("Reading ")
	standby.MustCLI(with("promote", "--yes")...)
	mustRun(t, standby.Client(), "INCR n")
	if err := os.WriteFile(slowKey, []byte(storedKey), 0o600); err != nil {
		t.Fatal(err)
	}
	late.AwaitOutput("promoted meanwhile")
	if n, err := standby.Client().Incr(t.Context(), "n").Result(); n != 3 {
		t.Error("the counter is ", n, err)
	}
	for _, follower := range followers {
		if follower.AwaitOrKill(time.Minute); !follower.State().Success() {
			t.Error(follower.Output())
		}
	}
}

//test:waiting
func TestAClockThatIsSetBackChangesNoPastAndCostsAStandbyNoWrite(t *testing.T) {
	t.Parallel()
	g, standby, dir := harness.Start(t, withDebug), harness.Start(t, withDebug), t.TempDir()
	archiver, client := g.StartCLI("archive", dir), g.Master(1).Client()
	awaitGap := func(count int) {
		awaitListing(t, "a snapshot after the gap", dir, func(l archiveListing) bool { return len(l.Gaps) == count && len(l.Snapshots) > count })
	}
	archiver.AwaitOutput("took a snapshot")
	startStandby(standby, dir)
	mustRun(t, client, "SET k good")
	good := mark()
	mustRun(t, client, "SET k bad")
	awaitArchived(t, dir, time.Now())

	mustRun(t, client, "DEBUG ADVANCE-CLOCK -120000", "SET behind 1")
	awaitGap(1)
	mustRun(t, client, "DEBUG ADVANCE-CLOCK 240000", "SET ahead 1")
	awaitValue(t, standby.Master(1), "ahead", "1")
	mustRun(t, client, "DEBUG ADVANCE-CLOCK -120000", "SET right 1")
	awaitValue(t, standby.Master(1), "right", "1")
	standby.MustCLI("promote", "--yes")
	mustHave(t, contentsOfGroup(t, g), standby, "the clock's jumps")

	standby.MustCLI("restore", dir, "--at", good, "--match", "*", "--exact", "--yes")
	if got := standby.Client().MGet(t.Context(), "k", "behind").Val(); fmt.Sprint(got) != "[good <nil>]" {
		t.Error("the past is now ", got)
	}
}

//test:waiting
func TestAStandbysShardThatComesBackFromAnOldSnapshotIsCopiedAfresh(t *testing.T) {
	t.Parallel()
	standby := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm, NodeArgs: []string{"--appendonly", "no", "--save", "3600 1000000"}})
	g, dir := harness.Start(t, withDebug), t.TempDir()
	g.StartCLI("archive", dir).AwaitOutput("took a snapshot")
	startStandby(standby, dir)
	key, master := keyIn(standby.Shard(1)), standby.Master(1)
	mustRun(t, master.Client(), "SAVE")
	for n := 1; n <= 3; n++ {
		mustRun(t, g.Client(), "INCR "+key)
		awaitValue(t, master, key, fmt.Sprint(n))
	}
	master.Kill()
	master.Start()
	mustRun(t, g.Client(), "INCR "+key)
	awaitValue(t, master, key, "4")
}

//test:waiting
func TestAPromotionSaysWhatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm, NodeArgs: []string{"--cluster-require-full-coverage", "no"}})
	standby, dir := harness.Start(t, withDebug), t.TempDir()
	g.StartCLI("archive", dir)
	source, target, key := g.Master(1).Client(), g.Master(2).Client(), keyIn(g.Shard(1))
	mustRun(t, source, "SET "+key+" old")
	awaitArchived(t, dir, time.Now())
	startStandby(standby, dir)

	slot := source.ClusterKeySlot(t.Context(), key).Val()
	mustRun(t, target, fmt.Sprint("CLUSTER SETSLOT ", slot, " IMPORTING ", idOf(t, g.Master(1))))
	mustRun(t, source, fmt.Sprint("CLUSTER SETSLOT ", slot, " MIGRATING ", idOf(t, g.Master(2))))
	awaitArchived(t, dir, time.Now())
	written := time.Now()
	mustRun(t, source, "SET "+key+" new")
	mustRun(t, target, "SET "+keyIn(g.Shard(2))+" later")
	awaitValue(t, standby.Master(1), keyIn(g.Shard(2)), "later")
	output, _ := standby.CLI("promote", "--yes", filepath.Join(dir, "elsewhere"))
	if claimed, err := time.Parse(time.RFC3339Nano, stampPattern.FindString(output)); err != nil || claimed.After(written) {
		t.Errorf("an open slot stands still since before %v, and yet:\n%s", written, output)
	}

	mustRun(t, source, fmt.Sprint("CLUSTER SETSLOT ", slot, " STABLE"))
	mustRun(t, target, fmt.Sprint("CLUSTER SETSLOT ", slot, " STABLE"))
	awaitValue(t, standby.Master(1), key, "new")
	g.Master(2).Kill()
	harness.Eventually(t, "a restore's plan tells of the later writes", func() bool {
		mustRun(t, source, "INCR {"+key+"}n")
		output, _ := g.CLI("restore", dir, "--slots", "0-8191", "--dry-run")
		reached, _ := time.Parse(time.RFC3339Nano, stampPattern.FindString(output))
		return reached.Sub(awaitArchived(t, dir, written).Restorable[0].To) > 4*time.Second
	})
	mustRefuse(t, standby, "has writes of shard 1 up to", "promote", "--yes")
	standby.MustCLI("promote", "--yes", "--accept-data-loss")
	standby.MustCLI("restore", dir, "--slots", "0-8191", "--yes")
	mustRun(t, standby.Client(), "RENAME {"+key+"}n n")
}

//test:waiting
func TestALossThatCostTheArchiveNothingTakesNoRestoreBack(t *testing.T) {
	t.Parallel()
	g, dir := harness.Start(t, harness.Options{Replicas: 1, NodeArgs: []string{"--commit-mode", "async"}}), t.TempDir()
	archiver, master := g.StartCLI("archive", dir), g.Master(1)
	awaitArchived(t, dir, time.Now())
	g.MustCLI("config", "set", "archive-backlog-size", "0", "--yes")
	mustRun(t, master.Client(), "SET k recent")
	archiver.AwaitOutput("archive-backlog-size is above 0")
	g.MustCLI("config", "set", "archive-backlog-size", "1gb", "--yes")
	awaitArchived(t, dir, time.Now())

	shard := g.Shard(1)
	master.Kill()
	master = g.AwaitFailover(shard)
	awaitArchived(t, dir, time.Now())
	if len(g.Status().Group.OpenLosses()) == 0 {
		t.Fatal("no loss is recorded")
	}
	g.MustCLI("restore", dir, "--slots", "0-16383", "--exact", "--yes")
	if got, err := master.Do("GET", "k"); got != "recent" {
		t.Error(got, err)
	}
}

//test:waiting
func TestAnArchiverMakesUpForObjectsThatGoAfterItHasReadThemBack(t *testing.T) {
	t.Parallel()
	g, dir := harness.Start(t, withDebug), t.TempDir()
	mustRun(t, g.Client(), "SET k 1")
	want := contentsOfGroup(t, g)
	g.StartCLI("archive", dir, "--keep", "4s")
	for _, doomed := range [][]string{{"snapshots"}, {"archive.json", "log", "catalog", "snapshots", "shared"}, nil} {
		since := time.Now()
		awaitListing(t, "a verified restore point", dir, func(l archiveListing) bool {
			_, err := g.CLI("restore", dir, "--merge", "--dry-run")
			return l.Verified.After(since) && err == nil
		})
		for _, name := range doomed {
			// The archiver may be adding to a folder, so that goes in one step.
			if err := os.Rename(filepath.Join(dir, name), filepath.Join(t.TempDir(), name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	g.MustCLI("restore", dir, "--match", "*", "--exact", "--yes")
	mustHave(t, want, g, "the loss of every object")
}
