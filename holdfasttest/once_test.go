package holdfasttest_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestATokenOutlivesItsProxyItsMasterAndItsShard(t *testing.T) {
	t.Parallel()
	cluster := holdfasttest.Cluster(t, 2, 1)
	first, second := cluster.Proxy(), cluster.Proxy()
	const script = `"return redis.call('INCR', KEYS[1])"`
	run := func(c *nodetest.Conn) {
		t.Helper()
		c.Send("HOLDFAST ONCE 1 INCR {a}n", "HOLDFAST ONCE 2 INCR {b}n", "HOLDFAST ONCE 3 EVAL "+script+" 1 {a}n", "HOLDFAST ONCE 4 PUBLISH news one",
			"MULTI", "INCR {a}n", "INCR {a}n", "HOLDFAST ONCE 5 EXEC", "GET {a}n", "GET {b}n")
		for _, want := range []string{":1", ":1", ":2", ":1", "+OK", "+QUEUED", "+QUEUED", "[:3, :4]", `"4"`, `"1"`} {
			c.Expect("", want)
		}
	}
	listener := nodetest.Dial(t, second)
	listener.Expect("SUBSCRIBE news", `["subscribe", "news", :1]`)
	run(nodetest.Dial(t, first))
	listener.Expect("", `["message", "news", "one"]`)
	cluster.Kill(first)
	c := nodetest.Dial(t, second)
	run(c)
	c.Expect("HOLDFAST ONCE 6 PUBLISH news two", ":1")
	listener.Expect("", `["message", "news", "two"]`)

	slot := slots.Of([]byte("a"))
	cluster.Kill(cluster.MasterOf("a"))
	run(c)
	cluster.MoveSlots(0, 0, cluster.MasterOf("a"))
	cluster.MoveSlots(slot, slot, cluster.MasterOf("b"))
	run(c)
	c.Expect("HOLDFAST ONCE 7 FLUSHALL", "-ERR HOLDFAST ONCE cannot wrap FLUSHALL...")
	c.Expect("HOLDFAST ONCE 7 SUBSCRIBE news", "-ERR HOLDFAST ONCE cannot wrap SUBSCRIBE...")
	c.Send("MULTI", "INCR {a}n", "INCR {d}n", "HOLDFAST ONCE 7 EXEC", "GET {a}n")
	for _, want := range []string{"+OK", "+QUEUED", "+QUEUED", "-CROSSSLOT...", `"4"`} {
		c.Expect("", want)
	}
}

func TestABlockedCallWithATokenGoesOnAtTheNextMaster(t *testing.T) {
	t.Parallel()
	shard := holdfasttest.Shard(t, 1)
	proxy := shard.Proxy()
	popper, reader, c := nodetest.Dial(t, proxy), nodetest.Dial(t, proxy), nodetest.Dial(t, proxy)
	c.Expect("XADD s 1-1 f v", `"1-1"`)
	popper.Send("HOLDFAST ONCE 1 BLPOP q 0")
	reader.Send("HOLDFAST ONCE 2 XREAD BLOCK 0 STREAMS s $")
	c.Await("INFO clients", "...blocked_clients:2...")
	next := shard.ReplicasOf(shard.Masters()[0])[0]
	nodetest.Dial(t, next).Expect("CLIENT PAUSE 600000 WRITE", "+OK")
	shard.Failover(shard.Masters()[0])
	monitor := nodetest.Dial(t, next)
	monitor.Expect("MONITOR", "+OK")
	nodetest.Dial(t, next).Expect("CLIENT UNPAUSE", "+OK")
	line := ""
	for !strings.Contains(line, "XREAD") && line != nodetest.Closed {
		line = monitor.Receive()
	}
	if !strings.Contains(line, "1-1") {
		t.Errorf("the new master is not told where the reader was: %s", line)
	}
	c.Expect("RPUSH q x y", ":2")
	c.Expect("XADD s 2-1 f v", `"2-1"`)
	popper.Expect("", `["q", "x"]`)
	reader.Expect("", `...["2-1"...`)
	c.Expect("HOLDFAST ONCE 1 BLPOP q 0", `["q", "x"]`)
	c.Expect("HOLDFAST ONCE 2 XREAD BLOCK 0 STREAMS s $", `...["2-1"...`)
	c.Expect("HOLDFAST ONCE 3 BLPOP empty 0.01", "*nil")
}

func TestClientsThatRetryWithTheirTokensCountExactly(t *testing.T) {
	t.Parallel()
	shard := holdfasttest.Shard(t, 1)
	proxy := shard.Proxy()
	client := redis.NewClient(&redis.Options{Addr: proxy, MaxRetries: -1, DialerRetries: 1})
	defer client.Close()
	stop := make(chan struct{})
	var counting sync.WaitGroup
	for worker := range 8 {
		counting.Go(func() {
			for next := int64(1); ; {
				key := strconv.Itoa(worker)
				got, err := client.Do(t.Context(), "HOLDFAST", "ONCE", fmt.Sprint(key, ":", next), "INCR", key).Int64()
				if err == nil && got != next {
					t.Errorf("call %d of worker %d got %d", next, worker, got)
					return
				}
				if err == nil {
					next++
				}
				select {
				case <-stop:
					return
				default:
				}
			}
		})
	}
	defer counting.Wait()
	defer close(stop)
	progress := func() {
		c := nodetest.Dial(t, proxy)
		count, _ := strconv.Atoi(c.Do(`EVAL "return tonumber(redis.call('GET', '0') or 0)" 0`)[1:])
		c.Await(fmt.Sprintf(`EVAL "return tonumber(redis.call('GET', '0') or 0) > %d" 0`, count+50), ":1")
	}
	for range 3 {
		progress()
		shard.Kill(proxy)
		shard.Restart(proxy)
	}
	progress()
	shard.Kill(shard.Masters()[0])
	progress()
}

func TestATokenAndAReceiptComeBackFromTheFileTogether(t *testing.T) {
	t.Parallel()
	shard := holdfasttest.Shard(t, 0, "appendonly yes")
	c, master := nodetest.Dial(t, shard.Proxy()), shard.Masters()[0]
	for range 2 {
		c.Expect("HOLDFAST ONCE 1 INCR n", ":1")
		c.Expect("HOLDFAST ONCE 2 GET m", "nil")
		c.Expect("MSET m 1 other 1", "+OK")
		shard.Kill(master)
		shard.Restart(master)
	}
	c.Expect("GET n", `"1"`)
}

func TestATokenLapsesAfterItsRetention(t *testing.T) {
	t.Parallel()
	node := holdfasttest.Node(t)
	c := nodetest.Dial(t, node.Addr())
	c.Expect("HOLDFAST ONCE 1 INCR n", ":1")
	node.AdvanceClock(5 * time.Minute)
	c.Expect("HOLDFAST ONCE 1 INCR n", ":1")
	node.AdvanceClock(5 * time.Minute)
	c.Await("INFO stats", "...holdfast_once_memory:0...")
	c.Expect("HOLDFAST ONCE 1 INCR n", ":2")
}

func TestAClusterClientFindsATokensShard(t *testing.T) {
	t.Parallel()
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: holdfasttest.Cluster(t, 2, 0).Addrs()})
	defer client.Close()
	for _, key := range []string{"a", "b", "a", "b"} {
		if got, err := client.Do(t.Context(), "HOLDFAST", "ONCE", "token", "INCR", key).Int(); got != 1 || err != nil {
			t.Errorf("INCR %s => %d, %v", key, got, err)
		}
	}
}
