package command_test

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// This file tests the stream commands and options that only Redis has.

// withPolicies returns a grammar with what is logged in commands that Valkey has too. Its IDs lie
// in the future, so that neither * nor the expiry of a message depends on the clock.
func withPolicies() map[string]string {
	rules := maps.Clone(streamGrammar.rules)
	maps.Copy(rules, map[string]string{
		"command": "<add>|<add>|<add>|<add>|<read>|<read>|<claim>|<group>|<look>|<look>|<remove>|<later>|<later>|<later>",
		"later":   "<removal>",
		"add":     "XADD <key> [<policy>] <trimOrNot> <new> <fields>",
		"read":    "XREADGROUP GROUP <g> <c> [CLAIM 1000000] [COUNT <few>] [NOACK] STREAMS <keys>",
		"keys":    "<key> >|<key> >|s t > >|<key> <id>",
		// Each entry has a time of its own, since CLAIM's order among equal ones is not Redis's.
		"claim": "XCLAIM <key> <g> <c> <idle> <dated> [FORCE] [JUSTID]|XACK <key> <g> <id> <id> <id>|XACK <key> <g> <id> <id> <id>|" +
			"XAUTOCLAIM <key> <g> <c> <idle> <bound> [COUNT <few>] [JUSTID]",
		"dated":   "9999999999999-1 TIME 30|9999999999999-2 TIME 10|9999999999999-5 TIME 20|<id>",
		"group":   "XGROUP CREATE <key> <g> <start>|XGROUP CREATE <key> <g> 0|XGROUP SETID <key> <g> <start>|XGROUP DELCONSUMER <key> <g> <c>",
		"removal": "XDELEX <key> [<policy>] IDS 2 <id> <id>|XACKDEL <key> <g> [<policy>] IDS 3 <id> <id> <id>|XTRIM <key> <trim> <policy>",
		"remove":  "XDEL <key> <id>|XACKDEL <key> <g> IDS 1 <id> <policy>",
		"policy":  "KEEPREF|DELREF|ACKED|ACKED",
		"trim":    "MAXLEN [=] <n>|MAXLEN <some>|MAXLEN ~ <some> [LIMIT <some>]|MINID <id>|MINID ~ <id> [LIMIT <n>]",
		"some":    "3|5|6|9|14",
		"new":     "9999999999999-*",
		"id":      "9999999999999-<n>|9999999999999-<few>|9999999999999-<some>",
		"c":       `alice|bob|""`,
	})
	return rules
}

func withAllOfRedis() map[string]string {
	rules := withPolicies()
	maps.Copy(rules, map[string]string{
		"later":   "<removal>|<removal>|<release>|<release>|<message>|<message>",
		"release": "XNACK <key> <g> <mode> IDS 2 <id> <id> [RETRYCOUNT <few>] [FORCE]|XNACK <key> <g> <mode> FORCE IDS 1 <id>",
		"mode":    "SILENT|FAIL|FATAL",
		"message": "<send>|<send>|<send>|XIDMPRECORD <key> <g> <few> <id>|XCFGSET <key> [IDMP-DURATION 500] [IDMP-MAXSIZE <few>]",
		"send":    "XADD <key> NOMKSTREAM IDMP <g> <few> [<policy>] <trimOrNot> * <fields>|XADD <key> NOMKSTREAM IDMPAUTO <g> * f <few>",
	})
	return rules
}

const (
	// Holdfast leaves out these fields while they say nothing.
	unusedFields = `(?:"idmp-duration"[,:] :100, "idmp-maxsize"[,:] :100, (?:"[pi]ids-\w+"[,:] :0, ){4})?"(?:groups|entries)"|` +
		`(?:"nacked-count"[,:] :0, )?"pending"`
	streamShape = `"radix-tree-\w+"[,:] :\d+`
)

//test:sequential
func TestStreamsAnswerAsRedissDo(t *testing.T) {
	flags := []string{"--stream-node-max-entries", "4"}
	g := grammar{rules: withAllOfRedis(), varying: regexp.MustCompile(
		`((?:"idle"|"inactive")[,:] |\["\d+-\d+", "[^"]*", |"\], ):\d+|:1\d{12}\b|` + unusedFields + "|" + streamShape)}
	g.compare(t, nodetest.StartPeer(t, nodetest.Redis, flags...), flags...)
}

var unlogged = regexp.MustCompile(`"(?:seen|active)-time", :-?\d+|` + unusedFields + "|" + streamShape)

func describeStream(conn *nodetest.Conn, masks ...*regexp.Regexp) string {
	text := unlogged.ReplaceAllString(conn.Do("XINFO STREAM s FULL COUNT 0"), "")
	for _, mask := range masks {
		text = mask.ReplaceAllString(text, "")
	}
	return text
}

//test:sequential
func TestPeersFollowTheEffectsOfTheLaterStreamCommands(t *testing.T) {
	// A peer cannot be told to set the highest deleted ID back to 0-0, and the lag depends on that.
	marks := regexp.MustCompile(`"(max-deleted-entry-id|lag)", [^,]+`)
	for _, program := range []string{nodetest.Valkey, nodetest.Redis} {
		t.Run(program, func(t *testing.T) {
			node, random := nodetest.Start(t, "--stream-node-max-entries", "4"), rand.New(rand.NewPCG(2, 0))
			conn, tap, peer := node.Dial(), node.Tap(), nodetest.Dial(t, nodetest.StartPeer(t, program))
			for range 10 {
				conn.Do("FLUSHALL")
				for range 300 {
					conn.Do(grammar{rules: withPolicies()}.command(random))
				}
				replayOn(t, peer, tap)
				if got, want := describeStream(peer, marks), describeStream(conn, marks); got != want {
					t.Fatalf("\n got %s\nwant %s", got, want)
				}
			}
		})
	}
}

func replayOn(t *testing.T, peer *nodetest.Conn, tap *nodetest.Tap) {
	for _, effect := range tap.Take() {
		peer.SendWords(strings.Split(effect, " "))
		if reply := peer.Receive(); reply[0] == '-' || strings.Contains(reply, "-ERR") {
			t.Fatalf("%s: %s", effect, reply)
		}
	}
}

func TestPeersThatFollowMessagesAndReleasesLoseNoWrite(t *testing.T) {
	for _, program := range []string{nodetest.Valkey, nodetest.Redis} {
		node := nodetest.Start(t)
		conn, tap, peer := node.Dial(), node.Tap(), nodetest.Dial(t, nodetest.StartPeer(t, program))
		for _, line := range []string{
			"XADD s 1-0 f v", "XADD s 2-0 f v", "XADD s 3-0 f v", "XADD s IDMP p m * f v", "XADD s IDMP p m * f v",
			"XGROUP CREATE s g 0", "XREADGROUP GROUP g alice COUNT 2 STREAMS s >",
			"MULTI", "INCR n", "XNACK s g FAIL IDS 2 3-0 1-0 FORCE", "EXEC",
			"MULTI", "INCR n", "XCFGSET s IDMP-MAXSIZE 5", "XIDMPRECORD s p other 2-0", "EXEC",
		} {
			conn.Do(line)
		}
		replayOn(t, peer, tap)
		peer.Expect("XRANGE s - +", conn.Do("XRANGE s - +"))
		peer.Expect("GET n", `"2"`)
		peer.Expect("XAUTOCLAIM s g bob 600000 - JUSTID", `["0-0", ["1-0", "3-0"], []]`)
	}
}

func TestTheFirstClaimAmongManyPendingEntriesTakesTheOldest(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.Do(`EVAL "for i = 1, 7000 do redis.call('XADD', KEYS[1], i, 'f', 'v') end" 1 s`)
	for _, group := range []string{"plain", "blocking", "nested"} {
		conn.Do("XGROUP CREATE s " + group + " 0")
		conn.Do("XREADGROUP GROUP " + group + " alice STREAMS s >")
		conn.Do("XCLAIM s " + group + " alice 0 6999 TIME 5")
	}
	const oldest = `[["s", [["6999-0", ...]]]]`
	conn.Expect("XREADGROUP GROUP plain bob CLAIM 600000 STREAMS s >", oldest)
	conn.Expect("XREADGROUP GROUP blocking bob CLAIM 600000 BLOCK 0 STREAMS s >", oldest)
	conn.Do("MULTI")
	conn.Do("XREADGROUP GROUP nested bob CLAIM 600000 STREAMS s >")
	conn.Expect("EXEC", "["+oldest+"]")
}

func TestAClientCannotSendWhatIsLoggedInDisguise(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.Do("XADD s 1-0 f v")
	conn.Do("XGROUP CREATE s g 0")
	conn.Expect("XACK s holdfast-idmp-1 REMEMBER p m 1-0", ":0")
	if id := conn.Do("XADD s IDMP p m * f v"); id == `"1-0"` {
		t.Error("the message was remembered")
	}
	conn.Expect(`XCLAIM s g "" -1 1-0 FORCE JUSTID TIME 0 RETRYCOUNT 1`, `["1-0"]`)
	conn.Expect("XPENDING s g", `[:1, "1-0", "1-0", [["", "1"]]]`)
}

func TestTheNewestStreamsOfRedisAreRestoredWhole(t *testing.T) {
	node, redis := nodetest.Start(t), nodetest.Dial(t, nodetest.StartPeer(t, nodetest.Redis))
	conn := node.Dial()
	redis.Do("XADD s 1-0 f v")
	redis.Do("XADD s 2-0 f v")
	redis.Do("XCFGSET s IDMP-DURATION 5000")
	long := strings.Repeat("long", 500)
	sends := map[string]string{}
	for _, send := range []string{"XADD s IDMP p m * f v", "XADD s IDMPAUTO p * f v", "XADD s IDMPAUTO q * a 1 " + long + ` "" b ` + long} {
		sends[send] = redis.Do(send)
	}
	redis.Do("XGROUP CREATE s g 0")
	redis.Do("XREADGROUP GROUP g alice STREAMS s >")
	redis.Expect("XNACK s g FAIL IDS 2 2-0 1-0", ":2")
	want := describeStream(redis)
	redis.Expect(migrateTo(node.Addr)+"s 0 10000", "+OK")
	if got := describeStream(conn); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	for send, id := range sends {
		conn.Expect(send, id)
	}
	conn.Expect("XREADGROUP GROUP g bob CLAIM 600000 STREAMS s >", `[["s", [["2-0", ...], ["1-0", ...]]]]`)
}

func TestPeersLoadAStreamWithReleasedEntriesAndMessages(t *testing.T) {
	for _, program := range []string{nodetest.Valkey, nodetest.Redis} {
		conn, address := nodetest.Start(t).Dial(), nodetest.StartPeer(t, program, "--sanitize-dump-payload", "yes")
		conn.Do("XADD s 1-0 f v")
		conn.Do("XADD s IDMP p m * f v")
		conn.Do("XGROUP CREATE s g 0")
		conn.Do("XREADGROUP GROUP g alice STREAMS s >")
		conn.Expect("XNACK s g FAIL IDS 1 1-0", ":1")
		conn.Expect(migrateTo(address)+"s 0 10000", "+OK")
		peer := nodetest.Dial(t, address)
		peer.Expect("XPENDING s g", `[:2, "1-0", ..., [["", "1"], ["alice", "1"]]]`)
		peer.Expect("XAUTOCLAIM s g bob 600000 - JUSTID", `["0-0", ["1-0"], []]`)
	}
}
