package dispatch_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// gated starts a master whose replies wait for a gate that the test controls.
func gated(t *testing.T) (*nodetest.Node, *log.Gate) {
	node, gate := nodetest.Start(t, "--notify-keyspace-events", "EA"), new(log.Gate)
	node.Tap()
	node.Engine.SetState(dispatch.State{Gate: gate})
	return node, gate
}

// awaitCalls waits until a command has run so often, whether or not it was answered.
func awaitCalls(node *nodetest.Node, command, calls string) {
	node.Dial().Await("INFO commandstats", "...cmdstat_"+command+":calls="+calls+",...")
}

// Each observer prepares before the write, then looks, and is shown the write.
var observers = []struct{ name, prepare, write, look, shown string }{
	{name: "a read", write: "SET k v", look: "GET k", shown: `"v"`},
	{name: "an error", write: "SET k v", look: "LLEN k", shown: "-WRONGTYPE..."},
	{name: "a count", write: "SET k v", look: "DBSIZE", shown: ":1"},
	{name: "a read after a flush", write: "FLUSHALL", look: "GET k", shown: "nil"},
	{name: "a blocked client", prepare: "BLPOP k 0", write: "RPUSH k v", shown: `["k", "v"]`},
	{name: "a notification", prepare: "PSUBSCRIBE *set", write: "SET k v", shown: `["pmessage", "*set", "__keyevent@0__:set", "k"]`},
	{name: "a message", prepare: "SUBSCRIBE c", write: "MULTI;SET k v;PUBLISH c m;EXEC", shown: `["message", "c", "m"]`},
	{name: "an invalidation", prepare: "HELLO 3;CLIENT TRACKING ON;GET k", write: "SET k v", shown: `>["invalidate", ["k"]]`},
}

func TestNoOutputShowsAWriteBeforeItCommits(t *testing.T) {
	for _, o := range observers {
		for _, commits := range []bool{true, false} {
			t.Run(o.name+map[bool]string{true: " commits", false: " is lost"}[commits], func(t *testing.T) {
				node, gate := gated(t)
				writer, observer := node.Dial(), node.Dial()
				for line := range strings.SplitSeq(o.prepare, ";") {
					if strings.HasPrefix(line, "BLPOP") {
						observer.Send(line)
						writer.Await("INFO clients", `...blocked_clients:1\r...`)
					} else if line != "" {
						observer.Do(line)
					}
				}
				writes := strings.Split(o.write, ";")
				for _, line := range writes[:len(writes)-1] {
					writer.Do(line)
				}
				for _, step := range []struct {
					conn *nodetest.Conn
					line string
				}{{writer, writes[len(writes)-1]}, {observer, o.look}} {
					if step.line != "" {
						step.conn.Send(step.line)
						awaitCalls(node, strings.ToLower(strings.Fields(step.line)[0]), "1")
					}
				}
				if commits {
					gate.Set(node.Engine.Log.End())
					observer.Expect("", o.shown)
					return
				}
				// Anything that had left early would arrive before the end of the stream.
				gate.SetDropping(true)
				writer.Expect("", nodetest.Closed)
				observer.Expect("", nodetest.Closed)
			})
		}
	}
}

func TestAHeldReplyDelaysNeitherItsPipelineNorOtherSlots(t *testing.T) {
	node, gate := gated(t)
	other := "other"
	for node.Engine.Data.Locate([]byte(other)).Slot() == node.Engine.Data.Locate([]byte("n")).Slot() {
		other += "x"
	}
	writer := node.Dial()
	for _, calls := range []string{"1", "2"} {
		writer.Send("INCR n")
		awaitCalls(node, "incr", calls)
	}
	node.Dial().Expect("GET "+other, "nil")
	gate.Set(node.Engine.Log.End())
	writer.Expect("", ":1")
	writer.Expect("", ":2")
}

func TestWithoutALeaseCommandsWaitAndThenFail(t *testing.T) {
	node, lease := nodetest.Start(t), new(clock.Lease)
	node.Engine.SetState(dispatch.State{Lease: lease, Patience: time.Hour})
	reader, admin := node.Dial(), node.Dial()
	reader.Send("GET k")
	admin.Await("INFO clients", `...blocked_clients:1\r...`)
	lease.Set(clock.Never)
	reader.Expect("", "nil")

	lease.Set(clock.Now())
	node.Engine.SetState(dispatch.State{Lease: lease, Patience: time.Millisecond})
	reader.Expect("SET k v", "-MASTERDOWN ...")
	reader.Expect("", nodetest.Closed)
	admin.Expect("INFO keyspace", `"# Keyspace\r\n"`)
}

func TestHeldAndBlockedCommandsFollowTheirSlot(t *testing.T) {
	node := nodetest.Start(t, "--cluster-enabled", "yes", "--sentinels", "127.0.0.1:1")
	state := dispatch.State{
		Slots:    new(slots.SetOf(slots.Range{Last: slots.Count - 1})),
		Redirect: func(slot slots.Slot) error { return resp.Errorf("MOVED %d elsewhere:1", slot) },
	}
	node.Engine.SetState(state)
	blocked, held, admin := node.Dial(), node.Dial(), node.Dial()
	admin.Expect("MGET a b", "-CROSSSLOT ...")
	blocked.Send("BLPOP a 0")
	admin.Await("INFO clients", `...blocked_clients:1\r...`)
	state.Paused = true
	node.Engine.SetState(state)
	held.Send("SET a v")
	admin.Await("INFO clients", `...blocked_clients:2\r...`)
	admin.Expect("GET a", "nil")

	state.Paused, state.Role = false, dispatch.Replica
	node.Engine.SetState(state)
	blocked.Expect("", "-MOVED 15495 elsewhere:1")
	held.Expect("", "-MOVED 15495 elsewhere:1")
}

func TestTheLogHoldsDeterministicEffects(t *testing.T) {
	node := nodetest.Start(t)
	node.Engine.Expiry.SetActive(false)
	tap, conn := node.Tap(), node.Dial()
	expect := func(want ...string) {
		t.Helper()
		if got := tap.Take(); !slices.Equal(got, want) {
			t.Errorf("the log has %q, want %q", got, want)
		}
	}
	conn.Do("SET k 1 NX GET EXAT 99999999999")
	conn.Do("SET k 2 NX")
	conn.Do("INCRBYFLOAT k 0.5")
	expect("SELECT 0", "SET k 1 PXAT 99999999999000", "SET k 1.5 KEEPTTL")

	for _, line := range []string{"MULTI", "GET k", "DEL k", "SELECT 1", "incr n", "EXEC"} {
		conn.Do(line)
	}
	expect("MULTI", "DEL k", "SELECT 1", "incr n", "EXEC")

	conn.Do("PEXPIRE n 1")
	tap.Take()
	conn.Await("GET n", "nil")
	expect("DEL n")
}

func TestAReplicaHidesAnExpiredKeyUntilItsMasterDeletesIt(t *testing.T) {
	node := nodetest.Start(t)
	node.Engine.Expiry.SetActive(false)
	mirror, master := node.Mirror(), node.Dial()
	master.Expect("SET k v PX 1", "+OK")
	mirror.CatchUp()
	replica := mirror.Dial()
	replica.Await("GET k", "nil")
	replica.Expect("DBSIZE", ":1")
	replica.Expect("DEL k", "-READONLY ...")
	master.Expect("GET k", "nil")
	mirror.CatchUp()
	replica.Expect("DBSIZE", ":0")
}

func TestAReplicaNoticesAFailureInsideItsMastersTransaction(t *testing.T) {
	var block []resp.Command
	for _, line := range []string{"MULTI", "SET k v", "LPUSH k v", "EXEC"} {
		block = append(block, resp.Command{Args: bytes.Fields([]byte(line))})
	}
	err := nodetest.Start(t).Engine.NewApplier(0).Apply(block)
	if err == nil || !strings.Contains(err.Error(), "LPUSH") {
		t.Errorf("got %v", err)
	}
}

func TestAReadWaitsForTheLogThatANewMasterInherited(t *testing.T) {
	for _, stripeWasWritten := range []bool{false, true} {
		node, earlier := gated(t)
		earlier.Open()
		node.Dial().Expect("SET k v", "+OK")
		gate := &log.Gate{Inherited: node.Engine.Log.End()}
		node.Engine.SetState(dispatch.State{Gate: gate})
		if stripeWasWritten {
			slot, neighbour := node.Engine.Data.Locate([]byte("k")).Slot(), "n"
			for s := slot; s == slot || keyspace.StripeOf(s) != keyspace.StripeOf(slot); s = node.Engine.Data.Locate([]byte(neighbour)).Slot() {
				neighbour += "n"
			}
			node.Dial().Send("INCR " + neighbour)
			awaitCalls(node, "incr", "1")
		}
		reader := node.Dial()
		reader.Send("GET k")
		awaitCalls(node, "get", "1")
		gate.SetDropping(true)
		reader.Expect("", nodetest.Closed)
	}
}

func TestQueuedAndBlockedCommandsAreRedirectedToANodeWithTwoPorts(t *testing.T) {
	node := nodetest.Start(t, "--cluster-enabled", "yes", "--sentinels", "127.0.0.1:1")
	node.Engine.SetState(dispatch.State{Slots: new(slots.SetOf(slots.Range{Last: slots.Count - 1}))})
	blocked, queued := node.Dial(), node.Dial()
	blocked.Send("BLPOP a 0")
	queued.Await("INFO clients", `...blocked_clients:1\r...`)

	node.Engine.SetState(dispatch.State{Slots: new(slots.Set), Redirect: func(slots.Slot) error {
		return dispatch.Referral{Prefix: "MOVED 15495", To: &topology.Node{Host: "plain", Port: 1, TLSPort: 2}}
	}})
	blocked.Expect("", "-MOVED 15495 plain:1")
	queued.Expect("MULTI", "+OK")
	queued.Expect("GET a", "-MOVED 15495 plain:1")
}

// A connection stops its pipeline while much of the log is uncommitted, but not with its waiter locked.
func TestAClientThatBlocksFarAheadOfTheCommitsHoldsUpNobody(t *testing.T) {
	node, gate := gated(t)
	other := "other"
	for slices.ContainsFunc([]string{"big", "n", "q"}, func(key string) bool {
		return node.Engine.Data.Locate([]byte(other)).Slot() == node.Engine.Data.Locate([]byte(key)).Slot()
	}) {
		other += "x"
	}
	defer func() { gate.Set(node.Engine.Log.End()) }()
	node.Dial().Send("SET big " + strings.Repeat("x", 9<<20))
	wait.Until(t, "the value is in the log", func() bool { return node.Engine.Log.End() > 9<<20 })
	waiter := node.Dial()
	waiter.Send("INCR n", "BLPOP q 0", "INCR n")
	wait.Until(t, "the client blocks", func() bool {
		keys, _ := node.Engine.Blocker.Keys()
		return keys == 1
	})
	beforePush := node.Engine.Log.End()
	node.Dial().Send(`EVAL "redis.call('rpush', 'q', 'v')" 0`)
	wait.Until(t, "the push is in the log", func() bool { return node.Engine.Log.End() > beforePush })

	node.Dial().Expect("GET "+other, "nil")
	awaitCalls(node, "blpop", "1")
	awaitCalls(node, "incr", "1")
	gate.Set(node.Engine.Log.End())
	waiter.Expect("", ":1")
	awaitCalls(node, "incr", "2")
	gate.Set(node.Engine.Log.End())
	waiter.Expect("", `["q", "v"]`)
	waiter.Expect("", ":2")
}
