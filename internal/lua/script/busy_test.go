package script_test

import (
	"slices"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func TestKillEndsEveryKindOfEndlessWork(t *testing.T) {
	node := nodetest.Start(t, "--busy-reply-threshold", "5")
	runner, admin := node.Dial(), node.Dial()
	for _, script := range []string{
		"while true do end",
		"local function f() return f() end f()",
		"while true do pcall(function() while true do redis.call('ping') end end) end",
		"while true do xpcall(function() while true do end end, function() while true do end end) end",
		"while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
		"string.rep('a', 200):find(string.rep('.-', 30) .. 'b')",
		"table.insert({}, -2^50, 1)",
		"local t = {} for i = 1, 4e5 do t[i] = 1 end t[1] = t return t",
	} {
		runner.SendWords([]string{"EVAL", script, "0"})
		admin.Await("PING", "-BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")
		admin.Expect("GET k", "-BUSY ...")
		admin.Expect("FUNCTION KILL", "-BUSY ...")
		admin.Expect("SCRIPT KILL", "+OK")
		runner.Expect("", "-ERR Script killed by user with SCRIPT KILL...")
		admin.Expect("SCRIPT KILL", "-NOTBUSY ...")
	}
}

func TestCommandsThatWaitedBeforeAScriptBeganGetBusy(t *testing.T) {
	node := nodetest.Start(t, "--busy-reply-threshold", "5")
	runner, oneKey, everyKey, admin := node.Dial(), node.Dial(), node.Dial(), node.Dial()
	runner.Expect("MULTI", "+OK")
	runner.Expect("DEBUG SLEEP 0.2", "+QUEUED")
	runner.Expect(`EVAL "while true do end" 0`, "+QUEUED")
	runner.Send("EXEC")
	wait.Until(t, "the transaction has its stripes", func() bool {
		const last = 1 << (keyspace.StripeCount - 1)
		free := node.Engine.Data.TryLock(last)
		if free {
			node.Engine.Data.Unlock(last)
		}
		return !free
	})
	oneKey.Send("GET k")
	everyKey.Send("FLUSHALL")
	oneKey.Expect("", "-BUSY ...")
	everyKey.Expect("", "-BUSY ...")
	admin.Expect("SCRIPT KILL", "+OK")
	admin.Await("GET k", "nil")
}

func TestACommandThatMustEvictGetsBusy(t *testing.T) {
	node := nodetest.Start(t, "--busy-reply-threshold", "300", "--maxmemory-policy", "allkeys-random", "--maxmemory", "8mb")
	runner, writer, admin := node.Dial(), node.Dial(), node.Dial()
	runner.Send(`EVAL "for i = 1, 1000 do redis.call('ping') end redis.call('set', 'big', string.rep('x', 1e7)) while true do end" 0`)
	wait.Until(t, "the script has filled the memory", func() bool { return node.Engine.UsedMemory() > 1e7 })
	writer.Expect("SET k v", "-BUSY ...")
	admin.Expect("SCRIPT KILL", "-UNKILLABLE ...")
	node.Engine.Scripts.AbandonBusy(func() {})
	runner.Expect("", "-ERR Script abandoned by SHUTDOWN NOSAVE...")
}

func TestALongScriptThatIsNotBusyStaysAtomic(t *testing.T) {
	for _, threshold := range []string{"0", "600000"} {
		node := nodetest.Start(t, "--busy-reply-threshold", threshold)
		runner, reader := node.Dial(), node.Dial()
		runner.Send(`EVAL "for i = 1, 50000 do redis.call('incr', 'n') end" 0`)
		wait.Until(t, "the script has ended", func() bool {
			got := reader.Do("GET n")
			if got != "nil" && got != `"50000"` {
				t.Fatal("a reader got", got)
			}
			return got != "nil"
		})
	}
}

func TestABusyFunctionIsShownAndKilled(t *testing.T) {
	node := nodetest.Start(t, "--busy-reply-threshold", "5")
	runner, admin := node.Dial(), node.Dial()
	runner.Expect(`FUNCTION LOAD "#!lua name=l\nredis.register_function('spin', function() while true do end end)"`, `"l"`)
	runner.Send("FCALL spin 0")
	admin.Await("PING", "-BUSY ...FUNCTION KILL...")
	admin.Expect("FUNCTION STATS", `["running_script", ["name", "spin", "command", ["FCALL", "spin", "0"], "duration_ms", :...`)
	admin.Expect("SCRIPT KILL", "-BUSY ...")
	admin.Expect("FUNCTION KILL", "+OK")
	runner.Expect("", "-ERR Script killed by user with FUNCTION KILL...")
}

func TestAScriptThatHasWrittenEndsOnlyWithTheNodeAndLeavesNoTrace(t *testing.T) {
	node := nodetest.Start(t, "--busy-reply-threshold", "5")
	tap, runner, admin := node.Tap(), node.Dial(), node.Dial()
	runner.Send(`EVAL "redis.call('set', 'k', 'half') while true do end" 0`)
	admin.Await("PING", "-BUSY ...")
	admin.Expect("SCRIPT KILL", "-UNKILLABLE ...")
	node.Engine.Scripts.AbandonBusy(func() {})
	runner.Expect("", "-ERR Script abandoned by SHUTDOWN NOSAVE...")
	if logged := tap.Take(); len(logged) > 0 {
		t.Error("half a script was logged:", logged)
	}
	for range 2 {
		if snapshot, err := node.Engine.Data.Snapshot(t.Context(), func() {}); err == nil {
			snapshot.Close()
			t.Error("half a script could be saved")
		}
	}
}

func TestAScriptIsLoggedAsItsEffectsInOneBlock(t *testing.T) {
	node := nodetest.Start(t)
	tap, conn := node.Tap(), node.Dial()
	conn.Expect(`EVAL "redis.call('get', 'k')" 0`, "nil")
	conn.Expect(`EVAL "redis.call('sadd', 's', 'm') redis.set_repl(redis.REPL_NONE) redis.call('spop', 's') error()" 0`, "-ERR nil...")
	want := []string{"SELECT 0", "MULTI", "sadd s m", "SREM s m", "EXEC"}
	if got := tap.Take(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Pipelined scripts pass their stripes on, and must give them up for whatever comes between.
func TestAPipelineOfScriptsLeavesNoStripeLocked(t *testing.T) {
	const count = `EVAL "return redis.call('incr', 'n')" 0`
	node := nodetest.Start(t, "--maxmemory-policy", "allkeys-random")
	conn, waiter := node.Dial(), node.Dial()
	waiter.Send("BLPOP l 0")
	conn.Await("INFO clients", `...blocked_clients:1\r...`)
	conn.Expect("ACL SETUSER default -evalsha", "+OK")
	for _, between := range []string{
		count, "GET n", "EVAL x", "EVALSHA x 0", `EVAL "error()" 0`, `EVAL "redis.call('rpush', 'l', 1)" 0`,
		`EVAL "return string.rep('x', 1e6)" 0`, `EVAL "redis.call('flushall', 'sync')" 0`, "CLIENT TRACKING ON", "CLIENT TRACKING OFF",
		"CONFIG SET maxmemory 2mb", `EVAL "redis.call('set', 'big', string.rep('x', 3e6))" 0`,
	} {
		pipeline := slices.Concat(slices.Repeat([]string{count}, 20), []string{between, `EVAL "return 'last'" 0`})
		conn.Send(pipeline...)
		for range len(pipeline) - 1 {
			conn.Receive()
		}
		conn.Expect("", `"last"`)
		node.Dial().Expect("DBSIZE", ":...")
	}
	waiter.Expect("", `["l", "1"]`)
}
