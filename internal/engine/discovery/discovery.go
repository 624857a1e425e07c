// Package discovery words a topology as Redis Cluster does, for the commands by which
// clients find their way. It does no I/O.
package discovery

import (
	"cmp"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A View is the cluster as one node sees it.
type View struct {
	// Group must hold Self.
	Group *topology.Group
	Self  topology.NodeID
	// Registered says that the sentinels know this run of the node, so that it can serve.
	Registered bool
	// Suspects reports whether gossip has lost sight of a node.
	Suspects func(topology.NodeID) bool
	// Offsets holds the replication offsets that this node knows. Only Shards needs them.
	Offsets map[topology.NodeID]int64
	// RequireFullCoverage is the setting of that name.
	RequireFullCoverage bool
	// Viewpoint is that of the client who asks.
	topology.Viewpoint
	// NowMillis is the wall clock.
	NowMillis int64
}

func (v View) isSpare() bool { return v.Group.ShardOf(v.Self) == nil }

// alone is a spare as a master without slots.
func (v View) alone() topology.Shard {
	self := v.Group.Node(v.Self).Member()
	return topology.Shard{Master: self, InSync: topology.InSync{Members: []topology.Member{self}}}
}

// shards returns the cluster's shards, and a spare's own after them.
func (v View) shards() []topology.Shard {
	if v.isSpare() {
		return append(slices.Clip(v.Group.Shards), v.alone())
	}
	return v.Group.Shards
}

// routed returns the shards that clients are to use, of which a spare is none if there are others.
func (v View) routed() []topology.Shard {
	if len(v.Group.Shards) > 0 {
		return v.Group.Shards
	}
	return v.shards()
}

// Served reports whether a shard has a master, or a replica that can soon be one.
// A failover therefore does not take the rest of the cluster down.
func Served(group *topology.Group, shard *topology.Shard) bool {
	return slices.ContainsFunc(shard.InSync.Members, func(member topology.Member) bool {
		node := group.Node(member.Node)
		return node != nil && node.Run == member.Run && !gone(node)
	})
}

// Covered reports whether every slot is served.
func Covered(group *topology.Group) bool {
	served := 0
	for i := range group.Shards {
		if shard := &group.Shards[i]; Served(group, shard) {
			served += slotCount(shard)
		}
	}
	return served == slots.Count
}

func gone(node *topology.Node) bool { return node.Down || node.Displaced }

func slotCount(shard *topology.Shard) int {
	count := 0
	for _, r := range shard.Slots {
		count += r.Len()
	}
	return count
}

type ownedRange struct {
	slots.Range
	shard *topology.Shard
}

func (v View) ranges() []ownedRange {
	var owned []ownedRange
	for _, shard := range v.routed() {
		for _, r := range shard.Slots {
			owned = append(owned, ownedRange{r, &shard})
		}
	}
	slices.SortFunc(owned, func(a, b ownedRange) int { return cmp.Compare(a.First, b.First) })
	return owned
}
