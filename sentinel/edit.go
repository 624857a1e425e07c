package sentinel

import (
	"context"
	"errors"

	"github.com/holdfast-kv/holdfast/internal/authority"
	"github.com/holdfast-kv/holdfast/internal/control"
	"github.com/holdfast-kv/holdfast/internal/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

func (s *service) edit(ctx context.Context, req control.EditRequest) (*topology.Group, error) {
	if err := s.raft.requireLeader(); err != nil {
		return nil, err
	}
	// A trial spares the log the edits that change nothing or are refused, of which tools send many.
	command := authority.Command{Group: req.Group, Edit: &authority.Edit{Request: req}}
	state, _ := s.raft.state.get()
	next, err := state.Apply(command)
	switch group := state.Groups[req.Group]; {
	case errors.Is(err, authority.ErrStale):
		return s.takeSlot(ctx, group, req)
	case next.Groups[req.Group] == group:
		if err := await(ctx, s.raft.raft.VerifyLeader()); err != nil {
			return nil, err
		}
		return group, err
	}
	return s.raft.apply(ctx, command)
}

// takeSlot carries out an Assign whose slot has another owner.
func (s *service) takeSlot(ctx context.Context, group *topology.Group, req control.EditRequest) (*topology.Group, error) {
	slot := req.Slots[0].First
	if err := s.requireEmpty(ctx, group, slot); err != nil {
		return nil, err
	}
	// An owner that does not redirect missing keys may gain one at any moment.
	if owner := group.Owner(slot); owner.Migrating.Peer(slot) == 0 {
		for _, open := range []control.EditRequest{
			{Op: control.Importing, Node: req.Peer, Peer: owner.Master.Node, Slots: req.Slots},
			{Op: control.Migrating, Node: owner.Master.Node, Peer: req.Peer, Slots: req.Slots},
		} {
			var err error
			if group, err = s.raft.apply(ctx, authority.Command{Group: req.Group, Edit: &authority.Edit{Request: open}}); err != nil {
				return nil, err
			}
		}
		if err := s.requireEmpty(ctx, group, slot); err != nil {
			return nil, err
		}
	}
	return s.raft.apply(ctx, authority.Command{Group: req.Group, Edit: &authority.Edit{Request: req, EmptyAt: group.Version}})
}

func (s *service) requireEmpty(ctx context.Context, group *topology.Group, slot slots.Slot) error {
	ctx, cancel := context.WithTimeout(ctx, group.DownAfter)
	defer cancel()
	owner := group.Node(group.Owner(slot).Master.Node)
	empty, err := control.SlotEmpty.Do(ctx, s.watchers.client, owner.Addr(), control.SlotEmptyRequest{Topology: group, Slot: slot})
	if err == nil && !empty {
		return control.Errorf(control.Refused, "Can't assign hashslot %d to a different node while I still hold keys for this hash slot.", slot)
	}
	return err
}
