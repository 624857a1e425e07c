package dispatch_test

import (
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// hotPipelines each leave the data about as large as they found it.
var hotPipelines = []string{
	"SET k value; GET k; SET k longer-value EX 1000; MGET k none",
	"INCR n; MSET a 1 b 2 c 3",
	"LPUSH list x; LRANGE list 0 99; LPOP list",
	"SADD set x; SISMEMBER set x; SREM set x; SPOP set",
	"HSET hash x 1; HGET hash x; HDEL hash x",
	"ZADD zset -1 x; ZRANGE zset 0 9; ZRANGE zset 100 +inf BYSCORE LIMIT 0 10; ZPOPMIN zset",
	"XADD stream MAXLEN ~ 100 * f v",
	"XADD once IDMPAUTO p MAXLEN 10 * f v; XADD once IDMPAUTO p MAXLEN 10 * f w",
	"PUBLISH channel message",
	// Lua needs no spaces, which would split these.
	"EVAL return(redis.call('SET',KEYS[1],ARGV[1],'PX',30000.0+#ARGV)) 1 lock me; EVAL return{redis.call('LRANGE','list',0,9),1.5,true} 0",
	"EVAL return(tostring(redis.call('INCR','n')/7)..('%d:%s'):format(redis.call('GET','n'),KEYS[1]):upper():match('%d+')) 1 k",
	"EVAL return(function(t)return(pcall(function()return(cmsgpack.unpack(cmsgpack.pack(cjson.decode(cjson.encode(t)))))end))end){a={1,2},b=ARGV} 0 x",
	"FCALL count 1 n 1",
}

//test:sequential
func TestHotCommandsDoNotAllocate(t *testing.T) {
	node := nodetest.Start(t, "--repl-backlog-size", "1", "--slowlog-log-slower-than", "-1")
	conn := node.Dial()
	for _, format := range []string{"RPUSH list m%d", "SADD set m%d", "HSET hash m%d 1", "ZADD zset %[1]d m%[1]d"} {
		pipeline(conn, 5000, format)
	}
	conn.Expect(`FUNCTION LOAD "#!lua name=l\nredis.register_function('count', function(k, a) return redis.call('INCRBY', k[1], a[1]) end)"`, `"l"`)
	committed := new(log.Gate)
	committed.Open()
	for _, mode := range []struct {
		name  string
		enter func()
	}{
		{"without a log", func() {}},
		{"with a log", func() { node.Engine.Exclusively(node.Engine.Log.Enable) }},
		{"as the master of a group", func() { node.Engine.SetState(dispatch.State{Gate: committed, Epoch: 1}) }},
		{"while hot keys are sought", func() { conn.Expect("HOTKEYS START METRICS 2 CPU NET", "+OK") }},
	} {
		mode.enter()
		for _, lines := range hotPipelines {
			if allocations := allocationsOf(t, conn, lines); allocations > 0 {
				t.Errorf("%s, %q allocates %v times", mode.name, lines, allocations)
			}
		}
	}
}

// allocationsOf counts those of all goroutines, and rounds the average down.
func allocationsOf(t *testing.T, conn *nodetest.Conn, lines string) float64 {
	var request resp.Writer
	for line := range strings.SplitSeq(lines+";"+lines+";ECHO end", ";") {
		request.BulkStrings(strings.Fields(line)...)
	}
	replies := make([]byte, 0, 64<<10)
	return nodetest.Allocations(300, func() { exchange(t, conn, request.Buffer, replies) })
}
