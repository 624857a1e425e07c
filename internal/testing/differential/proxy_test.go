package differential

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// An episode is one long pipeline, so most of its commands share their attempts with others.
func TestRandomCommandsGetThePeersRepliesThroughAProxyOnThreeShards(t *testing.T) {
	group := holdfasttest.Cluster(t, 3, 0, "cluster-databases 16")
	r := newRig(t, nodetest.Dial(t, group.Proxy()))
	r.omits = func(command []string) bool {
		// These keep to one shard, or to one node's order of keys.
		pattern := slices.ContainsFunc(command, func(word string) bool { return strings.Contains(word, "*") })
		return matches(`(?i)^(eval|fcall|scan$|clusterscan)`, command[0]) || pattern && matches(`(?i)^sort`, command[0])
	}
	r.runEpisodes(valkey, readGrammar(t, valkey), (*episodes+5)/6)
	r.runEpisodes(redis, readGrammar(t, redis), (*episodes+17)/18)
	t.Logf("%d replies agreed", r.compared)
}
