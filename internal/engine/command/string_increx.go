package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

var increxFamily = Family{Group: "string", Category: acl.String, Commands: []Spec{
	{Name: "increx", Arity: -2, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Run: increx,
		Syntax:  "key [BYFLOAT increment | BYINT increment] [SATURATE] [LBOUND lowest] [UBOUND highest] [" + deadlineSyntax + " | PERSIST] [ENX]",
		Summary: "Adds to a number within bounds, sets its deadline, and returns the number and what was added."},
}}

const errCrossedBounds = resp.Error("ERR LBOUND can't be greater than UBOUND")

// A boundedAddition is the arguments of INCREX.
type boundedAddition struct {
	// by and expiry hold the keyword that was chosen from their group, or "".
	by, expiry                  string
	saturates, onlyIfNoDeadline bool
	// Either the integers or the floats count.
	integers span[int64]
	floats   span[number.Long]
	// deadline may be keepDeadline, or zero for none.
	deadline int64
}

// A span is an increment, and the bounds of the sum.
type span[N any] struct{ increment, low, high N }

func (a *boundedAddition) parse(c *Call) (err error) {
	a.integers, a.deadline = span[int64]{1, math.MinInt64, math.MaxInt64}, keepDeadline
	var low, high, when []byte
	var unit timeUnit
	for o := parse.Options(c.Args[2:]); o.More() && err == nil; {
		switch {
		case a.by == "" && o.With("BYINT", 1):
			a.by, err = "BYINT", readInteger(&a.integers.increment, present(o.Next()), "Increment")
		case a.by == "" && o.With("BYFLOAT", 1):
			if a.by, err = "BYFLOAT", readLong(&a.floats.increment, present(o.Next()), "Increment"); err == nil && a.floats.increment.IsInf() {
				err = resp.Error("ERR BYFLOAT increment cannot be Infinity")
			}
		case low == nil && o.With("LBOUND", 1):
			low = present(o.Next())
		case high == nil && o.With("UBOUND", 1):
			high = present(o.Next())
		case !a.saturates && o.Flag("SATURATE"):
			a.saturates = true
		case a.expiry == "" && chooseUnit(&o, &a.expiry, &unit):
			when = o.Next()
		case a.expiry == "" && !a.onlyIfNoDeadline && o.Flag("PERSIST"):
			a.expiry, a.deadline = "PERSIST", 0
		case a.expiry != "PERSIST" && !a.onlyIfNoDeadline && o.Flag("ENX"):
			a.onlyIfNoDeadline = true
		default:
			err = parse.ErrSyntax
		}
	}
	if err == nil {
		err = a.parseBounds(low, high)
	}
	switch {
	case err != nil:
	case unit.keyword != "":
		a.deadline, err = unit.positiveDeadline(c, when)
	case a.onlyIfNoDeadline:
		err = resp.Error("ERR ENX flag requires an expiration")
	}
	return err
}

// present keeps an empty argument apart from a missing one.
func present(arg []byte) []byte {
	if arg == nil {
		return []byte{}
	}
	return arg
}

func (a *boundedAddition) parseBounds(low, high []byte) error {
	var lowErr, highErr error
	var crossed bool
	if a.by == "BYFLOAT" {
		f := &a.floats
		f.low, f.high = number.MaxLong().Neg(), number.MaxLong()
		lowErr, highErr = readLong(&f.low, low, "LBOUND"), readLong(&f.high, high, "UBOUND")
		crossed = f.low.Compare(f.high) > 0
	} else {
		n := &a.integers
		lowErr, highErr = readInteger(&n.low, low, "LBOUND"), readInteger(&n.high, high, "UBOUND")
		crossed = n.low > n.high
	}
	switch {
	case lowErr != nil:
		return lowErr
	case highErr == nil && crossed:
		return errCrossedBounds
	}
	return highErr
}

// readInteger leaves n alone if the argument is nil.
func readInteger(n *int64, arg []byte, name string) error {
	if parsed, ok := number.ParseInt(arg); ok {
		*n = parsed
	} else if arg != nil {
		return resp.Error("ERR " + name + " is not an integer or out of range")
	}
	return nil
}

// readLong leaves x alone if the argument is nil.
func readLong(x *number.Long, arg []byte, name string) error {
	if parsed, ok := number.ParseLong(arg); ok {
		*x = parsed
	} else if arg != nil {
		return resp.Error("ERR " + name + " is not a valid float")
	}
	return nil
}

// addInteger replies, and returns the text to store, or nil if the sum is out of bounds.
func (a *boundedAddition) addInteger(c *Call, text []byte) ([]byte, error) {
	old, err := parse.Int(text)
	if err != nil {
		return nil, err
	}
	n := a.integers
	sum, fits := number.AddInt(old, n.increment)
	within := fits && sum >= n.low && sum <= n.high
	switch {
	case within:
	case !a.saturates:
		sum = old
	case fits && sum > n.high || !fits && n.increment > 0:
		sum = n.high
	default:
		sum = n.low
	}
	added := sum - old
	if added < 0 != (sum < old) {
		return nil, resp.Error("ERR applied increment would overflow")
	}
	c.Reply.Array(2)
	c.Reply.Int64(sum)
	if c.Reply.Int64(added); !within && !a.saturates {
		return nil, nil
	}
	return c.IntArg(sum), nil
}

// addFloat is addInteger for BYFLOAT.
func (a *boundedAddition) addFloat(c *Call, text []byte) ([]byte, error) {
	old, ok := number.ParseLong(text)
	if !ok {
		return nil, parse.ErrNotFloat
	}
	if old.IsInf() {
		return nil, resp.Error("ERR value cannot be Infinity")
	}
	f := a.floats
	sum, finite := old.Add(f.increment)
	within := finite && sum.Compare(f.low) >= 0 && sum.Compare(f.high) <= 0
	switch {
	case within:
	case !a.saturates:
		sum = old
	case sum.Compare(f.high) > 0 || !finite && sum.Compare(old) > 0:
		sum = f.high
	default:
		sum = f.low
	}
	added, finite := sum.Add(old.Neg())
	if !finite {
		return nil, resp.Error("ERR applied increment would be Infinity")
	}
	text = sum.Append(nil)
	c.Reply.Array(2)
	c.Reply.DoubleText(text)
	if c.Reply.DoubleText(added.Append(nil)); !within && !a.saturates {
		return nil, nil
	}
	return text, nil
}

func increx(c *Call) error {
	var a boundedAddition
	if err := a.parse(c); err != nil {
		return err
	}
	key, text, event := c.Args[1], c.IntArg(0), "incrby"
	v, err := c.Get(key, keyspace.String)
	if err != nil {
		return err
	}
	if v != nil {
		text, _ = str.Short(v) // A long string is no number.
	}
	if a.by == "BYFLOAT" {
		text, err = a.addFloat(c, text)
		event = "incrbyfloat"
	} else {
		text, err = a.addInteger(c, text)
	}
	if text != nil {
		a.store(c, v, text, event)
	}
	return err
}

func (a *boundedAddition) store(c *Call, v *keyspace.Value, text []byte, event string) {
	key, hadDeadline := c.Args[1], v != nil && v.Deadline() != 0
	if a.onlyIfNoDeadline && hadDeadline {
		a.deadline = keepDeadline
	}
	if a.deadline > 0 && c.Passed(a.deadline) {
		if v != nil {
			c.Delete(key, v)
			c.Effect("DEL", key)
		}
		return
	}
	storeString(c, key, v, text, a.deadline)
	c.Changed(key, config.EventString, event)
	if logString(c, key, text, a.deadline); a.deadline == 0 && hadDeadline {
		c.Notify(key, config.EventGeneric, "persist")
	}
}
