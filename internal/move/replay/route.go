package replay

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file works out what each master has to run of an entry. It sends nothing.

// A piece is what one master does for one command of an entry.
type piece struct {
	to *master
	db int
	// step is the command's place among those of the entry that write.
	step    int
	command []byte
	// crossing, if set, gives the command once the values that it needs are at hand.
	crossing *crossing
	// sweeps says that it changes keys which it does not name, and sifts that it takes long for that.
	sweeps, sifts bool
}

// A router has the table of commands, and room for the pieces of one entry.
type router struct {
	engine *dispatch.Engine
	keys   []dispatch.KeyArg
	pieces []piece
	// writes has the commands that have pieces.
	writes [][][]byte
}

// bare returns the engine, which is also the scratch for crossings.
func (r *router) bare() *dispatch.Engine {
	if r.engine == nil {
		r.engine = admin.NewBareEngine(1)
	}
	return r.engine
}

func (r *router) close() {
	if r.engine != nil {
		r.engine.Close()
		r.engine = nil
	}
}

func (r *router) add(p piece) {
	p.step = len(r.writes)
	r.pieces = append(r.pieces, p)
}

// Resolve returns the spec of a logged command, or why no stream can take that.
func Resolve(table *dispatch.Table, args [][]byte) (*dispatch.Spec, error) {
	switch spec := table.Resolve(args); {
	case spec == nil || !spec.Accepts(len(args)):
		return nil, fmt.Errorf("the source ran %.40q, which Holdfast does not know in that form", args[0])
	case spec.Flags.Has(dispatch.Scripting):
		return nil, errors.New("the source sends scripts, and not their writes\nUse Redis 5 or later, with lua-replicate-commands yes")
	default:
		return spec, nil
	}
}

// route fills the router with the pieces of an entry.
func (s *Stream) route(db int, commands []resp.Command) error {
	r := &s.router
	clear(r.pieces)
	clear(r.writes)
	r.pieces, r.writes = r.pieces[:0], r.writes[:0]
	for _, command := range commands {
		spec, err := Resolve(&r.bare().Table, command.Args)
		before := len(r.pieces)
		switch {
		case err != nil:
		case spec.FullName() == "select":
			db, err = strconv.Atoi(string(command.Args[1]))
		case spec.Flags.Has(dispatch.Write) && spec.Group() != "scripting",
			spec.FullName() == "pfcount" && len(command.Args) == 2: // It stores its count in the value.
			err = s.routeWrite(db, spec, command)
		}
		if err != nil {
			return err
		} else if len(r.pieces) > before {
			r.writes = append(r.writes, command.Args)
		}
	}
	return nil
}

func (s *Stream) checkDB(db int) error {
	if db < 0 {
		return fmt.Errorf("the source selected database %d", db)
	}
	return s.group.CheckDB(db)
}

func (s *Stream) routeWrite(db int, spec *dispatch.Spec, command resp.Command) error {
	r, args := &s.router, command.Args
	if r.keys, _ = spec.KeyArgs(args, r.keys[:0]); len(r.keys) == 0 {
		return s.routeSweep(db, spec, args)
	} else if err := s.checkDB(db); err != nil {
		return err
	}
	first, together := s.ownerOf(args[r.keys[0].Index]), true
	for _, key := range r.keys[1:] {
		owner := s.ownerOf(args[key.Index])
		if together = together && owner == first; owner == nil {
			first = nil
			break
		}
	}
	switch {
	case first == nil:
		return fmt.Errorf("the source ran %s: %w", spec.FullName(), ErrForeignKey)
	case !together, spec.Name == "sort" && s.group.Cluster && len(r.keys) > 1 && len(sortPatterns(args)) > 0:
		return s.routeApart(db, spec, args)
	case spec.Name == "sort" && len(r.keys) == 1:
	case command.Raw == nil:
		r.add(piece{to: first, db: db, command: encode(args...)})
	default:
		r.add(piece{to: first, db: db, command: command.Raw})
	}
	return nil
}

func (s *Stream) ownerOf(key []byte) *master { return s.owner[slots.Of(key)] }

func encode(args ...[]byte) []byte {
	var w resp.Writer
	w.Command(args...)
	return w.Buffer
}

func (s *Stream) routeSweep(db int, spec *dispatch.Spec, args [][]byte) error {
	if spec.FullName() == "swapdb" {
		return s.routeSwap(args)
	}
	flush, err := flushOf(spec, args)
	switch {
	case err != nil:
		return err
	case flush == nil:
		return fmt.Errorf("the source ran %s with no keys", spec.FullName())
	case !flush.Selected:
		db = 0
	case s.checkDB(db) != nil:
		return nil // The group has no such database, and so no keys in it.
	}
	for _, m := range s.masters {
		if command := s.dropCommand(m, flush.Slots, flush.Selected); command != nil {
			s.router.add(piece{to: m, db: db, command: command, sweeps: true, sifts: !s.group.Cluster && !s.coversAll(flush.Slots)})
		}
	}
	return nil
}

// flushOf also reads Redis's TRIMSLOTS RANGES count first last ….
func flushOf(spec *dispatch.Spec, args [][]byte) (*slotfilter.Flush, error) {
	if spec.FullName() != "trimslots" {
		return slotfilter.FlushOf(spec, args)
	}
	flush := new(slotfilter.Flush)
	for bounds := range slices.Chunk(args[3:], 2) {
		r, err := slots.ParseRange(string(bounds[0]) + "-" + string(bounds[len(bounds)-1]))
		if err != nil {
			return nil, err
		}
		flush.Slots.AddRange(r)
	}
	return flush, nil
}

func (s *Stream) coversAll(set slots.Set) bool { return set.Intersect(s.theirs).Len() == slots.Count }

// dropCommand returns what deletes a master's keys in some slots, or nil if it has none of those.
func (s *Stream) dropCommand(m *master, set slots.Set, selected bool) []byte {
	switch share := set.Intersect(m.share); {
	case share.Len() == 0:
		return nil
	case s.coversAll(set) && selected:
		return encode([]byte("FLUSHDB"))
	case s.coversAll(set):
		return encode([]byte("FLUSHALL"))
	case selected:
		return slotfilter.Drop(share, []byte("SELECTED")).Raw
	default:
		return slotfilter.Drop(share).Raw
	}
}

func (s *Stream) routeSwap(args [][]byte) error {
	if s.theirs.Len() < slots.Count {
		return errors.New("the source ran SWAPDB, and has only some of the slots")
	}
	for _, arg := range args[1:] {
		db, err := strconv.Atoi(string(arg))
		if err = errors.Join(err, s.checkDB(db)); err != nil {
			return err
		}
	}
	for _, m := range s.masters {
		s.router.add(piece{to: m, command: encode(args...), sweeps: true})
	}
	return nil
}

// argsPerKey holds the commands that do to each key what they would do to it alone. A log has one
// with a condition only if that held for all of its keys.
var argsPerKey = map[string]int{"del": 1, "unlink": 1, "mset": 2, "msetnx": 2, "msetex": 2}

// routeApart takes a command whose keys, which are in the router, are on several shards.
func (s *Stream) routeApart(db int, spec *dispatch.Spec, args [][]byte) error {
	r := &s.router
	switch {
	case argsPerKey[spec.Name] > 0:
		s.split(db, spec, args)
	case spec.Name == "smove":
		r.add(piece{to: s.ownerOf(args[1]), db: db, command: encode([]byte("SREM"), args[1], args[3])})
		r.add(piece{to: s.ownerOf(args[2]), db: db, command: encode([]byte("SADD"), args[2], args[3])})
	default:
		return s.routeCrossing(db, spec, args)
	}
	return nil
}

func (s *Stream) split(db int, spec *dispatch.Spec, args [][]byte) {
	r, each := &s.router, argsPerKey[spec.Name]
	shares := map[*master][][]byte{}
	for _, key := range r.keys {
		owner := s.ownerOf(args[key.Index])
		shares[owner] = append(shares[owner], args[key.Index:min(key.Index+each, len(args))]...)
	}
	options := args[min(r.keys[len(r.keys)-1].Index+each, len(args)):]
	for m, share := range shares {
		head := args[:1:1]
		if spec.Name == "msetex" {
			head = append(head, []byte(strconv.Itoa(len(share)/each)))
		}
		r.add(piece{to: m, db: db, command: encode(slices.Concat(head, share, options)...)})
	}
}
