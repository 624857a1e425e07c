package clustertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

// These keys are in the upper and the lower half of the slots, so that one of them moves in any rebalance.
var bothHalves = []string{"a", "b"}

// countThrough has a proxy's clients count, each of which must get every number once. Direct clients add
// elements beside them, and may fail. The function that it returns stops them all, and checks the outcome.
func countThrough(t *testing.T, g *harness.Group) (check func()) {
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	proxied := redis.NewClient(&redis.Options{Addr: g.Proxies[0].Addr(), DB: 15, MaxRetries: -1, ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = proxied.Close() })
	for _, key := range bothHalves {
		writers.Go(func() {
			for want := int64(1); ctx.Err() == nil; want++ {
				if got, err := proxied.Incr(context.Background(), key).Result(); ctx.Err() == nil && (err != nil || got != want) {
					t.Errorf("INCR %s through the proxy gave %d, %v, want %d", key, got, err, want)
					return
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	var added []any
	var begun atomic.Bool
	direct := g.Client()
	writers.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			if direct.SAdd(ctx, "direct", n).Err() == nil {
				added = append(added, n)
				begun.Store(true)
			}
			time.Sleep(time.Millisecond)
		}
	})
	harness.Eventually(t, "the direct client writes", begun.Load)
	return func() {
		stop()
		writers.Wait()
		if found, err := g.Proxies[0].Client().SMIsMember(t.Context(), "direct", added...).Result(); err != nil || slices.Contains(found, false) {
			t.Errorf("of %d acknowledged elements, number %d is lost: %v", len(added), slices.Index(found, false), err)
		}
	}
}

func TestASingleShardBecomesAClusterAndGrowsThoughItsMasterDies(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 2, Proxies: 1, DefaultFiles: true})
	dial := func() *nodetest.Conn { return nodetest.Dial(t, g.Proxies[0].Addr()) }
	client, subscriber := dial(), dial()
	library := func(name string) string {
		return fmt.Sprintf(`FUNCTION LOAD "#!lua name=%s\nredis.register_function('%[1]s', function(keys) return redis.call('get', keys[1]) end)"`, name)
	}
	// The log holds what a cluster's clients may not send.
	client.Expect("MSET a 1 b 2", "+OK")
	client.Expect("SWAPDB 0 7", "+OK")
	client.Expect("SELECT 7", "+OK")
	for _, name := range []string{"kept", "early", "late"} {
		client.Expect(library(name), `"`+name+`"`)
	}
	client.Expect("FUNCTION DELETE early", "+OK")
	client.Expect("ACL SETUSER app on >secret ~* +@all", "+OK")
	repeatTokens := func() {
		for _, key := range bothHalves {
			client.Expect(fmt.Sprintf("HOLDFAST ONCE %s INCR {%[1]s}once", key), ":1")
			client.Send("MULTI", "PING", fmt.Sprintf("INCR {%s}multi", key), fmt.Sprintf("HOLDFAST ONCE multi-%s EXEC", key))
			for _, want := range []string{"+OK", "+QUEUED", "+QUEUED", "...:1..."} {
				client.Expect("", want)
			}
		}
	}
	repeatTokens()
	subscriber.Expect("SUBSCRIBE news", "...subscribe...")
	var waiters []*nodetest.Conn
	for _, key := range bothHalves {
		waiters = append(waiters, dial())
		waiters[len(waiters)-1].Send(fmt.Sprintf("BLPOP {%s}queue 0", key))
	}
	finishScan := scanHalfway(t, g)
	check := countThrough(t, g)

	mustRefuse(t, g, "holdfast convert", "rebalance", "--yes")
	if plan := g.MustCLI("convert", "--dry-run"); !strings.Contains(plan, "16 databases") || !strings.Contains(plan, "Direct clients") || g.Status().Group.Conversion.Running() {
		t.Fatalf("a dry run has begun the conversion, or its plan is:\n%s", plan)
	}
	master, first := g.Master(1), g.StartCLI("convert", "--yes")
	g.Await("a replica has reloaded", func(group *topology.Group) bool {
		return slices.ContainsFunc(group.Nodes, func(node topology.Node) bool { return node.Converted })
	})
	first.AwaitOrKill(0)
	master.Kill()
	client.Expect("PUBLISH news during", ":...")
	master.Start()
	g.MustCLI("convert", "--yes")
	if output := g.MustCLI("convert", "--yes"); !strings.Contains(output, "a cluster already") {
		t.Error(output)
	}
	client.Expect("PUBLISH news after", ":...")
	subscriber.Expect("", "...during...")
	subscriber.Expect("", "...after...")
	finishScan()
	client.Expect("FUNCTION DELETE late", "+OK")

	// The new node has the old settings.
	added := g.AddNode()
	g.MustCLI("add-node", added.Addr(), "--yes")
	g.MustCLI("rebalance", "--yes")
	repeatTokens()
	for i, key := range bothHalves {
		dial().Expect(fmt.Sprintf("RPUSH {%s}queue job", key), ":1")
		waiters[i].Expect("", "...job...")
	}
	check()

	for _, node := range g.Nodes {
		node.Kill()
	}
	for _, node := range g.Nodes {
		node.Start()
	}
	g.AwaitWhole()
	client.Expect("AUTH app secret", "+OK")
	client.Expect("FCALL kept 1 a", `"1"`)
	client.Expect("FCALL kept 1 b", `"2"`)
	client.Expect("FCALL early 1 a", "-ERR Function not found")
	client.Expect("FCALL late 1 a", "-ERR Function not found")
	repeatTokens()
	g.MustCLI("check", "--data")
}

// scanHalfway begins a SCAN of keys in slot 0, which a cursor that was taken for a cluster's would pass over.
func scanHalfway(t *testing.T, g *harness.Group) (finish func()) {
	tag := 0
	for slots.Of(fmt.Append(nil, tag)) != 0 {
		tag++
	}
	client, unseen := g.Proxies[0].Client(), map[string]bool{}
	var pairs []any
	for n := range 200 {
		key := fmt.Sprintf("{%d}%d", tag, n)
		pairs, unseen[key] = append(pairs, key, n), true
	}
	if err := client.MSet(t.Context(), pairs...).Err(); err != nil {
		t.Fatal(err)
	}
	var cursor uint64
	step := func() {
		keys, next, err := client.Scan(t.Context(), cursor, "", 10).Result()
		if cursor = next; err != nil {
			t.Fatal(err)
		}
		for _, key := range keys {
			delete(unseen, key)
		}
	}
	for len(unseen) > 100 {
		step()
	}
	return func() {
		for cursor != 0 {
			step()
		}
		if len(unseen) > 0 {
			t.Errorf("the scan missed %d keys", len(unseen))
		}
	}
}

func TestConvertRefusesAShardThatCannotSpareANode(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{DownAfter: calm})
	mustRefuse(t, g, "no replica", "convert", "--yes")
	if output := g.MustCLI("add-node", g.AddNode().Addr(), "--yes"); !strings.Contains(output, "holdfast convert") {
		t.Errorf("add-node does not say how to get more room:\n%s", output)
	}
	mustRefuse(t, g, "only copy", "convert", "--yes")
	g.MustCLI("add-node", g.AddNode().Addr(), "--yes")
	g.MustCLI("config", "set", "min-replicas-to-write", "2", "--yes")
	mustRefuse(t, g, "min-replicas-to-write 2", "convert", "--yes")
	g.MustCLI("config", "set", "min-replicas-to-write", "1", "--yes")

	// Without files, each node gets its data from the others. The spare follows too, and what CONFIG SET gave it stays.
	mustRun(t, g.Client(), "SET k v")
	spare := g.AddNode()
	g.AwaitRegistered(len(g.Nodes))
	mustRun(t, spare.Client(), "CONFIG SET slowlog-max-len 7")
	g.MustCLI("convert", "--yes")
	nodetest.Dial(t, g.Master(1).Addr()).Expect("GET k", `"v"`)
	harness.Eventually(t, "the spare is a cluster's", func() bool { return spare.Info("cluster_enabled") == "1" })
	nodetest.Dial(t, spare.Addr()).Expect("CONFIG GET slowlog-max-len", `..."7"...`)
}
