package clustertest

import (
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestAMessageThatRedisHadIsNotAddedAgainAfterAnImportAndAFailover(t *testing.T) {
	t.Parallel()
	source, g := startSource(t, nodetest.Redis), harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm})
	redis, ids := nodetest.Dial(t, source.Options().Addr), map[string]string{}
	send := func(key string) {
		for _, message := range []string{"XADD " + key + " IDMP p m * f v", "XADD " + key + " IDMPAUTO p * f v"} {
			ids[message] = redis.Do(message)
			redis.Expect(message, ids[message])
		}
	}
	mustRun(t, source, "CONFIG SET stream-idmp-duration 5000")
	keyClient{t, redis}.run("large", entries(manyElements)...)
	send("small")
	send("large")
	command := startFollowing(g, source, "--verify")
	send("followed")
	switchOver(t, command)

	before := g.Status().Group.Shards[0]
	g.MustCLI("failover", g.Replicas(before.ID)[0].Addr(), "--yes")
	g.AwaitFailover(&before)
	master := clientOf(t, g.Master(before.ID))
	for message, id := range ids {
		master.Await(message, id)
	}
}
