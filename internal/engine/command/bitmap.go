package command

import (
	"bytes"
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/bitmap"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

var bitmapFamily = Family{Group: "bitmap", Category: acl.Bitmap, Commands: []Spec{
	{Name: "setbit", Arity: 4, Flags: write | denyOOM, Keys: firstKey(readsAndUpdates), Run: setbit,
		Syntax: "key offset 0|1", Summary: "Sets or clears a bit, and returns its old value."},
	{Name: "getbit", Arity: 3, Flags: readOnly | fast, Keys: firstKey(reads), Run: getbit,
		Syntax: "key offset", Summary: "Returns a bit."},
	{Name: "bitcount", Arity: -2, Flags: readOnly, Keys: firstKey(reads), Run: bitcount,
		Syntax: "key [start [end [BYTE|BIT]]]", Summary: "Counts the set bits."},
	{Name: "bitpos", Arity: -3, Flags: readOnly, Keys: firstKey(reads), Run: bitpos,
		Syntax: "key 0|1 [start [end [BYTE|BIT]]]", Summary: "Finds the first bit that is set, or clear."},
	{Name: "bitop", Arity: -4, Flags: write | denyOOM, Keys: keys(keyAt(2, overwrites), keysFrom(3, reads)), Weigh: weighBitop, Run: bitop,
		Syntax: "AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE destination key [key ...]", Summary: "Combines strings bit by bit."},
}}

// parseBitOffset reads an offset that counts in steps of so many bits.
func parseBitOffset(c *Call, arg []byte, step int) (int, error) {
	const errOffset = resp.Error("ERR bit offset is not an integer or out of range")
	const farthest = math.MaxInt64 / 128
	n, err := parse.IntIn(arg, 0, farthest, errOffset)
	if n *= int64(step); checkStringEnd(c, n/8, 1) != nil {
		err = errOffset
	}
	return int(n), err
}

// openBits returns the first key's string, made at least so long, and whether that changed it.
func openBits(c *Call, length int) (v *keyspace.Value, grown bool, err error) {
	if v, err = c.Open(c.Args[1], keyspace.String); err == nil {
		grown = str.Len(v) < length
		str.Grow(v, length)
	}
	return v, grown, err
}

func setbit(c *Call) error {
	offset, err := parseBitOffset(c, c.Args[2], 1)
	if err != nil {
		return err
	}
	value, err := parse.IntIn(c.Args[3], 0, 1, resp.Error("ERR bit is not an integer or out of range"))
	if err != nil {
		return err
	}
	bit := bitmap.Field{Offset: offset, Width: 1}
	v, grown, err := openBits(c, bit.End())
	old := bit.Get(v)
	if c.Reply.Int64(old); err == nil && (grown || old != value) {
		bit.Set(v, value)
		c.Changed(c.Args[1], config.EventString, "setbit")
	}
	return err
}

func getbit(c *Call) error {
	offset, err := parseBitOffset(c, c.Args[2], 1)
	if err != nil {
		return err
	}
	v, err := c.Get(c.Args[1], keyspace.String)
	c.Reply.Int64(bitmap.Field{Offset: offset, Width: 1}.Get(v))
	return err
}

// A bitRange is "[start [end [BYTE|BIT]]]".
type bitRange struct {
	indexRange
	unitBits int64
}

func parseBitRange(args [][]byte) (r bitRange, err error) {
	r = bitRange{indexRange{0, -1}, 8}
	if len(args) > 3 {
		return r, parse.ErrSyntax
	}
	if len(args) > 0 {
		r.first, err = parse.Int(args[0])
	}
	if len(args) > 2 && err == nil {
		if parse.Is(args[2], "BIT") {
			r.unitBits = 1
		} else if !parse.Is(args[2], "BYTE") {
			err = parse.ErrSyntax
		}
	}
	if len(args) > 1 && err == nil {
		r.last, err = parse.Int(args[1])
	}
	return r, err
}

// bits returns the range's first and last bit in a string, and whether it has any.
func (r bitRange) bits(v *keyspace.Value) (first, last int, ok bool) {
	units := int64(stringLength(v)) * 8 / r.unitBits
	if r.last < 0 {
		r.last = max(r.last+units, 0)
	}
	start, end := r.within(int(units))
	return start * int(r.unitBits), end*int(r.unitBits) - 1, start < end
}

func bitcount(c *Call) error {
	r, err := parseBitRange(c.Args[2:])
	if err != nil {
		return err
	}
	v, err := c.Get(c.Args[1], keyspace.String)
	count, backward := 0, r.first < 0 && r.first > r.last
	if first, last, ok := r.bits(v); ok && !backward {
		count = bitmap.Count(v, first, last)
	}
	c.Reply.Int(count)
	return err
}

func bitpos(c *Call) error {
	bit, err := parse.Int(c.Args[2])
	if err != nil {
		return err
	}
	if bit != 0 && bit != 1 {
		return resp.Error("ERR The bit argument must be 1 or 0.")
	}
	r, err := parseBitRange(c.Args[3:])
	if err != nil {
		return err
	}
	v, err := c.Get(c.Args[1], keyspace.String)
	position := -1
	if first, last, ok := r.bits(v); ok {
		// Unless the range has an end, zeros follow the string.
		if position = bitmap.Find(v, bit == 1, first, last); position < 0 && bit == 0 && len(c.Args) < 5 {
			position = last + 1
		}
	} else if v == nil && bit == 0 {
		position = 0
	}
	c.Reply.Int(position)
	return err
}

var bitOperations = [...]string{
	bitmap.And: "AND", bitmap.Or: "OR", bitmap.Xor: "XOR", bitmap.Not: "NOT",
	bitmap.OnlyFirst: "DIFF", bitmap.OnlyRest: "DIFF1", bitmap.FirstAndRest: "ANDOR", bitmap.ExactlyOne: "ONE",
}

func parseBitOperation(arg []byte, sources int) (bitmap.Operation, error) {
	index := slices.IndexFunc(bitOperations[:], func(keyword string) bool { return parse.Is(arg, keyword) })
	switch op := bitmap.Operation(index); {
	case index < 0:
		return 0, parse.ErrSyntax
	case op == bitmap.Not && sources > 1:
		return 0, resp.Error("ERR BITOP NOT must be called with a single source key.")
	case op.SetsFirstApart() && sources < 2:
		return 0, resp.Errorf("ERR BITOP %s must be called with at least two source keys.", bitOperations[op])
	default:
		return op, nil
	}
}

// A stringResult is a string as storeResult takes it.
type stringResult struct{ value *keyspace.Value }

func (r stringResult) Len() int               { return str.Len(r.value) }
func (r stringResult) Value() *keyspace.Value { return r.value }

// logsBitopResult reports whether Valkey and older replicas lack an operation, and their
// own cannot stand in for it, because the destination cannot hold the steps between.
func logsBitopResult(c *Call, op bitmap.Operation) bool {
	return c.Logging() && (op == bitmap.ExactlyOne || op.SetsFirstApart() && bytes.Equal(c.Args[2], c.Args[3]))
}

// logAsOlderOperations logs DIFF, DIFF1 and ANDOR as steps of OR, AND and XOR.
func logAsOlderOperations(c *Call, op bitmap.Operation) {
	destination, first, united := c.Args[2], c.Args[3], c.Args[4:]
	if op == bitmap.OnlyRest {
		united = c.Args[3:]
	}
	c.Effect("BITOP", slices.Concat([][]byte{[]byte("OR"), destination}, united)...)
	if op != bitmap.OnlyRest {
		c.Effect("BITOP", []byte("AND"), destination, destination, first)
	}
	if op != bitmap.FirstAndRest {
		c.Effect("BITOP", []byte("XOR"), destination, destination, first)
	}
}

// logStoredString logs a result in place of the command that computed it. A long one goes
// piece by piece and without its zeros, so that it is no larger in the log than in memory.
func logStoredString(c *Call, name []byte, result *keyspace.Value) {
	text, short := str.Short(result)
	if short && len(text) > 0 {
		c.Effect("SET", name, text)
		return
	}
	if c.Effect("DEL", name); short {
		return
	}
	length, offset := str.Len(result), 0
	// The last byte goes first, so that a replica sizes the string once.
	c.Effect("SETRANGE", name, c.IntArg(int64(length-1)), []byte{0})
	for run := range str.Runs(result, 0, length) {
		if bytes.Count(run, []byte{0}) < len(run) {
			c.Effect("SETRANGE", name, c.IntArg(int64(offset)), run)
		}
		offset += len(run)
	}
}

func bitop(c *Call) error {
	sources := make([]*keyspace.Value, len(c.Args)-3)
	op, err := parseBitOperation(c.Args[1], len(sources))
	for i := 0; i < len(sources) && err == nil; i++ {
		sources[i], err = c.Get(c.Args[3+i], keyspace.String)
	}
	if err != nil {
		return err
	}
	result := c.NewValue(keyspace.String)
	bitmap.Combine(result, op, sources)
	if logsBitopResult(c, op) || c.LogsApart(c.Args[2]) {
		logStoredString(c, c.Args[2], result)
	} else if op.SetsFirstApart() {
		logAsOlderOperations(c, op)
	}
	storeResult(c, c.Args[2], stringResult{result}, config.EventString, "set")
	return nil
}
