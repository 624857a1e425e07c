package transfer

import (
	"bufio"
	"context"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// A sink writes the data of one source to all masters of a group.
type sink struct {
	group Group
	// masters has an element for each shard.
	masters []*conduit.Sender
}

// openSink returns a sink that must be closed, even with an error.
func (g Group) openSink(ctx context.Context, theirs slots.Set) (*sink, error) {
	s := &sink{group: g}
	for i, shard := range g.Shards {
		conn, err := g.Dial(ctx, shard, loadStream)
		if err != nil {
			return s, err
		}
		s.masters = append(s.masters, conduit.NewSender(ctx, conn, patience))
		ours := slots.SetOf(shard.Slots...)
		if err := s.masters[i].Ask(loadBegin, theirs.String(), ours.String()); err != nil {
			return s, s.blame(i, err)
		}
	}
	return s, nil
}

func (s *sink) close() {
	for _, master := range s.masters {
		master.Close()
	}
}

func (s *sink) blame(master int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shard %d: %w", s.group.Shards[master].ID, err)
}

func (s *sink) each(do func(*conduit.Sender) error) error {
	for i, master := range s.masters {
		if err := do(master); err != nil {
			return s.blame(i, err)
		}
	}
	return nil
}

// commit returns once every in-sync set has all that was sent.
func (s *sink) commit() error {
	return s.each(func(master *conduit.Sender) error { return master.Ask(loadMark) })
}

// EachKey reads a snapshot, and visits its keys in some slots. It may hold others, which its
// server was importing or had given away.
func EachKey(r *bufio.Reader, set slots.Set, now int64, visit func(rdb.Key, slots.Slot) error) (rdb.Extras, error) {
	scratch := keyspace.New(1, false)
	defer scratch.Close()
	options := rdb.Options{Encoding: &config.Default[config.Node]().Encoding, Now: now}
	return rdb.Each(r, scratch, options, func(key rdb.Key) error {
		if slot := slots.Of(key.Name); set.Has(slot) {
			return visit(key, slot)
		}
		return nil
	})
}
