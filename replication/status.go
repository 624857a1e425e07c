package replication

import (
	"net"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// Status is a Replicator's account of itself. Taking it waits for no data lock.
type Status struct {
	// ID names the log, and PreviousID names it up to Fork, which is -2 without one.
	ID, PreviousID string
	Fork           log.Offset
	// The backlog is the log from Start to End.
	Start, End log.Offset
	HasBacklog bool
	// Epoch is the newest in which the node was master or was synced with one.
	Epoch topology.Epoch
	// Vacant says that the data was dropped for a full sync. The node then has no position.
	Vacant bool

	// Leased says that the node is the master of a shard and holds its lease.
	// AwaitsLease says that its predecessor's may still hold, or, for a node that may
	// have been appointed without hearing of it, one that it granted.
	Leased, AwaitsLease bool
	// RefuseWrites says that fewer replicas keep up than min-replicas-to-write demands.
	RefuseWrites bool
	// Drained says that the replicas that a shard's master commits with, or all that any
	// other node feeds, have its whole log.
	Drained      bool
	GoodReplicas int
	Replicas     []ReplicaStatus
	Syncs        SyncCounts

	// Link is the zero value unless the node follows a master.
	Link LinkStatus
}

// ReplicaStatus describes a replica that this node feeds.
type ReplicaStatus struct {
	Host string
	Port int
	// Node is empty for a replica outside the shard.
	Node   topology.NodeID
	State  string
	Online bool
	InSync bool
	Acked  log.Offset
	// Silence is the time since it last sent anything.
	Silence time.Duration
}

// Addr returns where the replica listens.
func (s ReplicaStatus) Addr() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// LinkStatus describes a replica's link to its master.
type LinkStatus struct {
	Addr  string
	State LinkState
	// Silence is the time since the master last sent anything.
	Silence time.Duration
	// DownSince is zero if the link has never been up.
	DownSince time.Time
	// Failure is why the last connection ended, until the next one works.
	Failure error
	// NoRoom is set while the master's data does not fit.
	NoRoom error
	// Unfit is set while the node cannot take that data for another lasting cause.
	Unfit error
	Past  LinkHistory
}

// SyncCounts counts the requests of replicas since the start.
type SyncCounts struct {
	Full, Partial, PartialRefused int64
}

// ResetCounts sets Status.Syncs, and the bytes received and sent, to zero.
func (r *Replicator) ResetCounts() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.syncs = SyncCounts{}
	r.meters.reset()
}

// Status returns the present state.
func (r *Replicator) Status() Status {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{
		ID: r.history.ID, PreviousID: r.history.PreviousID, Fork: r.history.Fork,
		Start: r.log.Start(), End: r.log.End(), HasBacklog: r.log.Enabled(), Epoch: r.history.Epoch,
		RefuseWrites: r.tooFewReplicas(now), GoodReplicas: r.goodReplicas(now), Syncs: r.syncs,
	}
	if status.Vacant = r.config.Data.Vacant(); status.Vacant {
		status.Start, status.End, status.HasBacklog, status.Epoch = 0, 0, false, 0
	}
	if l := r.link; l != nil {
		status.Link = LinkStatus{
			Addr: l.master.Addr, State: l.state, DownSince: l.downSince, Failure: l.failure, NoRoom: l.noRoom, Unfit: l.unfit,
			Past: l.past, Silence: now.Sub(time.UnixMilli(l.heard.Load())),
		}
	}
	t, instant := r.term, clock.Now()
	var master *commit.Master
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		master = t.master
		status.Leased, status.RefuseWrites = master.Lease.Valid(instant), master.RefusesWrites()
	}
	status.AwaitsLease = r.fence.AwaitsLease(instant, master)
	status.Drained = t == nil || t.master.Drained(status.End)
	for _, f := range r.feeds {
		status.Replicas = append(status.Replicas, ReplicaStatus{
			Host: f.request.Host, Port: f.request.Port, Node: f.member.Node,
			State: f.state, Online: f.state == feedOnline, InSync: t != nil && t.master.InSync(f.member),
			Acked: log.Offset(max(0, f.acked.Load())), Silence: f.silence(now),
		})
		if t == nil && !f.request.Legacy && log.Offset(f.acked.Load()) < status.End {
			status.Drained = false
		}
	}
	return status
}
