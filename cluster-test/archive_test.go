package clustertest

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// An archiveListing is the output of archive list --json.
type archiveListing struct {
	Restorable []struct{ From, To time.Time }
	Verified   time.Time
	Flushes    []struct {
		At     time.Time
		What   string
		Shards []int
	}
	Gaps []struct {
		After        time.Time
		Shard        int
		Slots, Cause string
	}
	Snapshots []struct {
		At    time.Time
		Shard int
	}
}

// awaitListing returns the first listing of an archive that satisfies a condition.
func awaitListing(t *testing.T, what, address string, holds func(archiveListing) bool, flags ...string) (listing archiveListing) {
	t.Helper()
	harness.Eventually(t, what, func() bool {
		time.Sleep(100 * time.Millisecond) // Each look is a process.
		listing = archiveListing{}
		output, _ := exec.Command(harness.Binary("holdfast"), append([]string{"archive", "list", address, "--json"}, flags...)...).Output()
		return json.Unmarshal(output, &listing) == nil && holds(listing)
	})
	return listing
}

func awaitArchived(t *testing.T, address string, moment time.Time, flags ...string) archiveListing {
	t.Helper()
	return awaitListing(t, "the archive reaches "+moment.Format(time.RFC3339Nano), address, func(l archiveListing) bool {
		return len(l.Restorable) > 0 && l.Restorable[len(l.Restorable)-1].To.After(moment)
	}, flags...)
}

// stopArchiver returns once the archive has all that was written.
func stopArchiver(t *testing.T, archiver harness.Command) {
	t.Helper()
	archiver.Terminate()
	if archiver.AwaitOrKill(time.Minute); !archiver.State().Success() {
		t.Fatal("the archiver did not end well")
	}
}

// mark returns a time that is after every write so far, and before every later one.
func mark() string {
	now := time.Now()
	time.Sleep(2 * stampSpacing)
	return now.Format(time.RFC3339Nano)
}

func filesIn(t *testing.T, dir string) (paths []string) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		} else if path != dir && errors.Is(err, fs.ErrNotExist) {
			return nil // An archiver has deleted the folder meanwhile.
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

//test:waiting
func TestEveryTypeOfValueComesBackFromASnapshotFromTheLogAndThroughAStandby(t *testing.T) {
	t.Parallel()
	options := harness.Options{DownAfter: calm, NodeArgs: []string{"--enable-debug-command", "yes"}}
	g, standby, dir := harness.Start(t, options), harness.Start(t, options), t.TempDir()
	archiver := g.StartCLI("archive", dir)
	awaitArchived(t, dir, time.Now())
	standby.StartCLI("restore", dir, "--follow", "--yes").AwaitOutput("msg=following")
	source := clientOf(t, g.Master(1))
	specimens := createSpecimens(source)
	inTheLog := mark()
	stopArchiver(t, archiver)
	archiver = g.StartCLI("archive", dir, "--snapshot-every", "1s")
	archiver.AwaitOutput("took a snapshot")
	stopArchiver(t, archiver)
	archiver = g.StartCLI("archive", dir)
	inASnapshot := mark()
	for _, s := range specimens {
		source.run(s.key, s.changes...)
	}
	standby.MustCLI("promote", "--yes")
	target, want := clientOf(t, standby.Master(1)), source.text("", "DEBUG DIGEST")
	if got := target.text("", "DEBUG DIGEST"); got != want {
		t.Error("the standby differs")
	}
	stopArchiver(t, archiver)

	restore := func(flags ...string) {
		target.run("", "FLUSHALL")
		standby.MustCLI(append([]string{"restore", dir, "--yes"}, flags...)...)
	}
	restore("--at", inASnapshot)
	target.mustHoldAll(specimens, "a restore from a snapshot")
	// As on a replica, a log does not say to the millisecond when a consumer was seen.
	for i := range specimens {
		specimens[i].large = true
		for j, text := range specimens[i].contents {
			specimens[i].contents[j] = consumerTimes.ReplaceAllString(text, "")
		}
	}
	restore("--at", inTheLog)
	target.mustHoldAll(specimens, "a restore from the log")
	if restore(); target.text("", "DEBUG DIGEST") != want {
		t.Error("the changes do not replay on the snapshot")
	}
}

const (
	storedArchive = "testdata/archive-1.zip"
	storedKey     = "a key that only this test knows"
)

var storeArchive = flag.Bool("store-archive", false, "write "+storedArchive+" anew, which is for a new format only")

// tellStory writes what mustEndAsTheStory expects. It returns a time at which the first library is there, and no key is gone.
func tellStory(t *testing.T, g *harness.Group, archived func()) (middle string) {
	client := g.Master(1).Client()
	mustRun(t, client, "SET untouched 1", "SET renamed 2", "SET swapped 3", "MOVE swapped 1", "SET flushed 4", "MOVE flushed 3", "SET rolled-back old")
	g.MustCLI("config", "set", "maxmemory-policy", "volatile-ttl", "min-replicas-to-write", "0", "--yes")
	if err := client.FunctionLoad(t.Context(), greeter).Err(); err != nil {
		t.Fatal(err)
	}
	archived()
	mustRun(t, client, "ACL SETUSER app on >app-password ~* +@all", "SET extended 5 PX 500", "INCR extended", "PERSIST extended", "SET lapsed 1 PX 1", "SET timed 1 PXAT "+farOff)
	archived()
	middle = mark()
	mustRun(t, client, "RENAME renamed new-name", "SWAPDB 1 2", "SET rolled-back new", "FUNCTION DELETE greeter")
	third := redis.NewClient(&redis.Options{Addr: client.Options().Addr, DB: 3})
	defer third.Close()
	mustRun(t, third, "FLUSHDB")
	return middle
}

func mustEndAsTheStory(t *testing.T, g *harness.Group) {
	t.Helper()
	c := clientOf(t, g.Proxies[0])
	c.Expect("AUTH app app-password", "+OK")
	var got []string
	for _, db := range []string{"0", "1", "2", "3"} {
		c.run("", "SELECT "+db)
		for _, key := range c.run("", "KEYS *")[0].Elements {
			got = append(got, fmt.Sprint(db, " ", key.Text, " ", c.text(key.Text, "GET $"), " ", c.text(key.Text, "PEXPIRETIME $")))
		}
	}
	want := []string{"0 extended 6 -1", "0 new-name 2 -1", "0 rolled-back new -1", "0 timed 1 " + farOff, "0 untouched 1 -1", "2 swapped 3 -1"}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the keys are %q, want %q", got, want)
	}
	if libraries := c.run("", "FUNCTION LIST")[0].Elements; len(libraries) != 0 {
		t.Error("a deleted library is there")
	}
	if got := g.MustCLI("config", "get", "maxmemory-policy"); !strings.Contains(got, "volatile-ttl") {
		t.Error(got)
	}
	if got := g.MustCLI("config", "get", "archive-backlog-size"); !strings.Contains(got, `"0"`) {
		t.Error(got)
	}
}

func startStoryTarget(t *testing.T) *harness.Group {
	return harness.Start(t, harness.Options{Shards: 2, Proxies: 1, DownAfter: calm, NodeArgs: []string{"--cluster-databases", "4"}})
}

func keyFile(t *testing.T, key string) []string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte("\ufeff"+key+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{"--key-file", path}
}

//test:waiting
func TestAnEncryptedArchiveOfOneShardBringsAllToAClusterAndNamesEachDamagedObject(t *testing.T) {
	t.Parallel()
	g, target, standby := harness.Start(t, harness.Options{DownAfter: calm}), startStoryTarget(t), startStoryTarget(t)
	dir, key := t.TempDir(), keyFile(t, storedKey)
	with := func(args ...string) []string { return slices.Concat(args, key) }
	var archiver harness.Command
	middle := tellStory(t, g, func() {
		if archiver.Process != nil {
			awaitArchived(t, dir, time.Now(), key...)
			// A standby runs only functions that cannot write.
			harness.Eventually(t, "the standby has the library", func() bool {
				return len(standby.Master(1).Client().FunctionList(t.Context(), redis.FunctionListQuery{}).Val()) == 1
			})
			return
		}
		archiver = g.StartCLI(with("archive", dir)...)
		awaitArchived(t, dir, time.Now(), key...)
		standby.StartCLI(with("restore", dir, "--follow", "--yes")...).AwaitOutput("msg=following")
	})
	standby.MustCLI(with("promote", "--yes")...)
	mustEndAsTheStory(t, standby)
	stopArchiver(t, archiver)
	if *storeArchive {
		zipUp(t, dir)
	}
	mustRefuse(t, target, "is encrypted", "restore", dir, "--yes")
	mustRefuse(t, target, "the key does not open", append([]string{"restore", dir, "--yes"}, keyFile(t, "another key, of some length")...)...)
	mustRefuse(t, target, "archive of another group", with("archive", dir)...)
	mustRefuse(t, target, "The first time after that", with("restore", dir, "--at", "2020-01-01T00:00:00+01:00", "--yes")...)
	damageEach(t, target, dir, key)

	target.MustCLI(with("restore", dir, "--yes")...)
	mustEndAsTheStory(t, target)
	target.MustCLI(with("restore", dir, "--at", middle, "--match", "rolled-*", "--yes")...)
	if client := target.Client(); client.Get(t.Context(), "rolled-back").Val() != "old" || client.Exists(t.Context(), "renamed").Val() != 0 {
		t.Error("the part is not all that went back")
	}
	target.MustCLI(with("restore", dir, "--at", middle, "--merge", "--yes")...)
	awaitGreeter(t, target.Client())
}

// damageEach has each object in turn changed, cut short, deleted or replaced by another.
func damageEach(t *testing.T, target *harness.Group, dir string, key []string) {
	paths, refused := filesIn(t, dir), 0
	for i, path := range paths {
		content, _ := os.ReadFile(path)
		if bytes.Contains(content, []byte("untouched")) || bytes.Contains(content, []byte("volatile-ttl")) {
			t.Error(path, " is in the clear")
		}
		other, _ := os.ReadFile(paths[(i+1)%len(paths)])
		changed := slices.Clone(content)
		changed[len(changed)*2/3] ^= 1
		err := os.WriteFile(path, [][]byte{changed, content[:len(content)-3], other}[i%3], 0o600)
		if strings.Contains(path, "/snapshots/") || strings.Contains(path, "/shared/") && i%2 == 0 {
			err = os.Remove(path)
		}
		if err != nil {
			t.Fatal(err)
		}
		output, err := exec.Command(harness.Binary("holdfast"), append([]string{"archive", "verify", dir}, key...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), path) {
			t.Errorf("verify does not name %s: %v\n%s", path, err, output)
		}
		// A restore needs no old catalog, and no old users.
		if output, err := target.CLI(append([]string{"restore", dir, "--dry-run"}, key...)...); err != nil {
			if refused++; !strings.Contains(output, path) || !strings.Contains(output, "nothing was changed") {
				t.Errorf("restore does not name %s:\n%s", path, output)
			}
		} else if strings.Contains(path, "/snapshots/") {
			t.Errorf("restore does without %s", path)
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if refused < len(paths)/2 {
		t.Errorf("restore noticed %d of %d objects", refused, len(paths))
	}
}

func zipUp(t *testing.T, dir string) {
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	if err := w.AddFS(os.DirFS(dir)); err != nil || w.Close() != nil || os.WriteFile(storedArchive, zipped.Bytes(), 0o644) != nil {
		t.Fatal("cannot store the archive: ", err)
	}
}

//test:waiting
func TestAnArchiveOfFormat1Restores(t *testing.T) {
	t.Parallel()
	stored, err := zip.OpenReader(storedArchive)
	if err != nil {
		t.Fatal(err)
	}
	defer stored.Close()
	dir, target := t.TempDir(), startStoryTarget(t)
	if err := os.CopyFS(dir, stored); err != nil {
		t.Fatal(err)
	}
	target.MustCLI(append([]string{"restore", dir, "--yes"}, keyFile(t, storedKey)...)...)
	mustEndAsTheStory(t, target)
}

//test:waiting
func TestAFrozenArchiverHoldsNoWriterUpAndLeavesAGapThatItLists(t *testing.T) {
	t.Parallel()
	g, standby, dir := harness.Start(t, harness.Options{Shards: 2, DownAfter: calm}), harness.Start(t, harness.Options{DownAfter: calm}), t.TempDir()
	g.MustCLI("config", "set", "archive-backlog-size", "1mb", "repl-backlog-size", "1mb", "--yes")
	archiver := g.StartCLI("archive", dir)
	awaitArchived(t, dir, time.Now())
	follower := standby.StartCLI("restore", dir, "--follow", "--yes")
	follower.AwaitOutput("msg=following")

	archiver.Freeze()
	busy, quiet, megabyte := keyIn(g.Shard(1)), keyIn(g.Shard(2)), strings.Repeat("x", 1<<20)
	mustRun(t, g.Client(), "INCR "+quiet)
	var inTheGap string
	for n := range 100 {
		if mustRun(t, g.Master(1).Client(), fmt.Sprint("SET ", busy, " ", megabyte, n)); n == 90 {
			inTheGap = mark()
		}
	}
	archiver.Resume()
	mustRun(t, g.Client(), "INCR "+quiet)
	listing := awaitArchived(t, dir, time.Now())
	if len(listing.Restorable) != 2 || len(listing.Gaps) != 1 || listing.Gaps[0].Slots != "0-8191" || !strings.Contains(listing.Gaps[0].Cause, "no longer had the log") {
		t.Errorf("the listing is %+v", listing)
	}
	want := contentsOfGroup(t, g)
	harness.Eventually(t, "the standby copies the one shard", func() bool { return strings.Contains(follower.Output(), "msg=copying slots=8192") })
	standby.MustCLI("promote", "--yes")
	mustHave(t, want, standby, "a gap")

	mustRefuse(t, standby, "it lacks slots 0-8191", "restore", dir, "--at", inTheGap, "--merge", "--yes")
	standby.MustCLI("restore", dir, "--at", inTheGap, "--slots", "8192-16383", "--yes")
	mustCount(t, standby.Master(1), quiet, 1)
}

//test:waiting
func TestAnArchiveForgetsOnlyWhatIsTooOldAndGoesOnPastDamage(t *testing.T) {
	t.Parallel()
	const keep = 2 * time.Second
	g, dir := harness.Start(t, harness.Options{DownAfter: calm}), t.TempDir()
	start := func() harness.Command {
		return g.StartCLI("archive", dir, "--keep", keep.String(), "--snapshot-every", "1s")
	}
	archiver, client := start(), g.Master(1).Client()
	first := awaitArchived(t, dir, time.Now()).Restorable[0].From
	isSnapshot := func(path string) bool { return strings.Contains(path, "/snapshots/") }
	firstFiles := slices.DeleteFunc(filesIn(t, dir), func(path string) bool { return !strings.Contains(path, "/log/") && !isSnapshot(path) })
	// Each listing is read after asked, so the first moment could still be restored at offered.
	var asked, offered time.Time
	awaitListing(t, "the first objects are deleted", dir, func(l archiveListing) bool {
		mustRun(t, client, "INCR counter")
		if len(l.Restorable) > 0 && l.Restorable[0].From.Equal(first) {
			offered = asked
		}
		left := slices.DeleteFunc(filesIn(t, dir), func(path string) bool { return !slices.Contains(firstFiles, path) })
		if asked = time.Now(); !slices.ContainsFunc(left, isSnapshot) && asked.Sub(offered) < keep/4 {
			t.Fatalf("a restore that was under way had only %v to finish", asked.Sub(offered))
		}
		return len(left) == 0
	})
	listing := awaitArchived(t, dir, time.Now())
	if window := listing.Restorable[0]; len(listing.Restorable) != 1 || !window.From.After(first) || window.To.Sub(window.From) < keep {
		t.Errorf("the listing is %+v", listing)
	}

	archiver.AwaitOrKill(0)
	entries := filesIn(t, filepath.Join(dir, "log"))
	if err := os.Truncate(entries[len(entries)-1], 10); err != nil {
		t.Fatal(err)
	}
	mustRun(t, client, "INCR counter")
	want, archiver := contentsOfGroup(t, g), start()
	awaitArchived(t, dir, time.Now())
	stopArchiver(t, archiver)
	if output, err := exec.Command(harness.Binary("holdfast"), "archive", "verify", dir).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	mustRun(t, client, "FLUSHALL")
	g.MustCLI("restore", dir, "--yes")
	mustHave(t, want, g, "damage")
}
