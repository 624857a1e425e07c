package role

import (
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// The simulator tells this story in fewer than one seed of 10,000.
func TestANodeKeepsItsCopyThoughTheGroupHasForgottenThatItWasInAShard(t *testing.T) {
	self := topology.Member{Node: "a", Run: "1"}
	nodes := []topology.Node{{ID: self.Node, Run: self.Run}}
	stored := &topology.Group{Epoch: 2, Nodes: nodes, Shards: []topology.Shard{{ID: 1, Epoch: 2, Master: self}}}
	place, data := Begin(self, "host", 1, stored, 0), Copy{OnDisk: true, Position: message.Position{Epoch: 2, Offset: 20}}
	for lastLoss, want := range map[topology.Epoch]bool{0: false, 3: true} {
		next := Assignment{Duty: Spare, Group: &topology.Group{Epoch: 3, LastLoss: lastLoss, Nodes: nodes}}
		if got := place.mustKeep(next, data); got != want {
			t.Errorf("with the last loss in epoch %d, mustKeep is %v", lastLoss, got)
		}
	}
}
