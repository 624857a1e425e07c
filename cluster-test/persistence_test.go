package clustertest

import (
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// With restart-recovery manual, the shard would wait if it could not show that it lost nothing.
func TestShardThatIsKilledWholeKeepsEveryWriteWithAppendfsyncAlways(t *testing.T) {
	options := harness.Options{
		Replicas: 1, DownAfter: 3 * harness.DownAfter, SentinelArgs: []string{"--restart-recovery", "manual"},
		NodeArgs: []string{"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-min-size", "10kb"},
	}
	inBothShapes(t, options, func(t *testing.T, g *harness.Group) {
		load := startLoad(t, g)
		for range 3 {
			master := g.Master(1)
			harness.Eventually(t, "the file is rewritten under the load", func() bool {
				load.awaitWrites()
				return master.Client().BgRewriteAOF(t.Context()).Err() == nil
			})
			for _, node := range g.Nodes {
				node.Kill()
			}
			for _, node := range g.Nodes {
				node.Start()
			}
			g.AwaitWhole()
			if warning := g.Shard(1).Warning; warning != "" {
				t.Error(warning)
			}
		}
		load.finish()
	})
}

func TestKilledProcessKeepsEveryWriteWithAppendfsyncEverysec(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{NodeArgs: []string{"--appendonly", "yes", "--appendfsync", "everysec"}})
	load := startLoad(t, g)
	for range 3 {
		g.Nodes[0].Kill()
		g.Nodes[0].Start()
		load.awaitWrites()
	}
	load.finish()
}
