package holdfasttest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/slots"
)

func ExampleNode() {
	t := new(fakeTest) // In a test, t is your *testing.T.
	defer t.end()

	node := holdfasttest.Node(t, "requirepass secret")
	client := redis.NewClient(&redis.Options{Addr: node.Addr(), Password: "secret"})
	defer client.Close()

	ctx := context.Background()
	client.Set(ctx, "session", "alice", time.Hour)
	fmt.Println(client.Get(ctx, "session"))
	node.AdvanceClock(2 * time.Hour)
	fmt.Println(client.Get(ctx, "session"))
	// Output:
	// get session: alice
	// get session: redis: nil
}

func ExampleShard() {
	t := new(fakeTest) // In a test, t is your *testing.T.
	defer t.end()

	shard := holdfasttest.Shard(t, 1)
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: shard.Name(), SentinelAddrs: shard.SentinelAddrs()})
	defer client.Close()

	ctx := context.Background()
	client.Set(ctx, "order", "paid", 0)
	shard.Kill(shard.MasterOf("order"))
	fmt.Println(client.Get(ctx, "order"))
	// Output: get order: paid
}

func ExampleCluster() {
	t := new(fakeTest) // In a test, t is your *testing.T.
	defer t.end()

	cluster := holdfasttest.Cluster(t, 3, 1)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()})
	defer client.Close()

	ctx := context.Background()
	client.Set(ctx, "foo", "bar", 0)
	slot, first := slots.Of([]byte("foo")), cluster.Masters()[0]
	fmt.Println("on the first shard:", cluster.MasterOf("foo") == first)
	cluster.MoveSlots(slot, slot, first)
	fmt.Println("on the first shard:", cluster.MasterOf("foo") == first)
	fmt.Println(client.Get(ctx, "foo"))
	// Output:
	// on the first shard: false
	// on the first shard: true
	// get foo: bar
}

func ExampleGroup_Proxy() {
	t := new(fakeTest) // In a test, t is your *testing.T.
	defer t.end()

	cluster := holdfasttest.Cluster(t, 2, 1)
	client := redis.NewClient(&redis.Options{Addr: cluster.Proxy(), MaxRetries: -1})
	defer client.Close()

	ctx := context.Background()
	fmt.Println(client.Incr(ctx, "visits"))
	cluster.Kill(cluster.MasterOf("visits"))
	fmt.Println(client.Incr(ctx, "visits"))
	// Output:
	// incr visits: 1
	// incr visits: 2
}
