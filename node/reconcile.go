package node

import (
	"context"
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/relay"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

// reconcile acts on the newest topology.
func (a *agent) reconcile() {
	a.changing.Lock()
	defer a.changing.Unlock()
	old, group := a.currentPlace(), a.newest.Load()
	if group == nil {
		return
	}
	group = group.Indexed()
	// No key is served before the group's users are in force.
	a.applyUsers()
	wakeup.Nudge(a.sharing.due)
	assignment, steps := old.Reconcile(group, a.copy())
	next := place{Place: role.Place{Assignment: assignment}, settings: old.settings}
	if next.Registered && old.settings.ClusterEnabled {
		next.routes = newRoutes(group, a.self.Node)
	}
	a.connectPeers(next)
	for _, step := range steps {
		a.takeRoleStep(step, &next)
	}
	// With a higher level, the topology may take what the node could not announce so far.
	if old.Group != nil && old.Group.Level < group.Level {
		wakeup.Nudge(a.unregistered)
	}
	a.mover.Learn(group, next.Led())
	a.releaseSubscribers(old, next)
	if old.routes != nil && next.routes != nil && next.routes.letsGoOf(old.routes) {
		a.engine.InvalidateSessions()
	}
	a.logChange(old, next)
}

func (a *agent) takeRoleStep(step role.Step, next *place) {
	switch step {
	case role.Register:
		wakeup.Nudge(a.unregistered)
	case role.Resign:
		a.replicator.Resign()
	case role.CloseClients:
		for _, conn := range a.server.Conns() {
			conn.Close()
		}
	case role.Remember:
		a.remember()
	case role.SetAside:
		wakeup.Nudge(a.aside.due)
	case role.Reload:
		a.orderReload(next.Group)
	case role.Reconsider:
		wakeup.Nudge(a.news)
	case role.Lead:
		next.gate, next.lease = a.replicator.LeadShard(a.describeShard(next.Assignment))
	case role.Assume:
		a.storage.aof.Govern(next.gate)
		a.update(func(p *place) {
			p.Assume(next.Assignment)
			p.routes, p.gate, p.lease = next.routes, next.gate, next.lease
		})
	case role.Quiesce:
		a.engine.Quiesce()
	case role.Follow:
		a.replicator.Follow(replication.Master{
			Addr: next.Group.Node(next.Shard.Master.Node).ControlAddr(), Member: next.Shard.Master,
			Epoch: next.Shard.Epoch, DownAfter: next.Group.DownAfter,
		})
	}
}

func (a *agent) describeShard(led role.Assignment) replication.Shard {
	term := led.Appointment()
	return replication.Shard{
		Epoch: term.Epoch, Policy: term.Policy, Set: term.Set, Replicas: term.Replicas, LeaseSurrendered: term.LeaseSurrendered, Outsider: term.Outsider,
		Propose: func(ctx context.Context, set commit.Set) (commit.Set, error) { return a.propose(ctx, led, set) },
	}
}

func (a *agent) propose(ctx context.Context, led role.Assignment, set commit.Set) (commit.Set, error) {
	group, err := control.SetInSync.Ask(ctx, a.sentinels, led.Proposal(set))
	if err != nil {
		return commit.Set{}, err
	}
	if !a.offer(group) {
		return commit.Set{}, errors.New("the sentinels answered for another group, or from another history")
	}
	current, ok := led.Outcome(group)
	if !ok {
		return commit.Set{}, errors.New("the epoch is over")
	}
	if role.MustRemember(led.Shard, group.Shard(led.Shard.ID)) {
		a.remember()
	}
	return current, nil
}

// connectPeers tells gossip and the publish links of a new topology.
func (a *agent) connectPeers(p place) {
	if mesh := a.mesh.Load(); mesh != nil {
		mesh.Update(p.Group)
	}
	var peers []relay.Peer
	for i := 0; p.settings.ClusterEnabled && p.Group.Cluster && p.Shard != nil && i < len(p.Group.Shards); i++ {
		for _, id := range p.Group.Shards[i].Nodes() {
			if node := p.Group.Node(id); id != a.self.Node && !node.Displaced {
				peers = append(peers, relay.Peer{Node: id, Addr: node.ControlAddr()})
			}
		}
	}
	if p.Shard != nil {
		a.relay.SetPlace(p.Shard.ID, p.Duty != role.Leading)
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
	case next.Shard == nil:
		if old.Duty != next.Duty {
			a.logger.Info("changed role", "role", next.Duty)
		}
	case old.Duty != next.Duty || old.Shard == nil || old.Shard.Epoch != next.Shard.Epoch:
		master := next.Group.Node(next.Shard.Master.Node).Addr()
		a.logger.Info("changed role", "role", next.Duty, "shard", next.Shard.ID, "epoch", next.Shard.Epoch, "master", master)
		if next.Duty == role.Leading && next.Shard.Warning != "" {
			a.logger.Warn(next.Shard.Warning)
		}
	case next.Duty == role.Leading && old.Shard.InSync.Version != next.Shard.InSync.Version:
		a.logger.Info("the in-sync set changed", "version", next.Shard.InSync.Version, "replicas", len(next.Shard.InSync.Members)-1)
	}
}
