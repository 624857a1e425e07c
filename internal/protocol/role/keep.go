package role

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A Copy describes the data that a node holds.
type Copy struct {
	Position message.Position
	// OnDisk says that the node keeps files. One that does not sets nothing aside.
	OnDisk bool
}

// Begin returns the place of a run that has just started. stored is its topology on disk, or nil.
func Begin(self topology.Member, host string, port int, stored *topology.Group, fence topology.Epoch) Place {
	placed := stored != nil && stored.Node(self.Node) != nil && (stored.ShardOf(self.Node) != nil || stored.Node(self.Node).KnownEpoch != 0)
	return Place{Self: self, Host: host, Port: port, Assignment: Assignment{Group: stored}, Fence: fence, newcomer: !placed, lastShard: shardIn(stored, self)}
}

// shardIn returns zero if a node is in none.
func shardIn(group *topology.Group, self topology.Member) topology.ShardID {
	if group == nil || group.ShardOf(self.Node) == nil {
		return 0
	}
	return group.ShardOf(self.Node).ID
}

// leftAt returns at least the latest epoch of any shard that the node has left. The group lacks
// that if it has forgotten the node, and then heard its very first registration again.
func (p *Place) leftAt(group *topology.Group) topology.Epoch {
	known := group.Node(p.Self.Node).KnownEpoch
	if known == 0 && p.lastShard != 0 && p.lastShard != shardIn(group, p.Self) {
		return group.Epoch
	}
	return known
}

// Kept says that the data which reaches so far has been set aside, or is no keys at all.
func (p *Place) Kept(position message.Position) { p.kept = &position }

// still reports whether the node's data cannot change until its next plan.
func (p *Place) still() bool { return p.Duty == Waiting || p.Duty == Spare }

// mustKeep reports whether an assignment could destroy acknowledged writes that only this node has.
func (p *Place) mustKeep(next Assignment, data Copy) bool {
	if !data.OnDisk || next.Duty == Waiting || p.still() && p.kept != nil && *p.kept == data.Position {
		return false
	}
	epoch := data.Position.Epoch
	if !p.still() {
		epoch = p.Shard.Epoch // What it had before was judged when it took that role.
	}
	// The shard that it has left may be any, and may be gone.
	strayed := epoch != 0 && epoch <= p.leftAt(next.Group) &&
		(epoch < next.Group.LastLoss || next.Duty != Spare && anotherIsDown(next))
	switch next.Duty {
	case Spare:
		return strayed
	case Leading:
		return strayed && epoch != next.Shard.Epoch && len(next.Shard.Stale) > 0
	}
	// Data from outside the group is its user's, and nobody else has it.
	if p.newcomer || epoch == 0 || epoch > next.Group.Epoch {
		return true
	}
	return epoch != next.Shard.Epoch && (strayed || p.outlivedLoss(next, epoch, data.Position.Offset) || p.outlivedRestart(next.Shard, epoch, data.Position.Offset))
}

// anotherIsDown reports whether some other shard may be about to find that it has lost its data.
func anotherIsDown(next Assignment) bool {
	return slices.ContainsFunc(next.Group.Shards, func(shard topology.Shard) bool {
		master := next.Group.Node(shard.Master.Node)
		return shard.ID != next.Shard.ID && shard.CommitMode == topology.Sync && (master.Down || master.Member() != shard.Master)
	})
}

// outlivedLoss reports whether the data is from before its shard's latest loss, and no part of what went on.
func (p *Place) outlivedLoss(next Assignment, epoch topology.Epoch, offset int64) bool {
	loss := next.Group.LossOf(next.Shard.ID)
	if loss == nil && next.Shard.Warning != "" {
		loss = &topology.Loss{Epoch: next.Shard.Epoch} // A group at level 0 records no more.
	}
	if loss == nil || epoch >= loss.Epoch || next.Shard.CommitMode != topology.Sync {
		return false
	}
	return !p.still() || epoch != loss.KeptEpoch || offset > loss.KeptOffset
}

// outlivedRestart reports whether the data is from before its shard's latest restart, and longer than what went on.
func (p *Place) outlivedRestart(shard *topology.Shard, epoch topology.Epoch, offset int64) bool {
	restart := shard.Restart
	if epoch >= restart.Epoch || epoch < restart.KeptEpoch || shard.CommitMode != topology.Sync {
		return false
	}
	return !p.still() || epoch > restart.KeptEpoch || offset > restart.KeptOffset
}

// inDoubt reports whether a recovery has left it open whose data goes on in a shard.
func inDoubt(group *topology.Group, shard *topology.Shard) bool {
	loss := group.LossOf(shard.ID)
	return loss != nil && loss.Epoch > shard.Epoch
}

// MustRemember reports whether a master is about to act on a decision that its disk may
// lack. led is the shard as it has led it so far, or nil.
func MustRemember(led, next *topology.Shard) bool { return led == nil || !led.Agrees(*next) }
