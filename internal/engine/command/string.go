package command

import (
	"math"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

var stringFamily = Family{Group: "string", Category: acl.String, Commands: []Spec{
	{Name: "get", Arity: 2, Flags: readOnly | fast, Keys: firstKey(reads), Run: get,
		Syntax: "key", Summary: "Returns a string."},
	{Name: "mget", Arity: -2, Flags: readOnly | fast, Keys: keys(keysFrom(1, reads)), Run: mget,
		Tips: []string{"request_policy:multi_shard"}, Syntax: "key [key ...]", Summary: "Returns several strings."},
	{Name: "getdel", Arity: 2, Flags: write | fast, Keys: firstKey(pops), Run: getdel,
		Syntax: "key", Summary: "Returns a string and deletes it."},
	{Name: "strlen", Arity: 2, Flags: readOnly | fast, Keys: firstKey(inspects), Run: strlen,
		Syntax: "key", Summary: "Returns the length of a string."},
	{Name: "getrange", Arity: 4, Flags: readOnly, Keys: firstKey(reads), Run: getrange,
		Syntax: "key start end", Summary: "Returns a part of a string."},
	{Name: "substr", Arity: 4, Flags: readOnly, Keys: firstKey(reads), Run: getrange,
		Syntax: "key start end", Summary: "Is the old name of GETRANGE."},
	{Name: "setrange", Arity: 4, Flags: write | denyOOM, Keys: firstKey(updates), Run: setrange,
		Syntax: "key offset value", Summary: "Overwrites a part of a string."},
	{Name: "append", Arity: 3, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Run: appendString,
		Syntax: "key value", Summary: "Adds to the end of a string."},
	{Name: "incr", Arity: 2, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Run: incr,
		Syntax: "key", Summary: "Adds one to an integer."},
	{Name: "decr", Arity: 2, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Run: decr,
		Syntax: "key", Summary: "Subtracts one from an integer."},
	{Name: "incrby", Arity: 3, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Run: incrby,
		Syntax: "key increment", Summary: "Adds to an integer."},
	{Name: "decrby", Arity: 3, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Run: decrby,
		Syntax: "key decrement", Summary: "Subtracts from an integer."},
	{Name: "incrbyfloat", Arity: 3, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Run: incrbyfloat,
		Syntax: "key increment", Summary: "Adds to a floating-point number."},
	{Name: "lcs", Arity: -3, Flags: readOnly, Keys: keys(dispatch.KeySpec{Flags: reads, Index: 1, Last: 1}), Run: lcs,
		Syntax: "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]", Summary: "Finds the longest common subsequence of two strings."},
}}

// replyString writes a string value, or null for nil.
func replyString(c *Call, v *keyspace.Value) {
	if v == nil {
		c.Reply.Null()
	} else if text, ok := str.Short(v); ok {
		c.Reply.Bulk(text)
	} else {
		replySubstring(c, v, 0, str.Len(v))
	}
}

func replySubstring(c *Call, v *keyspace.Value, start, end int) {
	if c.CanLend(end-start, str.Len(v)) {
		c.Lend(str.Lend(v, start, end), end-start)
		return
	}
	c.Reply.BeginBulk(end - start)
	for run := range str.Runs(v, start, end) {
		c.Reply.Raw(run)
	}
	c.Reply.EndBulk()
}

func stringLength(v *keyspace.Value) int {
	if v == nil {
		return 0
	}
	return str.Len(v)
}

// checkStringEnd refuses to write size bytes at an offset if the string would be too long.
func checkStringEnd(c *Call, offset int64, size int) error {
	if !c.Replayed() && offset > c.Settings().ProtoMaxBulkLen-int64(size) {
		return resp.Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	}
	return nil
}

func get(c *Call) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	replyString(c, v)
	return err
}

func mget(c *Call) error {
	c.Reply.Array(len(c.Args) - 1)
	for _, key := range c.Args[1:] {
		v, _ := c.Get(key, keyspace.String) // Another type reads as missing.
		replyString(c, v)
		if c.Forget(); c.Reply.Full() {
			break
		}
	}
	return nil
}

func getdel(c *Call) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	if replyString(c, v); v != nil {
		c.Delete(c.Args[1], v)
		c.Effect("DEL", c.Args[1])
	}
	return err
}

func strlen(c *Call) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	c.Reply.Int(stringLength(v))
	return err
}

func getrange(c *Call) error {
	start, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	end, err := parse.Int(c.Args[3])
	if err != nil {
		return err
	}
	v, err := c.Get(c.Args[1], keyspace.String)
	length := int64(stringLength(v))
	backward := start < 0 && end < 0 && start > end
	if start < 0 {
		start = max(start+length, 0)
	}
	if end < 0 {
		end = max(end+length, 0)
	}
	if end = min(end, length-1); backward || start > end {
		c.Reply.BulkString("")
	} else {
		replySubstring(c, v, int(start), int(end)+1)
	}
	return err
}

func setrange(c *Call) error {
	key, text := c.Args[1], c.Args[3]
	offset, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	if offset < 0 {
		return resp.Error("ERR offset is out of range")
	}
	v, err := c.Get(key, keyspace.String)
	if err != nil || len(text) == 0 {
		c.Reply.Int(stringLength(v))
		return err
	}
	return writeAt(c, v, text, offset, "setrange")
}

func appendString(c *Call) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	return writeAt(c, v, c.Args[2], int64(stringLength(v)), "append")
}

// writeAt writes into the first key's string, which may be nil, and replies with its length.
func writeAt(c *Call, v *keyspace.Value, text []byte, offset int64, event string) error {
	if err := checkStringEnd(c, offset, len(text)); err != nil {
		return err
	}
	if v == nil {
		v = c.Create(c.Args[1], keyspace.String, 0, 0)
	}
	str.WriteAt(v, text, int(offset))
	c.Reply.Int(str.Len(v))
	c.Changed(c.Args[1], config.EventString, event)
	return nil
}

func incr(c *Call) error { return addToInteger(c, 1) }

func decr(c *Call) error { return addToInteger(c, -1) }

func incrby(c *Call) error {
	increment, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	return addToInteger(c, increment)
}

func decrby(c *Call) error {
	decrement, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	if decrement == math.MinInt64 {
		return resp.Error("ERR decrement would overflow")
	}
	return addToInteger(c, -decrement)
}

func addToInteger(c *Call, increment int64) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	var n int64
	if v != nil {
		text, _ := str.Short(v) // A long string is no number.
		n, err = parse.Int(text)
	}
	if err != nil {
		return err
	}
	n, ok := number.AddInt(n, increment)
	if !ok {
		return errOverflow
	}
	var digits [number.MaxIntLen]byte
	storeString(c, c.Args[1], v, strconv.AppendInt(digits[:0], n, 10), keepDeadline)
	c.Changed(c.Args[1], config.EventString, "incrby")
	c.Reply.Int64(n)
	return nil
}

func incrbyfloat(c *Call) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	old, oldOK := number.Long{}, true
	if v != nil {
		stored, _ := str.Short(v) // A long string is no number.
		old, oldOK = number.ParseLong(stored)
	}
	increment, incrementOK := number.ParseLong(c.Args[2])
	if !oldOK || !incrementOK {
		return parse.ErrNotFloat
	}
	sum, ok := old.Add(increment)
	if !ok {
		return errNotFinite
	}
	var digits [2 * number.MaxIntLen]byte
	text := c.Keep(sum.Append(digits[:0]))
	storeString(c, c.Args[1], v, text, keepDeadline)
	c.Changed(c.Args[1], config.EventString, "incrbyfloat")
	c.Effect("SET", c.Args[1], text, []byte("KEEPTTL"))
	c.Reply.Bulk(text)
	return nil
}
