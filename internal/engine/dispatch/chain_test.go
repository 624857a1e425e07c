package dispatch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

func TestAChainThatEndsInAnErrorReleasesItsStripeAndCountsEveryCall(t *testing.T) {
	node := nodetest.Start(t)
	conn := node.Dial()
	conn.Do("ACL SETUSER default resetkeys ~{a}*")
	conn.Send(slices.Concat(slices.Repeat([]string{"INCRBY {a} 1"}, 20),
		[]string{"INCRBY {a} x", "INCRBY {a} 1", "INCRBY {a}", "INCRBY {a} 1", "INCRBY other 1", "INCRBY {a} 1"})...)
	for range 20 {
		conn.Expect("", ":...")
	}
	for _, want := range []string{"-ERR value...", ":21", "-ERR wrong number...", ":22", "-NOPERM...", ":23"} {
		conn.Expect("", want)
	}
	other := node.Dial()
	other.Expect("GET {a}", `"23"`)
	other.Expect("INFO commandstats", `...cmdstat_incrby:calls=24,...rejected_calls=2,failed_calls=1...`)
}

func TestALowThresholdGivesEachPipelinedCommandItsOwnEntryInTheSlowLog(t *testing.T) {
	conn := nodetest.Start(t, "--slowlog-log-slower-than", "0").Dial()
	pipeline(conn, 10, "SET k %d")
	conn.Expect("SLOWLOG LEN", ":10")
}

func TestWritesThatShareAnAppendAreLoggedInOrderAndEachIsHeld(t *testing.T) {
	node, gate := nodetest.Start(t), new(log.Gate)
	tap := node.Tap()
	node.Engine.SetState(dispatch.State{Gate: gate})
	var writes, logged []string
	for i := range 40 {
		// Some change nothing, some are too large to share, and some fail.
		key, value := fmt.Sprint("k", i%30), strings.Repeat("v", 1+i%7/6*2000)
		switch i % 9 {
		case 4:
			writes = append(writes, "SET "+key+" v EX never")
		case 7:
			writes = append(writes, "SET absent v XX")
		default:
			writes, logged = append(writes, "SET "+key+" "+value), append(logged, "SET "+key+" "+value)
		}
	}
	writer := node.Dial()
	writer.Send(writes...)
	awaitCalls(node, "set", "40")
	if got := slices.DeleteFunc(tap.Take(), func(line string) bool { return strings.HasPrefix(line, "SELECT") }); !slices.Equal(got, logged) {
		t.Errorf("the log has %.20q", got)
	}
	readers := []*nodetest.Conn{writer}
	for _, line := range logged {
		readers = append(readers, node.Dial())
		readers[len(readers)-1].Send("GET " + strings.Fields(line)[1])
	}
	awaitCalls(node, "get", fmt.Sprint(len(logged)))
	// Anything that had left early would arrive before the end of the stream.
	gate.SetDropping(true)
	for _, conn := range readers {
		conn.Expect("", nodetest.Closed)
	}
}
