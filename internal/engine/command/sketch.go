package command

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/persist/rebuild"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/recipe"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/list"
	"github.com/holdfast-kv/holdfast/internal/types/set"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

// A sketch is as much of a value as a command on several shards needs to see. So a pop or a move
// between shards costs one element, and not the whole collection.

// sketchers write a value of the same type that is not empty.
var sketchers = [keyspace.KindCount]func(*recipe.Writer, *keyspace.Value, dispatch.View){
	keyspace.String:    func(r *recipe.Writer, _ *keyspace.Value, _ dispatch.View) { r.Words("SET", "") },
	keyspace.Hash:      func(r *recipe.Writer, _ *keyspace.Value, _ dispatch.View) { r.Words("HSET", "", "") },
	keyspace.Bloom:     func(r *recipe.Writer, _ *keyspace.Value, _ dispatch.View) { r.Words("BF.RESERVE", "0.5", "1") },
	keyspace.List:      sketchList,
	keyspace.SortedSet: sketchSortedSet,
	keyspace.Set:       sketchSet,
	keyspace.Stream:    sketchStream,
}

func sketch(v *keyspace.Value, view dispatch.View, emit func([]byte) error) error {
	if view.Whole {
		encoder := rebuild.Encoder{Emit: emit}
		return encoder.Encode(view.Key, v.Deadline(), v)
	}
	var r recipe.Writer
	r.Start(view.Key, emit)
	r.Words("DEL")
	if sketchers[v.Kind()](&r, v, view); v.Deadline() != 0 {
		r.Words("PEXPIREAT", recipe.Decimal(v.Deadline()))
	}
	return r.Err()
}

// endsOf returns where the elements at the head stop, and where those at the tail start. If any are left out, some stay after all pops.
func endsOf(length int, view dispatch.View) (headEnd, tailStart int) {
	headEnd = min(view.Ends, length)
	return headEnd, max(length-headEnd, headEnd)
}

func sketchList(r *recipe.Writer, v *keyspace.Value, view dispatch.View) {
	l := list.Of(v)
	headEnd, tailStart := endsOf(l.Len(), view)
	if headEnd == 0 {
		r.Words("RPUSH", "")
		return
	}
	var digits page.Digits
	for _, part := range [...][2]int{{0, headEnd}, {tailStart, l.Len()}} {
		if part[0] == part[1] {
			continue
		}
		r.Elements("RPUSH", func(yield func([]byte) bool) {
			l.Cells(part[0], part[1], false)(func(cell page.Cell) bool { return yield(cell.Text(&digits)) })
		})
	}
}

func sketchSortedSet(r *recipe.Writer, v *keyspace.Value, view dispatch.View) {
	s := zset.Of(v)
	headEnd, tailStart := endsOf(s.Len(), view)
	if headEnd == 0 {
		r.Words("ZADD", "0", "")
		return
	}
	for _, part := range [...][2]int{{0, headEnd}, {tailStart, s.Len()}} {
		if part[0] == part[1] {
			continue
		}
		for member, score := range s.Range(part[0], part[1], false) {
			if r.Words("ZADD", strconv.FormatFloat(score, 'g', -1, 64), string(member)); r.Err() != nil {
				return
			}
		}
	}
}

// otherName is none of the names.
func otherName(names [][]byte) string { return string(bytes.Join(names, nil)) + "+" }

func sketchSet(r *recipe.Writer, v *keyspace.Value, view dispatch.View) {
	s, found := set.Of(v), 0
	for _, member := range slices.CompactFunc(slices.SortedFunc(slices.Values(view.Names), bytes.Compare), bytes.Equal) {
		if s.Has(member) {
			r.Words("SADD", string(member))
			found++
		}
	}
	if found < s.Len() {
		r.Words("SADD", otherName(view.Names))
	}
}

func sketchStream(r *recipe.Writer, v *keyspace.Value, view dispatch.View) {
	s := stream.Of(v)
	r.Subcommand("XGROUP", "CREATE", otherName(view.Names), "0", "MKSTREAM")
	for _, name := range slices.CompactFunc(slices.SortedFunc(slices.Values(view.Names), bytes.Compare), bytes.Equal) {
		if _, found := s.Group(name); found {
			r.Subcommand("XGROUP", "CREATE", string(name), "0")
		}
	}
	r.Words("XSETID", string(s.History().LastID.Append(nil)))
}
