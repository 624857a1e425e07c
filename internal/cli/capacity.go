package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/process/health"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file checks, before a plan is carried out, that its data will fit.

// marginShare keeps one part in so many of what arrives for the error of its estimate.
const marginShare = 32

// errNoRoom is wrapped by each refusal.
var errNoRoom = errors.New("nothing was changed")

// A room is how much more data a shard takes, by the smallest of its nodes.
type room struct {
	shard    topology.ShardID
	smallest string
	// capacity is zero if no node has a limit.
	used, capacity int64
	// evicts says that the master makes room by eviction before any replica is full.
	evicts bool
}

func (g *remoteGroup) roomOf(ctx context.Context, group *topology.Group, shard *topology.Shard) (room, error) {
	node := group.Node(shard.Master.Node)
	master, err := g.Probe(ctx, node.ControlAddr())
	if err != nil {
		return room{}, err
	}
	r := room{shard: shard.ID, smallest: node.Addr(), used: master.MemoryBytes, capacity: health.Capacity(master), evicts: master.Evicts}
	for _, id := range shard.Replicas {
		if node = group.Node(id); node.Down || node.Displaced {
			continue
		}
		// A replica that has just died must not hold up the work that deals with that.
		replica, err := g.Probe(ctx, node.ControlAddr())
		if capacity := health.Capacity(replica); err == nil && capacity > 0 && (r.capacity == 0 || capacity < r.capacity) {
			r.smallest, r.capacity = node.Addr(), capacity
			r.evicts = r.evicts && master.MaxMemoryBytes > 0 && master.MaxMemoryBytes <= replica.MemoryRoomBytes
		}
	}
	return r, nil
}

func (r room) takes(bytes int64) bool {
	return bytes == 0 || r.capacity == 0 || r.used+bytes+bytes/marginShare <= r.capacity
}

func (r room) check(bytes int64) error {
	if r.takes(bytes) {
		return nil
	}
	return fmt.Errorf("%w: shard %d has no room for %s more; it holds %s, and %s takes %s\nGive its nodes more memory or a higher maxmemory, or add a shard",
		errNoRoom, r.shard, health.ByteSize(bytes), health.ByteSize(r.used), r.smallest, health.ByteSize(r.capacity))
}

// checkRoom refuses data of which some shard cannot take its share.
func (g *remoteGroup) checkRoom(ctx context.Context, group transfer.Group, sizeOf func(slots.Set, transfer.Group) int64) error {
	for i := range group.Shards {
		shard := &group.Shards[i]
		bytes := sizeOf(slots.SetOf(shard.Slots...), group)
		if bytes <= 0 {
			continue // It need not even be up.
		}
		room, err := g.roomOf(ctx, group.Group, shard)
		if err == nil {
			err = room.check(bytes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkMoves refuses moves that would overfill a shard. What a shard gives away does not
// count, as that may come last.
func checkMoves(ctx context.Context, c *change, group *topology.Group, moves []topology.Move, mayEvict bool) error {
	scales := moveScales{remoteGroup: c.remoteGroup, group: group, surveys: map[topology.ShardID]slotSurveys{}}
	for _, move := range moves {
		if err := c.checkDatabases(ctx, group, move); err != nil {
			return err
		}
		room, err := c.roomOf(ctx, group, group.Shard(move.Target))
		if err != nil {
			return err
		}
		bytes, err := scales.weigh(ctx, move, false)
		if err == nil && !room.takes(bytes) {
			bytes, err = scales.weigh(ctx, move, true)
		}
		switch {
		case err != nil:
			return err
		case room.takes(bytes):
		case room.evicts && mayEvict:
			c.plan("Shard %d will evict about %s of keys to make room.", room.shard, health.ByteSize(max(room.used+bytes-room.capacity, 0)))
		case room.evicts:
			return fmt.Errorf("%w\nIf it is a cache that may lose keys, add --allow-eviction", room.check(bytes))
		default:
			return room.check(bytes)
		}
	}
	return nil
}

// moveScales find the memory of slots that are to move.
type moveScales struct {
	*remoteGroup
	group   *topology.Group
	surveys map[topology.ShardID]slotSurveys
}

// weigh counts all the data of each source unless it is to be exact, which reads that data.
func (s moveScales) weigh(ctx context.Context, move topology.Move, exact bool) (bytes int64, err error) {
	for _, source := range s.group.Shards {
		moving, master := slots.SetOf(move.Slots...).Intersect(slots.SetOf(source.Slots...)), s.group.Node(source.Master.Node)
		if moving.Len() == 0 {
			continue
		}
		report, err := s.Probe(ctx, master.ControlAddr())
		if err == nil && exact && s.surveys[source.ID] == nil {
			s.surveys[source.ID], err = s.survey(ctx, master, message.SurveyRequest{Deep: true})
		}
		if err != nil {
			return 0, err
		}
		if exact {
			bytes += int64(s.surveys[source.ID].share(moving) * float64(report.MemoryBytes-dispatch.BaseMemoryBytes))
		} else {
			bytes += report.MemoryBytes
		}
	}
	return bytes, nil
}

// share returns which part of a node's data is in some slots.
func (s slotSurveys) share(set slots.Set) float64 {
	var part, all int64
	for slot, survey := range s {
		if all += survey.Bytes; set.Has(slot) {
			part += survey.Bytes
		}
	}
	return float64(part) / float64(max(all, 1))
}

// checkReplica refuses a replica that is too small for its master's data.
func (g *remoteGroup) checkReplica(ctx context.Context, replica, master *topology.Node) error {
	ours, err := g.Probe(ctx, replica.ControlAddr())
	if err != nil {
		return err
	}
	theirs, err := g.Probe(ctx, master.ControlAddr())
	if err != nil {
		return err
	}
	return errTooSmall(replica, master, ours, theirs)
}

func errTooSmall(replica, master *topology.Node, ours, theirs message.Report) error {
	if problem := health.TooSmall(ours, theirs); problem != "" {
		return fmt.Errorf("%w: %s is too small to be a replica of %s: %s\nGive it more memory, or choose a larger node", errNoRoom, replica.Addr(), master.Addr(), problem)
	}
	return nil
}
