package node

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/discovery"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

// master names the master of the node's shard, even while the node cannot follow it.
func (a *agent) master() (addr string, isReplica bool) {
	switch p := a.currentPlace(); {
	// Whoever looks for a single shard's master by its role must not find a spare.
	case p.Duty == role.Spare && !p.Group.Cluster && len(p.Group.Shards) > 0:
		return p.Group.Node(p.Group.Shards[0].Master.Node).Addr(), true
	case p.Duty == role.Leading || p.Duty == role.Spare:
		return "", false
	case p.Shard == nil || p.Shard.Master.Node == a.self.Node:
		return "", true
	default:
		return p.Group.Node(p.Shard.Master.Node).Addr(), true
	}
}

// Membership implements admin.Managed.
func (a *agent) Membership() admin.Membership {
	p := a.currentPlace()
	return admin.Membership{Self: a.self, Group: p.Group, Shard: p.Shard, Duty: p.Duty.String(), Relay: a.relay.Stats()}
}

// View implements admin.Managed.
func (a *agent) View() discovery.View {
	p := a.currentPlace()
	view := discovery.View{
		Group: p.Group, Self: a.self.Node,
		Suspects:            func(topology.NodeID) bool { return false },
		Registered:          p.routes != nil,
		RequireFullCoverage: p.settings.ClusterRequireFullCoverage, NowMillis: time.Now().UnixMilli(),
	}
	if p.Group == nil || p.Group.Node(a.self.Node) == nil {
		view.Group = &topology.Group{Nodes: []topology.Node{a.ownEntry(p)}}
	}
	if mesh := a.mesh.Load(); mesh != nil {
		view.Suspects = mesh.Suspects
	}
	return view
}

// StoreTopology implements admin.Managed.
func (a *agent) StoreTopology() bool { return a.remember() }
