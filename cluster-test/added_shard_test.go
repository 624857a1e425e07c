package clustertest

import (
	"errors"
	"io"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestASubscriberGoesOnAtANewShardUnlessItHasMissedAMessageThere(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 1, Replicas: 1, Proxies: 1})
	subscriber := nodetest.Dial(t, g.Proxies[0].Addr())
	subscriber.Expect("SUBSCRIBE news", "...subscribe...")

	second := g.AddShard()
	direct := nodetest.Dial(t, second.Addr())
	direct.Await("PUBSUB NUMSUB news", "...:1...")
	direct.Expect("PUBLISH news first", ":1")
	subscriber.Expect("", "...first...")
	// It has a position there like any other.
	g.MustCLI("failover", second.Addr(), "--yes")
	nodetest.Dial(t, g.Master(2).Addr()).Expect("PUBLISH news second", ":...")
	subscriber.Expect("", "...second...")

	third := g.AddNode()
	g.AwaitRegistered(len(g.Nodes))
	g.Proxies[0].Freeze()
	g.MustCLI("add-node", third.Addr(), "--yes")
	nodetest.Dial(t, third.Addr()).Expect("PUBLISH news missed", ":0")
	g.Proxies[0].Resume()
	if got, err := subscriber.ReadValue(); !errors.Is(err, io.EOF) {
		t.Errorf("a subscriber that missed a message got %v, %v, and should have been closed", got, err)
	}
}
