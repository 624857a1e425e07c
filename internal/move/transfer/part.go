package transfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Selection is the keys of some slots, in all databases, whose names match a pattern.
type Selection struct {
	Slots slots.Set `json:"slots"`
	// Match is a pattern as KEYS takes it. Without one, all names match.
	Match []byte `json:"match,omitempty"`
}

// Everything selects all keys.
func Everything() Selection { return Selection{Slots: allSlots()} }

// Has reports whether a key is selected.
func (s *Selection) Has(name []byte, slot slots.Slot) bool {
	return s.Slots.Has(slot) && (len(s.Match) == 0 || glob.Match(s.Match, name, false))
}

// ShardsOf returns the shards that own some of the slots.
func ShardsOf(group *topology.Group, set slots.Set) []topology.Shard {
	return slices.DeleteFunc(slices.Clone(group.Shards), func(shard topology.Shard) bool {
		return slots.SetOf(shard.Slots...).Intersect(set).Len() == 0
	})
}

// A partRequest asks a master to count some of its keys, or to delete them.
type partRequest struct {
	Selection
	Delete bool `json:"delete,omitempty"`
}

// A partReply without Done or Error only says that the master is still at work.
type partReply struct {
	Holding
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`
}

// A Holding is what a shard has of a Selection.
type Holding struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}

// Count returns what a shard has of a selection. Its master looks at a few keys at a time.
func (g Group) Count(ctx context.Context, shard topology.Shard, of Selection) (Holding, error) {
	return g.askPart(ctx, shard, partRequest{Selection: of})
}

func (g Group) askPart(ctx context.Context, shard topology.Shard, request partRequest) (Holding, error) {
	conn, err := g.Dial(ctx, shard, partStream)
	if err != nil {
		return Holding{}, targetError{err}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request.Slots = request.Slots.Intersect(slots.SetOf(shard.Slots...))
	timed := &timedConn{conn, patience}
	var reply partReply
	err = json.NewEncoder(timed).Encode(request)
	for replies := json.NewDecoder(timed); err == nil && !reply.Done; {
		if err = replies.Decode(&reply); reply.Error != "" {
			err = errors.New(reply.Error)
		}
	}
	return reply.Holding, blameTarget(shard.ID, err)
}

// A targetError comes from a master that is being written to, so a failover may end it.
type targetError struct{ error }

func (e targetError) Unwrap() error { return e.error }

func blameTarget(shard topology.ShardID, err error) error {
	if err == nil {
		return nil
	}
	return targetError{fmt.Errorf("shard %d: %w", shard, err)}
}
