package authority

import (
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// Edit applies a control.Edit.
type Edit struct {
	Request message.EditRequest `json:"request"`
	// EmptyAt is the version of the group at which the slot's owner answered that
	// it is empty. Assign needs it to take a slot away.
	EmptyAt topology.Version `json:"empty_at,omitempty"`
	// Guarded keeps it from stranding keys on the target of an open slot. It needs LevelLosses.
	Guarded bool `json:"guarded,omitempty"`
	// ClearedAt is the version at which each such target, no longer importing, answered that it is empty.
	ClearedAt topology.Version `json:"cleared_at,omitempty"`
}

// Strands is the error of a Guarded edit that would end the move of some slots, other than by
// finishing it. Their owners would then answer for keys that are on the targets.
type Strands []topology.OpenSlot

func (s Strands) Error() string {
	return fmt.Sprintf("slot %d is being moved key by key, and some of its keys may have left", s[0].Slot)
}

// Stranded returns the slots that an edit would strand in a group.
func Stranded(group *topology.Group, edit Edit) Strands {
	strands, _ := errors.AsType[Strands](edit.apply(group.Clone()))
	return strands
}

func (e *Edit) apply(group *topology.Group) error {
	var open Strands
	for _, shard := range group.Shards {
		open = append(open, shard.Migrating...)
	}
	if err := e.change(group); err != nil || !e.Guarded || e.ClearedAt == group.Version {
		return err
	}
	open = slices.DeleteFunc(open, func(o topology.OpenSlot) bool {
		owner := group.Owner(o.Slot)
		return owner != nil && (owner.ID == o.Peer || owner.Migrating.Peer(o.Slot) == o.Peer)
	})
	if len(open) > 0 {
		return open
	}
	return nil
}

func (e *Edit) change(group *topology.Group) error {
	req := e.Request
	if err := checkRanges(req.Slots); err != nil {
		return err
	}
	if req.Op == message.Forget {
		return forget(group, req)
	}
	if group.Node(req.Node) == nil {
		return refuse("Unknown node %s", req.Node)
	}
	if req.Op == message.Replicate {
		return replicate(group, req.Node, req.Peer)
	}
	if err := mayGrow(group); err != nil {
		return err
	}
	if job := group.RunningJob(); job != nil && len(common(req.Slots, jobSlots(job))) > 0 {
		return refuse("job %d is moving these slots", job.ID)
	}
	switch req.Op {
	case message.Meet:
		return meet(group, req)
	case message.Reset:
		return reset(group, req.Node)
	case message.AddSlots:
		return e.addSlots(group, req)
	}
	shard, err := mastered(group, req.Node)
	if err != nil {
		return err
	}
	if req.Op == message.DelSlots {
		delSlots(group, shard, req.Slots)
		return nil
	}
	if len(req.Slots) != 1 || req.Slots[0].Len() != 1 {
		return refuse("%q takes one slot", req.Op)
	}
	return e.setSlot(group, shard, req.Slots[0].First)
}

// mastered returns the shard whose master a node is.
func mastered(group *topology.Group, id topology.NodeID) (*topology.Shard, error) {
	if shard := group.ShardOf(id); shard != nil && shard.Master.Node == id {
		return shard, nil
	}
	return nil, refuse("Please use SETSLOT only with masters.")
}

func (e *Edit) addSlots(group *topology.Group, req message.EditRequest) error {
	shard := group.ShardOf(req.Node)
	if shard != nil && shard.Master.Node != req.Node {
		return refuse("a replica cannot own slots")
	}
	if shard != nil && !e.Guarded && claimOpenSlot(group, shard, req.Slots) {
		return nil
	}
	for _, other := range group.Shards {
		if busy := common(other.Slots, req.Slots); len(busy) > 0 && !other.Has(req.Node) {
			return refuse("Slot %d is already busy", busy[0].First)
		}
	}
	if shard == nil {
		shard = addShard(group, req.Node)
	}
	return take(group, shard, req.Slots)
}

// claimOpenSlot lets the importer of a half-moved slot take it, as redis-cli --cluster fix does
// below LevelLosses, and as Raft logs of that time record. The old owner keeps the rest.
func claimOpenSlot(group *topology.Group, shard *topology.Shard, claimed []slots.Range) bool {
	if len(claimed) != 1 || claimed[0].Len() != 1 {
		return false
	}
	slot := claimed[0].First
	owner := group.Owner(slot)
	if owner == nil || owner.Migrating.Peer(slot) != shard.ID {
		return false
	}
	closeEverywhere(group, claimed)
	owner.Slots, shard.Slots = without(owner.Slots, claimed), union(shard.Slots, claimed)
	owner.Importing = reopen(owner.Importing, slot, shard.ID)
	return true
}

// take gives a shard slots that no other has.
func take(group *topology.Group, shard *topology.Shard, taken []slots.Range) error {
	if err := awaitPurge(shard, taken); err != nil {
		return err
	}
	closeEverywhere(group, without(taken, shard.Slots))
	shard.Slots = union(shard.Slots, taken)
	return nil
}

func awaitPurge(shard *topology.Shard, wanted []slots.Range) error {
	if stale := common(shard.Stale, wanted); len(stale) > 0 {
		return message.Errorf(message.Unavailable, "shard %d is still deleting old keys of slot %d", shard.ID, stale[0].First)
	}
	return nil
}

// delSlots passes over the slots of other shards, of which tools send it some.
func delSlots(group *topology.Group, shard *topology.Shard, given []slots.Range) {
	given = common(given, shard.Slots)
	closeEverywhere(group, given)
	shard.Slots = without(shard.Slots, given)
}

func (e *Edit) setSlot(group *topology.Group, shard *topology.Shard, slot slots.Slot) error {
	req, owner := e.Request, group.Owner(slot)
	if req.Op == message.Stable {
		closeSlots(shard, req.Slots)
		return nil
	}
	if group.ShardOf(req.Peer) == nil {
		return refuse("I don't know about node %s", req.Peer)
	}
	peer, err := mastered(group, req.Peer)
	if err != nil {
		return refuse("Target node is not a master")
	}
	switch {
	case req.Op == message.Assign:
		return e.assign(group, shard, owner, peer)
	case req.Op == message.Importing && owner == shard:
		return refuse("I'm already the owner of hash slot %d", slot)
	case req.Op == message.Migrating && owner != shard:
		return refuse("I'm not the owner of hash slot %d", slot)
	case peer == shard:
		return refuse("a slot cannot move from a master to itself")
	case req.Op == message.Importing:
		shard.Importing = reopen(shard.Importing, slot, peer.ID)
		return awaitPurge(shard, req.Slots)
	case req.Op == message.Migrating:
		shard.Migrating = reopen(shard.Migrating, slot, peer.ID)
		return nil
	}
	return refuse("unknown edit %q", req.Op)
}

// assign takes a slot only from an owner that is empty and, since it redirects
// missing keys, stays so.
func (e *Edit) assign(group *topology.Group, asked, owner, target *topology.Shard) error {
	slot := e.Request.Slots
	if owner == target {
		closeSlots(asked, slot)
		return nil
	}
	if owner != nil {
		if e.EmptyAt != group.Version || owner.Migrating.Peer(slot[0].First) == 0 {
			return ErrStale
		}
		owner.Slots = without(owner.Slots, slot)
	}
	return take(group, target, slot)
}

func reopen(open topology.OpenSlots, slot slots.Slot, peer topology.ShardID) topology.OpenSlots {
	open = slices.DeleteFunc(open, func(o topology.OpenSlot) bool { return o.Slot == slot })
	return append(open, topology.OpenSlot{Slot: slot, Peer: peer})
}

func closeWhere(shard *topology.Shard, closes func(topology.OpenSlot) bool) {
	for _, open := range []*topology.OpenSlots{&shard.Importing, &shard.Migrating} {
		if *open = slices.DeleteFunc(*open, closes); len(*open) == 0 {
			*open = nil
		}
	}
}

func closeSlots(shard *topology.Shard, closed []slots.Range) {
	set := setOf(closed)
	closeWhere(shard, func(open topology.OpenSlot) bool { return set.Has(open.Slot) })
}

func closeEverywhere(group *topology.Group, closed []slots.Range) {
	for i := range group.Shards {
		closeSlots(&group.Shards[i], closed)
	}
}
