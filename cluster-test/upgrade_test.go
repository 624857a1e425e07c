package clustertest

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

const releasedCommit = "323e878"

// The group fails over and changes its users at each stage, so that an older process that
// is sent something which it cannot read would end, or differ.
func TestARollingUpgradeFromTheLastReleaseLosesNothing(t *testing.T) {
	t.Parallel()
	release := harness.BuildRelease(t, releasedCommit)
	t.Run("several databases", func(t *testing.T) { testDatabasesBesideARelease(t, release) })
	t.Run("scripts", func(t *testing.T) { testScriptsOfARelease(t, release) })
	sentinelsFirst := func(g *harness.Group) []*harness.Process { return slices.Concat(g.Sentinels, g.Nodes) }
	for name, test := range map[string]struct {
		shards int
		order  func(*harness.Group) []*harness.Process
	}{"cluster, sentinels first": {2, sentinelsFirst}, "single shard, nodes first": {0, (*harness.Group).Processes}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Each release then runs with its own default for appendonly.
			g := harness.Start(t, harness.Options{Shards: test.shards, Replicas: 1, DownAfter: calm, Release: release, Metrics: true, NodeArgs: []string{"--save", "3600 1"}})
			load, proxy := startLoad(t, g), g.StartProxy()
			mustRefuse(t, g, "Finish the upgrade", "config", "set", "maxmemory", "auto", "--yes")
			mustRefuse(t, g, "Finish the upgrade", "config", "set", "restart-recovery", "manual", "--yes")
			g.MustCLI("config", "set", "timeout", "900", "--yes")
			for _, p := range test.order(g) {
				if seen := judged(t, g); seen.FeatureLevel != 0 || !slices.Contains(seen.AwaitedUpgrades, p.Addr()) {
					t.Fatalf("before the upgrade of %s: %+v", p, seen)
				}
				harness.Eventually(t, "the proxy says why it cannot serve", func() bool {
					_, body := harness.Get(proxy.URL("/readyz"))
					return strings.Contains(body, "the group is at feature level 0")
				})
				g.MustCLI("failover", g.Master(1).Addr(), "--yes")
				mustRun(t, g.Master(1).Client(), "ACL SETUSER before-"+p.Name())
				g.AwaitWhole()
				harness.Stop(p)
				p.Upgrade()
				p.Start()
				p.AwaitAnswer()
				g.AwaitQuorum()
				g.AwaitWhole()
				g.AwaitSentinels()
				if slices.Contains(g.Nodes, p) {
					mustRun(t, p.Client(), "CONFIG SET cluster-announce-hostname "+p.Name())
				}
				load.awaitWrites()
			}
			g.Await("the level rises", func(group *topology.Group) bool { return group.Level == topology.SupportedLevel })
			g.Await("a cluster's nodes have announced the names that had to wait for it", func(group *topology.Group) bool {
				return !slices.ContainsFunc(group.Nodes, func(node topology.Node) bool { return group.Cluster == (node.Contact.Hostname == "") })
			})
			mustRun(t, proxy.Client(), "INCR proxied")
			restart(g.Processes(), func(int) {})
			g.AwaitWhole()
			load.finish()
			if got := proxy.Client().Incr(t.Context(), "proxied"); got.Val() != 2 {
				t.Error(got)
			}
			g.MustCLI("check", "--data")
			if users := g.Status().Group.Shared.Users; len(users) != len(g.Processes()) {
				t.Errorf("the users are %v", users)
			}

			if late := g.AddNode(); late.AwaitExit() != 1 || !strings.Contains(late.Log(), "upgrade it") {
				t.Error("a node of the last release is not turned away")
			}
		})
	}
}
