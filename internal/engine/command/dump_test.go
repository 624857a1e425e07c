package command_test

import (
	"net"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// everyType holds, for small and large values, how to make each and how to read it.
var everyType = [][2]string{
	{"SET k " + strings.Repeat("compressible", 9000), "GET k"},
	{"RPUSH k a -1 5000 70000 9000000 5000000000 " + strings.Repeat("x", 16378) + " " + strings.Repeat("y", 200), "LRANGE k 0 -1"},
	{"RPUSH k" + numbered("%d", 5000), "LRANGE k 0 -1"},
	{"SADD k" + numbered("-%d1", 20), "SORT k"},
	{"SADD k" + numbered("m%d", 20), "SORT k ALPHA"},
	{"SADD k" + numbered("m%d", 1000), "SORT k ALPHA"},
	{"ZADD k -inf a 0.1 b 1e300 c 7 d", "ZRANGE k 0 -1 WITHSCORES"},
	{"ZADD k" + numbered("%[1]d.5 m%[1]d", 1000), "ZRANGE k 0 -1 WITHSCORES"},
	{"XADD k 5-5 a " + strings.Repeat("x", 16378) + " b " + strings.Repeat("y", 200) + " c 7", "XREVRANGE k + -"},
	{"HSET k" + numbered("f%[1]d %[1]d", 20), "HGETALL k"},
	{"HSET k" + numbered("f%[1]d %[1]d", 1000), "HMGET k" + numbered("f%d", 1000)},
	{"HSETEX k EXAT 99999999999 FIELDS 2 a 1 b 2", "HPEXPIRETIME k FIELDS 2 a b"},
	{"HSETEX k EXAT 99999999999 FIELDS 1000" + numbered("f%d v", 1000), "HPEXPIRETIME k FIELDS 1 f7"},
}

func migrateTo(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return "MIGRATE " + host + " " + port + " "
}

// roundTrip makes a value here, has the peer take it and give it back, and reads it at each stop.
func roundTrip(t *testing.T, peerProgram, dialect string) {
	node, peerAddress := nodetest.Start(t, "--rdb-dialect", dialect), nodetest.StartPeer(t, peerProgram)
	conn, peer := node.Dial(), nodetest.Dial(t, peerAddress)
	for _, value := range everyType {
		conn.Do(value[0])
		want := conn.Do(value[1])
		conn.Expect(migrateTo(peerAddress)+"k 0 10000", "+OK")
		peer.Expect(value[1], want)
		peer.Expect(migrateTo(node.Addr)+"k 0 10000", "+OK")
		conn.Expect(value[1], want)
		conn.Expect("DEL k", ":1")
	}
}

func TestValkeyAndHoldfastRestoreEachOthersDumps(t *testing.T) {
	roundTrip(t, nodetest.Valkey, "valkey")
}

func TestRedisAndHoldfastRestoreEachOthersDumps(t *testing.T) { roundTrip(t, nodetest.Redis, "redis") }

func TestMigrateDeletesOnlyWhatTheTargetTook(t *testing.T) {
	source, target := nodetest.Start(t), nodetest.Start(t, "--requirepass", "secret")
	sourceMirror, targetMirror := source.Mirror(), target.Mirror()
	from, to, migrate := source.Dial(), target.Dial(), migrateTo(target.Addr)
	from.Do("MSET a 1 b 2 c 3")
	from.Do("EXPIRE a 1000")
	to.Do("AUTH secret")
	to.Do("SET b taken")
	from.Expect(migrate+"a 0 10000", "-ERR Target instance replied with error: NOAUTH...")
	from.Expect(migrate+"a 99 10000 AUTH secret", "-ERR Target instance replied with error: ERR DB index...")
	from.Expect(migrate+`"" 0 10000 AUTH2 default secret KEYS a b none`, "-ERR Target instance replied with error: BUSYKEY...")
	from.Expect(migrate+"c 0 10000 COPY AUTH secret", "+OK")
	from.Expect("MGET a b c", `[nil, "2", "3"]`)
	to.Expect("MGET a b c", `["1", "taken", "3"]`)
	to.Expect("PERSIST a", ":1")
	for _, mirror := range []*nodetest.Mirror{sourceMirror, targetMirror} {
		if err := mirror.Check(); err != nil {
			t.Error(err)
		}
	}
}

func TestMigrateKeepsTheKeyWhenTheTargetIsSilentOrGone(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	conn := nodetest.Start(t).Dial()
	conn.Do("SET k v")
	conn.Expect(migrateTo(silent.Addr().String())+"k 0 20", "-IOERR ...")
	silent.Close()
	conn.Expect(migrateTo(silent.Addr().String())+"k 0 10000", "-IOERR error or timeout writing to target instance")
	conn.Expect("GET k", `"v"`)
}
