package authority

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// Create gives a group its first shards.
type Create struct {
	// Shards holds, for each shard, its master and then its replicas.
	Shards [][]topology.NodeID `json:"shards"`
}

func (c *Create) apply(group *topology.Group) error {
	switch {
	case len(c.Shards) == 0 || len(c.Shards) > maxShards:
		return refuse("a group has from 1 to %d shards", maxShards)
	case slices.EqualFunc(group.Shards, c.Shards, func(s topology.Shard, ids []topology.NodeID) bool { return slices.Equal(s.Nodes(), ids) }):
		return errNoChange // The same request, delivered twice.
	case len(group.Shards) > 0:
		return refuse("group %q has been created already", group.Name)
	case !group.Cluster && len(c.Shards) > 1:
		return refuse("group %q is no cluster, so it has one shard", group.Name)
	}
	placed := map[topology.NodeID]bool{}
	for i, share := range slots.Split(len(c.Shards)) {
		ids := c.Shards[i]
		if len(ids) == 0 {
			return refuse("shard %d has no node", i+1)
		}
		for _, id := range ids {
			if group.Node(id) == nil || placed[id] {
				return refuse("node %s is no spare of group %q", id, group.Name)
			}
			placed[id] = true
		}
		shard := addShard(group, ids[0])
		shard.Slots = []slots.Range{share}
		for _, id := range ids[1:] {
			join(group, shard, id)
		}
	}
	return nil
}

func setInSync(group *topology.Group, req *message.SetInSyncRequest) error {
	shard := group.Shard(req.Shard)
	if shard == nil || shard.Epoch != req.Epoch || shard.Master != req.Master || shard.InSync.Version != req.Version || shard.Failover != nil {
		return ErrStale
	}
	return replaceInSync(group, shard, req.Members)
}

// replaceInSync lets a member stay even if its node has restarted since, but
// admits only the registered run of one of the shard's nodes.
func replaceInSync(group *topology.Group, shard *topology.Shard, members []topology.Member) error {
	next := topology.InSync{Version: shard.InSync.Version + 1}
	for _, member := range members {
		if next.HasNode(member.Node) {
			return refuse("node %s is in the in-sync set twice", member.Node)
		}
		if !shard.InSync.Has(member) && (!shard.Has(member.Node) || group.Node(member.Node).Run != member.Run) {
			return ErrStale
		}
		next.Members = append(next.Members, member)
	}
	if !next.Has(shard.Master) {
		return refuse("the in-sync set must hold the master")
	}
	shard.InSync = next
	return nil
}

// Begin starts a failover: it reserves the next epoch and freezes the in-sync set.
type Begin struct {
	Shard topology.ShardID `json:"shard"`
	// InSync is the version of the set that the author saw. It also pins the epoch.
	InSync topology.Version `json:"in_sync"`
	// Replaces is the epoch of the running failover that the author saw, or 0.
	Replaces topology.Epoch `json:"replaces,omitempty"`
	// Failover lacks its Epoch.
	Failover topology.Failover `json:"failover"`
}

func (b *Begin) apply(group *topology.Group) error {
	shard := group.Shard(b.Shard)
	if shard == nil || shard.InSync.Version != b.InSync || runningEpoch(shard) != b.Replaces {
		return ErrStale
	}
	beginFailover(group, shard, b.Failover)
	return nil
}

// beginFailover also aborts the shard's migration, whose state dies with its master.
func beginFailover(group *topology.Group, shard *topology.Shard, failover topology.Failover) {
	group.Epoch++
	failover.Epoch = group.Epoch
	shard.Failover = &failover
	if m := group.MigrationOf(shard.ID); m != nil {
		abort(group, *m)
	}
}

func runningEpoch(shard *topology.Shard) topology.Epoch {
	if shard.Failover == nil {
		return 0
	}
	return shard.Failover.Epoch
}

// Appoint ends the failover that reserved Epoch.
type Appoint struct {
	Shard            topology.ShardID  `json:"shard"`
	Epoch            topology.Epoch    `json:"epoch"`
	Master           topology.Member   `json:"master"`
	InSync           []topology.Member `json:"in_sync"`
	LeaseSurrendered bool              `json:"lease_surrendered,omitempty"`
	// Warning says how acknowledged writes may be lost.
	Warning string `json:"warning,omitempty"`

	// The rest counts from topology.LevelLosses on. Position is how far Master's
	// data reaches, unless it is promoted from the in-sync set.
	Position    message.Position `json:"position,omitzero"`
	Outsider    bool             `json:"outsider,omitempty"`
	Predecessor topology.RunID   `json:"predecessor,omitempty"`
}

func (a *Appoint) apply(group *topology.Group) error {
	shard := group.Shard(a.Shard)
	if shard == nil || shard.Failover == nil || shard.Failover.Epoch != a.Epoch {
		return ErrStale
	}
	if !shard.Has(a.Master.Node) || group.Node(a.Master.Node).Run != a.Master.Run {
		return ErrStale
	}
	inSync, err := a.convertBy(group)
	if err != nil {
		return err
	}
	shard.Replicas = slices.DeleteFunc(shard.Nodes(), func(id topology.NodeID) bool { return id == a.Master.Node })
	shard.Master, shard.Epoch, shard.Failover = a.Master, a.Epoch, nil
	shard.LeaseSurrendered, shard.Warning = a.LeaseSurrendered, a.Warning
	if group.Level >= topology.LevelLosses {
		shard.Outsider, shard.Predecessor = a.Outsider, a.Predecessor
		a.noteLoss(group, shard)
	}
	return replaceInSync(group, shard, inSync)
}

func (a *Appoint) noteLoss(group *topology.Group, shard *topology.Shard) {
	if a.Warning == "" {
		if a.Position != (message.Position{}) {
			shard.Restart = topology.Restart{Epoch: a.Epoch, KeptEpoch: a.Position.Epoch, KeptOffset: a.Position.Offset}
		}
		return
	}
	recordLoss(group, shard, topology.Loss{Epoch: a.Epoch, Reason: a.Warning, KeptEpoch: a.Position.Epoch, KeptOffset: a.Position.Offset})
	if a.Outsider {
		markStrays(group, shard)
	}
}

// Settle says that the master of an epoch has had time to put its own name to its files.
type Settle struct {
	Shard topology.ShardID `json:"shard"`
	Epoch topology.Epoch   `json:"epoch"`
}

func (s *Settle) apply(group *topology.Group) error {
	shard := group.Shard(s.Shard)
	if shard == nil || shard.Epoch != s.Epoch || shard.Failover != nil {
		return ErrStale
	}
	shard.Predecessor = ""
	return nil
}
