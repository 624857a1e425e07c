package forward_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

func TestCommandsAndTransactionsTakeKeysOfAnyShards(t *testing.T) {
	s := onCluster(t, 1)
	for _, talk := range []func(*nodetest.Conn, string){converse, pipeline} {
		talk(s.dial(), `
			FLUSHALL => +OK
			MSET a 1 b 2 c 3 => +OK
			MSET a 1 b => -ERR wrong number of arguments for 'mset' command
			MGET b a d c a => ["2", "1", nil, "3", "1"]
			EXISTS a b d b => :3
			MSETNX d 4 b 0 => :0
			MSETEX 2 d 4 b 5 EX 100 => :1
			RENAME b a => +OK
			TTL a => :...
			COPY a b DB 1 => :1
			DEL a b c d => :3
			RPUSH a x y => :2
			LMOVE a b LEFT RIGHT => "x"
			MULTI => +OK
			RPUSH a z => +QUEUED
			LMOVE a b RIGHT RIGHT => +QUEUED
			SET c text => +QUEUED
			LMOVE a c LEFT LEFT => +QUEUED
			SELECT 1 => +QUEUED
			MGET a b => +QUEUED
			PING => +QUEUED
			EXEC => [:2, "z", +OK, -WRONGTYPE ..., +OK, [nil, "5"], +PONG]
			SWAPDB 0 1 => +OK
			LRANGE b 0 -1 => ["x", "z"]
			LRANGE a 0 -1 => ["y"]
			MULTI => +OK
			DBSIZE => +QUEUED
			FLUSHDB => +QUEUED
			EVAL "return redis.call('incr', 'c')" 1 b => +QUEUED
			INCR a => +QUEUED
			EXEC => [:3, +OK, :1, :1]
			MULTI => +OK
			GET a => +QUEUED
			GET c => +QUEUED
			EXEC => ["1", "1"]
			EXEC => -ERR EXEC without MULTI
			MULTI => +OK
			INCR a => +QUEUED
			INCR b => +QUEUED
			NONSENSE => -ERR unknown command...
			EXEC => -EXECABORT ...
			DBSIZE => :2`)
	}
	pipeline(s.dial(), `
		CLIENT REPLY SKIP =>
		MSET a 7 b 7 =>
		CLIENT REPLY SKIP =>
		MGET a b =>
		MGET a b => ["7", "7"]`)
}

func TestWhatCannotCrossShardsIsRefusedBeforeItStarts(t *testing.T) {
	s := onCluster(t, 0)
	converse(s.dial(), `
		EVAL "redis.call('set', KEYS[1], 1)" 2 a b => -CROSSSLOT A script runs on one shard...hash tag...
		HOLDFAST ONCE t MSET a 1 b 1 => -CROSSSLOT HOLDFAST ONCE ...
		SORT a BY w* STORE b => -CROSSSLOT SORT ...
		MULTI => +OK
		SET a 1 => +QUEUED
		EVAL "return 1" 2 a b => +QUEUED
		EXEC => -CROSSSLOT A script ...
		MULTI => +OK
		MSET a 1 b 1 => +QUEUED
		HOLDFAST ONCE t EXEC => -CROSSSLOT HOLDFAST ONCE ...
		MULTI => +OK
		AUTH default x => +QUEUED
		MSET a 1 b 1 => +QUEUED
		EXEC => -CROSSSLOT ...cannot change the user...
		LMPOP 3 a b LEFT => -ERR syntax error
		BLMPOP 0 3 b a LEFT => -ERR syntax error
		DBSIZE => :0
		SETRANGE a 34000000 x => :34000001
		BITOP NOT d a => :34000001
		RENAME d b => -ERR ...more than 32 MB...
		EXISTS d b => :1
		ACL SETUSER app on nopass +@all ~a (+@all ~b) => +OK
		AUTH app x => +OK
		MSET a 1 b 1 => -NOPERM ...
		MGET a c => -NOPERM ...
		COPY d b => -NOPERM ...
		GET b => nil`)
}

func TestAShardWithoutMemoryRefusesTheWholeTransaction(t *testing.T) {
	s := onCluster(t, 0)
	for _, full := range []string{"a", "b"} {
		c := s.dial()
		converse(c, "MULTI => +OK \n SET a 1 => +QUEUED \n SET b 1 => +QUEUED")
		s.direct(full).Expect("CONFIG SET maxmemory 1", "+OK")
		converse(c, "EXEC => -EXECABORT Transaction discarded because of: OOM ... \n MSET a 1 b 1 => -OOM ... \n DBSIZE => :0")
		s.direct(full).Expect("CONFIG SET maxmemory 0", "+OK")
	}
}

func TestWatchesHoldOnEveryShard(t *testing.T) {
	s := onCluster(t, 1)
	c, other := s.dial(), s.dial()
	for _, watch := range []string{"WATCH a b => +OK", "WATCH a => +OK \n WATCH b => +OK", "WATCH b => +OK \n WATCH d c a => +OK"} {
		for _, queue := range []string{"SET a 0", "SET b 0", "MSET c 0 d 0", "GET c"} {
			transaction := "MULTI => +OK \n" + queue + " => +QUEUED \n EXEC => "
			for _, changed := range []string{"a", "b"} {
				converse(c, watch)
				other.Do("INCR " + changed)
				pipeline(c, transaction+"*nil")
			}
			pipeline(c, watch+"\n"+transaction+"[...]")
		}
	}
	converse(c, "WATCH a b => +OK")
	s.Failover(s.MasterOf("b"))
	pipeline(c, "MULTI => +OK \n SET a 1 => +QUEUED \n EXEC => *nil \n MULTI => +OK \n MSET a 1 b 1 => +QUEUED \n EXEC => [+OK]")
}

func TestAPopOnSeveralShardsTakesOneElementInTheOrderOfItsKeys(t *testing.T) {
	s := onCluster(t, 0)
	c, pusher := s.dial(), s.dial()
	converse(c, `
		BLPOP a b 0.02 => *nil
		BLPOP a b soon => -ERR timeout is not a float or out of range
		ZADD c 1 x 2 y 3 z => :3
		BZMPOP 0 2 d c MAX COUNT 2 => ["c", [["z", "3"], ["y", "2"]]]
		BLPOP a c 0 => -WRONGTYPE ...`)
	for _, keys := range []string{"a b", "b a"} {
		c.Send("BRPOP " + keys + " 0")
		s.awaitBlocked("a", "1")
		s.awaitBlocked("b", "1")
		pipeline(pusher, "MULTI => +OK \n RPUSH a 1 => +QUEUED \n RPUSH b 1 => +QUEUED \n EXEC => [:1, :1]")
		c.Expect("", fmt.Sprintf(`["%c", "1"]`, keys[0]))
		pusher.Expect("DEL a b", ":1")
	}
	c.Send("BLMOVE a b LEFT LEFT 0")
	s.awaitBlocked("a", "1")
	s.direct("a").Expect("RPUSH a 1", ":1")
	converse(c, ` => "1"`+"\n"+`LPOP b => "1"`)

	id := strings.TrimPrefix(c.Do("CLIENT ID"), ":")
	c.Send("BLPOP a b 0")
	s.awaitBlocked("a", "1")
	s.awaitBlocked("b", "1")
	pusher.Expect("CLIENT UNBLOCK "+id+" ERROR", ":1")
	c.Expect("", "-UNBLOCKED ...")

	c.Send("BLPOP a b 0")
	s.awaitBlocked("b", "1")
	c.Close()
	s.awaitBlocked("a", "0")
	s.awaitBlocked("b", "0")
}

func TestEveryElementFindsOneOfManyWorkers(t *testing.T) {
	s := onCluster(t, 0)
	const workers, jobs = 8, 200
	taken := make(chan string, 2*jobs)
	var working sync.WaitGroup
	for range workers {
		c := s.dial()
		working.Go(func() {
			for reply := ""; !strings.Contains(reply, "stop"); taken <- reply {
				reply = c.Do("BLPOP a b c 0")
			}
		})
	}
	pusher, seen := s.dial(), map[string]bool{}
	for i := range jobs {
		pusher.Do(fmt.Sprint("RPUSH ", string("ab"[i%2]), " ", i))
	}
	pusher.Do("RPUSH c" + strings.Repeat(" stop", workers))
	working.Wait()
	for range jobs + workers {
		seen[<-taken] = true
	}
	if len(seen) != jobs+1 || len(taken) > 0 {
		t.Fatalf("%d different replies, and %d more, for %d jobs", len(seen), len(taken), jobs)
	}
}

func TestAReadOfStreamsOnSeveralShardsMissesNoEntry(t *testing.T) {
	s := onCluster(t, 1)
	c, writer := s.dial(), s.dial()
	converse(writer, `XADD a 1-1 f v => "1-1"`+"\n XGROUP CREATE a g $ => +OK")
	converse(c, "XREADGROUP GROUP g w STREAMS a b > > => -NOGROUP No such key 'b' ... \n XINFO CONSUMERS a g => [] \n XREAD BLOCK 10 STREAMS a b $ $ => *nil")
	c.Send("XREAD BLOCK 0 STREAMS a b $ $")
	s.awaitBlocked("a", "1")
	s.Failover(s.MasterOf("b"))
	writer.Do("XADD a 2-1 f v")
	c.Expect("", `[["a", [["2-1", ["f", "v"]]]]]`)

	converse(c, "XGROUP CREATE b g $ MKSTREAM => +OK \n HELLO 3 => {...}\n"+`XREADGROUP GROUP g w BLOCK 0 STREAMS b a > > => {"a": [["2-1", ["f", "v"]]]}`)
	c.Send("XREADGROUP GROUP g w BLOCK 0 STREAMS a b > >")
	s.awaitBlocked("b", "1")
	writer.Do("XADD b 3-1 f v")
	c.Expect("", `{"b": [["3-1", ["f", "v"]]]}`)
}

func TestAMoveBetweenShardsCopiesOneElementAndHasItsOwnEvents(t *testing.T) {
	s := onCluster(t, 0)
	c, listener := s.dial(), s.dial()
	c.Expect(`EVAL "for i = 1, 400 do local v = i .. string.rep('x', 100000) redis.call('rpush', 'a', v) redis.call('sadd', 'd', v) end" 1 a`, "nil")
	converse(c, "RPUSH a last => :401 \n SADD d m => :1 \n CONFIG SET notify-keyspace-events KA => +OK")
	listener.Do("SUBSCRIBE __keyspace@0__:b __keyspace@0__:c")
	listener.Receive()
	converse(c, `RPOPLPUSH a b => "last"`+"\n SMOVE d c m => :1 \n SUNIONSTORE b c d => -ERR ...32 MB... \n DEL a d => :2 \n SUNIONSTORE b c d => :1")
	for _, event := range []string{"lpush", "sadd", "sunionstore"} {
		listener.Expect("", `["message", ..., "`+event+`"]`)
	}
}

func TestAnInvalidationFollowsTheReplyOfAReadOnSeveralShards(t *testing.T) {
	s := onCluster(t, 0)
	c := s.dial()
	converse(c, "HELLO 3 => {...} \n CLIENT TRACKING ON => +OK \n MGET a b => [_, _] \n SUNION c d => ~[]")
	for _, key := range []string{"a", "b", "c", "d"} {
		s.direct(key).Do("SET " + key + " 1")
		c.Expect("", `>["invalidate", ["`+key+`"]]`)
	}
}

func TestTransfersKeepTheirSumThroughFailoversAndMoves(t *testing.T) {
	s := onCluster(t, 1)
	second := s.Proxy()
	s.dial().Expect("MSET a 0 b 0 c 0 d 0", "+OK")
	done := make(chan struct{})
	var running sync.WaitGroup
	counts := make([]int, 4)
	for i, transfer := range []string{"a b", "b a", "c a", "d b"} {
		c, keys := nodetest.Dial(t, []string{s.addr, second}[i%2]), strings.Fields(transfer)
		running.Go(func() {
			for ; !isClosed(done); counts[i]++ {
				pipeline(c, fmt.Sprintf("MULTI => +OK \n DECR %s => +QUEUED \n INCR %s => +QUEUED \n EXEC => [:..., :...]", keys[0], keys[1]))
				c.Send("MGET a b c d")
				balances, _ := c.ReadValue()
				sum := 0
				for _, balance := range balances.Elements {
					n, _ := strconv.Atoi(balance.Text)
					sum += n
				}
				if sum != 0 || len(balances.Elements) != 4 {
					t.Errorf("the balances are %v", balances)
					return
				}
			}
		})
	}
	first := s.MasterOf("b")
	s.Kill(first)
	s.Failover(s.MasterOf("a"))
	s.Restart(first)
	s.MoveSlots(slotOfB, slotOfB, s.MasterOf("a"))
	s.MoveSlots(slotOfB, slotOfB, s.MasterOf("c"))
	close(done)
	running.Wait()
	s.dial().Expect("MGET a b c d", fmt.Sprintf(`["%d", "%d", "%d", "%d"]`, counts[1]+counts[2]-counts[0], counts[0]+counts[3]-counts[1], -counts[2], -counts[3]))
	for _, key := range []string{"a", "c"} {
		wait.Until(t, "a shard has no reservation and no decision", func() bool {
			return strings.Contains(s.direct(key).Do("INFO everything"), `reservations:0\r\nholdfast_decisions:0\r`)
		})
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
