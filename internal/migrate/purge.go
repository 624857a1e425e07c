package migrate

import (
	"context"

	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
)

// purgeAll deletes the keys of stale slots, whenever the node's shard has any.
func (m *Mover) purgeAll(ctx context.Context) {
	for {
		v, err := m.await(ctx, func(v view) bool { return v.shard != nil && len(v.shard.Stale) > 0 })
		if err != nil {
			return
		}
		m.while(ctx, v.sameTerm, func(ctx context.Context) {
			if err := m.purge(ctx, v); err != nil && ctx.Err() == nil {
				m.Logger.Warn("cannot purge the slots that have left yet", "cause", err)
				sleep(ctx, retryPause)
			}
		})
	}
}

func (v view) sameTerm(now view) bool { return now.shard != nil && now.shard.Epoch == v.shard.Epoch }

func (m *Mover) purge(ctx context.Context, v view) error {
	if err := m.Engine.AwaitWritable(ctx); err != nil {
		return err
	}
	purged, err := m.Engine.Purge()
	if err != nil {
		return err
	}
	if err := m.AwaitInSync(ctx, m.Engine.Log.End()); err != nil {
		return err
	}
	request := control.PurgedRequest{Group: v.group.Name, Shard: v.shard.ID, Epoch: v.shard.Epoch, Version: v.group.Version, Slots: purged.Ranges()}
	group, err := control.Purged.Ask(ctx, m.Sentinels, request)
	if err != nil {
		return err
	}
	m.Offer(group)
	_, err = m.await(ctx, func(now view) bool { return now.group.Version >= max(group.Version, v.group.Version+1) })
	return err
}

func (m *Mover) answerSlotEmpty(ctx context.Context, request control.SlotEmptyRequest) (bool, error) {
	if !m.Offer(request.Topology) {
		return false, control.Errorf(control.Refused, "this node is of another group")
	}
	ctx, cancel := context.WithTimeout(ctx, request.Topology.DownAfter)
	defer cancel()
	v, err := m.await(ctx, func(v view) bool { return v.group != nil && v.group.Version >= request.Topology.Version })
	if err != nil {
		return false, err
	}
	if owner := request.Topology.Owner(request.Slot); v.shard == nil || owner == nil || owner.Epoch != v.shard.Epoch {
		return false, control.Errorf(control.Unavailable, "this node is not the master of slot %d", request.Slot)
	}
	if err := m.Engine.AwaitWritable(ctx); err != nil {
		return false, err
	}
	data, stripe := m.Engine.Data, keyspace.StripeOf(request.Slot)
	data.Lock(stripe)
	keys := data.KeysInSlot(0, request.Slot)
	data.Unlock(stripe)
	if keys > 0 {
		return false, nil
	}
	return true, m.AwaitInSync(ctx, m.Engine.Log.End())
}
