package merge

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// wire turns the spaces of a reply into line ends.
func wire(reply string) string { return strings.ReplaceAll(reply, " ", "\r\n") + "\r\n" }

func bulk(text string) string { return "$" + strconv.Itoa(len(text)) + "\r\n" + text + "\r\n" }

func merged(name, command string, replies ...string) string {
	var w resp.Writer
	raw := make([][]byte, len(replies))
	for i, reply := range replies {
		raw[i] = []byte(reply)
	}
	byName[name](&w, bytes.Fields([]byte(command)), raw)
	return string(w.Buffer)
}

var examples = []struct{ name, command, a, b, want string }{
	{"dbsize", "dbsize", ":2", ":3", ":5"},
	{"dbsize", "dbsize", ":2", "-LOADING", "-LOADING"},
	{"keys", "keys *", "*1 $1 a", "*2 $1 b $1 c", "*3 $1 a $1 b $1 c"},
	{"keys", "keys *", "*0", "-NOPERM", "-NOPERM"},
	{"randomkey", "randomkey", "$-1", "$1 a", "$1 a"},
	{"randomkey", "randomkey", "_", "_", "_"},
	{"flushall", "flushall", "+OK", "-MISCONF", "-MISCONF"},
	{"script|exists", "script exists a b", "*2 :1 :1", "*2 :0 :1", "*2 :0 :1"},
	{"script|kill", "script kill", "-NOTBUSY", "+OK", "+OK"},
	{"script|kill", "script kill", "-NOTBUSY", "-UNKILLABLE", "-UNKILLABLE"},
	{"function|stats", "function stats", "%1 $14 running_script _", "%1 $14 running_script %0", "%1 $14 running_script %0"},
	{"waitaof", "waitaof 1 1 0", "*2 :1 :2", "*2 :1 :1", "*2 :1 :1"},
	{"client|kill", "client kill a:1", "-ERR", "+OK", "+OK"},
	{"client|kill", "client kill id 7", ":1", ":1", ":1"},
	{"pubsub|numsub", "pubsub numsub a", "*2 $1 a :1", "*2 $1 a :2", "*2 $1 a :2"},
	{"pubsub|channels", "pubsub channels", "*1 $1 a", "*2 $1 b $1 a", "*2 $1 a $1 b"},
	{"subscribe", "subscribe a b", ">1 :1 >1 :2", ">1 :1 >1 :2", ">1 :1 >1 :2"},
	{"slowlog|get", "slowlog get 2", "*2 *2 :1 :30 *2 :0 :10", "*1 *2 :0 :20", "*2 *2 :1 :30 *2 :0 :20"},
	{"acl|log", "acl log reset", "+OK", "+OK", "+OK"},
	{"debug", "debug digest-value a b", "*2 +00 +1f", "*2 +a0 +00", "*2 +a0 +1f"},
	{"hotkeys|get", "hotkeys get", "_", "*1 %0", "*1 %0"},
	{"latency|latest", "latency latest", "*1 *6 $1 e :9 :5 :7 :12 :2", "*1 *6 $1 e :8 :9 :9 :9 :1", "*1 *6 $1 e :9 :5 :9 :21 :3"},
	{"latency|histogram", "latency histogram", "%1 $3 get %2 $5 calls :3 $14 histogram_usec %2 :1 :1 :4 :3",
		"%1 $3 get %2 $5 calls :2 $14 histogram_usec %1 :2 :2", "%1 $3 get %2 $5 calls :5 $14 histogram_usec %3 :1 :1 :2 :3 :4 :5"},
	{"memory|stats", "memory stats", "%3 $14 peak.allocated :4 $15 total.allocated :4 $15 peak.percentage ,100",
		"%3 $14 peak.allocated :6 $15 total.allocated :1 $15 peak.percentage ,16",
		"%3 $14 peak.allocated :10 $15 total.allocated :5 $15 peak.percentage ,50"},
}

func TestRepliesBecomeOne(t *testing.T) {
	for _, e := range examples {
		if got := merged(e.name, e.command, wire(e.a), wire(e.b)); got != wire(e.want) {
			t.Errorf("%s of %q and %q is %q, want %q", e.command, e.a, e.b, got, wire(e.want))
		}
	}
}

func TestSilenceStaysSilent(t *testing.T) {
	for name := range byName {
		if got := merged(name, "any command", "", ""); got != "" {
			t.Errorf("%s gives %q", name, got)
		}
	}
}

func TestASessionHasOneLineInTheListOfClients(t *testing.T) {
	got := merged("client|list", "client list",
		bulk("id=9 addr=a:1 idle=5 cmd=get\nid=3 addr=b:1 idle=0\n"), bulk("id=3 addr=c:1 idle=1\nid=9 addr=a:1 idle=2 cmd=set\n"))
	if want := bulk("id=9 addr=a:1 idle=2 cmd=set\nid=3 addr=b:1 idle=0\nid=3 addr=c:1 idle=1\n"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// infoExample has the lines of two shards, and of both together.
var infoExample = [][3]string{
	{"# Server", "# Server", "# Server"},
	{"hz:10", "hz:10", "hz:10"},
	{"\r\n# Clients", "\r\n# Clients", "\r\n# Clients"},
	{"connected_clients:5", "connected_clients:4", "connected_clients:6"},
	{"holdfast_sessions:4", "holdfast_sessions:3", "holdfast_sessions:4"},
	{"\r\n# Memory", "\r\n# Memory", "\r\n# Memory"},
	{"used_memory:1024", "used_memory:512", "used_memory:1536"},
	{"used_memory_human:1.00K", "used_memory_human:512B", "used_memory_human:1.50K"},
	{"maxmemory_policy:noeviction", "maxmemory_policy:noeviction", "maxmemory_policy:noeviction"},
	{"\r\n# Persistence", "\r\n# Persistence", "\r\n# Persistence"},
	{"rdb_bgsave_in_progress:1", "rdb_bgsave_in_progress:1", "rdb_bgsave_in_progress:1"},
	{"rdb_last_save_time:1800000002", "rdb_last_save_time:1800000001", "rdb_last_save_time:1800000001"},
	{"aof_last_write_status:ok", "aof_last_write_status:err", "aof_last_write_status:err"},
	{"\r\n# Commandstats", "\r\n# Commandstats", "\r\n# Commandstats"},
	{"cmdstat_get:calls=1,usec=9,usec_per_call=9.00", "cmdstat_get:calls=3,usec=1,usec_per_call=0.33", "cmdstat_get:calls=4,usec=10,usec_per_call=2.50"},
	{"\r\n# Keyspace", "\r\n# Keyspace", "\r\n# Keyspace"},
	{"db0:keys=2,expires=1,avg_ttl=100", "db0:keys=5,expires=3,avg_ttl=20", "db0:keys=7,expires=4,avg_ttl=40"},
	{"db1:keys=1", "db2:keys=2", "db1:keys=1\r\ndb2:keys=2"},
}

func infoColumn(column int) string {
	var text strings.Builder
	for _, lines := range infoExample {
		text.WriteString(lines[column] + "\r\n")
	}
	return bulk(text.String())
}

func TestInfoDescribesAllShardsAsOneServer(t *testing.T) {
	if got, want := merged("info", "info", infoColumn(0), infoColumn(1)), infoColumn(2); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// FuzzMerge checks that whole replies give a whole reply, and that no others panic.
func FuzzMerge(f *testing.F) {
	for _, e := range examples {
		f.Add(e.command, wire(e.a), wire(e.b))
	}
	f.Add("info", infoColumn(0), infoColumn(1))
	names := slices.Sorted(maps.Keys(byName))
	f.Fuzz(func(t *testing.T, command, a, b string) {
		_, errA := decode([]byte(a))
		_, errB := decode([]byte(b))
		for _, name := range names {
			got := merged(name, command, a, b)
			if _, err := decode([]byte(got)); err != nil && errA == nil && errB == nil && name != "keys" {
				t.Errorf("%s gives %q: %v", name, got, err)
			}
		}
	})
}
