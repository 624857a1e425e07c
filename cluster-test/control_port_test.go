package clustertest

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestTheCommandReachesNodesOnControlPortsOfTheirChoice(t *testing.T) {
	t.Parallel()
	g := harness.StartSentinels(t, harness.Options{Shards: 1})
	add := func() string {
		g.AddNode("--cluster-port", fmt.Sprint(freeport.For(t)))
		g.AwaitRegistered(len(g.Nodes))
		return g.NodeAddrs()[len(g.Nodes)-1]
	}
	first := add()
	g.MustCLI("create", "--shards", "1", "--replicas", "0", "--yes")
	nodetest.Dial(t, first).Expect("SET k v", "+OK")
	second, replica, backup := add(), add(), filepath.Join(t.TempDir(), "backup")
	for _, args := range [][]string{
		{"add-node", second, "--yes"},
		{"add-node", replica, "--replica-of", second, "--yes"},
		{"reshard", "--slots", "7000-8000", "--to", second, "--yes"},
		{"failover", second, "--yes"},
		{"check", "--data"},
		{"keys", "--big"},
		{"config", "get", "maxmemory"},
		{"backup", backup},
	} {
		g.MustCLI(args...)
	}
	owner := nodetest.Dial(t, replica)
	owner.Expect("DEL k", ":1")
	g.MustCLI("restore", backup, "--yes")
	owner.Expect("GET k", `"v"`)
}
