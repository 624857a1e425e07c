package node

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/commit"
	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/relay"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

// reconcile acts on the newest topology.
func (a *agent) reconcile() {
	a.changing.Lock()
	defer a.changing.Unlock()
	old := a.currentPlace()
	next := old
	next.group, next.shard, next.routes, next.duty = a.newest.Load(), nil, nil, waiting
	if next.group == nil {
		return
	}
	// No key is served before the group's users are in force.
	a.applyUsers()
	signal(a.sharing.due)
	if a.registeredIn(next.group) {
		next.shard, next.duty = next.group.ShardOf(a.self.Node), old.dutyIn(next.group, a.self)
		if old.settings.ClusterEnabled {
			next.routes = newRoutes(next.group, a.self.Node)
		}
	} else {
		signal(a.unregistered)
	}
	a.connectPeers(next)

	// A deposed master loses its lease and its held replies before all else. Its clients
	// go before the commands that they have waiting can be answered by a replica.
	if old.duty == leading && next.duty != leading {
		a.replicator.Resign()
	}
	if !old.settings.ClusterEnabled && (old.duty == leading) != (next.duty == leading) {
		for _, conn := range a.server.Conns() {
			conn.Close()
		}
	}
	next.gate, next.lease = nil, nil
	if next.duty == leading {
		next.gate, next.lease = a.replicator.LeadShard(a.describeShard(next.group, next.shard))
	}
	a.storage.aof.Govern(next.gate)
	a.update(func(p *place) {
		p.group, p.shard, p.routes, p.duty, p.gate, p.lease = next.group, next.shard, next.routes, next.duty, next.gate, next.lease
		p.paused = p.paused && p.duty == leading && p.fenced()
	})
	if old.duty == leading && next.duty != leading {
		a.engine.Quiesce()
	}
	switch next.duty {
	case following:
		a.replicator.Follow(replication.Master{
			Addr: next.group.Node(next.shard.Master.Node).Addr(), Member: next.shard.Master,
			Epoch: next.shard.Epoch, DownAfter: next.group.DownAfter,
		})
	case waiting, spare:
		a.replicator.Resign()
	}
	a.mover.Learn(next.group, next.led())
	a.releaseSubscribers(old, next)
	a.logChange(old, next)
}

func (a *agent) registeredIn(group *topology.Group) bool {
	node := group.Node(a.self.Node)
	return node != nil && node.Run == a.self.Run && !node.Displaced && node.Port == a.port && (a.host == "" || node.Host == a.host)
}

func (a *agent) describeShard(group *topology.Group, shard *topology.Shard) replication.Shard {
	policy := commit.Policy{Sync: shard.CommitMode == topology.Sync, DownAfter: group.DownAfter}
	// A node that came back blank is listed twice until its old run has been dropped.
	replaced := func(id topology.NodeID) bool { return group.Node(id).Replaced }
	if policy.Sync && len(slices.DeleteFunc(slices.Clone(shard.Replicas), replaced)) >= 2 {
		policy.MinReplicas = 1
	}
	request := control.SetInSyncRequest{Group: group.Name, Shard: shard.ID, Epoch: shard.Epoch, Master: a.self}
	return replication.Shard{
		Epoch: shard.Epoch, Policy: policy, Set: replicasInSync(shard), Replicas: shard.Replicas, LeaseSurrendered: shard.LeaseSurrendered,
		Propose: func(ctx context.Context, set commit.Set) (commit.Set, error) { return a.propose(ctx, request, set) },
	}
}

func (a *agent) propose(ctx context.Context, request control.SetInSyncRequest, set commit.Set) (commit.Set, error) {
	request.Version, request.Members = set.Version, append([]topology.Member{a.self}, set.Replicas...)
	group, err := control.SetInSync.Ask(ctx, a.sentinels, request)
	if err != nil {
		return commit.Set{}, err
	}
	if !a.offer(group) {
		return commit.Set{}, errors.New("the sentinels answered for another group")
	}
	shard := group.Shard(request.Shard)
	if shard == nil || shard.Epoch != request.Epoch || shard.Master != a.self {
		return commit.Set{}, errors.New("the epoch is over")
	}
	return replicasInSync(shard), nil
}

func replicasInSync(shard *topology.Shard) commit.Set {
	isMaster := func(member topology.Member) bool { return member == shard.Master }
	return commit.Set{Version: shard.InSync.Version, Replicas: slices.DeleteFunc(slices.Clone(shard.InSync.Members), isMaster)}
}

// connectPeers tells gossip and the publish links of a new topology.
func (a *agent) connectPeers(p place) {
	if mesh := a.mesh.Load(); mesh != nil {
		mesh.Update(p.group)
	}
	var peers []relay.Peer
	for i := 0; p.settings.ClusterEnabled && p.shard != nil && i < len(p.group.Shards); i++ {
		for _, id := range p.group.Shards[i].Nodes() {
			if node := p.group.Node(id); id != a.self.Node && !node.Displaced {
				peers = append(peers, relay.Peer{Node: id, Addr: node.Addr()})
			}
		}
	}
	a.relay.SetPeers(peers)
}

// releaseSubscribers ends the subscriptions to shard channels that are no longer here.
func (a *agent) releaseSubscribers(old, next place) {
	if old.routes != nil && next.routes != nil && old.routes.own != next.routes.own {
		a.engine.Hub.DropShardChannels(func(channel string) bool { return !next.routes.own.Has(slots.Of([]byte(channel))) })
	}
}

func (a *agent) logChange(old, next place) {
	switch {
	case next.shard == nil:
		if old.duty != next.duty {
			a.logger.Info("changed role", "role", next.duty)
		}
	case old.duty != next.duty || old.shard == nil || old.shard.Epoch != next.shard.Epoch:
		master := next.group.Node(next.shard.Master.Node).Addr()
		a.logger.Info("changed role", "role", next.duty, "shard", next.shard.ID, "epoch", next.shard.Epoch, "master", master)
		if next.duty == leading && next.shard.Warning != "" {
			a.logger.Warn(next.shard.Warning)
		}
	case next.duty == leading && old.shard.InSync.Version != next.shard.InSync.Version:
		a.logger.Info("the in-sync set changed", "version", next.shard.InSync.Version, "replicas", len(next.shard.InSync.Members)-1)
	}
}
