package control

import "github.com/holdfast-kv/holdfast/internal/topology"

// The calls that the CLI makes to the sentinels, beside Failover.
var (
	// Create gives a group its first shards, and divides the slots evenly among
	// them. Every node named must be a spare.
	Create = NewCall[CreateRequest, *topology.Group]("create")

	// Status returns a group, and what the sentinel that answers sees of it.
	Status = NewCall[StatusRequest, StatusReply]("status")
)

// CreateRequest is the request of Create.
type CreateRequest struct {
	Group string `json:"group"`
	// Shards holds, for each shard, its master and then its replicas.
	Shards [][]topology.NodeID `json:"shards"`
}

// StatusRequest is the request of Status.
type StatusRequest struct {
	Group string `json:"group"`
	// AnySentinel accepts the view of one that is not the leader, and may be behind.
	AnySentinel bool `json:"any_sentinel,omitempty"`
}

// StatusReply is the reply of Status.
type StatusReply struct {
	// Group is nil if no node has registered under that name.
	Group *topology.Group `json:"group"`
	// Groups names all groups.
	Groups []string `json:"groups"`
	// Reports has the latest report of each node that answers.
	Reports map[topology.NodeID]Report `json:"reports"`
	// Problems says, for each shard whose master is down, why nothing replaces it.
	Problems  map[topology.ShardID]string `json:"problems"`
	Sentinels []SentinelStatus            `json:"sentinels"`
}

// SentinelStatus describes one voter of the quorum.
type SentinelStatus struct {
	ID     string `json:"id"`
	Addr   string `json:"address"`
	Leader bool   `json:"leader"`
	Down   bool   `json:"down"`
}
