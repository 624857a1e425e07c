package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file replays a log on the keys that it changes, as a replica would: no deadline passes meanwhile,
// since the log has the master's own deletions. Keys that do not fit in memory at once take several passes.

const (
	// maxSplits allows 256 passes.
	maxSplits = 8
	// keysPerLook is how often the loading of a snapshot looks at its memory.
	keysPerLook = 64
	clockStep   = time.Second
)

var errCrowded = errors.New("the keys do not fit")

// A room is the memory that the passes of one Read share.
type room struct {
	limitBytes int64
	usedBytes  atomic.Int64
}

// A portion is the keys whose hashes begin with some bits.
type portion struct {
	bits   int
	prefix uint64
}

func (p portion) has(hash uint64) bool { return hash>>(64-p.bits) == p.prefix }

// A pass replays the log for one portion of the keys, and for all that are entangled.
type pass struct {
	*source
	portion portion
	wanted  *slots.Set
	take    func(rdb.Key, slots.Slot) error
	room    *room
	// usedBytes is its part of the room's.
	usedBytes int64

	engine   *dispatch.Engine
	applier  *dispatch.Applier
	clockSet time.Time
	// queued commands have their words in text, because a Write is valid only during its visit.
	queued []resp.Command
	words  [][]byte
	text   []byte
	db     int
	keys   []dispatch.KeyArg
}

// replay gives the keys that a source has in some slots.
func (im *Image) replay(ctx context.Context, s *source, wanted slots.Set, room *room, take func(rdb.Key, slots.Slot) error) error {
	for due := []portion{{}}; len(due) > 0; {
		p := &pass{source: s, portion: due[0], wanted: &wanted, take: take, room: room}
		switch err := p.run(ctx, im); {
		case err == nil:
			due = due[1:]
		case !errors.Is(err, errCrowded):
			return err
		case p.portion.bits == maxSplits:
			return fmt.Errorf("the keys that the log of shard %d changes together need more than %d MB here\nRestore on a machine with more memory", s.Shard, room.limitBytes>>20)
		default:
			bits, prefix := p.portion.bits+1, p.portion.prefix<<1
			due = append([]portion{{bits, prefix}, {bits, prefix + 1}}, due[1:]...)
		}
	}
	return nil
}

func (p *pass) run(ctx context.Context, im *Image) error {
	p.engine = admin.NewBareReplica(max(p.base.LastDB, p.survey.lastDB)+1, nil)
	defer p.engine.Close()
	defer func() { p.room.usedBytes.Add(-p.usedBytes) }()
	if err := p.load(ctx, im); err != nil {
		return err
	}
	p.applier = p.engine.NewApplier(0)
	err := im.writes(ctx, p.source, func(w Write) error {
		if err := p.keepTime(w.At.UTC()); err != nil {
			return err
		}
		return w.Each(p.queue)
	})
	if err == nil {
		err = p.apply()
	}
	if err != nil {
		return err
	}
	snapshot, err := p.engine.Data.Snapshot(ctx, func() {})
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return snapshot.Each(func(db int, v *keyspace.Value) error {
		if slot := slots.Of(v.Key()); p.wanted.Has(slot) && p.portion.has(xxh3.Hash(v.Key())) {
			return p.take(rdb.Key{DB: db, Name: v.Key(), Deadline: v.Deadline(), Value: v}, slot)
		}
		return nil
	})
}

// load keeps the keys that this pass replays. The first pass also gives those that the log leaves alone, all of them.
func (p *pass) load(ctx context.Context, im *Image) error {
	data, first := p.engine.Data, p.portion.bits == 0
	var stored keyspace.Value
	var crowded error
	loaded := 0
	err := im.eachKey(ctx, p.base, data, func(key rdb.Key) error {
		hash, slot := xxh3.Hash(key.Name), slots.Of(key.Name)
		switch db, survives := p.survey.fateOf(key.DB, slot); {
		case !p.survey.touched.has(hash):
			if key.DB = db; first && survives && p.wanted.Has(slot) {
				return p.take(key, slot)
			}
		case crowded != nil && !first:
			return crowded
		case crowded == nil && p.replays(key.Name):
			if key.DB >= data.Databases() {
				return im.damaged(p.base.Snapshot, "has keys in more databases than the catalog says")
			}
			data.Insert(key.DB, data.Locate(key.Name), key.Value.Kind(), len(key.Value.Payload()), key.Deadline, &stored)
			stored.Take(key.Value)
			if loaded++; loaded%keysPerLook == 0 {
				crowded = p.checkRoom()
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return crowded
}

func (p *pass) replays(name []byte) bool {
	hash := xxh3.Hash(name)
	return p.survey.entangled.has(hash) || p.portion.has(hash) && p.wanted.Has(slots.Of(name))
}

// checkRoom leaves each of the passes that run side by side its share.
func (p *pass) checkRoom() error {
	used := p.engine.UsedMemory() - dispatch.BaseMemoryBytes
	all := p.room.usedBytes.Add(used - p.usedBytes)
	if p.usedBytes = used; p.room.limitBytes > 0 && all > p.room.limitBytes && used > p.room.limitBytes/int64(sideBySide()) {
		return errCrowded
	}
	return nil
}

// keepTime keeps the engine's clock near the log's, for what commands note of it, such as when a consumer was seen.
func (p *pass) keepTime(at time.Time) (err error) {
	if at.Sub(p.clockSet) >= clockStep {
		err, p.clockSet = p.apply(), at
		p.engine.AdvanceClock(at.Sub(p.engine.Now()))
	}
	return err
}

// queue keeps what concerns this pass of a command.
func (p *pass) queue(db int, command resp.Command) error {
	args := p.pick(command.Args)
	if args == nil {
		return nil
	}
	if db != p.db {
		p.db = db
		p.keep([][]byte{[]byte("SELECT"), strconv.AppendInt(nil, int64(db), 10)})
	}
	if p.keep(args); len(p.text) < batchBytes {
		return nil
	}
	return p.apply()
}

func (p *pass) pick(args [][]byte) [][]byte {
	spec := p.engine.Table.Resolve(args)
	switch p.keys, _ = spec.KeyArgs(args, p.keys[:0]); {
	case kindOf(args) == changesFunctions:
		return nil
	case len(p.keys) > 1 && argsPerKey[spec.Name] > 0:
		picked := args[:1:1]
		for part := range slices.Chunk(args[1:], argsPerKey[spec.Name]) {
			if p.replays(part[0]) {
				picked = append(picked, part...)
			}
		}
		if len(picked) > 1 {
			return picked
		}
	// The keys of any other command are entangled, if it has several.
	case len(p.keys) == 0 || p.replays(args[p.keys[0].Index]):
		return args
	}
	return nil
}

// keep leaves earlier commands in the arrays that it outgrows.
func (p *pass) keep(args [][]byte) {
	first := len(p.words)
	for _, arg := range args {
		p.text = append(p.text, arg...)
		p.words = append(p.words, p.text[len(p.text)-len(arg):len(p.text):len(p.text)])
	}
	p.queued = append(p.queued, resp.Command{Args: slices.Clip(p.words[first:])})
}

func (p *pass) apply() error {
	err := p.applier.Apply(p.queued)
	if p.queued, p.words, p.text = p.queued[:0], p.words[:0], resp.Recycle(p.text); err != nil {
		return fmt.Errorf("the log of shard %d does not replay: %w", p.Shard, err)
	}
	return p.checkRoom()
}
