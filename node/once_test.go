package node_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

func once(token any, command string) string { return fmt.Sprint("HOLDFAST ONCE ", token, " ", command) }

// story takes commands, each followed by the start of its reply.
func (c *client) story(lines ...string) {
	c.t.Helper()
	for pair := range slices.Chunk(lines, 2) {
		c.expect(pair[0], pair[1])
	}
}

const (
	tokenReused = "-ERR This token was used for another command"
	incrScript  = `"return redis.call('INCR', KEYS[1])"`
)

func TestATokenAppliesItsCommandOnce(t *testing.T) {
	p := startNode(t)
	c := p.connect()
	c.story(once("a", "INCR n"), ":1", once("a", "incr n"), ":1", once("b", "INCR n"), ":2", "GET n", `"2"`,
		once("a", "INCR m"), tokenReused, "SELECT 1", "+OK", once("a", "INCR n"), tokenReused, "DBSIZE", ":0", "SELECT 0", "+OK",
		// What ran and changed nothing keeps its reply too.
		once("c", "SET n 9 NX"), "nil", once("d", "GET n"), `"2"`, "FLUSHALL", "+OK", once("c", "SET n 9 NX"), "nil", once("d", "GET n"), `"2"`,
		"SET n 1", "+OK", once("e", "FLUSHALL"), "+OK", "SET n 1", "+OK", once("e", "FLUSHALL"), "+OK", "KEYS *", `["n"]`)
	p.expectInfo("holdfast_once_tokens", "5")
	p.expectInfo("holdfast_once_repeats", "4")
	c.send("HELLO 3")
	c.read()
	c.expect(once("a", "INCR n"), tokenReused)
}

func TestACommandThatFailsWithoutAnEffectUsesNoToken(t *testing.T) {
	p := startNode(t)
	c := p.connect()
	sha := strings.ToUpper(p.do("SCRIPT LOAD " + incrScript).Text)
	halfway := once("c", `EVAL "redis.call('INCR', 'n') error('oh')" 0`)
	c.story("SCRIPT FLUSH", "+OK", once("a", "EVALSHA "+sha+" 1 n"), "-NOSCRIPT", once("a", "EVAL "+incrScript+" 1 n"), ":1",
		once("a", "EVALSHA "+sha+" 1 n"), ":1",
		"CONFIG SET maxmemory 1", "+OK", once("b", "INCR n"), "-OOM", "CONFIG SET maxmemory 0", "+OK", once("b", "INCR n"), ":2",
		"CONFIG SET maxmemory 1", "+OK", once("b", "INCR n"), ":2", "CONFIG SET maxmemory 0", "+OK",
		halfway, "-ERR user_script:1: oh", halfway, "-ERR user_script:1: oh", "GET n", `"3"`)
}

func TestATokenAppliesATransactionOnce(t *testing.T) {
	p := startNode(t)
	c := p.connect()
	queue := func() { c.story("WATCH w", "+OK", "MULTI", "+OK", "INCR n", "+QUEUED", "INCR m", "+QUEUED") }
	queue()
	p.expect("SET w 1", "+OK")
	c.expect(once("a", "EXEC"), "*nil")
	queue()
	c.expect(once("a", "EXEC"), "[:1, :1]")
	queue()
	p.expect("SET w 2", "+OK")
	c.story(once("a", "EXEC"), "[:1, :1]", "MGET n m", `["1", "1"]`, once("a", "EXEC"), "-ERR EXEC without MULTI",
		"MULTI", "+OK", "INCR n", "+QUEUED", once("a", "EXEC"), tokenReused, "GET n", `"1"`,
		"MULTI", "+OK", once("b", "INCR n"), "-ERR HOLDFAST ONCE cannot be queued", once("b", "EXEC"), "-EXECABORT",
		"MULTI", "+OK", "SELECT 1", "+QUEUED", once("b", "EXEC"), "-EXECABORT Transaction discarded because of: HOLDFAST ONCE cannot wrap SELECT",
		"GET n", `"1"`)
}

func TestWhatCannotBeWrappedIsRefusedWithTheReason(t *testing.T) {
	c := startNode(t).connect()
	for _, command := range []string{"SELECT 1", "MULTI", "WATCH k", "SUBSCRIBE news", "CONFIG GET port", "FUNCTION FLUSH", "MIGRATE h 1 k 0 1", "KEYS *", "SCAN 0"} {
		c.expect(once("a", command), "-ERR HOLDFAST ONCE cannot wrap "+strings.Fields(command)[0])
	}
	c.story(once("a", "NOTHING"), "-ERR unknown command 'NOTHING'", once("a", "GET"), "-ERR wrong number of arguments for 'get'",
		"HOLDFAST ONCE a", "-ERR wrong number of arguments for 'holdfast|once'", once("a", once("b", "GET k")), "-ERR HOLDFAST ONCE cannot wrap itself",
		once(`""`, "GET k"), "-ERR A token has", once(strings.Repeat("t", 1025), "GET k"), "-ERR A token has",
		`EVAL "return redis.call('HOLDFAST', 'ONCE', 'a', 'GET', 'k')" 0`, "-ERR This Redis command is not allowed from script",
		once("a", "INCR n"), ":1")
}

func TestConcurrentCallsWithOneTokenApplyOnce(t *testing.T) {
	const rounds = 300
	p := startNode(t)
	var calling sync.WaitGroup
	for i := range 4 {
		c := p.connect()
		calling.Go(func() {
			for token := range rounds {
				c.send(once(token, fmt.Sprint("INCR n", i%2)))
				c.read()
			}
		})
	}
	calling.Wait()
	p.expect(`EVAL "return (redis.call('GET', 'n0') or 0) + (redis.call('GET', 'n1') or 0)" 0`, fmt.Sprint(":", rounds))
}

func TestBlockedCallsWithOneTokenShareOneElement(t *testing.T) {
	p := startNode(t)
	first, second := p.connect(), p.connect()
	first.send(once("a", "BLPOP q 0"))
	second.send(once("a", "BLPOP q 0"))
	p.awaitInfo("blocked_clients", "2")
	p.expect("RPUSH q x", ":1")
	first.expect("", `["q", "x"]`)
	second.expect("", `["q", "x"]`)
	// A timeout is a reply like any other.
	first.story(once("b", "BLPOP q 0.01"), "*nil", "RPUSH q y", ":1", once("b", "BLPOP q 0.01"), "*nil", "LLEN q", ":1")

	first.send(once("c", "XREAD BLOCK 0 STREAMS s $"))
	p.awaitInfo("blocked_clients", "1")
	p.expect("XADD s 1-1 f v", `"1-1"`)
	first.story("", `[["s", [["1-1"`, once("c", "XREAD BLOCK 0 STREAMS s $"), `[["s", [["1-1"`)
}

func TestAMessageIsPublishedOnce(t *testing.T) {
	p := startNode(t)
	listener := p.connect()
	listener.expect("SUBSCRIBE news", `["subscribe"`)
	p.connect().story(once("a", "PUBLISH news one"), ":1", once("a", "PUBLISH news one"), ":1", "PUBLISH news two", ":1")
	listener.story("", `["message", "news", "one"]`, "", `["message", "news", "two"]`)
}

func TestTheInnerCommandIsWhatIsCheckedShownAndCounted(t *testing.T) {
	p := startNode(t, "--rename-command", "incr", "bump", "--slowlog-log-slower-than", "0")
	c, monitor := p.connect(), p.connect()
	c.story("COMMAND GETKEYS "+once("a", "MSET k 1 l 2"), `["k", "l"]`, "COMMAND GETKEYS "+once("a", "EVAL s 1 k x"), `["k"]`,
		"ACL SETUSER u on nopass ~n +@write -del +auth", "+OK", "ACL SETUSER reader on nopass ~* +@read", "+OK",
		"ACL DRYRUN u "+once("a", "DEL n"), `"User u has no permissions to run the 'del' command"`,
		"ACL DRYRUN reader "+once("a", "GET n"), `"User reader has no permissions to run the 'holdfast|once' command"`,
		once("a", "INCR n"), "-ERR unknown command", once("other", "BUMP m"), ":1")
	monitor.expect("MONITOR", "+OK")
	c.story(once("a", "BUMP n"), ":1", once("a", "BUMP n"), ":1")
	for _, want := range []string{`] "incr" "n"`, `] "HOLDFAST" "ONCE" "a" "incr" "n"`} {
		if line := monitor.read().Text; !strings.HasSuffix(line, want) {
			t.Errorf("a monitor sees %s, and not %s", line, want)
		}
	}
	c.story("AUTH u x", "+OK",
		once("a", "BUMP n"), ":1", once("other", "BUMP m"), "-NOPERM", once("c", "DEL n"), "-NOPERM", once("c", "BUMP n"), ":2")
	stats := p.do("INFO commandstats").Text
	if !strings.Contains(stats, "cmdstat_incr:calls=3,") || !strings.Contains(stats, "cmdstat_holdfast|once:calls=2,") {
		t.Errorf("three first calls and two repeats count as:\n%s", stats)
	}
	if slow := p.do("SLOWLOG GET -1").String(); !strings.Contains(slow, `["incr", "m"]`) {
		t.Errorf("the slow log lacks the inner command: %s", slow)
	}
}

func TestTokensAndTheirRepliesAreBounded(t *testing.T) {
	p := startNode(t, "--once-max-memory", "1mb")
	c := p.connect()
	c.story("SETRANGE huge 5000000 x", ":5000001", once("a", "GETDEL huge"), `"\x00`, once("a", "GETDEL huge"), "-ERR The command has run")
	c.story(once("b", "INCR n"), ":1", "SETRANGE large 1100000 x", ":1100001", once("c", "GET large"), `"\x00`,
		once("d", "INCR n"), "-OOM The command was not run", once("b", "INCR n"), ":1", "INCR n", ":2")
	p.expectInfo("holdfast_once_refused", "1")
}

// useTokens runs more commands than a page of a snapshot holds, or repeats them.
func (p *process) useTokens(prefix string) {
	p.t.Helper()
	const count = 2000
	c := p.connect()
	for i := range count {
		c.send(once(fmt.Sprint(prefix, i), "INCR {b}"+prefix))
	}
	for i := range count {
		if got := c.read().String(); got != fmt.Sprint(":", i+1) {
			p.t.Fatalf("token %s%d => %s", prefix, i, got)
		}
	}
	c.story(once(prefix, "SET {b}"+prefix+" 0 NX GET"), fmt.Sprintf(`"%d"`, count), "GET {b}"+prefix, fmt.Sprintf(`"%d"`, count))
}

func TestTokensOutliveARestart(t *testing.T) {
	for format, args := range map[string][]string{"snapshot": {"--save", "3600 1", "--appendonly", "no"}, "append-only file": appendOnly} {
		t.Run(format, func(t *testing.T) {
			p := startNode(t, args...)
			// A stream has auxiliary fields of its own, which those of the tokens then follow.
			p.connect().story("SELECT 15", "+OK", "XADD s 1-1 f v", `"1-1"`)
			p.useTokens("base")
			p.expect("BGREWRITEAOF", "+Background")
			p.awaitInfo("aof_rewrite_in_progress", "0")
			p.useTokens("increment")
			p.mustStop()
			p.start(args...)
			p.expectInfo("holdfast_once_tokens", "4002")
			p.useTokens("base")
			p.useTokens("increment")
		})
	}
}

func TestTokensReachAReplicaInAFullSyncAndAfterIt(t *testing.T) {
	master, replica := startNode(t), startNode(t)
	replica.expect(once("own", "INCR own"), ":1")
	master.useTokens("before")
	replica.follow(master)
	master.useTokens("after")
	replica.awaitDataOf(master)
	replica.connect().story(once("before0", "INCR {b}before"), "-READONLY", "REPLICAOF NO ONE", "+OK", once("own", "INCRBY own 5"), ":5")
	replica.useTokens("before")
	replica.useTokens("after")
}

func TestARepeatWaitsUntilTheFirstCallIsCommitted(t *testing.T) {
	g := startGroup(t, calm)
	master, v := g.addNodeBehindValve()
	g.create([]*process{master, g.addNode()})
	open := v.shut(t)
	first, repeat := master.connect(), master.connect()
	first.send(once("a", "GET k"))
	master.awaitInfo("holdfast_once_tokens", "1")
	repeat.send(once("a", "GET k"))
	master.awaitInfo("holdfast_once_repeats", "1")
	first.expectSilence()
	repeat.expectSilence()
	open()
	first.expect("", "nil")
	repeat.expect("", "nil")
}

func TestPeersPassOverTokens(t *testing.T) {
	for _, name := range peers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, peer := startNode(t, appendOnly...), startPeer(t, name)
			p.useTokens("before")
			peer.follow(p)
			p.expect("BGREWRITEAOF", "+Background")
			p.awaitInfo("aof_rewrite_in_progress", "0")
			p.useTokens("after")
			p.connect().story("MULTI", "+OK", "INCR n", "+QUEUED", "INCR n", "+QUEUED", once("a", "EXEC"), "[:1, :2]", "SAVE", "+OK")
			check := func(p *process) { p.await("MGET {b}before {b}after n", `["2000", "2000", "2"]`) }
			check(peer)
			p.mustStop()
			for _, args := range [][]string{{"--appendonly", "no"}, appendOnly} {
				p.startAsPeer(name, args...)
				check(p)
				p.mustStop()
			}
		})
	}
}
