package authority

import (
	"cmp"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// recordLoss replaces a shard's earlier loss. One without slots has no keys to lose.
func recordLoss(group *topology.Group, shard *topology.Shard, loss topology.Loss) {
	if len(shard.Slots)+len(shard.Importing)+len(shard.Stale) == 0 {
		if group.Level >= topology.LevelSessions {
			shard.EmptyLoss = loss.Epoch
		}
		return
	}
	loss.Shard = shard.ID
	i, known := slices.BinarySearchFunc(group.Losses, shard.ID, func(l topology.Loss, id topology.ShardID) int { return cmp.Compare(l.Shard, id) })
	if known {
		group.Losses[i] = loss
	} else {
		group.Losses = slices.Insert(group.Losses, i, loss)
	}
	if shard.CommitMode != topology.Sync {
		return
	}
	group.LastLoss = max(group.LastLoss, loss.Epoch)
	for i := range group.Shards {
		if other := &group.Shards[i]; len(common(other.Stale, shard.Slots)) > 0 {
			other.KeepStale = true
		}
	}
}

// markStrays has a shard that goes on from old files delete the keys which had left it since.
func markStrays(group *topology.Group, shard *topology.Shard) {
	var others slots.Set
	for _, other := range group.Shards {
		if other.ID != shard.ID {
			others = others.Union(setOf(other.Slots))
		}
	}
	for _, open := range shard.Importing {
		others.Remove(open.Slot)
	}
	if others.Len() == 0 {
		return
	}
	markStale(group, shard, others.Ranges())
	shard.KeepStale = shard.KeepStale || shard.CommitMode == topology.Sync // Their owners may have gone back further still.
}

func acknowledgeLoss(group *topology.Group, req *message.AcknowledgeLossRequest) error {
	loss := group.LossOf(req.Shard)
	switch {
	case loss == nil:
		return errNoChange
	case loss.Epoch != req.Epoch:
		return refuse("shard %d has had another loss meanwhile: %s", req.Shard, loss.Reason)
	}
	loss.Acknowledged = true
	return nil
}

// forgetLosses drops what no node needs and no operator must see.
func forgetLosses(group *topology.Group) {
	group.Losses = slices.DeleteFunc(group.Losses, func(loss topology.Loss) bool { return loss.Acknowledged && group.Shard(loss.Shard) == nil })
}

func replaceShard(group *topology.Group, req *message.ReplaceShardRequest) error {
	shard := group.Shard(req.Shard)
	switch {
	case shard == nil || len(req.Spares) == 0:
		return refuse("group %q has no shard %d, or no spare was named", group.Name, req.Shard)
	case shard.Has(req.Spares[0]) && (shard.Epoch != req.Epoch || shard.Failover != nil):
		return errNoChange // The same request, delivered twice.
	case shard.Epoch != req.Epoch:
		return refuse("shard %d has a new master", shard.ID)
	}
	for _, id := range shard.Nodes() {
		node := group.Node(id)
		if !node.Down && !node.Displaced {
			return refuse("%s is in shard %d and is not down, so it may have the shard's data\nSee what holdfast status advises", node.Addr(), shard.ID)
		}
		node.Replaced = true
	}
	for _, id := range req.Spares {
		if group.Node(id) == nil || group.ShardOf(id) != nil {
			return refuse("node %s is no spare of group %q", id, group.Name)
		}
		join(group, shard, id)
	}
	beginFailover(group, shard, topology.Failover{Kind: topology.Forced, Target: req.Spares[0], OldMasterStopped: true})
	return nil
}
