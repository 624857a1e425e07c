package topology

// A Conversion makes a cluster of a single shard. A node cannot change its layout while it runs, so
// each reloads: it stops, and starts again as a node of a cluster. The replicas go first, one at a
// time, and the group is a Cluster from the moment that one of them is appointed. It needs LevelConversion.
type Conversion struct {
	// Databases is how many the shard had. It is zero unless a conversion was begun, and then stays
	// for good: every later run takes it in place of its own cluster-enabled and a lower cluster-databases.
	Databases int `json:"databases"`
	// Done says that the group is a Cluster whose Shared has the shard's libraries. Only then may it grow.
	Done bool `json:"done,omitempty"`
}

// Running reports whether it has begun, and is not Done.
func (c Conversion) Running() bool { return c.Databases > 0 && !c.Done }

// Unconverted reports whether a node's registered run has yet to reload.
func (g *Group) Unconverted(id NodeID) bool {
	return g.Conversion.Databases > 0 && !g.Node(id).Converted
}

// NextToConvert returns the first of a shard's replicas that is Unconverted, or nothing.
func (g *Group) NextToConvert(shard *Shard) NodeID {
	for _, id := range shard.Replicas {
		if g.Unconverted(id) {
			return id
		}
	}
	return ""
}

// Straggler returns a node of the shard, other than except, whose latest run is not in sync or is down, or nothing.
func (g *Group) Straggler(shard *Shard, except NodeID) NodeID {
	for _, id := range shard.Nodes() {
		if node := g.Node(id); id != except && (node.Down || !shard.InSync.Has(node.Member())) {
			return id
		}
	}
	return ""
}
