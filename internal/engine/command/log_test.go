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
