package node

import (
	"context"
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/replication"
)

// Edit implements admin.Managed.
func (a *agent) Edit(ctx context.Context, request message.EditRequest) error {
	request.Group, request.Node = a.settings.Get().Group, a.self.Node
	if request.Op == message.Importing || request.Op == message.Migrating {
		if err := a.mover.Prepare(ctx); err != nil {
			return message.Errorf(message.Refused, "cannot get the shard's files ready: %v", err)
		}
	}
	group, err := control.Edit.Ask(ctx, a.sentinels, request)
	if err == nil {
		err = a.adopt(ctx, group)
	}
	if err == nil && request.Op == message.Reset {
		a.wipe()
	}
	return err
}

// TakeOver implements admin.Managed.
func (a *agent) TakeOver(ctx context.Context, shard *topology.Shard) error {
	request := message.FailoverRequest{Group: a.settings.Get().Group, Shard: shard.ID, Epoch: shard.Epoch, Target: a.self.Node}
	group, err := control.Failover.Ask(ctx, a.sentinels, request)
	a.offer(group)
	return err
}

// adopt returns once the node has acted on a topology, or on a later one.
func (a *agent) adopt(ctx context.Context, group *topology.Group) error {
	if !a.offer(group) || !a.await(ctx, func(p place) bool { return p.Group != nil && p.Group.Version >= group.Version }) {
		return errors.New("the change was made, but this node has not acted on it yet")
	}
	return nil
}

// wipe deletes a spare's data, and with it the history from which it could resync.
func (a *agent) wipe() {
	a.changing.Lock()
	defer a.changing.Unlock()
	if a.currentPlace().Duty == role.Spare {
		a.engine.Adopt(a.engine.Data.Blank(), func() {
			a.engine.Receipts.Adopt(new(session.Ledger))
			a.engine.Tokens.Adopt(new(tokens.Store))
			a.engine.Bookmarks.Adopt(new(bookmarks.Store))
		})
		a.replicator.Restore(replication.Point{ID: topology.NewID[string]()})
	}
}
