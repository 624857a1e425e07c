package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// startPair returns clients of a standalone master and of its replica, once that has the data.
func startPair(t *testing.T, replicaSettings ...string) (master, replica *nodetest.Conn) {
	addr := holdfasttest.Node(t).Addr()
	master, replica = nodetest.Dial(t, addr), nodetest.Dial(t, holdfasttest.Node(t, replicaSettings...).Addr())
	replica.Expect("REPLICAOF "+strings.Replace(addr, ":", " ", 1), "+OK")
	replica.Await("INFO replication", "...master_link_status:up...")
	master.Await("INFO replication", "...state=online...")
	return master, replica
}

func TestInfoCountsOnlyClientsThatSentSomethingAsActive(t *testing.T) {
	t.Parallel()
	node := nodetest.Start(t)
	conn, other := node.Dial(), node.Dial()
	wait.Until(t, "both are active", func() bool {
		other.Expect("PING", "+PONG")
		return numbers(t, conn)["active_clients"] == 2
	})
	conn.Await("INFO clients", `...connected_clients:2\r\nactive_clients:1\r...`)
}

func TestInfoChargesExpiryWithItsOwnWorkOnly(t *testing.T) {
	t.Parallel()
	node := nodetest.Start(t, "--latency-monitor-threshold", "400")
	conn := node.Dial()
	conn.Expect("DEBUG SLEEP 0.7", "+OK")
	conn.Expect("SET k v PX 1", "+OK")
	awaitAbove(t, conn, "expired_keys_active", 0)
	fields := numbers(t, conn)
	expectBetween(t, fields, "expire_cycle_cpu_milliseconds", 0, 400)
	conn.Expect("LATENCY HISTORY expire-cycle", "[]")

	keys := 10_000
	wait.Until(t, "a cycle has more to do than it has time for", func() bool {
		keys *= 2
		conn.Expect(fmt.Sprint(`EVAL "for i = 1, ARGV[1] do redis.call('SET', i, 1, 'EX', 100) end" 0 `, keys), "nil")
		node.Engine.AdvanceClock(time.Hour)
		conn.Await("DBSIZE", ":0")
		return numbers(t, conn)["expired_time_cap_reached_count"] > fields["expired_time_cap_reached_count"]
	})
	awaitAbove(t, conn, "expire_cycle_cpu_milliseconds", fields["expire_cycle_cpu_milliseconds"])
}

func TestExpiryThatOnlyWaitedHasNotRunOutOfTime(t *testing.T) {
	t.Parallel()
	conn := nodetest.Start(t).Dial()
	conn.Expect("DEBUG SLEEP 0.3", "+OK")
	conn.Expect("DEBUG SLEEP 0.3", "+OK")
	expectBetween(t, numbers(t, conn), "expired_time_cap_reached_count", 0, 0)
}

func TestInfoCountsACommandOfTheMasterThatFails(t *testing.T) {
	t.Parallel()
	master, replica := startPair(t, "replica-read-only no")
	replica.Expect("SET k v", "+OK")
	replica.Expect("LPUSH k v", "-WRONGTYPE...")
	expectBetween(t, numbers(t, replica), "unexpected_error_replies", 0, 0)
	master.Expect("LPUSH k v", ":1")
	awaitAbove(t, replica, "unexpected_error_replies", 0)
	expectBetween(t, numbers(t, replica), "unexpected_error_replies", 1, 1)
}

func TestInfoCountsAnErrorByTheCodeThatTheClientSaw(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.Expect(`EVAL "return {err = 'A' .. string.char(13, 10) .. 'b c'}" 0`, "-A  b c")
	conn.Expect("INFO errorstats", `"# Errorstats\r\nerrorstat_A:count=1\r\n"`)
}

func TestInfoGivesTheRatesOfReplication(t *testing.T) {
	t.Parallel()
	master, replica := startPair(t)
	wait.Until(t, "both rates show the writes", func() bool {
		master.Expect("SET k "+strings.Repeat("x", 1e5), "+OK")
		return numbers(t, master)["instantaneous_output_repl_kbps"] > 50 && numbers(t, replica)["instantaneous_input_repl_kbps"] > 50
	})
	expectBetween(t, numbers(t, master), "instantaneous_input_repl_kbps", 0, 1)
	expectBetween(t, numbers(t, replica), "instantaneous_output_repl_kbps", 0, 1)
	wait.Until(t, "both rates fall", func() bool {
		return numbers(t, master)["instantaneous_output_repl_kbps"] < 1 && numbers(t, replica)["instantaneous_input_repl_kbps"] < 1
	})
}

func TestInfoTimesALink(t *testing.T) {
	t.Parallel()
	master, replica := startPair(t)
	awaitAbove(t, replica, "master_link_up_since_seconds", 0)
	expectBetween(t, numbers(t, replica), "total_disconnect_time_sec", 0, 0)

	cut := time.Now()
	master.Expect("ACL SETUSER default -psync", "+OK")
	replica.Expect("CLIENT KILL TYPE master", ":1")
	awaitAbove(t, replica, "total_disconnect_time_sec", 0)
	if _, has := numbers(t, replica)["master_link_up_since_seconds"]; has {
		t.Error("a link that is down has a time since it came up")
	}
	mended := time.Now()
	master.Expect("ACL SETUSER default +psync", "+OK")
	replica.Await("INFO replication", "...master_link_status:up...")
	fields := numbers(t, replica)
	expectBetween(t, fields, "master_link_up_since_seconds", 0, time.Since(mended).Seconds())
	expectBetween(t, fields, "total_disconnect_time_sec", 1, time.Since(cut).Seconds())
}

func TestInfoSaysWhyAMasterHoldsItsWrites(t *testing.T) {
	t.Parallel()
	addr := holdfasttest.Node(t, "shutdown-timeout 1000").Addr()
	conn, silentReplica, stopper := nodetest.Dial(t, addr), nodetest.Dial(t, addr), nodetest.Dial(t, addr)
	silentReplica.Send("PSYNC ? -1")
	conn.Await("INFO replication", "...state=online...")
	conn.Expect("SET k v", "+OK")

	conn.Expect("FAILOVER", "+OK")
	conn.Expect("INFO clients", `...paused_reason:failover_in_progress\r\npaused_actions:write\r...`)
	conn.Expect("FAILOVER ABORT", "+OK")
	conn.Await("INFO clients", "...paused_reason:none...")

	stopper.Send("SHUTDOWN")
	conn.Await("INFO clients", `...paused_reason:shutdown_in_progress\r\npaused_actions:write\r...`)
	conn.Expect("SHUTDOWN ABORT", "+OK")
	conn.Await("INFO clients", "...paused_reason:none...")
}
