package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

const (
	batchInterval = 100 * time.Millisecond
	stepsPerBatch = 40
	churnInterval = 100 * time.Millisecond
	// openAtOnce is how many short connections linger before the oldest is cut.
	openAtOnce = 5
)

var filler = strings.Repeat("holdfast", 32<<10)

// mixedLoad keeps inventing names, so that whatever is kept by name and never freed grows.
func (t *traffic) mixedLoad(ctx context.Context, client redis.UniversalClient) {
	random := rand.New(rand.NewPCG(1, 1))
	every(ctx, batchInterval, func(round int) {
		pipe := client.Pipeline()
		for i := range stepsPerBatch {
			queueStep(ctx, pipe, random, round*stepsPerBatch+i)
		}
		commands, _ := pipe.Exec(ctx)
		transaction, _ := client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			key := fmt.Sprint("counter:", round/10)
			tx.Incr(ctx, key)
			return tx.PExpire(ctx, key, 3*time.Second).Err()
		})
		for _, command := range slices.Concat(commands, transaction) {
			if err := command.Err(); err == nil || errors.Is(err, redis.Nil) {
				t.answered.Add(1)
			} else {
				t.failed.Add(1)
			}
		}
	})
}

func queueStep(ctx context.Context, pipe redis.Pipeliner, random *rand.Rand, step int) {
	// A collection takes writes for a while, outgrows its packed form, and is left to eviction.
	collection := func(kind string) string { return fmt.Sprint(kind, ":", step/4000) }
	member, value := fmt.Sprint("m", step), filler[:1<<random.IntN(14)+random.IntN(64)]
	earlier := fmt.Sprint("string:", max(0, step-random.IntN(5000)))
	switch random.IntN(16) {
	case 0, 1, 2, 3:
		pipe.Set(ctx, fmt.Sprint("string:", step), value, 0)
	case 4, 5:
		pipe.Set(ctx, fmt.Sprint("string:", step), value, time.Duration(1+random.IntN(5000))*time.Millisecond)
	case 6, 7:
		pipe.Get(ctx, earlier)
	case 8:
		pipe.HSet(ctx, collection("hash"), member, value)
		pipe.HPExpire(ctx, collection("hash"), time.Duration(1+random.IntN(20))*time.Second, member)
	case 9:
		pipe.LPush(ctx, collection("list"), value)
		pipe.LTrim(ctx, collection("list"), 0, 100)
	case 10:
		pipe.ZAdd(ctx, collection("zset"), redis.Z{Score: random.Float64(), Member: member})
		pipe.ZRange(ctx, collection("zset"), 0, 9)
	case 11:
		pipe.SAdd(ctx, collection("set"), member)
		pipe.PFAdd(ctx, collection("hll"), member)
	case 12:
		pipe.XAdd(ctx, &redis.XAddArgs{Stream: collection("stream"), MaxLen: 100, Values: []string{member, value}})
	case 13:
		pipe.Publish(ctx, fmt.Sprint("channel:", step), value)
	case 14:
		if random.IntN(20) == 0 {
			pipe.Set(ctx, fmt.Sprint("large:", step), filler, time.Minute)
		}
		pipe.Unlink(ctx, earlier)
	default:
		pipe.Eval(ctx, fmt.Sprintf("return redis.call('APPEND', KEYS[1], '%d')", step), []string{earlier})
	}
}

// abandoned are the states in which a client goes away. Each gets a fresh name for "@".
var abandoned = []string{
	"",
	"SUBSCRIBE @\r\nPSUBSCRIBE channel:*7 @*\r\n",
	"SSUBSCRIBE @\r\nSUBSCRIBE __keyevent@0__:expired\r\n",
	"BLPOP @ 0\r\n",
	"XREAD BLOCK 0 STREAMS @ $\r\n",
	"WATCH @\r\nMULTI\r\nSET @ 1\r\n",
	"HELLO 3\r\nCLIENT TRACKING ON BCAST PREFIX @ PREFIX counter\r\n",
	"HELLO 3\r\nCLIENT TRACKING ON\r\nGET tracked\r\nCLIENT SETNAME @\r\n",
	"SET @ 1 PX 100\r\nWAIT 5 0\r\n",
	"MONITOR\r\n",
	"INFO everything\r\nSENTINEL MASTERS\r\nCLUSTER SHARDS\r\n",
	"AUTH @ wrong\r\n",
	"*3\r\n$3\r\nSET\r\n$100000\r\n@",
	"*x\r\n",
}

// churn opens connections to nodes and sentinels, reads no reply, and cuts them.
func (t *traffic) churn(ctx context.Context, g *harness.Group) {
	random := rand.New(rand.NewPCG(2, 2))
	targets := slices.Concat(g.Nodes, g.Nodes, g.Sentinels)
	var open []net.Conn
	every(ctx, churnInterval, func(round int) {
		conn, err := net.DialTimeout("tcp", targets[random.IntN(len(targets))].Addr(), time.Second)
		if err != nil {
			return
		}
		t.connections.Add(1)
		text := strings.ReplaceAll(abandoned[random.IntN(len(abandoned))], " @", fmt.Sprint(" name", round))
		_, _ = conn.Write([]byte(text)) // The other side may have closed already.
		if open = append(open, conn); len(open) > openAtOnce {
			open[0].Close()
			open = open[1:]
		}
	})
	for _, conn := range open {
		conn.Close()
	}
}
