package dispatch_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// These tests check that what runs at once looks as if it had run one command at a time.

// A crowd is clients that each repeat one step, beside the one that the test drives.
type crowd struct {
	node    *nodetest.Node
	ended   atomic.Bool
	running sync.WaitGroup
}

func (c *crowd) add(clients int, step func(*nodetest.Conn)) {
	for range clients {
		conn := c.node.Dial()
		c.running.Go(func() {
			for !c.ended.Load() {
				step(conn)
			}
		})
	}
}

func (c *crowd) stop() {
	c.ended.Store(true)
	c.running.Wait()
}

// repeated sends a command many times in one piece, so that it runs long after the clock was read.
func repeated(conn *nodetest.Conn, line string, times int) []resp.Value {
	conn.Send(slices.Repeat([]string{line}, times)...)
	replies := make([]resp.Value, times)
	for i := range replies {
		replies[i], _ = conn.ReadValue()
	}
	return replies
}

func expectTwins(t *testing.T, conn *nodetest.Conn) {
	for _, reply := range repeated(conn, "MGET a b", 50) {
		if len(reply.Elements) != 2 || reply.Elements[0].Text != reply.Elements[1].Text {
			t.Errorf("two keys with one deadline are %v", reply)
		}
	}
}

// timeMovesOn fails unless TIME is at least what the script before it saw.
const timeMovesOn = `EVAL "local t = redis.call('time') local now, last = t[1] * 1e6 + t[2], tonumber(redis.call('get', KEYS[1]) or 0) ` +
	`redis.call('set', KEYS[1], now) return now >= last and 'on' or now - last" 1 clock`

func TestTimeNeverRunsBackwards(t *testing.T) {
	node := nodetest.Start(t)
	others, conn := &crowd{node: node}, node.Dial()
	defer others.stop()
	others.add(3, func(conn *nodetest.Conn) { expectTwins(t, conn) })
	others.add(2, func(conn *nodetest.Conn) { repeated(conn, "GET a", 50) })
	others.add(2, func(conn *nodetest.Conn) { conn.Expect(timeMovesOn, `"on"`) })
	for round := 0; round < 60 && !t.Failed(); round++ {
		conn.Expect(fmt.Sprint("MSETEX 2 a 1 b 1 PXAT ", time.Now().UnixMilli()+3), ":1")
		conn.Await("EXISTS a", ":0")
	}
}

func TestNobodyGetsBetweenAPushAndTheClientThatWaitsForIt(t *testing.T) {
	for _, queue := range []struct{ wait, push, poll, nothing string }{
		{"BLPOP other q 0", "RPUSH q x", "LPOP q", "nil"},
		{"BLMOVE q done LEFT LEFT 0", "RPUSH q x", `EVAL "return redis.call('llen', 'q')" 0`, ":0"},
		{"BZPOPMIN q 0", `EVAL "return redis.call('zadd', 'q', 1, 'x')" 0`, "ZPOPMIN q", "[]"},
		{"XREADGROUP GROUP g a BLOCK 0 STREAMS s >", "XADD s * f v", "XREADGROUP GROUP g b STREAMS s >", "*nil"},
	} {
		node := nodetest.Start(t)
		pollers, waiter, pusher := &crowd{node: node}, node.Dial(), node.Dial()
		pusher.Expect("XGROUP CREATE s g $ MKSTREAM", "+OK")
		var stolen atomic.Bool
		pollers.add(3, func(conn *nodetest.Conn) {
			for _, reply := range repeated(conn, queue.poll, 50) {
				if reply.String() != queue.nothing && !stolen.Swap(true) {
					t.Errorf("%s got %v ahead of %s", queue.poll, reply, queue.wait)
					waiter.Close()
				}
			}
		})
		for round := 0; round < 100 && !stolen.Load(); round++ {
			waiter.Send(queue.wait)
			for keys := 0; keys == 0 && !stolen.Load(); keys, _ = node.Engine.Blocker.Keys() {
				pusher.Do("PING")
			}
			pusher.Do(queue.push)
			_, _ = waiter.ReadValue() // It fails only after a theft.
		}
		pollers.stop()
	}
}

func TestNoMessageFollowsTheReplyThatEndsThem(t *testing.T) {
	node := nodetest.Start(t)
	others := &crowd{node: node}
	defer others.stop()
	others.add(2, func(conn *nodetest.Conn) {
		repeated(conn, "PUBLISH ch m", 20)
		repeated(conn, "INCR k", 20)
	})
	for _, listen := range [][]string{{"SUBSCRIBE ch"}, {"MONITOR"}, {"HELLO 3", "CLIENT TRACKING ON BCAST"}} {
		conn := node.Dial()
		for round := 0; round < 100 && !t.Failed(); round++ {
			for _, line := range listen {
				conn.Do(line)
			}
			for conn.Send("RESET", "ECHO x"); !slices.Contains([]string{"+RESET", nodetest.Closed}, conn.Receive()); {
			}
			conn.Expect("", `"x"`)
		}
	}
}

func TestAMonitorIsNotShownItsOwnReset(t *testing.T) {
	conn := nodetest.Start(t).Dial()
	conn.Expect("MONITOR", "+OK")
	conn.Expect("RESET", "+RESET")
	conn.Expect("PING", "+PONG")
}

func TestAFieldThatExpiresUnderAClientsOwnReadIsInvalidated(t *testing.T) {
	node := nodetest.Start(t)
	node.Engine.Expiry.SetActive(false)
	conn := node.Dial()
	conn.Do("HELLO 3")
	conn.Expect("HSET h f 1 g 2", ":2")
	conn.Expect("HEXPIRE h 100 FIELDS 1 f", "[:1]")
	conn.Expect("CLIENT TRACKING ON NOLOOP", "+OK")
	conn.Expect("HGET h f", `"1"`)
	node.Engine.AdvanceClock(101 * time.Second)
	conn.Send("HGET h g", "PING")
	conn.Expect("", `"2"`)
	conn.Expect("", `..."invalidate", ["h"]...`)
	conn.Expect("", "+PONG")
}

// A cache holds the one key that its client tracks.
type cache struct {
	conn  *nodetest.Conn
	value string
}

// do returns a command's reply, and applies the invalidations that come before it.
func (c *cache) do(line string) string {
	reply := c.conn.Do(line)
	for ; strings.Contains(reply, `"invalidate"`); reply = c.conn.Receive() {
		c.value = ""
	}
	return reply
}

// Tokens go round through a script, two blocked moves and a transaction, each of which
// counts them too. A second pair of keys keeps expiring.
func TestEveryKindOfCommandSeesOneOrder(t *testing.T) {
	const tokens = 3
	node := nodetest.Start(t)
	mirror, others, conn := node.Mirror(), &crowd{node: node}, node.Dial()
	defer others.stop()
	conn.Expect("RPUSH home 1 2 3", fmt.Sprint(":", tokens))
	conn.Expect("MSET up 0 down 0", "+OK")
	others.add(2, func(conn *nodetest.Conn) {
		conn.Do(`EVAL "if redis.call('lmove', 'home', 'first', 'left', 'right') then redis.call('incr', 'up') redis.call('decr', 'down') end" 0`)
		conn.Expect(timeMovesOn, `"on"`)
	})
	others.add(2, func(conn *nodetest.Conn) { conn.Do("BLMOVE first second LEFT RIGHT 0.01") })
	others.add(2, func(conn *nodetest.Conn) { conn.Do("BLMOVE second home LEFT RIGHT 0.01") })
	others.add(1, func(conn *nodetest.Conn) {
		conn.Do("MSETEX 2 a 1 b 1 NX PX 1")
		expectTwins(t, conn)
	})
	others.add(2, func(conn *nodetest.Conn) {
		conn.Send("MULTI", "LLEN home", "LLEN first", "LLEN second", "INCRBY up 0", "INCRBY down 0", "EXEC")
		for range 6 {
			conn.Receive()
		}
		counts, _ := conn.ReadValue()
		total := 0
		for _, count := range counts.Elements {
			n, _ := strconv.Atoi(count.Text)
			total += n
		}
		if total != tokens {
			t.Errorf("a transaction counted %v", counts)
		}
	})

	// Whatever another connection has seen is invalidated before the next reply on this one.
	cached := cache{conn: node.Dial()}
	cached.do("HELLO 3")
	cached.do("CLIENT TRACKING ON")
	for rounds := 0; rounds < 300 && !t.Failed(); {
		seen := conn.Do("GET up")
		if cached.do("PING"); cached.value == "" {
			cached.value = cached.do("GET up")
		}
		rounds, _ = strconv.Atoi(strings.Trim(seen, `"`))
		if has, _ := strconv.Atoi(strings.Trim(cached.value, `"`)); has < rounds {
			t.Errorf("the cache has %s after another client saw %s", cached.value, seen)
		}
	}
	others.stop()
	conn.Await("EXISTS a b", ":0")
	if err := mirror.Check(); err != nil {
		t.Error(err)
	}
}

func TestASortByPatternsIsLoggedAsItsResult(t *testing.T) {
	node := nodetest.Start(t)
	conn := node.Dial()
	conn.Expect("RPUSH l c a b", ":3")
	tap := node.Tap()
	conn.Expect("SORT l BY w* ALPHA STORE d", ":3")
	conn.Expect("SORT l ALPHA STORE d", ":3")
	want := []string{"SELECT 0", "MULTI", "DEL d", "RPUSH d c a b", "EXEC", "SORT l ALPHA STORE d"}
	if got := tap.Take(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
