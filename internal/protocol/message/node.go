package message

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// ProbeRequest is the request of control.Probe.
type ProbeRequest struct {
	// Topology is set when the node's last Report showed an older version.
	Topology *topology.Group `json:"topology,omitempty"`
	// Follower says that the sentinel is not the Raft leader, and so could promote nobody.
	Follower bool `json:"follower,omitempty"`
}

// FenceRequest is the request of control.Fence.
type FenceRequest struct {
	Node  topology.NodeID `json:"node"`
	Epoch topology.Epoch  `json:"epoch"`
}

// HandoverRequest is the request of control.Handover.
type HandoverRequest struct {
	FenceRequest
	CatchUp time.Duration `json:"catch_up_ns"`
}

// TopologyRequest is the request of control.FetchTopology. It asks for a version of a group above After.
type TopologyRequest struct {
	Group topology.GroupID `json:"group"`
	After topology.Version `json:"after"`
}

// A Role is what a node takes itself for.
type Role string

// A restarted master is a replica, of nobody, until it is appointed again.
const (
	RoleSpare   Role = "spare"
	RoleMaster  Role = "master"
	RoleReplica Role = "replica"
)

// A Position says how far a node's data reaches. Of two, the one with the higher
// epoch, and then the higher offset, has the longer history.
type Position struct {
	// Epoch is the newest epoch in which the node was master or was synced with
	// one, or the epoch recorded with the data that it loaded. It is 0 with none.
	Epoch topology.Epoch `json:"epoch"`
	// Offset is the replication offset at the end of its log.
	Offset int64 `json:"offset"`
}

// A Report is a node's account of itself.
type Report struct {
	Member topology.Member `json:"member"`
	Role   Role            `json:"role"`
	// Version is that of the newest topology it has acted on, and Epoch is its
	// shard's epoch there.
	Version topology.Version `json:"version"`
	Epoch   topology.Epoch   `json:"epoch"`
	// Fence is the highest epoch at which it was fenced.
	Fence    topology.Epoch `json:"fence"`
	Position Position       `json:"position"`
	// Serving says that it is master, is not fenced and holds its lease now.
	Serving bool `json:"serving"`
	// AwaitingLease says that it is, or was until fenced, a new master that has
	// not yet waited out its predecessor's lease, and so cannot vouch for it.
	AwaitingLease bool `json:"awaiting_lease,omitempty"`
	// LinkUp says that it is a replica, and is receiving its master's log.
	LinkUp bool `json:"link_up"`
	// Loading says that Position is not yet known, as data is being loaded.
	Loading bool `json:"loading,omitempty"`
	// SavedBy is set while its data is exactly what it loaded at start, if that
	// is all that an earlier run had, as after a clean shutdown: that run's id.
	SavedBy topology.RunID `json:"saved_by,omitempty"`
	// Durable says that it syncs each write to its disk before it acknowledges it, and
	// WasDurable that its last run in an in-sync set before this one did.
	Durable    bool `json:"durable,omitempty"`
	WasDurable bool `json:"was_durable,omitempty"`
	// Aside is nil unless it has set copies aside, or is failing to.
	Aside *CopiesAside `json:"aside,omitempty"`
	// Stamp is that of the newest topology that it has, acted on or not.
	Stamp topology.Stamp `json:"stamp,omitzero"`
	// Level is the highest that its release supports.
	Level topology.Level `json:"level,omitempty"`
	// DiskError says why it cannot keep its data files, so that as master it refuses writes.
	DiskError string `json:"disk_error,omitempty"`
	// Priority is replica-priority. A node that is shutting down reports 0.
	Priority int `json:"priority"`
	// Unannounced is replica-announced no.
	Unannounced bool `json:"unannounced,omitempty"`
	// Keys may be approximate, but is 0 only for an empty node.
	Keys        int64 `json:"keys"`
	MemoryBytes int64 `json:"memory_bytes"`
	// MaxMemoryBytes is the maxmemory in force, and MemoryRoomBytes the most data that it
	// takes as a replica. Zero is no limit. Evicts says that its policy may evict keys.
	MaxMemoryBytes  int64 `json:"max_memory_bytes,omitempty"`
	MemoryRoomBytes int64 `json:"memory_room_bytes,omitempty"`
	Evicts          bool  `json:"evicts,omitempty"`
	// MemoryError says why it has stopped following its master for lack of memory.
	MemoryError string `json:"memory_error,omitempty"`
	// SyncError says why it cannot take its master's data, for any other lasting cause.
	SyncError string `json:"sync_error,omitempty"`
	// Databases is how many it has. A node of 0.1.0 does not say, and in a cluster has one.
	Databases int `json:"databases,omitempty"`
	// OwnLibraries says that it has libraries which its group, having just become a cluster, has yet to share.
	OwnLibraries bool `json:"own_libraries,omitempty"`
	// SharedVersion is that of the topology.Shared that it has put into effect.
	SharedVersion topology.Version `json:"shared_version,omitempty"`
	// Migration is set on the source of a running attempt.
	Migration *MigrationProgress `json:"migration,omitempty"`
	// Reservation is set on a master that has one.
	Reservation *Reservation `json:"reservation,omitempty"`
}

// A Reservation is the oldest that a master keeps for a transaction across shards.
type Reservation struct {
	AgeMilliseconds int64 `json:"age_ms"`
	// Home is the shard that decides the transaction.
	Home topology.ShardID `json:"home_shard"`
	// Waiting counts the commands that wait for any of the master's reservations.
	Waiting int `json:"waiting_commands"`
}

// CopiesAside describes the copies that a node has set aside.
type CopiesAside struct {
	// Files are their paths, oldest first.
	Files []string `json:"files"`
	// Failure says why it cannot write the next.
	Failure string `json:"failure,omitempty"`
}

// Serves reports whether this is a shard's appointed master, and holds its lease.
func (r Report) Serves(shard *topology.Shard) bool {
	return r.Serving && r.Member == shard.Master && r.Epoch == shard.Epoch
}

// Knows returns all that the node has heard of its group.
func (r *Report) Knows() topology.Stamp {
	return topology.Stamp{Version: max(r.Stamp.Version, r.Version), Era: r.Stamp.Era, Epoch: max(r.Stamp.Epoch, r.Fence)}
}
