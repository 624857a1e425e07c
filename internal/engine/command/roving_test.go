package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestScanAndInfoPassAStripeThatTheyDoNotNeed(t *testing.T) {
	node := nodetest.Start(t)
	conn := node.Dial()
	conn.Do("DEBUG POPULATE 5000")
	const last = keyspace.Stripes(1) << (keyspace.StripeCount - 1)
	node.Engine.Data.Lock(last)
	defer node.Engine.Data.Unlock(last)
	for line, want := range map[string]string{"SCAN 0": "key:", "INFO memory stats": "used_memory"} {
		if got := conn.Do(line); !strings.Contains(got, want) {
			t.Errorf("%s gave %.200s", line, got)
		}
	}
}

// A key that is being renamed goes from one stripe to another.
func TestCountsAndScansAreAtomicWhereTheyMustBe(t *testing.T) {
	node := nodetest.Start(t)
	conn, renamer := node.Dial(), node.Dial()
	conn.Do("SET name:0 value")
	const renames = 100
	for round := range 30 {
		var lines []string
		for i := round * renames; i < (round+1)*renames; i++ {
			lines = append(lines, fmt.Sprintf("RENAME name:%d name:%d", i, i+1))
		}
		renamer.Send(lines...)
		conn.Send("MULTI", "INFO keyspace", "SCAN 0 COUNT 100", "EXEC")
		var transaction string
		for range 4 {
			transaction = conn.Receive()
		}
		script := conn.Do(`EVAL "return {redis.call('INFO', 'keyspace'), redis.call('SCAN', 0)}" 0`)
		for _, got := range []string{transaction, script} {
			if !strings.Contains(got, "keys=1,") || strings.Count(got, "name:") != 1 {
				t.Fatalf("one key was seen as %s", got)
			}
		}
		conn.Expect("DBSIZE", ":1")
		for range renames {
			renamer.Receive()
		}
	}
}
