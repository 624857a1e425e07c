package node

import (
	"github.com/holdfast-kv/holdfast/internal/clock"
	"github.com/holdfast-kv/holdfast/internal/config"
	"github.com/holdfast-kv/holdfast/internal/dispatch"
	"github.com/holdfast-kv/holdfast/internal/log"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

const errNotSynced = resp.Error("LOADING This replica has not yet synced with its master")

// A duty is what a topology asks of a managed node.
type duty int

const (
	// waiting: the node is unregistered, inactive, fenced or has no master to follow. It keeps its
	// data, feeds nobody and holds commands.
	waiting duty = iota
	spare
	leading
	following
)

func (d duty) String() string { return [...]string{"waiting", "spare", "master", "replica"}[d] }

// A place is all that decides what a managed node answers.
type place struct {
	settings *config.Node
	// group is the topology that the node has acted on, or else the one that it stored.
	// The rest of these are set once a topology shows this run of the node.
	group  *topology.Group
	shard  *topology.Shard
	routes *routes
	duty   duty

	// fence is the highest epoch at which the node was fenced.
	fence topology.Epoch
	// gate and lease are a master's.
	gate  *log.Gate
	lease *clock.Lease
	// paused holds a master's writes, and so keeps its log where it is, through a handover.
	paused bool
	// holding is the attempt whose slots are changing hands, while the topology has it.
	holding  topology.AttemptID
	activity activity
	// shared is the version of the group's users, libraries and settings that is in effect.
	shared topology.Version
	// leaving says that the node is about to exit.
	leaving bool
}

// dutyIn returns what a topology that shows this run asks of it.
func (p *place) dutyIn(group *topology.Group, self topology.Member) duty {
	shard := group.ShardOf(self.Node)
	switch {
	case p.activity != active:
		return waiting
	case shard == nil:
		return spare
	// A fenced master keeps its term, without a lease: it may be appointed again.
	case shard.Master == self && (shard.Epoch >= p.fence || p.duty == leading && p.shard.Epoch == shard.Epoch):
		return leading
	case shard.Epoch < p.fence || shard.Master.Node == self.Node || group.Node(shard.Master.Node).Displaced:
		return waiting
	}
	return following
}

func (p *place) fenced() bool { return p.shard != nil && p.fence > p.shard.Epoch }

// state returns what the engine may do.
func (p *place) state(status replication.Status, diskFailure error) dispatch.State {
	state := dispatch.State{Role: dispatch.Fenced, Patience: p.settings.DownAfter, Loading: p.activity == loading}
	if p.group != nil {
		state.Patience = p.group.DownAfter
	}
	// Until a replica is in its master's history, its data may be nothing at all, or
	// hold writes that were never committed.
	readable := p.duty == following && status.Epoch == p.shard.Epoch
	cluster := p.settings.ClusterEnabled
	switch {
	case p.duty == leading:
		state.Role, state.Gate, state.Lease, state.Paused = dispatch.Master, p.gate, p.lease, p.paused
		switch {
		case p.fenced():
		case diskFailure != nil:
			state.RefuseWrites = diskFailure
		case status.RefuseWrites:
			state.RefuseWrites = errNoReplicas
		}
	case readable:
		state.Role, state.RefuseStale = dispatch.Replica, staleRefusal(p.settings, status)
	case p.duty == waiting:
	case cluster && p.duty == spare:
		state.Role = dispatch.Replica
	case cluster:
		state.Role, state.RefuseReads = dispatch.Replica, errNotSynced
	case p.duty == spare:
		state.Patience = 0
	default:
		state.RefuseWrites, state.Loading = dispatch.ErrReadOnly, status.Link.State == replication.LinkSyncing
	}
	if cluster {
		state.Slots, state.Redirect = p.slots(p.duty != following || readable)
	}
	if p.routes != nil && p.shard != nil {
		state.Transit, state.Shelter = p.transit()
	}
	return state
}

// slots returns the slots for which commands stay on this node, and the answer to others.
func (p *place) slots(hasData bool) (*slots.Set, func(slots.Slot) error) {
	switch {
	case p.routes == nil:
		// A stored topology may be long out of date, so nobody is sent anywhere by it.
		all := slots.SetOf(slots.Range{Last: slots.Count - 1})
		return &all, func(slots.Slot) error { return errClusterDown }
	case p.settings.ClusterRequireFullCoverage && !p.routes.covered:
		return new(slots.Set), p.routes.refuse
	case !hasData:
		return new(slots.Set), p.routes.redirect
	}
	return &p.routes.own, p.routes.redirect
}
