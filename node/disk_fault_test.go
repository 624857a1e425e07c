package node_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// appendOnly does not make each reply wait for the disk.
var appendOnly = []string{"--appendonly", "yes", "--appendfsync", "everysec"}

// expectDataSurvivesARestart compares what a node has with what its files give.
func (p *process) expectDataSurvivesARestart(args ...string) {
	p.t.Helper()
	digest := p.do("DEBUG DIGEST").String()
	p.mustStop()
	p.start(args...)
	p.expect("DEBUG DIGEST", digest)
}

func TestFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	// The write that meets the full disk has run. With always it may not be acknowledged.
	for policy, reply := range map[string]string{"everysec": "+OK", "always": "-closed"} {
		t.Run(policy, func(t *testing.T) {
			p, d := startOnTestDisk(t, "--appendonly", "yes", "--appendfsync", policy)
			p.expect("SET before 1", "+OK")
			mend := d.fail("write", "", syscall.ENOSPC)
			p.expect("SET during "+strings.Repeat("x", 60_000), reply)
			p.await("SET refused 1", "-MISCONF Errors writing to the AOF file: no space left on device")
			p.expect("GET before", `"1"`)
			p.expectInfo("aof_last_write_status", "err")
			p.expect("SHUTDOWN", "-ERR Errors trying to SHUTDOWN")
			mend()
			p.await("SET after 1", "+OK")
			p.expectDataSurvivesARestart(appendOnly...)
		})
	}
}

func TestFailedSyncIsNeverTriedAgainOnTheSameFile(t *testing.T) {
	p, d := startOnTestDisk(t, "--appendonly", "yes", "--appendfsync", "always")
	// This waits out the sync of the node's start, which could otherwise meet the fault first.
	p.expect("SET k 0", "+OK")
	mend := d.fail("sync", "", syscall.EIO)
	p.expect("SET k 1", "-closed")
	p.await("SET k 2", "-MISCONF")
	mend()
	d.fail("sync", ".1.incr", syscall.EIO)
	p.await("SET k 3", "+OK")
	p.expectDataSurvivesARestart(appendOnly...)
}

func TestFailedRewriteLeavesTheFileInUse(t *testing.T) {
	for _, fault := range [][2]string{
		{"write", "base"}, {"sync", "base"}, {"rename", "base"}, {"open", ".2.incr"}, {"write", "manifest"}, {"rename", "manifest"}, {"syncdir", "appendonlydir"},
	} {
		t.Run(fault[0]+" "+fault[1], func(t *testing.T) {
			p, d := startOnTestDisk(t, "--appendonly", "yes", "--appendfsync", "always")
			p.expect("INCR k", ":1")
			mend := d.fail(fault[0], fault[1], syscall.ENOSPC)
			p.expect("BGREWRITEAOF", "+Background")
			p.awaitInfo("aof_last_bgrewrite_status", "err")
			p.expectAboveZero("aof_rewrites_consecutive_failures")
			p.expect("INCR k", ":2")
			mend()
			p.expectDataSurvivesARestart(appendOnly...)
		})
	}
}

func TestRewriteThatCannotReadItsDirectoryLeavesTheFileInUse(t *testing.T) {
	p := startNode(t, appendOnly...)
	p.expect("INCR k", ":1")
	// A link to itself fails every read, as a lack of file descriptors would.
	manifest := filepath.Join(p.dir, "appendonlydir", "appendonly.aof.manifest")
	if err := errors.Join(os.Remove(manifest), os.Symlink(manifest, manifest)); err != nil {
		t.Fatal(err)
	}
	p.expect("BGREWRITEAOF", "+Background")
	p.awaitInfo("aof_rewrite_in_progress", "0")
	if !strings.Contains(p.log(), "appendonly.aof.2.base.rdb") {
		t.Fatal("the rewrite took the names of the files in use")
	}
	p.expect("INCR k", ":2")
	p.expectDataSurvivesARestart(appendOnly...)
}

func TestManifestThatMayNotLastEndsTheIncrement(t *testing.T) {
	p, d := startOnTestDisk(t, appendOnly...)
	renamed := false
	d.intercept(func(operation, path string) error {
		if renamed = renamed || operation == "rename" && strings.HasSuffix(path, ".manifest"); renamed && operation == "syncdir" {
			return syscall.EIO
		}
		return nil
	})
	p.expect("BGREWRITEAOF", "+Background")
	p.await("INCR k", "-MISCONF")
	d.intercept(nil)
	p.await("INCR k", ":")
	p.expectDataSurvivesARestart(appendOnly...)
}

func TestFailedSaveKeepsTheOldSnapshotAndRefusesWrites(t *testing.T) {
	p, d := startOnTestDisk(t, "--save", "3600 1", "--appendonly", "no")
	p.expect("SET k old", "+OK")
	p.expect("SAVE", "+OK")
	p.expect("SET k new", "+OK")
	mend := d.fail("write", "dump.rdb", syscall.ENOSPC)
	p.expect("BGSAVE", "+Background saving started")
	p.await("SET other 1", "-MISCONF Redis is configured to save RDB snapshots")
	p.expectInfo("rdb_last_bgsave_status", "err")
	p.expectAboveZero("rdb_saves_consecutive_failures")
	p.expect("CONFIG SET stop-writes-on-bgsave-error no", "+OK")
	p.expect("SET other 1", "+OK")
	p.expect("SHUTDOWN NOSAVE", "-closed")
	p.mustStop()
	mend()
	p.start()
	p.expect("GET k", `"old"`)
}

func TestMasterWithAFullDiskHandsOverToAReplicaWhoseDiskWorks(t *testing.T) {
	g := startGroup(t, calm, "--appendonly", "yes", "--appendfsync", "everysec", "--cluster-enabled", "yes")
	var nodes []*process
	var mends []func()
	for range 2 {
		p, d := startOnTestDisk(t, g.args...)
		p.awaitInfo("holdfast_role", "spare")
		nodes, mends = append(nodes, p), append(mends, func() { d.intercept(nil) })
	}
	master, replica := nodes[0], nodes[1]
	g.create(nodes)
	replica.awaitInfo("aof_rewrite_in_progress", "0")
	diskError := func(p *process) string {
		return ask(g, control.Status, message.StatusRequest{Group: topology.DefaultGroup}).Reports[p.id()].DiskError
	}

	// While both disks are full, nothing would be gained.
	for _, p := range []*process{replica, master} {
		p.fs.(*testDisk).fail("write", "", syscall.ENOSPC)
		master.expect("SET k "+strings.Repeat("x", 60_000), "+OK")
		wait.Until(t, "status shows the cause", func() bool { return strings.Contains(diskError(p), "no space left") })
	}
	master.expect("SET k refused", "-MISCONF")

	mends[1]()
	replica.await("APPEND k y", ":60001")
	master.await("SET k v", "-MOVED")
	mends[0]()
	wait.Until(t, "the old master's disk recovers", func() bool { return diskError(master) == "" })
}

func TestReplicaWithAppendfsyncAlwaysAcknowledgesOnlyWhatIsOnDisk(t *testing.T) {
	g := startGroup(t, calm, "--appendonly", "yes", "--appendfsync", "always")
	master := g.addNode()
	replica, d := startOnTestDisk(t, g.args...)
	replica.awaitInfo("holdfast_role", "spare")
	g.create([]*process{master, replica})
	mend := d.fail("write", "incr", syscall.ENOSPC)
	c := hold(master, "SET k "+strings.Repeat("x", 60_000))
	replica.await("STRLEN k", ":60000")
	if acked := master.info("slave0"); strings.Contains(acked, "offset="+replica.info("master_repl_offset")) {
		t.Fatalf("the replica acknowledged what it could not write: %s", acked)
	}
	mend()
	c.expect("", "+OK")
}

func TestFileSwitchedOnWhileItIsBeingClosedIsNotTakenAsComplete(t *testing.T) {
	p, d := startOnTestDisk(t, "--appendonly", "yes", "--appendfsync", "no")
	p.awaitInfo("aof_rewrite_in_progress", "0")
	p.expect("SET before 1", "+OK")
	closing, proceed := make(chan struct{}), make(chan struct{})
	holdUp := sync.OnceFunc(func() {
		close(closing)
		<-proceed
	})
	d.intercept(func(operation, _ string) error {
		if operation == "sync" {
			holdUp()
		}
		return nil
	})
	p.expect("CONFIG SET appendonly no", "+OK")
	<-closing
	p.expect("CONFIG SET appendonly yes", "+OK")
	rewriting := p.info("aof_rewrite_in_progress")
	close(proceed)
	if rewriting != "1" {
		t.Fatal("INFO shows no rewrite, though the files are about to be given up")
	}
	p.expect("SET after 1", "+OK")
	p.expectDataSurvivesARestart(appendOnly...)
}
