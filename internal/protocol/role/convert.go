package role

import "github.com/holdfast-kv/holdfast/internal/base/topology"

// Reload has the node stop as it would for SIGTERM, and start again with the Layout of the
// plan's topology. It does not wait, and tries until it succeeds.
const Reload Step = "reload"

// A Layout is the Databases of the topology.Conversion by which a run was started. With zero, its settings alone count.
type Layout int

// LayoutFor returns the one that a topology, which may be nil, asks of a new run.
func LayoutFor(group *topology.Group) Layout {
	if group == nil {
		return 0
	}
	return Layout(group.Conversion.Databases)
}

// TurnedAway reports whether the reply to its registration tells the run to Reload first.
func (p *Place) TurnedAway(reply *topology.Group) bool {
	return reply.Dispute == nil && p.Layout != LayoutFor(reply) && !p.RegisteredIn(reply)
}

// outgrown reports whether the group has become a cluster, and the run has not. It then serves and follows nothing.
func (p *Place) outgrown(group *topology.Group) bool {
	return group.Cluster && p.Layout != LayoutFor(group)
}

// mustReload lets a replica go only while its shard lacks no other copy, so that writes go on.
func (p *Place) mustReload(next Assignment) bool {
	group, shard := next.Group, next.Shard
	switch {
	case !next.Registered || p.Layout == LayoutFor(group):
		return false
	case shard == nil || group.Cluster:
		return true
	}
	return shard.Failover == nil && group.NextToConvert(shard) == p.Self.Node && group.Straggler(shard, p.Self.Node) == ""
}
