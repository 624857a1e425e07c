package command_test

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

var streamGrammar = grammar{
	rules: map[string]string{
		"command": "<add>|<add>|<add>|<read>|<read>|<claim>|<group>|<look>|<look>|<remove>",
		"add":     "XADD <key> [NOMKSTREAM] <trimOrNot> <new> <fields>",
		"read": "XREADGROUP GROUP <g> <c> [COUNT <few>] STREAMS <key> >|XREADGROUP GROUP <g> <c> COUNT 1 [NOACK] STREAMS s t > >|" +
			"XREADGROUP GROUP <g> <c> [COUNT <few>] STREAMS <key> <id>|XREAD [COUNT <few>] STREAMS <key> <key> <id> <start>",
		"claim": "XCLAIM <key> <g> <c> <idle> <id> <id> [<id>] [IDLE 5000000] [RETRYCOUNT <few>] [FORCE] [JUSTID] [LASTID <id>]|" +
			"XAUTOCLAIM <key> <g> <c> <idle> <bound> [COUNT <few>] [JUSTID]|XACK <key> <g> <id> <id>",
		"group": "XGROUP CREATE <key> <g> <start> [MKSTREAM] [ENTRIESREAD <few>]|XGROUP CREATE <key> <g> 0|" +
			"XGROUP SETID <key> <g> <start> [ENTRIESREAD <few>]|XGROUP CREATECONSUMER <key> <g> <c>|XGROUP DELCONSUMER <key> <g> <c>",
		"look": "XRANGE <key> <bound> <bound> [COUNT <few>]|XREVRANGE <key> <bound> <bound> [COUNT <few>]|XLEN <key>|" +
			"XPENDING <key> <g>|XPENDING <key> <g> [IDLE <idle>] <bound> + <n> [<c>]|XINFO STREAM <key>|" +
			"XINFO STREAM <key> FULL [COUNT <few>]|XINFO GROUPS <key>|XINFO GROUPS <key>|XINFO CONSUMERS <key> <g>",
		"remove": "XDEL <key> <id> <id>|XDEL <key> <id>|XTRIM <key> <trim>|XGROUP DESTROY <key> <g>|" +
			"XSETID <key> <id> [ENTRIESADDED <n>] [MAXDELETEDID <id>]",
		"trimOrNot": "|||||<trim>",
		"trim":      "MAXLEN [=] <n>|MAXLEN ~ <n> [LIMIT <n>]|MINID <id>|MINID ~ <id> [LIMIT <n>]",
		"new":       "1-*|1-*|1-*|1-*|1-*|1-<n>|<few>-0",
		"id":        "1-<n>|1-<n>|1-<few>|<few>",
		"bound":     "-|+|<id>|(<id>",
		"start":     "$|0|<id>",
		"fields":    "f <n>|f <n> g <n>",
		"key":       "s|s|s|t",
		"g":         "g|g|streams",
		"c":         "alice|bob",
		"few":       "0|1|1|2",
		"idle":      "0|0|1000000",
	},
}

const (
	streamTimes = `((?:"idle"|"inactive")[,:] |\["\d+-\d+", "[^"]*", ):\d+|:\d{13}`
	// Valkey's lag goes on counting entries that were trimmed, so Redis is the oracle for it.
	streamLag = `"(?:radix-tree-\w+|entries-read|lag)"[,:] (?::-?\d+|nil|_)`
)

//test:sequential
func TestStreamsAnswerAsValkeysDo(t *testing.T) {
	g, flags := streamGrammar, []string{"--stream-node-max-entries", "4"}
	g.varying = regexp.MustCompile(streamTimes + "|" + streamLag)
	g.compare(t, nodetest.StartPeer(t, nodetest.Valkey, flags...), flags...)
}

//test:sequential
func TestAGroupsLagIsAsRedisCountsIt(t *testing.T) {
	g := grammar{rules: maps.Clone(streamGrammar.rules), varying: regexp.MustCompile(`^(-ERR).*`)}
	g.rules["look"] = "XINFO GROUPS <key>"
	g.rules["group"] = "XGROUP CREATE <key> <g> <start> MKSTREAM|XGROUP SETID <key> <g> <start>"
	g.rules["trim"] = "MAXLEN <n>|MINID <id>"
	g.compare(t, nodetest.StartPeer(t, nodetest.Redis))
}

// Each side's pages and clock are its own, but the rest must be the same.
var ownToAStream = regexp.MustCompile(`"(radix-tree-\w+|seen-time|active-time|lag)", (:-?\d+|nil)`)

//test:sequential
func TestPeersFollowAStreamsEffectsAndReadItsDump(t *testing.T) {
	const describe = "XINFO STREAM s FULL COUNT 0"
	node, random := nodetest.Start(t, "--stream-node-max-entries", "4"), rand.New(rand.NewPCG(1, 0))
	conn, tap := node.Dial(), node.Tap()
	peerAddress := nodetest.StartPeer(t, nodetest.Valkey)
	peer := nodetest.Dial(t, peerAddress)
	for range 20 {
		conn.Do("FLUSHALL")
		for range 200 {
			conn.Do(streamGrammar.command(random))
		}
		for _, effect := range tap.Take() {
			peer.SendWords(strings.Split(effect, " "))
			if reply := peer.Receive(); reply[0] == '-' {
				t.Fatalf("%s: %s", effect, reply)
			}
		}
		want := conn.Do(describe)
		if got := peer.Do(describe); ownToAStream.ReplaceAllString(got, "") != ownToAStream.ReplaceAllString(want, "") {
			t.Fatalf("after the effects\n got %s\nwant %s", got, want)
		}
		conn.Expect(migrateTo(peerAddress)+"s 0 10000 REPLACE", "+OK")
		peer.Expect(migrateTo(node.Addr)+"s 0 10000", "+OK")
		tap.Take()
		activeTime := regexp.MustCompile(`"active-time", :-?\d+`)
		if got := conn.Do(describe); activeTime.ReplaceAllString(got, "") != activeTime.ReplaceAllString(want, "") {
			t.Fatalf("after the dumps\n got %s\nwant %s", got, want)
		}
	}
}
