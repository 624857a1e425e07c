package command_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestWhatOnlyOnePeerHasIsLoggedInFormsThatBothTake(t *testing.T) {
	node := nodetest.Start(t)
	tap, conn := node.Tap(), node.Dial()
	for _, step := range [][2]string{
		{"SET k a IFNE b", "SELECT 0; SET k a"},
		{"SET k 1 IFDEQ e6c632b61e964e1f KEEPTTL", "SET k 1 KEEPTTL"},
		{"INCREX k BYINT 2 EXAT 44444444444", "SET k 3 PXAT 44444444444000"},
		{"INCREX k BYFLOAT 0.5 EX 5 ENX", "SET k 3.5 KEEPTTL"},
		{"INCREX k BYFLOAT 0.5 UBOUND 1", ""},
		{"INCREX k BYFLOAT 0.5 PERSIST", "SET k 4"},
		{"BITOP ONE d k missing", "SET d 4"},
		{"BITOP DIFF d k d", "MULTI; BITOP OR d d; BITOP AND d d k; BITOP XOR d d k; EXEC"},
		{"DELEX k IFNE a", "DEL k"},
		{"ZADD z 5 a", "ZADD z 5 a"},
		{"ZUNIONSTORE d 2 z z AGGREGATE COUNT", "MULTI; DEL d; ZADD d 2 a; EXEC"},
		{"HSETEX h NX KEEPTTL FIELDS 1 a 1", "HSETEX h KEEPTTL FIELDS 1 a 1"},
		{"HEXPIREAT h 44444444444 FIELDS 1 a NX", "HPEXPIREAT h 44444444444000 FIELDS 1 a"},
		{"HGETEX h FIELDS 2 a b PERSIST", "HPERSIST h FIELDS 1 a"},
	} {
		reply := conn.Do(step[0])
		if got := strings.Join(tap.Take(), "; "); got != step[1] {
			t.Errorf("%s => %s\nlogged %s\n  want %s", step[0], reply, got, step[1])
		}
	}
}

func TestAReplicaAppliesTheFormsThatRedisSendsOn(t *testing.T) {
	node := nodetest.Start(t)
	node.Engine.SetState(dispatch.State{Role: dispatch.Replica})
	applier := node.Engine.NewApplier(0)
	for _, line := range []string{
		"SET k a IFNE b", "SET k b IFEQ a XX", "SET k c IFEQ a IFEQ b",
		"HSETEX h FIELDS 2 a 1 b 2 PXAT 44444444444000 FNX", "HPEXPIREAT h 55555555555000 FIELDS 1 a GT",
	} {
		if err := applier.Apply([]resp.Command{{Args: bytes.Fields([]byte(line))}}); err != nil {
			t.Fatal(line, ": ", err)
		}
	}
	conn := node.Dial()
	conn.Expect("GET k", `"c"`)
	conn.Expect("HEXPIRETIME h FIELDS 2 a b", "[:55555555555, :44444444444]")
}

func TestAReplicaAppliesSpellingsThatOnlyOnePeerTakes(t *testing.T) {
	node := nodetest.Start(t)
	node.Engine.SetState(dispatch.State{Role: dispatch.Replica})
	applier, conn := node.Engine.NewApplier(0), node.Dial()
	// An underscore stands for a space inside an argument.
	for _, step := range [][3]string{
		{"ZADD z 0x10 a -0X.8 b 0x1p3 c 1 d", "ZMSCORE z a b c", `["16", "-0.5", "8"]`},
		{"ZREMRANGEBYSCORE z _1 (0x8", "ZRANGE z 0 -1", `["b", "c", "a"]`},
		{"ZRANGESTORE d z 0x1 9\x00x BYSCORE", "ZRANGE d 0 -1", `["c"]`},
		{"ZUNIONSTORE d 1 d WEIGHTS 0x2", "ZSCORE d c", `"16"`},
		{"GEOADD g 0x10 0x10 a", "ZCARD g", ":1"},
		{"GEOSEARCHSTORE d g FROMLONLAT 0x10 16 BYRADIUS 0xA km", "ZRANGE d 0 -1", `["a"]`},
		{"RPUSH l 0x10 9", "LLEN l", ":2"},
		{"SORT l STORE d", "LRANGE d 0 -1", `["9", "0x10"]`},
		{"HSETEX h PXAT 9000000000000000 FIELDS 2 a 1 b 2", "HPEXPIRETIME h FIELDS 1 a", "[:281474976710655]"},
		{"HPERSIST h FIELD 1 a", "HTTL h FIELDS 1 a", "[:-1]"},
		{"HGETDEL h FIELD 1 a", "HKEYS h", `["b"]`},
		{"XADD s 1-1\x00x f v", "XRANGE s - +", `[["1-1", ["f", "v"]]]`},
	} {
		args := bytes.Fields([]byte(step[0]))
		for i, arg := range args {
			args[i] = bytes.ReplaceAll(arg, []byte("_"), []byte(" "))
		}
		if err := applier.Apply([]resp.Command{{Args: args}}); err != nil {
			t.Fatal(step[0], ": ", err)
		}
		conn.Expect(step[1], step[2])
	}
}
