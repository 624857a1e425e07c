package command

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/hash"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

var hashFamily = Family{Group: "hash", Category: acl.Hash, Commands: []Spec{
	{Name: "hset", Arity: -4, Flags: write | denyOOM | fast, Keys: firstKey(updates), Element: 2, Run: hset,
		Syntax: "key field value [field value ...]", Summary: "Sets fields, and returns how many are new."},
	{Name: "hmset", Arity: -4, Flags: write | denyOOM | fast, Keys: firstKey(updates), Element: 2, Run: hmset,
		Syntax: "key field value [field value ...]", Summary: "Sets fields."},
	{Name: "hsetnx", Arity: 4, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Element: 2, Run: hsetnx,
		Syntax: "key field value", Summary: "Sets a field unless it exists."},
	{Name: "hdel", Arity: -3, Flags: write | fast, Keys: firstKey(deletes), Element: 2, Run: hdel,
		Syntax: "key field [field ...]", Summary: "Removes fields."},
	{Name: "hincrby", Arity: 4, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Element: 2, Run: hincrby,
		Syntax: "key field increment", Summary: "Adds an integer to a field's value."},
	{Name: "hincrbyfloat", Arity: 4, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Element: 2, Run: hincrbyfloat,
		Syntax: "key field increment", Summary: "Adds a number to a field's value."},
	{Name: "hget", Arity: 3, Flags: readOnly | fast, Keys: firstKey(reads), Element: 2, Run: hget,
		Syntax: "key field", Summary: "Returns a field's value."},
	{Name: "hmget", Arity: -3, Flags: readOnly | fast, Keys: firstKey(reads), Element: 2, Run: hmget,
		Syntax: "key field [field ...]", Summary: "Returns the values of several fields."},
	{Name: "hexists", Arity: 3, Flags: readOnly | fast, Keys: firstKey(inspects), Element: 2, Run: hexists,
		Syntax: "key field", Summary: "Tells whether a field exists."},
	{Name: "hstrlen", Arity: 3, Flags: readOnly | fast, Keys: firstKey(inspects), Element: 2, Run: hstrlen,
		Syntax: "key field", Summary: "Returns the length of a field's value."},
	{Name: "hlen", Arity: 2, Flags: readOnly | fast, Keys: firstKey(inspects), Run: hlen,
		Syntax: "key", Summary: "Returns the number of fields."},
	{Name: "hgetall", Arity: 2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Unordered, Run: hgetall,
		Syntax: "key", Summary: "Returns all fields and their values."},
	{Name: "hkeys", Arity: 2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Unordered, Run: hkeys,
		Syntax: "key", Summary: "Returns all fields."},
	{Name: "hvals", Arity: 2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Unordered, Run: hvals,
		Syntax: "key", Summary: "Returns all values."},
	{Name: "hrandfield", Arity: -2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: hrandfield,
		Syntax: "key [count [WITHVALUES]]", Summary: "Returns random fields.", Differs: sampleDiffers},
	{Name: "hscan", Arity: -3, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: hscan,
		Syntax: "key cursor [MATCH pattern] [COUNT count] [NOVALUES]", Summary: "Walks through the fields."},
}}

// getHash returns a key's hash without its expired fields. A write first deletes
// them all, so that it does the same on a replica.
func getHash(c *Call, name []byte) (hash.Hash, error) {
	// Each lookup expires another batch, unless the dispatcher spares the key.
	for before := -1; ; {
		v, err := c.Get(name, keyspace.Hash)
		switch {
		case v == nil || !partsAreDue(c, v) || c.SeesExpired():
			return hash.Of(v), err
		case !c.Spec.Flags.Has(write) || hash.Of(v).Len() == before:
			return hash.Of(v).At(c.Now() - 1), nil
		}
		before = hash.Of(v).Len()
	}
}

// orCreate returns h, or a new hash under its name if h is missing.
func orCreate(c *Call, name []byte, h hash.Hash) hash.Hash {
	if h.Value() == nil {
		return hash.Of(c.Create(name, keyspace.Hash, 0, 0))
	}
	return h
}

// changedFields is Changed for the first key, with the first of each so many arguments as the fields.
func changedFields(c *Call, event string, args [][]byte, width int) {
	c.Changed(c.Args[1], config.EventHash, event)
	c.NotifyFields(c.Args[1], event, args, width)
}

// deletedFields is shrank for the first key. The channels that name fields are
// Redis's alone, and it calls each deletion by a command "hdel".
func deletedFields(c *Call, h hash.Hash, event string, fields [][]byte) {
	c.Changed(c.Args[1], config.EventHash, event)
	if c.NotifyFields(c.Args[1], "hdel", fields, 1); h.Len() == 0 {
		removeEmptied(c, c.Args[1], h.Value())
	}
}

// A fieldTally counts fields, and keeps their names only if a notification needs them.
type fieldTally struct {
	count int
	names [][]byte
}

func (t *fieldTally) add(c *Call, field []byte) {
	if t.count++; c.NotifiesFields() {
		t.names = append(t.names, field)
	}
}

func hset(c *Call) error {
	added, err := setFields(c)
	c.Reply.Int(added)
	return err
}

func hmset(c *Call) error {
	_, err := setFields(c)
	c.Reply.OK()
	return err
}

func setFields(c *Call) (added int, err error) {
	if len(c.Args)%2 != 0 {
		return 0, c.Spec.WrongArity()
	}
	h, err := getHash(c, c.Args[1])
	if err != nil {
		return 0, err
	}
	added = setPairs(c, h, c.Args[2:])
	changedFields(c, "hset", c.Args[2:], 2)
	return added, nil
}

func setPairs(c *Call, h hash.Hash, pairs [][]byte) (added int) {
	if h.Value() == nil {
		if size, ok := hash.PackedBytes(pairs, thresholds(c)); ok {
			hash.Pack(c.Create(c.Args[1], keyspace.Hash, size, 0), pairs)
			return len(pairs) / 2
		}
	}
	return orCreate(c, c.Args[1], h).SetAll(pairs, thresholds(c))
}

func hsetnx(c *Call) error {
	h, err := getHash(c, c.Args[1])
	if err != nil {
		return err
	}
	_, exists := h.GetCell(c.Args[2])
	if !exists {
		orCreate(c, c.Args[1], h).Set(c.Args[2], c.Args[3], thresholds(c))
		changedFields(c, "hset", c.Args[2:3], 1)
	}
	c.Reply.Flag(!exists)
	return nil
}

func hdel(c *Call) error {
	h, err := getHash(c, c.Args[1])
	if err != nil {
		return err
	}
	var deleted fieldTally
	warmArgs(c, h.Value())
	for _, field := range c.Args[2:] {
		if h.Delete(field) {
			deleted.add(c, field)
		}
	}
	if deleted.count > 0 {
		deletedFields(c, h, "hdel", deleted.names)
	}
	c.Reply.Int(deleted.count)
	return nil
}

func hincrby(c *Call) error {
	increment, err := parse.Int(c.Args[3])
	if err != nil {
		return err
	}
	h, err := getHash(c, c.Args[1])
	if err != nil {
		return err
	}
	value, exists := h.GetCell(c.Args[2])
	old, isInteger := value.Integer()
	if exists && !isInteger {
		return resp.Error("ERR hash value is not an integer")
	}
	sum, fits := number.AddInt(old, increment)
	if !fits {
		return errOverflow
	}
	orCreate(c, c.Args[1], h).Put(c.Args[2], page.IntegerCell(sum), hash.KeepDeadline, thresholds(c))
	changedFields(c, "hincrby", c.Args[2:3], 1)
	c.Reply.Int64(sum)
	return nil
}

func hincrbyfloat(c *Call) error {
	name, field := c.Args[1], c.Args[2]
	increment, isNumber := number.ParseLong(c.Args[3])
	if !isNumber {
		return parse.ErrNotFloat
	}
	if increment.IsInf() {
		return resp.Error("ERR value is NaN or Infinity")
	}
	h, err := getHash(c, name)
	if err != nil {
		return err
	}
	text, exists := h.Get(field)
	old, isNumber := number.ParseLong(text)
	if exists && !isNumber {
		return resp.Error("ERR hash value is not a float")
	}
	sum, finite := old.Add(increment)
	if !finite {
		return errNotFinite
	}
	text, h = sum.Append(nil), orCreate(c, name, h)
	h.Put(field, page.CellOf(text), hash.KeepDeadline, thresholds(c))
	changedFields(c, "hincrbyfloat", c.Args[2:3], 1)
	c.Effect("HSET", name, field, text)
	if h.Value().Alarm() != 0 && h.Deadline(field) != 0 {
		logFieldDeadlines(c, name, h.Deadline(field), c.Args[2:3])
	}
	c.Reply.Bulk(text)
	return nil
}

// The reads below may write a reply for the empty hash that comes with an error,
// because the error replaces it.

func hget(c *Call) error {
	h, err := getHash(c, c.Args[1])
	replyField(c, h, c.Args[2])
	return err
}

func hmget(c *Call) error {
	h, err := getHash(c, c.Args[1])
	warmArgs(c, h.Value())
	replyFields(c, h, c.Args[2:])
	return err
}

func replyFields(c *Call, h hash.Hash, fields [][]byte) {
	c.Reply.Array(len(fields))
	for _, field := range fields {
		replyField(c, h, field)
	}
}

func replyField(c *Call, h hash.Hash, field []byte) (exists bool) {
	value, exists := h.GetCell(field)
	// A long value that is asked for many times must not fill the memory.
	if exists && !c.Reply.Full() {
		replyCell(c.Reply, value)
	} else {
		c.Reply.Null()
	}
	return exists
}

func hexists(c *Call) error {
	h, err := getHash(c, c.Args[1])
	_, exists := h.GetCell(c.Args[2])
	c.Reply.Flag(exists)
	return err
}

func hstrlen(c *Call) error {
	h, err := getHash(c, c.Args[1])
	value, _ := h.Get(c.Args[2])
	c.Reply.Int(len(value))
	return err
}

func hlen(c *Call) error {
	h, err := getHash(c, c.Args[1])
	c.Reply.Int(h.Len())
	return err
}

func hgetall(c *Call) error {
	h, err := getHash(c, c.Args[1])
	c.Reply.Map(h.Len())
	h.Each(func(field, value page.Cell, _ int64) bool {
		replyCell(c.Reply, field)
		replyCell(c.Reply, value)
		return true
	})
	return err
}

func hkeys(c *Call) error {
	h, err := getHash(c, c.Args[1])
	c.Reply.Array(h.Len())
	h.Each(func(field, _ page.Cell, _ int64) bool { replyCell(c.Reply, field); return true })
	return err
}

func hvals(c *Call) error {
	h, err := getHash(c, c.Args[1])
	c.Reply.Array(h.Len())
	h.Each(func(_, value page.Cell, _ int64) bool { replyCell(c.Reply, value); return true })
	return err
}

func hrandfield(c *Call) error {
	if len(c.Args) > 2 {
		return hrandfieldWithCount(c)
	}
	h, err := getHash(c, c.Args[1])
	if h.Len() == 0 {
		c.Reply.Null()
		return err
	}
	field, _ := h.Random()
	replyCell(c.Reply, field)
	return nil
}

func hrandfieldWithCount(c *Call) error {
	count, withValues, err := parseSample(c.Args[2:], "WITHVALUES")
	if err != nil {
		return err
	}
	h, err := getHash(c, c.Args[1])
	if err != nil {
		return err
	}
	fields := population[page.Cell]{size: h.Len(), drafts: hash.NewDraft, random: h.Random, all: func(yield func(field, value page.Cell) bool) {
		h.Each(func(field, value page.Cell, _ int64) bool { return yield(field, value) })
	}}
	if withValues {
		fields.write = replyCell
	}
	return fields.reply(c, count)
}

func hscan(c *Call) error {
	return scanCollection(c, getHash, func(h hash.Hash, s *collectionScan) uint64 {
		return h.Scan(s.cursor, func(field, value []byte) {
			if s.add(field) && !s.namesOnly {
				s.addAttribute(value)
			}
		})
	})
}
