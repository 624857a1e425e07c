package dispatch_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

var kilobyte = strings.Repeat("v", 1000)

// pipeline sends a command for each number below count, and returns the replies.
func pipeline(conn *nodetest.Conn, count int, format string) (replies []string) {
	var lines []string
	for i := range count {
		lines = append(lines, fmt.Sprintf(format, i))
	}
	conn.Send(lines...)
	for range count {
		replies = append(replies, conn.Receive())
	}
	return replies
}

func survivors(conn *nodetest.Conn, count int, prefix string) int {
	return strings.Count(strings.Join(pipeline(conn, count, "EXISTS "+prefix+"%d"), ""), "1")
}

func TestEachPolicyEvictsTheKeysItShould(t *testing.T) {
	const keys = 1000
	// Each case makes the keys "kept" dearer than the keys "spare", in the policy's terms.
	for policy, options := range map[string]struct{ kept, spare string }{
		"allkeys-lru":     {"0 %s IDLETIME 0", "0 %s IDLETIME 500"},
		"volatile-lru":    {"900000 %s IDLETIME 0", "900000 %s IDLETIME 500"},
		"allkeys-lrm":     {"0 %s IDLETIME 0", "0 %s IDLETIME 500"},
		"volatile-lrm":    {"900000 %s IDLETIME 0", "900000 %s IDLETIME 500"},
		"allkeys-lfu":     {"0 %s FREQ 100", "0 %s FREQ 1"},
		"volatile-lfu":    {"900000 %s FREQ 100", "900000 %s FREQ 1"},
		"volatile-ttl":    {"900000 %s", "500000 %s"},
		"volatile-random": {"0 %s", "900000 %s"},
		"allkeys-random":  {"0 %s", "0 %s"},
	} {
		t.Run(policy, func(t *testing.T) {
			node := nodetest.Start(t, "--maxmemory-policy", policy)
			mirror, conn := node.Mirror(), node.Dial()
			conn.Expect("SET template "+kilobyte, "+OK")
			conn.Send("DUMP template")
			dump, err := conn.ReadValue()
			if err != nil {
				t.Fatal(err)
			}
			payload := `"`
			for _, b := range []byte(dump.Text) {
				payload += fmt.Sprintf(`\x%02x`, b)
			}
			pipeline(conn, keys, "RESTORE kept%d "+fmt.Sprintf(options.kept, payload+`"`))
			pipeline(conn, keys, "RESTORE spare%d "+fmt.Sprintf(options.spare, payload+`"`))

			limit := node.Engine.UsedMemory() - keys/4*1024
			conn.Expect("CONFIG SET maxmemory "+strconv.FormatInt(limit, 10), "+OK")
			for node.Engine.UsedMemory() > limit {
				conn.Expect("SET template "+kilobyte, "+OK")
			}
			keptLost, spareLost := keys-survivors(conn, keys, "kept"), keys-survivors(conn, keys, "spare")
			fair := keptLost <= spareLost/20
			if policy == "allkeys-random" {
				fair = keptLost > spareLost/3 && spareLost > keptLost/3
			}
			if lost := keptLost + spareLost; !fair || lost < keys/5 || lost > keys/3 {
				t.Errorf("%d dear keys and %d spare ones were evicted", keptLost, spareLost)
			}
			if err := mirror.Check(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestOnlyAChangeCountsAsAUseUnderLRM(t *testing.T) {
	node := nodetest.Start(t, "--maxmemory-policy", "allkeys-lrm")
	conn := node.Dial()
	conn.Expect("SADD s a", ":1")
	node.Engine.AdvanceClock(1000 * time.Hour)
	for _, unchanging := range []string{"SMEMBERS s", "TOUCH s", "SADD s a", "SUNIONSTORE copy s"} {
		conn.Do(unchanging)
		conn.Expect("OBJECT IDLETIME s", ":36000...")
	}
	conn.Expect("SADD s b", ":1")
	if idle := conn.Do("OBJECT IDLETIME s"); len(idle) > len(":99") {
		t.Error("after a change the idle time is", idle)
	}
}

func TestWritesAreRefusedWhenNoKeyMayBeEvicted(t *testing.T) {
	conn := nodetest.Start(t, "--maxmemory", "2mb", "--maxmemory-policy", "volatile-lru").Dial()
	conn.Expect("SET timed v EX 1000", "+OK")
	if replies := pipeline(conn, 2000, "SET %d "+kilobyte); !strings.HasPrefix(replies[1999], "-OOM") || replies[500] != "+OK" {
		t.Errorf("the writes ended with %s", replies[1999])
	}
	conn.Expect("EXISTS timed", ":0")
	conn.Expect("EXISTS 0", ":1")
	conn.Expect("CONFIG SET maxmemory-policy allkeys-lru", "+OK")
	conn.Expect("SET more "+kilobyte, "+OK")
}

func TestAStreamOfWritesStaysWithinTheLimit(t *testing.T) {
	const limit = 3 << 20
	node := nodetest.Start(t, "--maxmemory", strconv.Itoa(limit), "--maxmemory-policy", "allkeys-lfu")
	conn := node.Dial()
	for round := range 20 {
		pipeline(conn, 500, fmt.Sprint("SET ", round, ":%d ", strings.Repeat(kilobyte, 1+round%5)))
		if used := node.Engine.UsedMemory(); used > limit+limit/20 {
			t.Fatalf("%d bytes are in use", used)
		}
	}
}

func TestTheClientWithTheLargestBuffersIsClosedFirst(t *testing.T) {
	node := nodetest.Start(t, "--maxmemory-clients", "1mb")
	small, exempt, large := node.Dial(), node.Dial(), node.Dial()
	exempt.Expect("CLIENT NO-EVICT ON", "+OK")
	for _, conn := range []*nodetest.Conn{exempt, large} {
		conn.Expect("MULTI", "+OK")
		conn.Send("SET k " + strings.Repeat(kilobyte, 2000))
	}
	small.Await("INFO stats", `...evicted_clients:1\r...`)
	exempt.Expect("", "+QUEUED")
	exempt.Expect("EXEC", "[+OK]")
}

func TestEvenALittleFreeRoomGoesBackOnceTheDataIsQuiet(t *testing.T) {
	node := nodetest.Start(t)
	conn, value := node.Dial(), strings.Repeat("v", 8000)
	pipeline(conn, 110, "MSET kept%[1]d "+value+" a%[1]d "+value+" b%[1]d "+value)
	heap := node.Engine.Data.Heap()
	full := heap.Usage().HeldBytes
	pipeline(conn, 110, "DEL a%[1]d b%[1]d")
	wait.Until(t, "a megabyte has gone back", func() bool { return heap.Usage().HeldBytes <= full-1<<20 })
}

func TestRepliesThatPileUpKeepTheirOrder(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	const count = 600
	text := func(i int) string { return strings.Repeat(strconv.Itoa(i), 1+i*i%20_000) }
	for i := range count {
		conn.SendWords([]string{"ECHO", text(i)})
	}
	for i := range count {
		if reply, err := conn.ReadValue(); err != nil || reply.Text != text(i) {
			t.Fatalf("reply %d is %.20q: %v", i, reply.Text, err)
		}
	}
}

func TestTheMostUsedKeyStandsOutAmongMoreKeysThanAreCounted(t *testing.T) {
	node := nodetest.Start(t)
	conn := node.Dial()
	conn.Expect("SET hot 1", "+OK")
	counted := make(chan *dispatch.Uses)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		uses, _ := node.Engine.CountUses(ctx, time.Hour)
		counted <- uses
	}()
	conn.Expect(`EVAL "for i = 1, 1e5 do redis.call('set', i, 1) redis.call('get', i) if i % 100 == 0 then redis.call('get', 'hot') end end return 1" 0`, ":1")
	stop()
	uses := <-counted
	if hot, cold := uses.Of(0, []byte("hot")), uses.Of(0, []byte("99999")); hot < 100 || hot > 1000 || cold > 2 {
		t.Errorf("a key that was used 1,000 times counts %d, and one that was used once %d", hot, cold)
	}
}
