package node_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/sentinel"
	"github.com/holdfast-kv/holdfast/slots"
)

// Of two shards, the first owns the slots of the tags {b} and {c}, and the second that of {a}.
const (
	movingSlot = 3300
	// stroll, in bytes a second, lets an attempt with a few hundred kilobytes last some seconds.
	stroll = 100 << 10
)

// A move is two shards, between which the slot of {b} goes.
type move struct {
	*group
	source, target, sourceReplica, targetReplica *process
}

func startMove(t *testing.T, nodeArgs ...string) move {
	g := startGroup(t, calm, append(nodeArgs, "--cluster-enabled", "yes")...)
	m := move{group: g, source: g.addNode(), target: g.addNode(), sourceReplica: g.addNode(), targetReplica: g.addNode()}
	g.create([]*process{m.source, m.sourceReplica}, []*process{m.target, m.targetReplica})
	return m
}

func (m move) begin(bytesPerSecond int64) topology.JobID {
	m.t.Helper()
	group := ask(m.group, control.StartJob, message.StartJobRequest{
		Group: topology.DefaultGroup, Token: topology.NewID[string](), BytesPerSecond: bytesPerSecond,
		Moves: []topology.Move{{Slots: []slots.Range{{First: movingSlot - 100, Last: movingSlot + 100}}, Target: m.target.shard().ID}},
	})
	return group.Jobs[len(group.Jobs)-1].ID
}

// beginHidden returns once the target and its replica hold keys that they may not show.
func (m move) beginHidden(bytesPerSecond int64) topology.JobID {
	m.t.Helper()
	m.fill("SET {b}bulk%d "+strings.Repeat("v", 1000), 400)
	job := m.begin(bytesPerSecond)
	wait.Until(m.t, "keys reach the target's replica", func() bool {
		return strings.Contains(m.targetReplica.do("INFO commandstats").Text, "cmdstat_mset:")
	})
	return job
}

// beginUndecided lets an attempt run as far as it can without the sentinel, which it stops.
func (m move) beginUndecided() topology.JobID {
	m.t.Helper()
	m.fill("SET {b}bulk%d v", 400)
	m.target.expect("CLIENT PAUSE 600000 WRITE", "+OK")
	job := m.begin(0)
	for _, p := range []*process{m.source, m.target} {
		wait.Until(m.t, "the attempt is known", func() bool { return len(p.topology().Migrations) > 0 })
	}
	m.sentinel.mustStop()
	m.target.expect("CLIENT UNPAUSE", "+OK")
	return job
}

func (m move) awaitEnd(id topology.JobID) {
	m.t.Helper()
	for _, p := range []*process{m.source, m.target, m.sourceReplica, m.targetReplica} {
		wait.Until(m.t, "the job ends", func() bool {
			job := p.topology().Job(id)
			return job != nil && job.State != topology.JobRunning && len(p.shard().Stale) == 0
		})
	}
}

// fill runs a command on the source for each number below count.
func (m move) fill(format string, count int) {
	m.t.Helper()
	c := m.source.connect()
	for first := 0; first < count; first += 500 {
		batch := min(500, count-first)
		for i := range batch {
			c.send(fmt.Sprintf(format, first+i))
		}
		for range batch {
			if reply := c.read(); reply.Type == '-' {
				m.t.Fatal(format, ": ", reply)
			}
		}
	}
}

func (m move) moved() string { return fmt.Sprintf("-MOVED %d %s", movingSlot, m.target.addr()) }

func TestEveryKindOfValueMovesWhole(t *testing.T) {
	m := startMove(t)
	for _, kind := range []string{"APPEND {b}string%s %s", "RPUSH {b}list%s %s", "SADD {b}set%s %s", "HSET {b}hash%s %s v", "ZADD {b}zset%s 0.1 %s"} {
		m.fill(fmt.Sprintf(kind, "", "%d"), 3)
		m.fill(fmt.Sprintf(kind, "-large", "element-%030d"), 3000)
	}
	for name, entries := range map[string]int{"{b}stream": 8, "{b}stream-large": 3000} {
		m.fill("XADD "+name+" 1-%d field value", entries)
		// Two of the pending entries are gone: one trimmed, and one deleted.
		for _, command := range []string{"XGROUP CREATE %s g 0", "XREADGROUP GROUP g c COUNT 6 STREAMS %s >", "XGROUP CREATECONSUMER %s g idle",
			"XCLAIM %s g other 0 1-2", "XTRIM %s MINID 1-1", "XDEL %s 1-3"} {
			if reply := m.source.do(fmt.Sprintf(command, name)); reply.Type == '-' {
				t.Fatal(command, ": ", reply)
			}
		}
	}
	m.fill("BF.ADD {b}filter %d", 3)
	for _, command := range []string{
		"BF.RESERVE {b}filter-large 0.001 100000", "BF.MADD {b}filter-large a b",
		"SET {b}timed v EX 1000", "EXPIRE {b}list 1000", "EXPIRE {b}set-large 1000", "ZADD {b}zset-large -inf low 1e300 high",
		"HEXPIRE {b}hash 1000 FIELDS 1 1", fmt.Sprintf("HEXPIRE {b}hash-large 1000 FIELDS 1 element-%030d", 7),
	} {
		if reply := m.source.do(command); reply.Type == '-' {
			t.Fatal(command, ": ", reply)
		}
	}
	probes := []string{"DEBUG DIGEST", "PEXPIRETIME {b}timed", "PEXPIRETIME {b}list", "PEXPIRETIME {b}set-large",
		"XPENDING {b}stream g", "XPENDING {b}stream-large g", "XINFO GROUPS {b}stream-large", "XLEN {b}stream-large",
		"BF.MEXISTS {b}filter-large a b c", "BF.INFO {b}filter-large",
		"HPEXPIRETIME {b}hash FIELDS 2 1 2", fmt.Sprintf("HPEXPIRETIME {b}hash-large FIELDS 1 element-%030d", 7)}
	var want []string
	for _, probe := range probes {
		want = append(want, m.source.do(probe).String())
	}

	m.awaitEnd(m.begin(0))
	for i, probe := range probes {
		m.target.expect(probe, want[i])
	}
	m.targetReplica.awaitDataOf(m.target)
	m.source.expect("GET {b}timed", m.moved())
	m.source.expect("DBSIZE", ":0")
	m.sourceReplica.awaitDataOf(m.source)
}

func TestImportedKeysStayUnseenAndGoIfTheJobIsCancelled(t *testing.T) {
	m := startMove(t, "--notify-keyspace-events", "EA")
	var listeners []*client
	for _, p := range []*process{m.target, m.targetReplica} {
		listeners = append(listeners, p.connect())
		listeners[len(listeners)-1].expect("PSUBSCRIBE __keyevent*", `["psubscribe"`)
	}
	empty := m.target.info("used_memory_dataset")
	job := m.beginHidden(stroll / 4)
	for _, p := range []*process{m.target, m.targetReplica} {
		for command, want := range map[string]string{
			"DBSIZE": ":0", "KEYS *": "[]", "SCAN 0": `["0", []]`, "RANDOMKEY": "nil",
			fmt.Sprint("CLUSTER COUNTKEYSINSLOT ", movingSlot): ":0", "GET {b}bulk1": fmt.Sprintf("-MOVED %d %s", movingSlot, m.source.addr()),
		} {
			p.expect(command, want)
		}
	}
	ask(m.group, control.CancelJob, message.CancelJobRequest{Group: topology.DefaultGroup, Job: job})
	m.awaitEnd(job)
	m.target.awaitInfo("used_memory_dataset", empty)
	m.source.expect("DBSIZE", ":400")

	m.target.expect("SET {a}first v", "+OK")
	for _, listener := range listeners {
		listener.expect("", `["pmessage", "__keyevent*", "__keyevent@0__:set", "{a}first"]`)
	}
}

func TestAFlushDuringAMoveEmptiesOnlyItsOwnShard(t *testing.T) {
	for _, flushed := range []string{"source", "target"} {
		t.Run(flushed, func(t *testing.T) {
			m := startMove(t)
			m.target.expect("SET {a}own v", "+OK")
			job := m.beginHidden(stroll)
			want := ":401"
			if flushed == "source" {
				m.source.expect("FLUSHALL", "+OK")
				want = ":2"
			} else {
				m.target.expect("FLUSHALL", "+OK")
			}
			m.source.expect("SET {b}later v", "+OK")
			m.awaitEnd(job)
			m.target.expect("DBSIZE", want)
			m.targetReplica.awaitDataOf(m.target)
		})
	}
}

func TestWritesDuringAMoveArriveAsTheyWereMade(t *testing.T) {
	m := startMove(t)
	m.source.expect("SET {b}kept v EX 1000", "+OK")
	job := m.beginHidden(stroll)
	c := m.source.connect()
	// The target sees this deadline only after it has passed, and must not act on it.
	c.expect("MULTI", "+OK")
	c.expect("PEXPIRE {b}kept 1", "+QUEUED")
	c.expect("PERSIST {b}kept", "+QUEUED")
	c.expect("EXEC", "[:1, :1]")
	c.expect(`EVAL "redis.call('SET', '{c}stays', 'v') return redis.call('RPUSH', KEYS[1], 'x')" 1 {b}list`, ":1")
	increments := 0
	for c.send("INCR {b}count"); c.read().Type == ':'; c.send("INCR {b}count") {
		increments++
	}
	c.expect("INCR {b}count", m.moved())
	m.awaitEnd(job)
	m.target.expect("MGET {b}count {b}kept", fmt.Sprintf(`["%d", "v"]`, increments))
	m.target.expect("LLEN {b}list", ":1")
	m.source.expect("KEYS *", `["{c}stays"]`)
	m.targetReplica.awaitDataOf(m.target)
}

func TestAStalledTargetHoldsUpNoWriterOfTheSource(t *testing.T) {
	// That is more than writers may copy for a snapshot, and than the sockets hold.
	const keys, bytesEach = 16_000, 4000
	m := startMove(t)
	m.fill(fmt.Sprintf("SETRANGE {b}%%d %d v", bytesEach), keys)
	job := m.begin(16 << 20)
	wait.Until(t, "keys reach the target", func() bool { return strings.Contains(m.target.do("INFO commandstats").Text, "cmdstat_mset:") })
	m.target.expect("CLIENT PAUSE 600000 WRITE", "+OK")
	m.fill("SET {b}%d new", keys)
	m.target.expect("CLIENT UNPAUSE", "+OK")
	m.awaitEnd(job)
	// Writers that have to wait give the snapshot up in the end.
	if strings.Contains(m.source.log(), "given up") {
		t.Error("the writers waited for the target")
	}
	m.target.expect("DBSIZE", fmt.Sprint(":", keys))
	m.target.expect("GET {b}0", `"new"`)
}

// held repeats a command until the node holds it, and returns its client.
func held(t *testing.T, p *process, command string) (c *client) {
	wait.Until(t, command+" is held", func() bool {
		c = p.connect()
		name := topology.NewID[string]()
		c.expect("CLIENT SETNAME "+name, "+OK")
		c.send(command + "\r\nQUIT")
		var line string
		wait.Until(t, command+" is answered or held", func() bool {
			_, line, _ = strings.Cut(p.do("CLIENT LIST").Text, "name="+name)
			line, _, _ = strings.Cut(line, "\n")
			return line == "" || strings.Contains(line, "flags=b")
		})
		if line == "" {
			c.Close()
		}
		return line != ""
	})
	return c
}

func TestAHeldCommandEndsWithTheLease(t *testing.T) {
	g := startCluster(t, 3000)
	m := move{group: g, source: g.addNode(), target: g.addNode(), sourceReplica: g.addNode(), targetReplica: g.addNode()}
	g.create([]*process{m.source, m.sourceReplica}, []*process{m.target, m.targetReplica})
	m.beginUndecided()
	c := held(t, m.source, "EXISTS {b}bulk1")
	m.sourceReplica.mustStop()
	c.expect("", "-CLUSTERDOWN")
}

func TestBothSidesHoldTheSlotsUntilTheSentinelsDecide(t *testing.T) {
	m := startMove(t)
	blocked, subscriber := m.source.connect(), m.source.connect()
	blocked.send("BLPOP {b}queue 0")
	subscriber.expect("SSUBSCRIBE {b}news", `["ssubscribe"`)
	m.source.awaitInfo("blocked_clients", "1")
	job := m.beginUndecided()

	read := held(t, m.source, "EXISTS {b}bulk1")
	early := held(t, m.target, "EXISTS {b}bulk1")
	flush := held(t, m.source, "FLUSHALL")
	m.source.expect("SET {c}other v", "+OK")
	m.target.expect("SET {a}other v", "+OK")
	m.source.expect(`EVAL "return redis.call('SET', '{b}bulk1', 'lost')" 1 {c}other`, "-ERR Script attempted to access a key beyond its slot")

	launch(m.sentinel, sentinel.Run, []string{"--sentinels", m.sentinel.addr(), "--down-after-milliseconds", fmt.Sprint(calm)})
	read.expect("", m.moved())
	early.expect("", ":1")
	flush.expect("", "+OK")
	blocked.expect("", m.moved())
	subscriber.expect("", `["sunsubscribe", "{b}news"`)
	m.awaitEnd(job)
	m.target.expect("DBSIZE", ":401")
}

func TestAFullTargetHoldsUpTheJobAndLosesNothing(t *testing.T) {
	m := startMove(t)
	m.fill("SET {b}bulk%d v", 10)
	m.target.expect("CONFIG SET maxmemory 1", "+OK")
	job := m.begin(0)
	wait.Until(t, "the job names its problem", func() bool {
		got := m.source.topology().Job(job)
		return got != nil && strings.Contains(got.Problem, "OOM")
	})
	m.source.expect("DBSIZE", ":10")
	m.target.expect("CONFIG SET maxmemory 0", "+OK")
	m.awaitEnd(job)
	m.target.expect("DBSIZE", ":10")
}

func TestASlotMovesKeyByKey(t *testing.T) {
	m := startMove(t)
	setSlot := func(p *process, words, want string) {
		t.Helper()
		p.expect(fmt.Sprint("CLUSTER SETSLOT ", movingSlot, " ", words), want)
	}
	sourceID, targetID := string(m.source.id()), string(m.target.id())
	asked := fmt.Sprintf("-ASK %d %s", movingSlot, m.target.addr())
	back := fmt.Sprintf("-MOVED %d %s", movingSlot, m.source.addr())
	m.source.expect("MSET {b}1 one {b}2 two", "+OK")
	setSlot(m.target, "IMPORTING "+sourceID, "+OK")
	setSlot(m.source, "MIGRATING "+targetID, "+OK")
	for p, mark := range map[*process]string{m.source: "->-" + targetID, m.target: "-<-" + sourceID} {
		if nodes := p.do("CLUSTER NODES").Text; !strings.Contains(nodes, fmt.Sprintf(" [%d%s]\n", movingSlot, mark)) {
			t.Fatalf("no open slot in:\n%s", nodes)
		}
	}
	m.source.expect("MIGRATE "+m.target.words()+" {b}1 0 60000", "+OK")
	m.source.expect("MIGRATE "+m.target.words()+" {b}1 0 60000", "+NOKEY")
	setSlot(m.target, "NODE "+targetID, "-ERR Can't assign hashslot")

	story := func(p *process, lines ...string) {
		t.Helper()
		c := p.connect()
		for pair := range slices.Chunk(lines, 2) {
			c.expect(pair[0], pair[1])
		}
	}
	story(m.source, "GET {b}2", `"two"`, "GET {b}1", asked, "SET {b}new v", asked, "MGET {b}1 {b}2", "-TRYAGAIN",
		"MULTI", "+OK", "SET {b}1 lost", "+QUEUED", "EXEC", asked, "SPUBLISH {b}news v", ":0",
		`EVAL "return redis.call('INCR', '{b}1')" 1 {b}2`, "-ERR Script attempted to access a non local key",
		`EVAL "return redis.call('SET', '{b}stranded', 'v')" 0`, "-ERR Script attempted to access a non local key",
		`EVAL "redis.call('DEL', KEYS[1]) return redis.call('SET', KEYS[1], 'two')" 1 {b}2`, "+OK")
	story(m.target, "GET {b}1", back, "ASKING", "+OK", "GET {b}1", `"one"`, "GET {b}1", back,
		"ASKING", "+OK", "MGET {b}1 {b}2", "-TRYAGAIN",
		"ASKING", "+OK", `EVAL "return redis.call('GET', KEYS[1])" 1 {b}1`, `"one"`,
		"ASKING", "+OK", "MULTI", "+OK", "SET {b}new v", "+QUEUED", "GET {b}new", "+QUEUED", "EXEC", `[+OK, "v"]`, "GET {b}new", back)

	// The open slot outlives its master.
	m.sourceReplica.expect("CLUSTER FAILOVER", "+OK")
	m.sourceReplica.await("GET {b}2", `"two"`)
	m.sourceReplica.expect("GET {b}1", asked)
	m.sourceReplica.expect("MIGRATE "+m.target.words()+` "" 0 60000 KEYS {b}2`, "+OK")
	setSlot(m.target, "NODE "+targetID, "+OK")
	setSlot(m.sourceReplica, "NODE "+targetID, "+OK")
	m.sourceReplica.expect("GET {b}2", m.moved())
	m.target.expect("MGET {b}1 {b}2 {b}new", `["one", "two", "v"]`)
}

func TestAResetReplicaIsEmptyAndSyncsAfresh(t *testing.T) {
	m := startMove(t)
	m.source.expect("SET {b}1 v", "+OK")
	m.source.expect("CLUSTER RESET", "-ERR CLUSTER RESET can't be called with master nodes containing keys")
	m.sourceReplica.expect("CLUSTER RESET HARD", "+OK")
	m.sourceReplica.expect("DBSIZE", ":0")
	m.sourceReplica.expect("GET {b}1", fmt.Sprintf("-MOVED %d %s", movingSlot, m.source.addr()))
	m.sourceReplica.expect("CLUSTER SLOTS", "[[:0, :8191, ")
	m.sourceReplica.expect("CLUSTER REPLICATE "+string(m.source.id()), "+OK")
	m.sourceReplica.awaitDataOf(m.source)
}

func TestClusterEditsRefuseWhatMakesNoSense(t *testing.T) {
	g := startCluster(t, calm)
	p := g.addNode()
	c := p.connect()
	for pair := range slices.Chunk([]string{
		"CLUSTER ADDSLOTS 16384", "-ERR Invalid or out of range slot",
		"CLUSTER ADDSLOTS 1 1", "-ERR Slot 1 specified multiple times",
		"CLUSTER ADDSLOTSRANGE 5 4", "-ERR start slot number 5 is greater than end slot number 4",
		"CLUSTER ADDSLOTSRANGE 1 2 3", "-ERR wrong number of arguments",
		"CLUSTER DELSLOTS 7", "-ERR Slot 7 is already unassigned",
		"CLUSTER ADDSLOTSRANGE 0 16383", "+OK",
		"CLUSTER ADDSLOTS 7", "-ERR Slot 7 is already busy",
		"CLUSTER SETSLOT 7 SIDEWAYS", "-ERR Invalid CLUSTER SETSLOT action",
		"CLUSTER SETSLOT 7 NODE nobody", "-ERR I don't know about node nobody",
		"CLUSTER MEET nowhere 1", "-ERR Invalid node address specified: nowhere:1",
		"CLUSTER FAILOVER", "-ERR You should send CLUSTER FAILOVER to a replica",
		"CLUSTER FORGET " + string(p.id()), "-ERR I tried hard",
		"CLUSTER BUMPEPOCH", "+STILL ",
		"HOLDFAST DROPSLOTS 0-16383", "-ERR HOLDFAST DROPSLOTS is only for a master's log",
		"MULTI", "+OK", "CLUSTER DELSLOTS 7", "+QUEUED", "CLUSTER ADDSLOTS 7", "+QUEUED", "EXEC", "[+OK, +OK]",
		"MULTI", "+OK", "SET k v", "+QUEUED", "CLUSTER DELSLOTS 7", "+QUEUED", "EXEC", "[+OK, -ERR 'cluster|delslots' cannot share",
		"CLUSTER FLUSHSLOTS", "-ERR DB must be empty",
	}, 2) {
		c.expect(pair[0], pair[1])
	}
}

func TestATargetWhoseDiskFailsTakesNoSlots(t *testing.T) {
	for _, policy := range []string{"always", "everysec"} {
		t.Run(policy, func(t *testing.T) {
			g := startCluster(t, calm)
			target, d := startOnTestDisk(t, append([]string{"--appendonly", "yes", "--appendfsync", policy}, g.args...)...)
			target.awaitInfo("holdfast_role", "spare")
			m := move{group: g, source: g.addNode(), target: target}
			g.create([]*process{m.source}, []*process{target})
			m.source.expect("SET {b}1 v", "+OK")
			mend := d.fail("sync", "", syscall.EIO)
			job := m.begin(0)
			wait.Until(t, "the job has a problem", func() bool {
				got := m.source.topology().Job(job)
				return got != nil && (got.Problem != "" || got.Moved > 0)
			})
			m.source.expect("GET {b}1", `"v"`)
			mend()
			target.await("GET {b}1", `"v"`)
		})
	}
}
