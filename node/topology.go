package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/gossip"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

const (
	// registerPatience is how long the node tries before it logs why it cannot register.
	registerPatience = 5 * time.Second
	// retryPause keeps a lasting fault, or two processes that claim one id, from spinning.
	retryPause = time.Second
)

// offer takes a topology from any source, and reports whether it is of this node's
// group. It never waits.
func (a *agent) offer(group *topology.Group) bool {
	for {
		newest := a.newest.Load()
		if ours, newer := role.Judge(newest, group); !newer {
			return ours
		}
		a.noteFounding(newest, group)
		if a.newest.CompareAndSwap(newest, group) {
			a.sentinels.Follow(group)
			wakeup.Nudge(a.news)
			wakeup.Nudge(a.unsaved)
			return true
		}
	}
}

// register announces this run to the sentinels whenever the topology does not show it.
func (a *agent) register(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-a.unregistered:
		}
		if p := a.currentPlace(); p.announcedIn(a.newest.Load()) {
			continue
		}
		err := a.registerOnce(ctx)
		if message.Is(err, message.Refused) {
			return fmt.Errorf("the sentinels refuse this node: %w", err)
		}
		if err == nil {
			wakeup.Sleep(ctx, retryPause)
		} else if ctx.Err() == nil {
			a.logger.Warn("cannot register yet", "cause", err)
		}
		wakeup.Nudge(a.unregistered)
	}
}

func (a *agent) registerOnce(ctx context.Context) error {
	p := a.currentPlace()
	settings, own := p.settings, a.ownEntry(p)
	request := message.RegisterRequest{
		Group: settings.Group, Cluster: settings.ClusterEnabled, Member: a.self,
		Host: own.Host, Port: own.Port, TLSPort: own.TLSPort, BusPort: own.BusPort, Contact: own.Contact,
		CommitMode: topology.CommitMode(settings.CommitMode), Zone: settings.FailureZone(), Level: topology.SupportedLevel, Converted: int(p.Layout),
	}
	if newest := a.newest.Load(); newest != nil {
		request.GroupID, request.Stamp = newest.ID, newest.Stamp()
	}
	ctx, cancel := context.WithTimeout(ctx, registerPatience)
	defer cancel()
	group, err := control.Register.Ask(ctx, a.sentinels, request)
	switch {
	case err != nil:
		return err
	case group.Dispute != nil:
		return errors.New(group.Dispute.Explain())
	case group.Format > topology.Format:
		return message.Errorf(message.Refused, "they are of a later release: upgrade this node")
	case own.BusPort != 0 && group.Level < topology.LevelContacts:
		return message.Errorf(message.Refused, "their release lacks cluster-port and cluster-announce-bus-port. Start the node without these "+
			"until the whole group is upgraded, or remove it with holdfast remove-node: it has registered, and holds the upgrade back while it is down")
	case p.TurnedAway(group):
		a.orderReload(group)
	// Only the node's own sentinels can tell it which group it is in.
	case a.newest.CompareAndSwap(nil, group):
		a.sentinels.Follow(group)
		wakeup.Nudge(a.news)
		wakeup.Nudge(a.unsaved)
	default:
		a.offer(group)
	}
	return nil
}

// watch learns of new topologies from the sentinels and, failing them, from peers.
func (a *agent) watch(ctx context.Context) error {
	if !a.await(ctx, func(p place) bool { return p.Group != nil && p.Group.Node(a.self.Node) != nil }) {
		return nil
	}
	group, offer := a.currentPlace().Group, func(group *topology.Group) { a.offer(group) }
	own := a.ownEntry(a.currentPlace())
	own.Host = cmp.Or(own.Host, group.Node(a.self.Node).Host)
	addr := own.ControlAddr()
	mesh, err := gossip.Start(gossip.Config{
		Self: a.self.Node, Addr: addr, Group: group,
		Listener: a.listener, Dialer: a.dialer, Logger: a.logger, Learn: offer,
	})
	if err != nil {
		return err
	}
	defer mesh.Close()
	a.mesh.Store(mesh)
	wakeup.Nudge(a.news)
	a.sentinels.Watch(ctx, addr, group, offer)
	return nil
}

// noteFounding tells the board if a topology makes this node the first master of a shard. A later
// master has seen the shard before, as its replica, or comes with a loss.
func (a *agent) noteFounding(last, next *topology.Group) {
	shard := next.ShardOf(a.self.Node)
	if last != nil && shard != nil && shard.ID > last.LastShard && shard.Master == a.self && shard.Warning == "" && shard.EmptyLoss == 0 {
		a.engine.Receipts.Board.Found(shard.Epoch)
	}
}

// save keeps the newest topology on disk.
func (a *agent) save(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-a.unsaved:
		}
		if !a.remember() {
			wakeup.Sleep(ctx, retryPause)
			wakeup.Nudge(a.unsaved)
		}
	}
	return nil
}

// remember reports whether the newest topology is on disk now, and with it what this run's files promise.
func (a *agent) remember() bool {
	a.storing.Lock()
	defer a.storing.Unlock()
	newest, stored := a.newest.Load(), a.file.State()
	if newest == nil {
		return true
	}
	durable := stored.Durable
	if shard := newest.ShardOf(a.self.Node); shard != nil && shard.InSync.Has(a.self) {
		durable = a.currentPlace().settings.Durable()
	}
	if newest == stored.Topology && durable == stored.Durable {
		return true
	}
	err := a.file.SetTopology(newest, durable)
	if err != nil {
		a.logger.Warn("cannot store the topology", "error", err)
	}
	return err == nil
}
