package command

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
)

var keyFamily = Family{Group: "generic", Category: acl.Keyspace, Commands: []Spec{
	{Name: "del", Arity: -2, Flags: write, Keys: keys(keysFrom(1, removes)), Run: del, Tips: dispatch.SummedOverShards,
		Syntax: "key [key ...]", Summary: "Deletes keys.", Differs: "A large value is freed in the background, as with UNLINK."},
	{Name: "unlink", Arity: -2, Flags: write | fast, Keys: keys(keysFrom(1, removes)), Run: del, Tips: dispatch.SummedOverShards,
		Syntax: "key [key ...]", Summary: "Deletes keys, and frees large values in the background."},
	{Name: "exists", Arity: -2, Flags: readOnly | fast, Keys: keys(keysFrom(1, inspects)), Run: exists, Tips: dispatch.SummedOverShards,
		Syntax: "key [key ...]", Summary: "Counts the keys that exist."},
	{Name: "touch", Arity: -2, Flags: readOnly | fast, Keys: keys(keysFrom(1, inspects)), Run: exists, Tips: dispatch.SummedOverShards,
		Syntax: "key [key ...]", Summary: "Counts the keys that exist, and resets their idle time."},
	{Name: "type", Arity: 2, Flags: readOnly | fast, Keys: firstKey(inspects), Run: typeOf,
		Syntax: "key", Summary: "Returns the type of a key's value."},
	{Name: "rename", Arity: 3, Flags: write, Keys: keys(keyAt(1, pops), keyAt(2, overwrites)), Run: rename,
		Syntax: "key newkey", Summary: "Renames a key, and replaces the new one."},
	{Name: "renamenx", Arity: 3, Flags: write | fast, Keys: keys(keyAt(1, pops), keyAt(2, creates)), Run: renamenx,
		Syntax: "key newkey", Summary: "Renames a key, unless the new one exists."},
	{Name: "move", Arity: 3, Flags: write | fast, Keys: firstKey(readsAndUpdates), Run: move,
		Syntax: "key db", Summary: "Moves a key to another database."},
	{Name: "copy", Arity: -3, Flags: write | denyOOM, Keys: keys(keyAt(1, reads), keyAt(2, overwrites)), Weigh: weighCopy, Run: copyKey,
		Syntax: "source destination [DB db] [REPLACE]", Summary: "Copies a value to another key."},
}}

const errSameObject = resp.Error("ERR source and destination objects are the same")

func del(c *Call) error {
	deleted := 0
	for _, key := range c.Args[1:] {
		if v := c.Peek(key); v != nil {
			c.Delete(key, v)
			deleted++
		}
		c.Forget()
	}
	c.Reply.Int(deleted)
	return nil
}

func exists(c *Call) error {
	found := 0
	for _, key := range c.Args[1:] {
		if v := c.Inspect(key); v != nil {
			if found++; c.Spec.Name == "touch" {
				c.Touch(v)
			}
		}
		c.Forget()
	}
	c.Reply.Int(found)
	return nil
}

func typeOf(c *Call) error {
	if v := c.Inspect(c.Args[1]); v != nil {
		c.Reply.Status(types.Of(v).Name())
	} else {
		c.Reply.Status("none")
	}
	return nil
}

func rename(c *Call) error {
	_, err := renameKey(c, true)
	c.Reply.OK()
	return err
}

func renamenx(c *Call) error {
	renamed, err := renameKey(c, false)
	c.Reply.Flag(renamed)
	return err
}

func renameKey(c *Call, replace bool) (renamed bool, err error) {
	from, to := c.Args[1], c.Args[2]
	v := c.Find(from)
	if v == nil {
		return false, errNoSuchKey
	}
	if bytes.Equal(from, to) {
		return false, nil
	}
	way, kind := makeWayFor(c, to, replace), v.Kind()
	if !way.free {
		return false, nil
	}
	moveValue(c, to, v)
	c.Changed(from, config.EventGeneric, "rename_from")
	c.Changed(to, config.EventGeneric, "rename_to")
	way.announce(c, to, kind)
	// A reader that wants only the old name's slot can tell by itself that the key is gone.
	if logIfApart(c, to) {
		c.Effect("DEL", from)
	}
	return true, nil
}

// A vacancy says whether a key is free to be created, and what was removed for that.
type vacancy struct {
	free, replaced bool
	oldKind        keyspace.Kind
}

// makeWayFor removes a key, if it exists and replace allows that.
func makeWayFor(c *Call, key []byte, replace bool) vacancy {
	old := c.Peek(key)
	if old == nil || !replace {
		return vacancy{free: old == nil}
	}
	way := vacancy{free: true, replaced: true, oldKind: old.Kind()}
	old.Remove()
	return way
}

// announce follows the command's own events, once the key has its new value.
func (way vacancy) announce(c *Call, key []byte, kind keyspace.Kind) {
	if way.replaced {
		c.Overwritten(key, way.oldKind, kind)
	}
}

// moveValue creates a key with the value and deadline of another, which it removes.
func moveValue(c *Call, key []byte, from *keyspace.Value) {
	c.Create(key, from.Kind(), len(from.Payload()), from.Deadline()).Take(from)
	from.Remove()
}

func move(c *Call) error {
	key := c.Args[1]
	db, err := ParseDB(c, c.Args[2])
	if err != nil {
		return err
	}
	if db == c.DB() {
		return errSameObject
	}
	v, moved := c.Find(key), false
	c.In(db, func() {
		if moved = v != nil && makeWayFor(c, key, false).free; moved {
			moveValue(c, key, v)
		}
	})
	if c.Reply.Flag(moved); moved {
		c.Changed(key, config.EventGeneric, "move_from")
		c.In(db, func() { c.Changed(key, config.EventGeneric, "move_to") })
	}
	return nil
}

func copyKey(c *Call) (err error) {
	from, to, db, replace := c.Args[1], c.Args[2], c.DB(), false
	for rest := parse.Options(c.Args[3:]); rest.More() && err == nil; {
		switch {
		case rest.Flag("REPLACE"):
			replace = true
		case rest.With("DB", 1):
			db, err = ParseDB(c, rest.Next())
		default:
			err = parse.ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	if db == c.DB() && bytes.Equal(from, to) {
		return errSameObject
	}
	v := c.Find(from)
	c.In(db, func() {
		var way vacancy
		if v != nil {
			way = makeWayFor(c, to, replace)
		}
		if c.Reply.Flag(way.free); way.free {
			c.Create(to, v.Kind(), len(v.Payload()), v.Deadline()).Copy(v)
			c.Changed(to, config.EventGeneric, "copy_to")
			way.announce(c, to, v.Kind())
			logIfApart(c, to)
		}
	})
	return nil
}
