package node_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// laterStreamCommands uses every stream command and option that only Redis has, on the key @.
// The IDs that * gives follow #-20, which is in the future.
var laterStreamCommands = []string{
	"EVAL \"for i = 1, 20 do redis.call('XADD', KEYS[1], '#-' .. i, 'f', i) end\" 1 @",
	"XADD @ IDMP early one * f v", "XCFGSET @ IDMP-DURATION 5000 IDMP-MAXSIZE 3",
	"XADD @ IDMP p one * f v", "XADD @ IDMP p two * f v", "XADD @ IDMP p two * f again", "XADD @ IDMPAUTO p * a 1 b 2",
	"XADD @ IDMPAUTO p MAXLEN 1 * b 2 a 1", "XADD @ IDMP p four * f v", "XIDMPRECORD @ q five #-2",
	"XGROUP CREATE @ g 0", "XGROUP CREATE @ h 0",
	"XREADGROUP GROUP g alice COUNT 18 STREAMS @ >", "XREADGROUP GROUP h bob COUNT 16 STREAMS @ >",
	"XACKDEL @ g KEEPREF IDS 1 #-10", "XACKDEL @ g DELREF IDS 1 #-11", "XACKDEL @ g ACKED IDS 2 #-12 #-13", "XACKDEL @ h ACKED IDS 1 #-12",
	"XDELEX @ KEEPREF IDS 1 #-14", "XDELEX @ DELREF IDS 1 #-15", "XACK @ h #-13", "XDELEX @ ACKED IDS 2 #-13 #-16",
	"XTRIM @ MINID #-2 KEEPREF", "XTRIM @ MINID #-3 DELREF", "XADD @ DELREF MAXLEN ~ 17 LIMIT 100 * f v",
	"XACK @ g #-5 #-6", "XACK @ h #-5 #-6", "XTRIM @ MINID #-6 ACKED", "XADD @ ACKED MAXLEN ~ 0 * f v",
	"XNACK @ g FAIL IDS 3 #-9 #-18 #-14", "XNACK @ g SILENT IDS 1 #-8", "XNACK @ g FATAL IDS 1 #-7", "XNACK @ g FAIL IDS 1 #-20 RETRYCOUNT 7 FORCE",
	"XREADGROUP GROUP g carol CLAIM 600000 COUNT 1 STREAMS @ >", "XCLAIM @ g dave 600000 #-18",
	"XNACK @ h FAIL IDS 2 #-10 #-9", "XAUTOCLAIM @ h erin 600000 - COUNT 20", "XREADGROUP GROUP h frank CLAIM 0 NOACK STREAMS @ >",
}

func onStream(key, command string) string {
	return strings.NewReplacer("@", key, "#", "9999999999999").Replace(command)
}

func useLaterStreamCommands(p *process, key string) {
	p.t.Helper()
	for _, command := range laterStreamCommands {
		if reply := p.do(onStream(key, command)); reply.Type == '-' {
			p.t.Fatalf("%s: %s", command, reply)
		}
	}
}

// Each server has its own pages and its own times for consumers. Holdfast omits a nacked-count of zero.
var ownToAServer = regexp.MustCompile(`"(radix-tree-\w+|seen-time|active-time)", :-?\d+, |"nacked-count", :0, `)

func describeStream(p *process, key string) string {
	return ownToAServer.ReplaceAllString(p.do("XINFO STREAM "+key+" FULL COUNT 0").String(), "")
}

// expectSameStream ends by using what no description shows: the messages and the order of releases.
func expectSameStream(p *process, key, want string) {
	p.t.Helper()
	if got := describeStream(p, key); got != want {
		p.t.Errorf("%s\n got %s\nwant %s", key, got, want)
	}
	p.expect(onStream(key, "XADD @ IDMP p two * f v"), `"9999999999999-23"`)
	p.expect(onStream(key, "XADD @ IDMPAUTO p * a 1 b 2"), `"9999999999999-24"`)
	p.expect(onStream(key, "XADD @ IDMP p one * f v"), `"9999999999999-28"`)
	p.expect(onStream(key, "XREADGROUP GROUP g last CLAIM 600000 COUNT 1 STREAMS @ >"), onStream(key, `[["@", [["#-8", `))
}

func TestANodeFollowsTheLaterStreamCommandsOfRedisAndThePeersFollowANodes(t *testing.T) {
	// The replica's own settings must not matter.
	holdfast := func(t *testing.T) *process { return startNode(t, "--stream-idmp-maxsize", "1") }
	redis := func(t *testing.T) *process { return startPeer(t, nodetest.Redis) }
	valkey := func(t *testing.T) *process { return startPeer(t, nodetest.Valkey) }
	for name, kinds := range map[string][2]func(*testing.T) *process{
		"from Redis": {redis, holdfast}, "to Redis": {holdfast, redis}, "to Valkey": {holdfast, valkey}, "between nodes": {holdfast, holdfast},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, replica := kinds[0](t), kinds[1](t)
			useLaterStreamCommands(master, "synced")
			replica.expect("REPLICAOF "+master.words(), "+OK")
			replica.awaitInfo("master_link_status", "up")
			useLaterStreamCommands(master, "streamed")
			master.expect("SET done yes", "+OK")
			replica.await("GET done", `"yes"`)
			master.expectInfo("sync_full", "1")
			replica.expect("REPLICAOF NO ONE", "+OK")
			for _, key := range []string{"synced", "streamed"} {
				if !strings.HasPrefix(name, "to ") {
					expectSameStream(replica, key, describeStream(master, key))
					continue
				}
				// A peer gets every entry, and can claim those that were released. It learns of no message.
				replica.expect("XRANGE "+key+" - +", master.do("XRANGE "+key+" - +").String())
				replica.expect("XAUTOCLAIM "+key+" g last 600000 - JUSTID", onStream(key, `["0-0", ["#-7", "#-8", "#-20"]`))
			}
		})
	}
}

func TestMessagesAndReleasesSurviveARestart(t *testing.T) {
	for name, args := range map[string][]string{"snapshot": {"--appendonly", "no", "--save", "3600 1"}, "log": {"--appendonly", "yes", "--save", ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startNode(t, args...)
			useLaterStreamCommands(p, "s")
			want := describeStream(p, "s")
			p.mustStop()
			p.start(append(args, "--stream-idmp-maxsize", "1")...)
			p.await("XLEN s", ":")
			expectSameStream(p, "s", want)
		})
	}
}
