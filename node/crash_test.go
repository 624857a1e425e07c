package node_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A crashTest records what a power cut would leave at each file operation of a node, and
// later starts a node from each of those.
type crashTest struct {
	*process
	// promised is how far the counters must at least have come after a crash.
	promised atomic.Int64
	// crashes is guarded by the disk's lock, and holds each image once.
	crashes map[string]crash
}

type crash struct {
	before   string
	files    image
	promised int64
}

func startCrashTest(t *testing.T, args ...string) *crashTest {
	c := &crashTest{process: newProcess(t), crashes: map[string]crash{}}
	d := newTestDisk(t, c.dir)
	d.intercept(func(operation, path string) error {
		if operation == "sync" {
			time.Sleep(5 * time.Millisecond) // A reply that left too early has time to arrive.
		}
		for _, files := range d.wrecks(c.dir) {
			c.crashes[fmt.Sprint(files)] = crash{operation + " " + filepath.Base(path), files, c.promised.Load()}
		}
		return nil
	})
	c.fs = d
	c.start(args...)
	return c
}

// count adds one to a counter in each of two databases, in one transaction.
func (c *crashTest) count() int64 {
	c.t.Helper()
	conn := c.connect()
	defer conn.Close()
	conn.send("MULTI\r\nINCR a\r\nSELECT 1\r\nINCR b\r\nEXEC")
	for range 4 {
		conn.read()
	}
	reply := conn.read()
	if len(reply.Elements) != 3 {
		c.t.Fatal(reply)
	}
	n, _ := strconv.ParseInt(reply.Elements[0].Text, 10, 64)
	return n
}

func (c *crashTest) restartFromEachCrash(t *testing.T, args ...string) {
	c.mustStop()
	// The last operation, and the state after it, are reached by one more.
	_ = c.fs.Remove(filepath.Join(c.dir, "the end"))
	t.Logf("%d distinct crashes", len(c.crashes))
	for _, crash := range c.crashes {
		t.Run(crash.before, func(t *testing.T) {
			t.Parallel()
			p := newProcess(t)
			crash.files.writeTo(t, p.dir)
			p.fs = newTestDisk(t, p.dir)
			p.start(args...)
			conn := p.connect()
			conn.send("GET a\r\nSELECT 1\r\nGET b")
			a, _, b := conn.read(), conn.read(), conn.read()
			if n, _ := strconv.ParseInt(a.Text, 10, 64); n < crash.promised || a.Text != b.Text {
				t.Fatalf("the counters are %v and %v, and %d was promised\n%.2000q", a, b, crash.promised, crash.files)
			}
			conn.expect("INCR b", ":")
		})
	}
}

func TestPowerCutAtAnyPointOfAnAppendOrARewriteLosesNoAcknowledgedWrite(t *testing.T) {
	always := []string{"--appendonly", "yes", "--appendfsync", "always"}
	c := startCrashTest(t, always...)
	for range 2 {
		c.promised.Store(c.count())
		c.promised.Store(c.count())
		c.expect("BGREWRITEAOF", "+Background")
		for range 3 {
			c.promised.Store(c.count())
		}
		c.awaitInfo("aof_rewrite_in_progress", "0")
	}
	c.mustStop()
	c.start(always...)
	c.promised.Store(c.count())
	c.restartFromEachCrash(t, always...)
}

func TestPowerCutWhileWritesOfAnySizeOverwritePaddingLosesNoAcknowledgedWrite(t *testing.T) {
	always := []string{"--appendonly", "yes", "--appendfsync", "always"}
	c := startCrashTest(t, always...)
	// These span sectors, make the padding grow, and do not fit in it.
	for _, size := range []int{1, 1500, 50_000, 100_000, 1500} {
		ballast := strings.Repeat("v", size)
		conn := c.connect()
		if _, err := fmt.Fprintf(conn, "*3\r\n$3\r\nSET\r\n$7\r\nballast\r\n$%d\r\n%s\r\n", size, ballast); err != nil || conn.read().Text != "OK" {
			t.Fatal("the ballast was not stored", err)
		}
		c.promised.Store(c.count())
	}
	if !strings.Contains(c.aofText(), "#@") {
		t.Fatal("no write went into padding")
	}
	c.restartFromEachCrash(t, always...)
}

func TestPowerCutWithEverysecLosesNothingThatWaitaofConfirmed(t *testing.T) {
	c := startCrashTest(t, appendOnly...)
	c.count()
	c.expect("BGREWRITEAOF", "+Background")
	n := c.count()
	conn := c.connect()
	conn.expect("SET other 1", "+OK")
	conn.expect("WAITAOF 1 0 0", "[:1, :0]")
	c.promised.Store(n)
	c.count()
	c.restartFromEachCrash(t, "--appendonly", "yes")
}

func TestReplicaGoesOnInTheRightDatabaseAfterAnyPowerCut(t *testing.T) {
	master := startNode(t)
	writer := master.connect()
	writer.expect("SELECT 5", "+OK")
	args := []string{"--appendonly", "yes", "--appendfsync", "everysec", "--replicaof", master.words()}
	c := startCrashTest(t, args...)
	c.awaitLogOf(master)
	for n := range 2 {
		writer.expect("INCR k", fmt.Sprint(":", n+1))
		c.awaitLogOf(master)
		c.await("BGREWRITEAOF", "+Background")
		c.awaitInfo("aof_rewrite_in_progress", "0")
	}
	c.mustStop()
	writer.expect("INCR k", ":3")
	for _, crash := range c.crashes {
		t.Run(crash.before, func(t *testing.T) {
			p := newProcess(t)
			crash.files.writeTo(t, p.dir)
			p.fs = newTestDisk(t, p.dir)
			p.start(args...)
			p.awaitDataOf(master)
		})
	}
}

func TestPowerCutAtAnyPointOfASaveLeavesAWholeSnapshot(t *testing.T) {
	c := startCrashTest(t)
	for range 2 {
		n := c.count()
		c.expect("SAVE", "+OK")
		c.promised.Store(n)
	}
	c.restartFromEachCrash(t)
}

func TestPowerCutWhileTheFileIsSwitchedOnFallsBackOnTheSnapshot(t *testing.T) {
	c := startCrashTest(t, "--appendfsync", "always")
	n := c.count()
	c.expect("SAVE", "+OK")
	c.promised.Store(n)
	c.expect("CONFIG SET appendonly yes", "+OK")
	c.count()
	c.awaitInfo("aof_rewrite_in_progress", "0")
	c.promised.Store(c.count())
	c.restartFromEachCrash(t, "--appendonly", "yes")
}
