package message

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// MaxTopKeys bounds the Count of a TopKeysRequest.
const MaxTopKeys = 1000

// TopKeysRequest is the request of control.TopKeys.
type TopKeysRequest struct {
	Count int  `json:"count"`
	Hot   bool `json:"hot,omitempty"`
}

// A TopKey describes one key. A very long Name is cut short.
type TopKey struct {
	Name  []byte     `json:"name"`
	Slot  slots.Slot `json:"slot"`
	DB    int        `json:"db"`
	Type  string     `json:"type"`
	Bytes int64      `json:"bytes"`
	// Frequency is what OBJECT FREQ answers or, without an LFU policy, a count of uses. It is set only if Hot was asked.
	Frequency int `json:"frequency,omitempty"`
}

// CreateRequest is the request of control.Create.
type CreateRequest struct {
	Group string `json:"group"`
	// Shards holds, for each shard, its master and then its replicas.
	Shards [][]topology.NodeID `json:"shards"`
}

// StatusRequest is the request of control.Status.
type StatusRequest struct {
	Group string `json:"group"`
	// AnySentinel accepts the view of one that is not the leader, and may be behind.
	AnySentinel bool `json:"any_sentinel,omitempty"`
	// WithProxies asks for the list of proxies, which may be long.
	WithProxies bool `json:"with_proxies,omitempty"`
}

// StatusReply is the reply of control.Status.
type StatusReply struct {
	// Group is nil if no node has registered under that name.
	Group *topology.Group `json:"group"`
	// Groups names all groups.
	Groups []string `json:"groups"`
	// Orphaned says that nodes hold a group of that name which the sentinels lack.
	Orphaned bool `json:"orphaned,omitempty"`
	// Reports has the latest report of each node that answers.
	Reports map[topology.NodeID]Report `json:"reports"`
	// Problems says, for each shard whose master is down, why nothing replaces it.
	Problems  map[topology.ShardID]string `json:"problems"`
	Sentinels []SentinelStatus            `json:"sentinels"`
	Proxies   []ProxyStatus               `json:"proxies,omitempty"`
	Archives  ArchiveRoll                 `json:"archives,omitzero"`
}

// SentinelStatus describes one voter of the quorum.
type SentinelStatus struct {
	ID     string `json:"id"`
	Addr   string `json:"address"`
	Leader bool   `json:"leader"`
	Down   bool   `json:"down"`
	// Level is the highest that it is known to support.
	Level topology.Level `json:"feature_level"`
}
