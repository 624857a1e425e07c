package clustertest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

var (
	faultSeed   = flag.Uint64("fault-seed", 1, "picks the random faults")
	faultRounds = flag.Int("fault-rounds", 6, "how many rounds of random faults each group gets")
)

// A fault harms one process, and returns what undoes that.
type fault struct {
	name  string
	begin func(g *harness.Group, p *harness.Process) (end func())
}

// harmlessFaults destroy no copy of the data, so any may be combined with any other.
func harmlessFaults() []fault {
	return []fault{
		{"freeze", func(_ *harness.Group, p *harness.Process) func() {
			p.Freeze()
			return p.Resume
		}},
		{"isolate", func(g *harness.Group, p *harness.Process) func() {
			g.Network.Isolate(p)
			return g.Network.Heal
		}},
		{"cut from the nodes", func(g *harness.Group, p *harness.Process) func() {
			g.Network.Cut(p, g.Nodes...)
			return g.Network.Heal
		}},
		{"cut from the sentinels", func(g *harness.Group, p *harness.Process) func() {
			g.Network.Cut(p, g.Sentinels...)
			return g.Network.Heal
		}},
	}
}

func kill(_ *harness.Group, p *harness.Process) func() {
	p.Kill()
	return p.Start
}

func deadlyFaults() []fault {
	return []fault{
		{"kill", kill},
		{"terminate", func(_ *harness.Group, p *harness.Process) func() {
			harness.Stop(p)
			return p.Start
		}},
	}
}

// Each round harms a node and the Raft leader, often during a planned failover,
// for times that fall on either side of every time-out.
func TestOverlappingRandomFaultsLoseNoWrite(t *testing.T) {
	t.Parallel()
	for i, options := range []harness.Options{{Replicas: 1, Proxied: true}, {Shards: 1, Replicas: 2, Proxied: true}} {
		t.Run(fmt.Sprint("replicas=", options.Replicas), func(t *testing.T) {
			t.Parallel()
			g, random := harness.Start(t, options), rand.New(rand.NewPCG(*faultSeed, uint64(i)))
			load := startLoad(t, g)
			for range *faultRounds {
				faultRound(t, g, random)
				g.AwaitWhole()
				load.awaitWrites()
			}
			load.finish()
		})
	}
}

func faultRound(t *testing.T, g *harness.Group, random *rand.Rand) {
	node, role, leader := g.Master(1), "master", g.Leader()
	if random.IntN(3) == 0 {
		node, role = g.Replicas(1)[0], "replica"
	}
	forNode, forLeader := append(harmlessFaults(), deadlyFaults()...), append(harmlessFaults(), fault{"kill", kill})
	nodeFault, leaderFault := forNode[random.IntN(len(forNode))], forLeader[random.IntN(len(forLeader))]
	planned := random.IntN(2) == 0
	var gaps [3]time.Duration
	for i := range gaps {
		gaps[i] = time.Duration(random.Float64() * random.Float64() * float64(2*harness.DownAfter))
	}
	t.Logf("planned failover: %t; %s the %s, %s; %s the leader; gaps %v", planned, nodeFault.name, role, node, leaderFault.name, gaps)

	if planned {
		// A refusal is as good a start as any.
		_ = leader.Client().Do(t.Context(), "SENTINEL", "FAILOVER", "mymaster").Err()
	}
	endNodeFault := nodeFault.begin(g, node)
	time.Sleep(gaps[0])
	endLeaderFault := leaderFault.begin(g, leader)
	time.Sleep(gaps[1])
	endNodeFault()
	time.Sleep(gaps[2])
	endLeaderFault()
}
