package archive

import (
	"context"
	"fmt"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/slots"
)

// A survey says which keys of a base a log changes. The others go from the snapshot straight to
// their taker, so a restore needs memory only for these.
type survey struct {
	// touched has the names in the log, and entangled those of commands that fill one key from another.
	touched, entangled sieve
	// fates goes by a database of the base, and lists only those that a flush or a swap has named.
	fates map[int]*fate
	// dropped slots have been emptied in all databases.
	dropped slots.Set
	lastDB  int
}

// A fate is what has become of a database's untouched keys.
type fate struct {
	db      int
	dropped slots.Set
}

// fateOf returns the database that an untouched key is in now, unless it is gone.
func (s *survey) fateOf(db int, slot slots.Slot) (now int, survives bool) {
	if f := s.fates[db]; f != nil {
		return f.db, !f.dropped.Has(slot) && !s.dropped.Has(slot)
	}
	return db, !s.dropped.Has(slot)
}

// in returns the fate of the keys that are in a database now.
func (s *survey) in(db int) *fate {
	for _, f := range s.fates {
		if f.db == db {
			return f
		}
	}
	s.fates[db] = &fate{db: db}
	return s.fates[db]
}

func (im *Image) survey(ctx context.Context, from *source) (*survey, error) {
	engine := admin.NewBareEngine(1)
	defer engine.Close()
	// The length of a log also bounds the keys of its large commands.
	size := max(int64(from.stretch.Writes), from.stretch.Bytes/64) + int64(len(from.late))
	s := &survey{touched: newSieve(size), entangled: newSieve(size), fates: map[int]*fate{}}
	var keys []dispatch.KeyArg
	take := func(db int, command resp.Command) error {
		args := command.Args
		spec := engine.Table.Resolve(args)
		if spec == nil || !spec.Accepts(len(args)) {
			return fmt.Errorf("the log of shard %d has the command %.40q, which this release does not know in that form\nUse a later release", from.Shard, args[0])
		}
		keys, _ = spec.KeyArgs(args, keys[:0])
		for _, key := range keys {
			hash := xxh3.Hash(args[key.Index])
			if s.touched.add(hash); len(keys) > 1 && argsPerKey[spec.Name] == 0 {
				s.entangled.add(hash)
			}
		}
		return s.sweep(spec, args, db)
	}
	return s, im.writes(ctx, from, func(w Write) error { return w.Each(take) })
}

func (s *survey) sweep(spec *dispatch.Spec, args [][]byte, db int) error {
	switch s.lastDB = max(s.lastDB, db); kindOf(args) {
	case leavesDB:
		s.lastDB = max(s.lastDB, otherDB(args))
	case swaps:
		a, b := s.in(number(args[1])), s.in(number(args[2]))
		a.db, b.db, s.lastDB = b.db, a.db, max(s.lastDB, a.db, b.db)
	case flushesAll, flushesDB, dropsSlots:
		flush, err := slotfilter.FlushOf(spec, args)
		if flush == nil || err != nil {
			return err
		}
		dropped := &s.dropped
		if flush.Selected {
			dropped = &s.in(db).dropped
		}
		*dropped = dropped.Union(flush.Slots)
	}
	return nil
}

// argsPerKey holds the commands that do to each of their keys what they would do to it alone.
var argsPerKey = map[string]int{"del": 1, "unlink": 1, "mset": 2}

// A sieve is a set of hashes that may seem to have more than it was given. That only costs memory in a replay.
type sieve []uint64

// maxSieveWords take 64 MB.
const maxSieveWords = 1 << 23

func newSieve(hashes int64) sieve {
	return make(sieve, min(1<<bits.Len64(uint64(hashes)/8), maxSieveWords))
}

// place gives a hash three bits of one word. With 8 bits or more for each hash, few others have all three.
func (s sieve) place(hash uint64) (word *uint64, mask uint64) {
	return &s[hash>>18&uint64(len(s)-1)], 1<<(hash%64) | 1<<(hash>>6%64) | 1<<(hash>>12%64)
}

func (s sieve) add(hash uint64) {
	word, mask := s.place(hash)
	*word |= mask
}

func (s sieve) has(hash uint64) bool {
	word, mask := s.place(hash)
	return *word&mask == mask
}
