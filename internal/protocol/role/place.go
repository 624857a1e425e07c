// Package role decides what a managed node is: which topology it believes, whether it
// leads, follows or waits, and in which order it changes role, is fenced and hands
// over. Package topology states the rules. It reads no clock and does no I/O.
package role

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Duty is what a topology asks of a node.
type Duty int

// A Waiting node is unregistered, inactive, fenced, sets its data aside or has no master to
// follow. It keeps its data, feeds nobody and holds commands.
const (
	Waiting Duty = iota
	Spare
	Leading
	Following
)

func (d Duty) String() string { return [...]string{"waiting", "spare", "master", "replica"}[d] }

// An Activity says whether a node takes up its role.
type Activity int

// Halted comes before the last snapshot.
const (
	Loading Activity = iota
	Active
	Halted
)

// An Assignment is what one topology makes of a node.
type Assignment struct {
	// Group is the topology that the node has acted on, or else the one that it stored.
	Group *topology.Group
	// Registered says that Group shows this run at its address. Only then is the rest set.
	Registered bool
	Shard      *topology.Shard
	Duty       Duty
}

// A Place is all that the protocols know of one run of a node.
type Place struct {
	Self topology.Member
	// Host and Port are what the node announces. Host may be empty.
	Host string
	Port int
	// Layout never changes in a run.
	Layout Layout

	Assignment
	// Fence is the highest epoch at which the node was fenced.
	Fence topology.Epoch
	// Paused holds a master's writes, and so keeps its log where it is, through a handover.
	Paused   bool
	Activity Activity
	// Leaving says that the node is about to exit.
	Leaving bool
	// WasMaster says that clients have been sent to its address, as a single shard's master.
	WasMaster bool
	// holding is the attempt whose slots are changing hands, while the topology has it.
	holding topology.AttemptID
	// newcomer says that the node's data, if it has any, is from before it had a place in this group.
	newcomer bool
	// lastShard is the last that it was in, or zero.
	lastShard topology.ShardID
	// kept is where the data stood when it was last set aside, or nil.
	kept *message.Position
}

// Judge says whether an offered topology is of the same group and history as the newest that
// the node has, and whether it replaces that.
func Judge(newest, offered *topology.Group) (ours, newer bool) {
	if offered == nil || newest == nil || offered.ID != newest.ID || offered.Format > topology.Format {
		return false, false
	}
	if offered.Dispute != nil {
		return false, false
	}
	if offered.Version <= newest.Version {
		return newest.Includes(offered.Stamp()), false
	}
	follows := offered.Includes(newest.Stamp())
	return follows, follows
}

// RegisteredIn reports whether a topology shows this run at its address. While the newest
// does not, the node registers.
func (p *Place) RegisteredIn(group *topology.Group) bool {
	node := group.Node(p.Self.Node)
	return node != nil && node.Run == p.Self.Run && !node.Displaced && node.Port == p.Port && (p.Host == "" || node.Host == p.Host)
}

func (p *Place) assignment(group *topology.Group) Assignment {
	if !p.RegisteredIn(group) {
		return Assignment{Group: group}
	}
	shard := group.ShardOf(p.Self.Node)
	return Assignment{Group: group, Registered: true, Shard: shard, Duty: p.duty(group, shard)}
}

func (p *Place) duty(group *topology.Group, shard *topology.Shard) Duty {
	switch {
	case p.Activity != Active || p.outgrown(group):
		return Waiting
	case shard == nil:
		return Spare
	// A fenced master keeps its term, without a lease: it may be appointed again.
	case shard.Master == p.Self && (shard.Epoch >= p.Fence || p.Duty == Leading && p.Shard.Epoch == shard.Epoch):
		return Leading
	case shard.Epoch < p.Fence || shard.Master.Node == p.Self.Node || group.Node(shard.Master.Node).Displaced || inDoubt(group, shard):
		return Waiting
	}
	return Following
}

// namedIn reports whether a topology, which may be nil, sends Sentinel clients to the node's
// address. It does so after a restart too, even with a blank directory, until a failover.
func (p *Place) namedIn(group *topology.Group) bool {
	if group == nil || group.Cluster {
		return false
	}
	shard := group.ShardOf(p.Self.Node)
	if shard == nil {
		return false
	}
	self, master := group.Node(p.Self.Node), group.Node(shard.Master.Node)
	return self.Port == master.Port && self.Host == master.Host
}

// Fenced reports whether the node is shut out of its shard's epoch.
func (p *Place) Fenced() bool { return p.Shard != nil && p.Fence > p.Shard.Epoch }

// Led returns the shard that the node leads, or nil.
func (a Assignment) Led() *topology.Shard {
	if a.Duty != Leading {
		return nil
	}
	return a.Shard
}

// Hold makes the commands for an attempt's slots wait while the topology has the attempt,
// or ends that.
func (p *Place) Hold(attempt topology.AttemptID, on bool) {
	if on {
		p.holding = max(p.holding, attempt)
	} else if p.holding == attempt {
		p.holding = 0
	}
}

// A Transit names a node's slots that are on the move.
type Transit struct {
	// Held slots are changing hands, and their commands wait.
	Held []slots.Range
	// Incoming slots are being filled by Attempt.
	Incoming []slots.Range
	Attempt  topology.AttemptID
	// Stale slots hold keys that may be deleted.
	Stale []slots.Range
}

// Transit follows from the topology, so a hold ends in the very state that gives its
// slots their new route.
func (p *Place) Transit() (t Transit) {
	if p.Shard == nil {
		return t
	}
	t.Stale = p.Shard.Stale
	if attempt := p.Group.MigrationOf(p.Shard.ID); attempt != nil {
		if attempt.Target == p.Shard.ID {
			t.Incoming, t.Attempt = attempt.Slots, attempt.ID
		}
		if attempt.ID == p.holding {
			t.Held = attempt.Slots
		}
	}
	return t
}
