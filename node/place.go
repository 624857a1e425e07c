package node

import (
	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

const errNotSynced = resp.Error("LOADING This replica has not yet synced with its master")

// A place is all that decides what a managed node answers.
type place struct {
	role.Place
	settings *config.Node
	// routes is set in a cluster, once the node is registered.
	routes *routes
	// gate and lease are a master's.
	gate  *log.Gate
	lease *clock.Lease
	// shared is the version of the group's users, libraries and settings that is in effect.
	shared topology.Version
}

// state returns what the engine may do.
func (p *place) state(status replication.Status, diskFailure error) dispatch.State {
	state := dispatch.State{Role: dispatch.Fenced, Patience: p.settings.DownAfter, Loading: p.Activity == role.Loading, WasMaster: p.WasMaster}
	if p.Group != nil {
		state.Patience, state.NoTokens = p.Group.DownAfter, p.Group.Level < topology.LevelSessions
	}
	// Until a replica is in its master's history, its data may be nothing at all, or
	// hold writes that were never committed.
	readable := p.Duty == role.Following && status.Epoch == p.Shard.Epoch
	cluster := p.settings.ClusterEnabled
	switch {
	case p.Duty == role.Leading:
		state.Role, state.Gate, state.Lease, state.Paused = dispatch.Master, p.gate, p.lease, p.Paused
		state.Async = p.Shard.CommitMode == topology.Async
		state.Group = p.Group
		state.Standby, state.Tenure = p.settings.IsStandby(), p.tenure()
		if state.Epoch, state.HasReplicas = p.Shard.Epoch, len(p.Shard.Replicas) > 0; p.routes != nil {
			state.Owned = &p.routes.own
		}
		switch {
		case p.Fenced():
		case diskFailure != nil:
			state.RefuseWrites = diskFailure
		case status.RefuseWrites:
			state.RefuseWrites = errNoReplicas
		}
	case readable:
		state.Role, state.RefuseStale = dispatch.Replica, staleRefusal(p.settings, status)
	case p.Duty == role.Waiting:
	case cluster && p.Duty == role.Spare:
		state.Role = dispatch.Replica
	case cluster:
		state.Role, state.RefuseReads = dispatch.Replica, errNotSynced
	case p.Duty == role.Spare:
		state.Patience = 0
	default:
		state.RefuseWrites, state.Loading = dispatch.ErrReadOnly, status.Link.State == replication.LinkSyncing
	}
	if cluster {
		state.Slots, state.Redirect = p.slots(p.Duty != role.Following || readable)
	}
	state.ToMaster = p.toMaster()
	if p.routes != nil && p.Shard != nil {
		state.Transit, state.Shelter = p.transit()
	}
	return state
}

// tenure is for a master. Below LevelSessions a replica may not know the memos.
func (p *place) tenure() *timeline.Tenure {
	if !p.settings.Archived() || p.Group.Level < topology.LevelSessions {
		return nil
	}
	return &timeline.Tenure{Epoch: p.Shard.Epoch, Move: p.Group.MigrationOf(p.Shard.ID), Holding: timeline.Holding{
		Shard: p.Shard.ID, Version: p.Group.Version, Owned: p.Shard.Slots, Importing: p.Shard.Importing, Migrating: p.Shard.Migrating,
	}}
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
