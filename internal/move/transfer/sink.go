package transfer

import (
	"bufio"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/persist/rebuild"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// A sink writes the data of one source to all masters of a group.
type sink struct {
	group Group
	// theirs holds the source's slots. masters has an element for each shard.
	theirs  slots.Set
	masters []*conduit.Sender
	owner   [slots.Count]uint16
	db      int
}

// openSink returns a sink that must be closed, even with an error.
func (g Group) openSink(ctx context.Context, theirs slots.Set) (*sink, error) {
	s := &sink{group: g, theirs: theirs}
	for i, shard := range g.Shards {
		conn, err := g.Dial(ctx, shard, loadStream)
		if err != nil {
			return s, err
		}
		s.masters = append(s.masters, conduit.NewSender(ctx, conn, patience))
		ours := slots.SetOf(shard.Slots...)
		for slot := range ours.All() {
			s.owner[slot] = uint16(i)
		}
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

// broadcast sends commands to every master, which picks its share.
func (s *sink) broadcast(commands []byte) error {
	return s.each(func(master *conduit.Sender) error {
		_ = master.Send(commands) // Flush returns the same error.
		return master.Flush()
	})
}

// commit returns once every in-sync set has all that was sent.
func (s *sink) commit() error {
	return s.each(func(master *conduit.Sender) error { return master.Ask(loadMark) })
}

func (s *sink) selectDB(db int) error {
	if db == s.db {
		return nil
	}
	if err := s.group.CheckDB(db); err != nil {
		return err
	}
	s.db = db
	var command resp.Writer
	command.BulkStrings("SELECT", fmt.Sprint(db))
	return s.broadcast(command.Buffer)
}

// copySnapshot sends the keys of the source's slots, and counts them.
func (s *sink) copySnapshot(r *bufio.Reader, now int64, copied *atomic.Int64) (rdb.Extras, error) {
	var master int
	encoder := rebuild.Encoder{Emit: func(command []byte) error { return s.masters[master].Send(command) }}
	return EachKey(r, s.theirs, now, func(key rdb.Key, slot slots.Slot) error {
		if err := s.selectDB(key.DB); err != nil {
			return err
		}
		copied.Add(1)
		master = int(s.owner[slot])
		return s.blame(master, encoder.Encode(key.Name, key.Deadline, key.Value))
	})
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
