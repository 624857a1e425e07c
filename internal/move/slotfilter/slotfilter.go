// Package slotfilter picks out of a write log what concerns some slots. It runs nothing, and
// leaves to its caller the commands that belong to no slot, such as SELECT and MULTI.
package slotfilter

import (
	"errors"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/slots"
)

// ErrStraddles says that what a command did in a Filter's slots depends on keys outside them.
// A node logs no such command for the slots of its Engine.ReadBySlot.
var ErrStraddles = errors.New("only some of the command's keys are in the slots")

// argsPerKey holds the commands that can be split by their keys.
var argsPerKey = map[string]int{"del": 1, "unlink": 1, "mset": 2, "msetnx": 2}

// A Filter serves one goroutine.
type Filter struct {
	// Slots may change between two commands.
	Slots slots.Set
	// OneDatabase says that the log's server has no other, so that FLUSHDB is FLUSHALL.
	OneDatabase bool

	keys []dispatch.KeyArg
}

// Pick appends to picked the command that does to the filter's slots what a logged one did,
// if it did anything to them.
func (f *Filter) Pick(picked []resp.Command, spec *dispatch.Spec, command resp.Command) ([]resp.Command, error) {
	if !spec.Flags.Has(dispatch.Write) {
		return picked, nil
	}
	if flush, err := FlushOf(spec, command.Args); flush != nil || err != nil {
		if err == nil {
			picked = f.appendDrop(picked, flush)
		}
		return picked, err
	}
	switch inside, all := f.count(spec, command); {
	case inside == 0:
		return picked, nil
	case inside == all:
		return append(picked, command), nil
	case argsPerKey[spec.Name] > 0:
		return append(picked, f.split(command, argsPerKey[spec.Name])), nil
	case (spec.Name == "rename" || spec.Name == "renamenx") && f.has(command.Args[1]):
		return append(picked, encoded([]byte("DEL"), command.Args[1])), nil
	case slices.ContainsFunc(f.keys, func(key dispatch.KeyArg) bool { return key.Flags&dispatch.RO == 0 && f.has(command.Args[key.Index]) }):
		return picked, ErrStraddles
	}
	return picked, nil
}

func (f *Filter) has(key []byte) bool { return f.Slots.Has(slots.Of(key)) }

func encoded(args ...[]byte) resp.Command {
	var w resp.Writer
	w.Command(args...)
	return resp.Command{Args: args, Raw: w.Buffer}
}

func (f *Filter) count(spec *dispatch.Spec, command resp.Command) (inside, all int) {
	f.keys, _ = spec.KeyArgs(command.Args, f.keys[:0])
	for _, key := range f.keys {
		if f.has(command.Args[key.Index]) {
			inside++
		}
	}
	return inside, len(f.keys)
}

func (f *Filter) split(command resp.Command, argsEach int) resp.Command {
	args := [][]byte{command.Args[0]}
	for part := range slices.Chunk(command.Args[1:], argsEach) {
		if f.has(part[0]) {
			args = append(args, part...)
		}
	}
	return encoded(args...)
}

// A Flush is what a command does that empties whole slots.
type Flush struct {
	Slots slots.Set
	// Selected says that it spares all databases but the selected one.
	Selected bool
}

// FlushOf returns nil for any other command.
func FlushOf(spec *dispatch.Spec, args [][]byte) (flush *Flush, err error) {
	switch name := spec.FullName(); name {
	case "flushall", "flushdb":
		flush = &Flush{Slots: slots.SetOf(slots.Range{Last: slots.Count - 1}), Selected: name == "flushdb"}
	case "cluster|flushslot", "holdfast|dropslots":
		flush = &Flush{Selected: name == "holdfast|dropslots" && len(args) > 3}
		err = flush.Slots.UnmarshalText(args[2])
	}
	return flush, err
}

func (f *Filter) appendDrop(picked []resp.Command, flush *Flush) []resp.Command {
	switch set := flush.Slots.Intersect(f.Slots); {
	case set.Len() == 0:
		return picked
	case flush.Selected && !f.OneDatabase:
		return append(picked, Drop(set, []byte("SELECTED")))
	default:
		return append(picked, Drop(set))
	}
}

// Drop returns the command that deletes the keys of some slots.
func Drop(set slots.Set, options ...[]byte) resp.Command {
	return encoded(append([][]byte{[]byte("HOLDFAST"), []byte("DROPSLOTS"), []byte(set.String())}, options...)...)
}
