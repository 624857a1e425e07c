package control

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// The calls that the CLI makes to the sentinels, beside Failover.
var (
	// Create gives a group its first shards, and divides the slots evenly among
	// them. Every node named must be a spare.
	Create = NewCall[CreateRequest, *topology.Group]("create")

	// Status returns a group, and what the sentinel that answers sees of it.
	Status = NewCall[StatusRequest, StatusReply]("status")

	// Events returns a group's history, and what else the leader has lately seen happen to it, oldest first.
	Events = NewCall[EventsRequest, []Event]("events")

	// AddSentinel makes the sentinel at an address a voter.
	AddSentinel = NewCall[string, Nothing]("add-sentinel")

	// RemoveSentinel takes away the vote of the sentinel with an id. It is refused
	// if no majority of the rest would be up.
	RemoveSentinel = NewCall[string, Nothing]("remove-sentinel")

	// Holdings asks one sentinel, leader or not, for all the topology that it has.
	Holdings = NewCall[Nothing, HoldingsReply]("holdings")

	// LeaderHoldings is Holdings, asked of a leader that a majority still follows.
	LeaderHoldings = NewCall[Nothing, HoldingsReply]("leader-holdings")

	// StartOver makes the sentinel with an id take another list of sentinels and,
	// with Reset, set its Raft state aside and wait under a new id to form a quorum.
	StartOver = NewCall[StartOverRequest, Nothing]("start-over")

	// Restore brings a group from a lost quorum into the present one, or ends its dispute.
	Restore = NewCall[RestoreRequest, *topology.Group]("restore")

	// Settings asks a node for the values of the settings that match some patterns.
	Settings = NewCall[[]string, map[string]string]("settings")

	// TopKeys asks a node for its largest or most used keys.
	TopKeys = NewCall[TopKeysRequest, []TopKey]("top-keys")
)

// MaxTopKeys bounds the Count of a TopKeysRequest.
const MaxTopKeys = 1000

// TopKeysRequest is the request of TopKeys.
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
	// Orphaned says that nodes hold a group of that name which the sentinels lack.
	Orphaned bool `json:"orphaned,omitempty"`
	// Reports has the latest report of each node that answers.
	Reports map[topology.NodeID]Report `json:"reports"`
	// Problems says, for each shard whose master is down, why nothing replaces it.
	Problems  map[topology.ShardID]string `json:"problems"`
	Sentinels []SentinelStatus            `json:"sentinels"`
}

// EventsRequest is the request of Events.
type EventsRequest struct {
	Group string `json:"group"`
	// After leaves out the events that the caller has, and AfterRecord those from the history.
	After       time.Time `json:"after"`
	AfterRecord uint64    `json:"after_record,omitempty"`
}

// An Event is one that a sentinel has published.
type Event struct {
	Time  time.Time `json:"time"`
	Group string    `json:"group"`
	Name  string    `json:"name"`
	Text  string    `json:"text"`
	// Record is its Record.Number, if it is from the history.
	Record uint64 `json:"record,omitempty"`
}

// HoldingsReply is the reply of Holdings.
type HoldingsReply struct {
	ID string `json:"id"`
	// Formed says that it has Raft state, and Listed is its sentinels setting.
	Formed bool     `json:"formed"`
	Listed []string `json:"listed"`
	// Groups are in its Raft state. Orphans are not: nodes offered them, or it had them before it started over.
	Groups  []*topology.Group `json:"groups"`
	Orphans []*topology.Group `json:"orphans"`
	// Histories are those of Groups, by name.
	Histories map[string][]Record `json:"histories,omitempty"`
}

// StartOverRequest is the request of StartOver.
type StartOverRequest struct {
	ID        string   `json:"id"`
	Sentinels []string `json:"sentinels"`
	Reset     bool     `json:"reset"`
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
