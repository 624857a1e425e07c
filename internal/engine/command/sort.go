package command

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/list"
	"github.com/holdfast-kv/holdfast/internal/types/set"
	"github.com/holdfast-kv/holdfast/internal/types/str"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	sortCategories = acl.Set | acl.SortedSet | acl.List | acl.Dangerous
	sortSyntax     = "key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA]"
	sortDiffers    = "ALPHA compares bytes, whatever the locale."
)

var sortFamily = Family{Group: "generic", Commands: []Spec{
	{Name: "sort", Arity: -2, Flags: write | denyOOM | dispatch.WholeSlot, Categories: sortCategories, Weigh: weighSort, Run: sortCommand,
		Keys: keys(keyAt(1, reads), keysOfOptions(reads), keysOfOptions(overwrites)), FindKeys: sortKeys,
		Syntax: sortSyntax + " [STORE destination]", Summary: "Sorts the elements of a list, set or sorted set.", Differs: sortDiffers},
	{Name: "sort_ro", Arity: -2, Flags: readOnly | dispatch.WholeSlot, Categories: sortCategories, Weigh: weighSort, Run: sortCommand,
		Keys: keys(keyAt(1, reads), keysOfOptions(reads)), FindKeys: sortSource,
		Syntax: sortSyntax, Summary: "Sorts as SORT does, without storing.", Differs: sortDiffers},
}}

// keysOfOptions describes keys that have no fixed place.
func keysOfOptions(flags dispatch.KeyFlags) dispatch.KeySpec { return dispatch.KeySpec{Flags: flags} }

func sortSource(_ [][]byte, found []dispatch.KeyArg) []dispatch.KeyArg {
	return append(found, dispatch.KeyArg{Index: 1, Flags: reads})
}

// sortKeys finds the source and the last STORE.
func sortKeys(args [][]byte, found []dispatch.KeyArg) []dispatch.KeyArg {
	found = sortSource(args, found)
	store := 0
	for o := parse.Options(args[2:]); o.More(); o.Next() {
		switch {
		case o.With("LIMIT", 2):
			o.Next()
		case o.With("BY", 1), o.With("GET", 1):
		case o.With("STORE", 1):
			store = len(args) - len(o)
		}
	}
	if store > 0 {
		found = append(found, dispatch.KeyArg{Index: store, Flags: overwrites})
	}
	return found
}

// A sortRequest is the options of SORT.
type sortRequest struct {
	// by is nil to sort by the elements themselves.
	by                                  []byte
	gets                                [][]byte
	destination                         []byte
	stores, unsorted, descending, alpha bool
	offset, count                       int64
	room                                *sortRoom
}

func (r *sortRequest) parse(c *Call) (err error) {
	r.count = -1
	for o := parse.Options(c.Args[2:]); o.More() && err == nil; {
		switch {
		case o.Flag("ASC"):
			r.descending = false
		case o.Flag("DESC"):
			r.descending = true
		case o.Flag("ALPHA"):
			r.alpha = true
		case o.With("LIMIT", 2):
			if r.offset, err = parse.Int(o.Next()); err == nil {
				r.count, err = parse.Int(o.Next())
			}
		case c.Spec.Flags.Has(write) && o.With("STORE", 1):
			r.stores, r.destination = true, o.Next()
		case o.With("BY", 1):
			if r.by = o.Next(); bytes.IndexByte(r.by, '*') < 0 {
				r.unsorted = true
			} else {
				err = checkSortPattern(c, "BY", r.by)
			}
		case o.With("GET", 1):
			r.gets = append(r.gets, o.Next())
			err = checkSortPattern(c, "GET", r.gets[len(r.gets)-1])
		default:
			err = parse.ErrSyntax
		}
	}
	return err
}

// checkSortPattern refuses a pattern that may name keys beyond the command's reach.
func checkSortPattern(c *Call, option string, pattern []byte) error {
	switch {
	case c.Settings().ClusterEnabled && !c.Inherited() && string(pattern) != "#" && !staysInSlot(pattern, slots.Of(c.Args[1])) && !(c.Proxied() && c.HasEveryKey()):
		return resp.Errorf("ERR %s option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.", option)
	case !c.ReadsAllKeys():
		return resp.Errorf("ERR %s option of SORT denied due to insufficient ACL permissions.", option)
	}
	return nil
}

// staysInSlot needs a whole hash tag before the pattern's star, if it has one.
func staysInSlot(pattern []byte, slot slots.Slot) bool {
	fixed, _, varies := bytes.Cut(pattern, []byte("*"))
	_, afterBrace, _ := bytes.Cut(fixed, []byte("{"))
	return (!varies || bytes.IndexByte(afterBrace, '}') > 0) && slots.Of(fixed) == slot
}

// keyPart cuts "->field" off a pattern, if that follows its star.
func keyPart(pattern []byte) []byte {
	afterStar := bytes.IndexByte(pattern, '*') + 1
	if arrow := bytes.Index(pattern[afterStar:], []byte("->")); arrow >= 0 && afterStar+arrow+2 < len(pattern) {
		return pattern[:afterStar+arrow]
	}
	return pattern
}

// lookUpPattern returns the string or hash field that a pattern names for an element, or nil.
// That is valid until the next lookup.
func (r *sortRequest) lookUpPattern(c *Call, pattern, element []byte) []byte {
	if string(pattern) == "#" {
		return element
	}
	key := keyPart(pattern)
	star := bytes.IndexByte(key, '*')
	if star < 0 {
		return nil
	}
	defer c.Forget()
	name := append(append(append(r.room.name[:0], key[:star]...), element...), key[star+1:]...)
	r.room.name = name
	if len(key) < len(pattern) {
		h, _ := getHash(c, name)
		if value, exists := h.Get(pattern[len(key)+len("->"):]); exists {
			r.room.field = append(r.room.field[:0], value...)
			return r.room.field
		}
	} else if v, _ := c.Get(name, keyspace.String); v != nil {
		return str.Bytes(v)
	}
	return nil
}

// page returns the part of so many items that LIMIT selects.
func (r *sortRequest) page(length int) (start, end int) {
	start = min(max(int(r.offset), 0), length)
	if r.count < 0 {
		return start, length
	}
	return start, start + min(int(r.count), length-start)
}

// items returns the page of a value's elements, in order.
func (r *sortRequest) items(c *Call, v *keyspace.Value) (items []sortItem, err error) {
	room := r.room
	switch {
	case v == nil:
		return nil, nil
	case v.Kind() == keyspace.List:
		start, end, reverse := r.ranks(list.Of(v).Len())
		room.expect(end - start)
		list.Of(v).Range(start, end, reverse)(room.add)
	case v.Kind() == keyspace.SortedSet:
		start, end, reverse := r.ranks(zset.Of(v).Len())
		room.expect(end - start)
		zset.Of(v).Range(start, end, reverse)(func(member []byte, _ float64) bool { return room.add(member) })
	case v.Kind() == keyspace.Set:
		room.expect(set.Of(v).Len())
		// A set has no order that a replica shares.
		if set.Of(v).All()(room.add); r.unsorted && (r.stores || c.Nested()) {
			r.unsorted, r.alpha, r.by = false, true, nil
		}
	default:
		return nil, dispatch.ErrWrongType
	}
	if r.unsorted && v.Kind() != keyspace.Set {
		return room.items, nil
	}
	start, end := r.page(len(room.items))
	if !r.unsorted {
		err = r.sort(c, end, v.Kind() == keyspace.List)
	}
	return room.items[start:end], err
}

// ranks returns what to read of a list or sorted set: all of it, or just the page
// if its own order stands.
func (r *sortRequest) ranks(length int) (start, end int, reverse bool) {
	if !r.unsorted {
		return 0, length, false
	}
	if start, end = r.page(length); r.descending {
		return length - end, length - start, true
	}
	return start, end, false
}

var elementItself = [][]byte{[]byte("#")}

func sortCommand(c *Call) error {
	var r sortRequest
	if err := r.parse(c); err != nil {
		return err
	}
	r.room = sortRooms.Get().(*sortRoom)
	defer r.room.release()
	items, err := r.items(c, c.Find(c.Args[1]))
	if err != nil {
		return err
	}
	if r.gets == nil {
		r.gets = elementItself
	}
	if r.stores {
		return r.store(c, items)
	}
	c.Reply.Array(len(items) * len(r.gets))
	for _, item := range items {
		for _, pattern := range r.gets {
			if c.Reply.Full() {
				return nil
			} else if text := r.lookUpPattern(c, pattern, r.room.text(item.element)); text != nil {
				c.Reply.Bulk(text)
			} else {
				c.Reply.Null()
			}
		}
	}
	return nil
}

func (r *sortRequest) store(c *Call, items []sortItem) error {
	result := list.Of(c.NewValue(keyspace.List))
	pending, size := r.room.pending[:0], 0
	defer clear(r.room.pending[:])
	for i, item := range items {
		for _, pattern := range r.gets {
			text := r.lookUpPattern(c, pattern, r.room.text(item.element))
			pending, size = append(pending, text), size+len(text)
			// Elements go in together. What a lookup found would not last until then.
			if string(pattern) == "#" && size < sortBlockBytes && len(pending) < cap(pending) && i < len(items)-1 {
				continue
			}
			// What a pattern finds cannot be weighed beforehand.
			if err := c.Afford(dispatch.Weight{Key: r.destination, Data: size}); err != nil {
				result.Value().Remove()
				return err
			}
			result.Push(pending, true, thresholds(c))
			pending, size = pending[:0], 0
		}
	}
	if r.logsResult(c) {
		logList(c, r.destination, result)
	}
	storeResult(c, r.destination, result, config.EventList, "sortstore")
	return nil
}

// logsResult holds with patterns. A replica may break ties in another way, and what a
// pattern names may have expired unlogged.
func (r *sortRequest) logsResult(c *Call) bool {
	return c.LogsApart(r.destination) || c.Logging() && (r.by != nil || len(r.gets) > 1 || len(r.gets) == 1 && string(r.gets[0]) != "#")
}

func logList(c *Call, name []byte, elements list.List) {
	c.Effect("DEL", name)
	if elements.Len() == 0 {
		return
	}
	w := c.BeginEffect("RPUSH", 1+elements.Len())
	w.Bulk(name)
	for element := range elements.Range(0, elements.Len(), false) {
		w.Bulk(element)
	}
}
