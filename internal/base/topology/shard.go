package topology

import (
	"slices"

	"github.com/holdfast-kv/holdfast/slots"
)

// A CommitMode says when a master may reply to a write.
type CommitMode string

const (
	// Sync replies once every in-sync replica has the write.
	Sync CommitMode = "sync"
	// Async replies at once.
	Async CommitMode = "async"
)

// A Shard is one master and its replicas.
type Shard struct {
	ID ShardID `json:"id"`
	// Epoch changes whenever a master is appointed, and only then.
	Epoch Epoch `json:"epoch"`
	// Master is the one process that may serve at Epoch.
	Master Member `json:"master"`
	// Replicas are the shard's other nodes, in sync or not.
	Replicas   []NodeID   `json:"replicas"`
	InSync     InSync     `json:"in_sync"`
	CommitMode CommitMode `json:"commit_mode"`
	// Slots are ascending and disjoint. The shard of a group that is no cluster owns
	// all, and one in a cluster may own none.
	Slots []slots.Range `json:"slots"`
	// Stale are slots that it does not own, and whose keys here are rubbish: moved
	// away, or left by an aborted import. Its master deletes them, waits until its
	// in-sync set has acknowledged that, and calls control.Purged. Until then none
	// of them comes to the shard.
	Stale []slots.Range `json:"stale,omitempty"`
	// StaleAt is the group's version when slots last became Stale.
	StaleAt Version `json:"stale_at,omitempty"`
	// KeepStale says that the owner of some Stale slots may lack their keys after a loss, so
	// that the master sets its copy aside before it deletes them.
	KeepStale bool `json:"keep_stale,omitempty"`
	// Migrating are slots of its own for which a missing key gets ASK, and Importing
	// those of others that it serves after ASKING.
	Migrating OpenSlots `json:"migrating,omitempty"`
	Importing OpenSlots `json:"importing,omitempty"`
	// LeaseSurrendered says that no earlier master can still be serving, so that
	// Master need not wait out a lease.
	LeaseSurrendered bool `json:"lease_surrendered,omitempty"`
	// Warning says how acknowledged writes may have been lost when Master was
	// appointed. Master logs it. Group.Losses outlast the epoch.
	Warning string `json:"warning,omitempty"`
	// Outsider says that Master may not have been in the in-sync set. At level 0 a Warning says so.
	Outsider bool `json:"outsider,omitempty"`
	// Predecessor is the run whose files Master was appointed with, if it syncs every write.
	// While its files still name that run, it has acknowledged nothing that they lack. It is
	// cleared once Master has served for a while, lest an old copy of its directory pass for complete.
	Predecessor RunID `json:"predecessor,omitempty"`
	// Restart is the shard's latest from files that claimed to be complete.
	Restart Restart `json:"restart,omitzero"`
	// EmptyLoss is the Epoch of the latest Loss that was not recorded, as the shard had no slots. Its
	// log may still have had receipts. It needs LevelSessions.
	EmptyLoss Epoch `json:"empty_loss,omitempty"`
	// Failover is set from the moment one is begun until a master is appointed.
	Failover *Failover `json:"failover,omitempty"`
}

// A Restart says how far the files reached from which a shard went on at Epoch. A node that was
// away and has more mostly has writes that were never acknowledged, but those files may have been an old copy.
type Restart struct {
	Epoch      Epoch `json:"epoch"`
	KeptEpoch  Epoch `json:"kept_epoch"`
	KeptOffset int64 `json:"kept_offset"`
}

// Has reports whether the node is the shard's master or one of its replicas.
func (s *Shard) Has(id NodeID) bool { return s.Master.Node == id || slices.Contains(s.Replicas, id) }

// Nodes returns the master and then the replicas.
func (s *Shard) Nodes() []NodeID { return append([]NodeID{s.Master.Node}, s.Replicas...) }

// An InSync set holds the processes that have every committed write.
type InSync struct {
	// Version rises with every accepted proposal and every appointment, even if
	// Members stay the same. It is never reset.
	Version Version `json:"version"`
	// Members always include the shard's Master, and at most one run of a node.
	Members []Member `json:"members"`
}

// Has reports whether that very run is in the set.
func (s InSync) Has(member Member) bool { return slices.Contains(s.Members, member) }

// HasNode reports whether some run of the node is in the set.
func (s InSync) HasNode(id NodeID) bool {
	return slices.ContainsFunc(s.Members, func(m Member) bool { return m.Node == id })
}

// A FailoverKind says why a failover was begun.
type FailoverKind string

const (
	// Automatic replaces a master that is objectively down.
	Automatic FailoverKind = "automatic"
	// Planned replaces a master that works, and loses nothing.
	Planned FailoverKind = "planned"
	// Forced appoints a node that may lack acknowledged writes.
	Forced FailoverKind = "forced"
)

// A Failover is an appointment in the making. It freezes the in-sync set, and
// ends only in an appointment at its Epoch or by giving way to a later Failover.
type Failover struct {
	Epoch Epoch        `json:"epoch"`
	Kind  FailoverKind `json:"kind"`
	// Target is the node that the operator chose, if any.
	Target NodeID `json:"target,omitempty"`
	// OldMasterStopped is the operator's word in place of the old master's fence.
	OldMasterStopped bool `json:"old_master_stopped,omitempty"`
}

// Agrees reports whether two versions of a shard have the same master, in-sync set and slots.
func (s Shard) Agrees(other Shard) bool {
	return s.ID == other.ID && s.Epoch == other.Epoch && s.Master == other.Master && s.InSync.Version == other.InSync.Version &&
		slices.Equal(s.InSync.Members, other.InSync.Members) && slices.Equal(s.Slots, other.Slots)
}
