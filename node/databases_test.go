package node_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

var fourDatabases = []string{"--cluster-databases", "4"}

// in returns a connection that has selected a database.
func (p *process) in(db int) *client {
	p.t.Helper()
	c := p.connect()
	c.expect(fmt.Sprint("SELECT ", db), "+OK")
	return c
}

func TestAClusterHasAsManyDatabasesAsItIsGiven(t *testing.T) {
	m := startMove(t, fourDatabases...)
	c := m.source.in(1)
	c.expect("SELECT 4", "-ERR DB index is out of range")
	c.expect("SWAPDB 0 1", "-ERR SWAPDB is not allowed in cluster mode")
	c.expect("GET {a}1", "-MOVED")
	c.expect("MSET {b}1 one {b}2 two", "+OK")
	c.expect("MOVE {b}1 2", ":1")
	c.expect("COPY {b}2 {b}3 DB 3", ":1")
	c.expect("SET {c}1 other", "+OK")
	for db, keys := range []string{"[]", `["{b}2"]`, `["{b}1"]`, `["{b}3"]`} {
		c := m.source.in(db)
		c.expect(fmt.Sprint("CLUSTER GETKEYSINSLOT ", movingSlot, " 9"), keys)
		c.expect(fmt.Sprint("CLUSTER COUNTKEYSINSLOT ", movingSlot), fmt.Sprint(":", min(db, 1)))
	}
	wait.Until(t, "the feature level has risen", func() bool { return m.source.topology().Level >= topology.LevelContacts })
	m.target.expect("ACL SETUSER app on nopass ~* +@all db=1", "+OK")
	limited := m.source.connect()
	limited.expect("AUTH app any", "+OK")
	limited.expect("CLUSTER GETKEYSINSLOT 1 1", "-NOPERM")
	limited.expect("SELECT 1", "+OK")
	limited.expect("CLUSTER FLUSHSLOT 1", "-NOPERM")
	m.source.expect("CLUSTER FLUSHSLOTS", "-ERR DB must be empty")
	m.source.expect(setSlot("NODE", m.target.id()), "-ERR")

	watcher, reader := m.source.in(2), m.source.in(3)
	watcher.expect("WATCH {b}1", "+OK")
	reader.expect("XGROUP CREATE {b}s g $ MKSTREAM", "+OK")
	reader.send("XREADGROUP GROUP g c BLOCK 0 STREAMS {b}s >")
	m.source.awaitInfo("blocked_clients", "1")
	m.source.expect("CLUSTER FLUSHSLOT 16384", "-ERR Invalid or out of range slot")
	m.source.expect("CLUSTER FLUSHSLOT 1 LATER", "-ERR syntax error")
	m.source.expect(fmt.Sprint("CLUSTER FLUSHSLOT ", movingSlot), "+OK")
	if reply := reader.read(); reply.Type != '-' {
		t.Errorf("the reader of a flushed stream got %v", reply)
	}
	watcher.expect("MULTI", "+OK")
	watcher.expect("EXEC", "*nil")
	watcher.expect("DBSIZE", ":0")
	c.expect("KEYS *", `["{c}1"]`)
	m.sourceReplica.awaitDataOf(m.source)
	m.sourceReplica.expect("CLUSTER FLUSHSLOT 1", "-READONLY")
	for _, command := range []string{"HOLDFAST DROPSLOTS 0-16383", "TRIMSLOTS RANGES 1 0 16383", "CLUSTER SYNCSLOTS ACK"} {
		if reply := m.source.do(command); !strings.Contains(reply.Text, "only for a master's log") {
			t.Errorf("%s => %v", command, reply)
		}
	}
}

func TestEveryDatabaseMovesWithItsSlotWhileItIsWritten(t *testing.T) {
	m := startMove(t, fourDatabases...)
	m.source.in(3).expect("SET {c}stays 1", "+OK")
	var counted [4]atomic.Int64
	var writing sync.WaitGroup
	for db := range counted {
		c := m.source.in(db)
		c.expect(fmt.Sprint("SET {b}name ", db), "+OK")
		writing.Go(func() {
			for c.send("INCR {b}count"); c.read().Type == ':'; c.send("INCR {b}count") {
				counted[db].Add(1)
			}
		})
	}
	m.awaitEnd(m.beginHidden(4 * stroll))
	writing.Wait()
	for db := range counted {
		m.target.in(db).expect("MGET {b}name {b}count", fmt.Sprintf(`["%d", "%d"]`, db, counted[db].Load()))
		m.source.in(db).expect("DBSIZE", fmt.Sprint(":", db/3))
	}
	m.targetReplica.awaitDataOf(m.target)
	m.sourceReplica.awaitDataOf(m.source)
	m.source.expectInfo("db0", "")
}

func TestAFlushDuringAMoveReachesOnlyWhatItNames(t *testing.T) {
	m := startMove(t, fourDatabases...)
	for db := range 4 {
		m.source.in(db).expect("MSET {b}1 v {b}2 v", "+OK")
		m.target.in(db).expect("SET {a}1 v", "+OK")
	}
	// The snapshot has begun by then, so these reach the target through the log.
	job := m.beginHidden(2 * stroll)
	m.source.in(1).expect("FLUSHDB", "+OK")
	m.source.in(2).expect("MOVE {b}1 1", ":1")
	m.target.in(3).expect("FLUSHDB", "+OK")
	m.target.expect(fmt.Sprint("CLUSTER FLUSHSLOT ", movingSlot), "+OK")
	if len(m.target.topology().Migrations) == 0 {
		t.Skip("the machine was too slow to flush during the move")
	}
	m.awaitEnd(job)
	for db, want := range [][2]string{{`["v", "v"]`, ":1"}, {`["v", nil]`, ":1"}, {`[nil, "v"]`, ":1"}, {`["v", "v"]`, ":0"}} {
		m.target.in(db).expect("MGET {b}1 {b}2", want[0])
		m.target.in(db).expect("EXISTS {a}1", want[1])
	}
	m.targetReplica.awaitDataOf(m.target)
}

func TestAnOpenSlotKeepsEachDatabasesKeysApart(t *testing.T) {
	m := startMove(t, fourDatabases...)
	c := m.source.in(2)
	c.expect("MSET {b}1 in-2 {b}3 in-2", "+OK")
	m.open()
	c.expect("GET {b}2", "-ASK")
	c.expect("MOVE {b}3 0", "-TRYAGAIN")
	c.expect("COPY {b}1 {b}3 DB 1", "-TRYAGAIN")
	c.expect(`EVAL "return redis.call('MOVE', KEYS[1], 0)" 1 {b}3`, "-TRYAGAIN")
	c.expect(`EVAL "redis.call('SELECT', 1) return redis.call('SET', KEYS[1], 1)" 1 {b}1`, "-ERR Script attempted to access a non local key")
	for _, step := range [][2]string{{"MULTI", "+OK"}, {"SELECT 1", "+QUEUED"}, {"SET {b}1 lost", "+QUEUED"}, {"EXEC", "-ASK"}} {
		c.expect(step[0], step[1])
	}
	c.expect("MIGRATE "+m.target.words()+" {b}1 0 60000", "-ERR Target instance replied with error: ERR within a cluster")
	m.source.expect("MIGRATE "+m.target.words()+` "" 0 60000 KEYS {b}1 {b}2`, "+OK")
	if reply := m.target.do(setSlot("NODE", m.target.id())); !strings.Contains(reply.Text, "still hold keys") {
		t.Fatal("the slot was given away with keys in database 2: ", reply)
	}

	// A new master deletes the copy that its predecessor may have left, and not its namesake.
	left := m.target.in(2)
	left.expect("ASKING", "+OK")
	left.expect("SET {b}1 stale", "+OK")
	m.sourceReplica.expect("CLUSTER FAILOVER", "+OK")
	m.sourceReplica.await("GET {b}1", "-ASK")
	m.sourceReplica.in(2).expect("MIGRATE "+m.target.words()+` "" 2 60000 KEYS {b}1 {b}3`, "+OK")
	m.target.expect(setSlot("NODE", m.target.id()), "+OK")
	m.target.expect("MGET {b}1 {b}2 {b}3", `["one", "two", nil]`)
	left.expect("MGET {b}1 {b}2 {b}3", `["in-2", nil, "in-2"]`)
}

func TestNothingGoesToANodeWithFewerDatabases(t *testing.T) {
	g := startCluster(t, calm)
	m := move{group: g, source: g.addNode(fourDatabases...), target: g.addNode("--cluster-databases", "2")}
	g.create([]*process{m.source}, []*process{m.target})
	m.source.in(3).expect("SET {b}1 three", "+OK")
	const reason = "the source has 4 databases and the target only 2"
	m.open()
	if reply := m.source.do("MIGRATE " + m.target.words() + " {b}1 0 60000"); !strings.Contains(reply.Text, reason) {
		t.Fatal(reply)
	}
	m.source.expect("GET {b}1", `"one"`)
	m.source.expect(setSlot("STABLE"), "+OK")
	job := m.begin(0)
	wait.Until(t, "the job names its problem", func() bool {
		got := m.source.topology().Job(job)
		return got != nil && strings.Contains(got.Problem, reason)
	})
	m.source.in(3).expect("GET {b}1", `"three"`)

	replica := g.addNode()
	replica.expect("CLUSTER MEET "+m.source.words(), "+OK")
	replica.expect(fmt.Sprint("CLUSTER REPLICATE ", m.source.id()), "+OK")
	replica.awaitSyncError("the master has 4 databases and this node only 1")
	m.source.expectInfo("sync_full", "0")
	replica.mustStop()
	replica.start(append(g.args, fourDatabases...)...)
	replica.awaitDataOf(m.source)
}

func TestAReplicaOfAnotherMakeLosesNothingToAFlushedSlot(t *testing.T) {
	m, peer := startMove(t), startPeer(t, "valkey-server")
	m.source.expect("SET {b}old 1", "+OK")
	peer.follow(m.source)
	peer.await("EXISTS {b}old", ":1")
	c := m.source.connect()
	c.expect("MULTI", "+OK")
	c.expect(fmt.Sprint("CLUSTER FLUSHSLOT ", movingSlot), "+QUEUED")
	c.expect("SET {b}new 1", "+QUEUED")
	c.expect("EXEC", "[+OK, +OK]")
	peer.await("KEYS {b}*", `["{b}new"]`)
}
