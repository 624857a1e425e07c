package admin

import (
	"context"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/discovery"
	"github.com/holdfast-kv/holdfast/internal/network/relay"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/replication"
)

// Roles is what the commands about a node's place among others work with. Its
// functions may run under the stripes.
type Roles struct {
	Settings   *config.Live[config.Node]
	Replicator *replication.Replicator
	// Master returns the address of a replica's master, which is empty while it has none.
	Master func() (addr string, isReplica bool)
	// Exactly one of Standalone and Managed is set.
	Standalone Standalone
	Managed    Managed
	Stopper    Stopper
	Files      Files
}

// A Standalone node changes its role when a client says so.
type Standalone interface {
	// ReplicaOf makes it a replica, or with no address a master. Under the stripes the
	// change only begins.
	ReplicaOf(addr string, underStripes bool) error
	// Failover begins to swap roles with a replica.
	Failover(FailoverOrder) error
	// AbortFailover returns nil if there is none, or a channel that closes at its end.
	AbortFailover() (done <-chan struct{})
	FailoverState() string
}

// NoFailover is the FailoverState of a node that runs none.
const NoFailover = "no-failover"

// A FailoverOrder holds the options of FAILOVER.
type FailoverOrder struct {
	// Target is the replica's address, or empty for the first that catches up.
	Target string
	// Timeout is how long it may take to catch up, or 0. Force then goes on regardless.
	Timeout time.Duration
	Force   bool
}

// A Managed node has its role from the sentinels.
type Managed interface {
	Sharer
	Membership() Membership
	// View is for a node of a cluster.
	View() discovery.View
	// StoreTopology writes the newest that the node knows to its disk, and reports whether that worked.
	StoreTopology() bool
	// Edit has the sentinels make a change in this node's name, and acts on the result.
	Edit(context.Context, message.EditRequest) error
	// TakeOver begins a failover of the shard to this node.
	TakeOver(context.Context, *topology.Shard) error
}

// Membership is a managed node's place in its group.
type Membership struct {
	Self topology.Member
	// Group is nil until the node has seen a topology, and Shard until it is in one.
	Group *topology.Group
	Shard *topology.Shard
	// Duty is "master", "replica", "spare" or "waiting".
	Duty  string
	Relay relay.Stats
}

// A Stopper ends the node.
type Stopper interface {
	// Stop begins that. The channel closes only if the node goes on after all.
	Stop(StopOrder) (aborted <-chan struct{})
	// Abort reports whether there was a stop that could still be called off.
	Abort() bool
}

// A StopOrder holds the options of SHUTDOWN.
type StopOrder struct {
	// Save and NoSave override the setting save.
	Save, NoSave bool
	// Now does not wait for replicas, and Force stops even if the save fails.
	Now, Force bool
}

// Extend returns a node with the commands and the fields of INFO that concern roles.
func (r Roles) Extend(node Node) Node {
	node.Families = append(node.Families, r.replicationFamily(), r.syncFamily(), r.waitFamily(),
		r.clusterFamily(), r.clusterEditFamily(), r.clusterBusFamily(), r.shutdownFamily(), r.holdfastFamily(), flushSlotFamily, replayedSlotFamily, r.Files.family())
	node.Info = map[string]func(*Info){"replication": r.replicationInfo, "stats": r.syncInfo, "persistence": r.Files.info}
	if r.Managed != nil {
		node.Group = r.Managed
	}
	node.Roles = &r
	node.ResetStats = r.Replicator.ResetCounts
	return node
}
