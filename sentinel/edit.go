package sentinel

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

func (s *service) edit(ctx context.Context, req message.EditRequest) (*topology.Group, error) {
	if err := s.raft.requireLeader(); err != nil {
		return nil, err
	}
	state, _ := s.raft.state.get()
	group := state.Groups[req.Group]
	edit := authority.Edit{Request: req, Guarded: group != nil && group.Level >= topology.LevelLosses}
	// A trial spares the log the edits that change nothing or are refused, of which tools send many.
	next, err := state.Apply(authority.Command{Group: req.Group, Edit: &edit})
	strands, wouldStrand := errors.AsType[authority.Strands](err)
	switch {
	case wouldStrand:
		return s.abandonMoves(ctx, group, edit, strands)
	case errors.Is(err, authority.ErrStale):
		return s.takeSlot(ctx, group, edit)
	case next.Groups[req.Group] == group:
		if err := await(ctx, s.raft.raft.VerifyLeader()); err != nil {
			return nil, err
		}
		return group, err
	}
	// Clients could not reach the keys of a target that has ceased to import.
	for i := 0; edit.Guarded && i < len(group.Shards); i++ {
		for _, o := range group.Shards[i].Migrating {
			after := next.Groups[req.Group].Shard(o.Peer)
			if after == nil || group.Shard(o.Peer).Importing.Peer(o.Slot) == 0 || after.Importing.Peer(o.Slot) != 0 {
				continue
			}
			if err := s.requireEmpty(ctx, group, o.Slot, o.Peer); err != nil {
				return nil, err
			}
		}
	}
	return s.commitEdit(ctx, edit)
}

func (s *service) commitEdit(ctx context.Context, edit authority.Edit) (*topology.Group, error) {
	return s.raft.apply(ctx, authority.Command{Group: edit.Request.Group, Edit: &edit})
}

// setSlot commits a SETSLOT in the name of a shard's master.
func (s *service) setSlot(ctx context.Context, group *topology.Group, op message.EditOp, slot slots.Slot, shard, peer topology.ShardID) (*topology.Group, error) {
	if group.Shard(shard) == nil || group.Shard(peer) == nil {
		return nil, authority.ErrStale
	}
	return s.commitEdit(ctx, authority.Edit{Guarded: group.Level >= topology.LevelLosses, Request: message.EditRequest{
		Group: group.Name, Op: op, Slots: []slots.Range{{First: slot, Last: slot}},
		Node: group.Shard(shard).Master.Node, Peer: group.Shard(peer).Master.Node,
	}})
}

// takeSlot carries out an Assign whose slot has another owner.
func (s *service) takeSlot(ctx context.Context, group *topology.Group, edit authority.Edit) (_ *topology.Group, err error) {
	slot := edit.Request.Slots[0].First
	owner, target := group.Owner(slot), group.ShardOf(edit.Request.Peer).ID
	if err := s.requireEmpty(ctx, group, slot, 0); err != nil {
		return nil, err
	}
	switch peer := owner.Migrating.Peer(slot); {
	// An owner that does not redirect missing keys may gain one at any moment.
	case peer == 0:
		if group, err = s.setSlot(ctx, group, message.Importing, slot, target, owner.ID); err == nil {
			group, err = s.setSlot(ctx, group, message.Migrating, slot, owner.ID, target)
		}
		if err == nil {
			err = s.requireEmpty(ctx, group, slot, 0)
		}
	case peer != target && edit.Guarded:
		err = message.Errorf(message.Refused, "slot %d is migrating to another node: finish that, or close it with STABLE", slot)
	}
	if err != nil {
		return nil, err
	}
	edit.EmptyAt = group.Version
	return s.commitEdit(ctx, edit)
}

// abandonMoves carries out an edit that closes open slots, if their targets have no keys yet.
// They stop importing before they are asked for the last time, so that they gain none.
func (s *service) abandonMoves(ctx context.Context, group *topology.Group, edit authority.Edit, open authority.Strands) (_ *topology.Group, err error) {
	requireEmpty := func() error {
		for _, o := range open {
			err := s.requireEmpty(ctx, group, o.Slot, o.Peer)
			if message.Is(err, message.Refused) && group.Shard(o.Peer).Importing.Peer(o.Slot) == 0 {
				// Without this, neither clients nor redis-cli --cluster fix would reach the keys.
				_, _ = s.setSlot(ctx, group, message.Importing, o.Slot, o.Peer, group.Owner(o.Slot).ID)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := requireEmpty(); err != nil {
		return nil, err
	}
	for _, o := range open {
		if group, err = s.setSlot(ctx, group, message.Stable, o.Slot, o.Peer, o.Peer); err != nil {
			return nil, err
		}
	}
	if err := requireEmpty(); err != nil {
		return nil, err
	}
	// Nothing may have opened meanwhile that was not asked about.
	if !slices.Equal(open, authority.Stranded(group, edit)) {
		return nil, authority.ErrStale
	}
	edit.ClearedAt = group.Version
	return s.commitEdit(ctx, edit)
}

// requireEmpty asks a slot's importer, or with none its owner.
func (s *service) requireEmpty(ctx context.Context, group *topology.Group, slot slots.Slot, importer topology.ShardID) error {
	ctx, cancel := context.WithTimeout(ctx, group.DownAfter)
	defer cancel()
	asked := group.Owner(slot)
	if asked != nil && importer != 0 {
		asked = group.Shard(importer)
	}
	if asked == nil {
		return authority.ErrStale
	}
	addr := group.Node(asked.Master.Node).ControlAddr()
	switch empty, err := control.SlotEmpty.Do(ctx, s.watchers.client, addr, message.SlotEmptyRequest{Topology: group, Slot: slot, Importer: importer}); {
	case err != nil || empty:
		return err
	case importer != 0:
		return message.Errorf(message.Refused, "%s has keys of slot %d already, which that would strand. Finish the move, as redis-cli --cluster fix does.", addr, slot)
	}
	return message.Errorf(message.Refused, "Can't assign hashslot %d to a different node while I still hold keys for this hash slot.", slot)
}
