package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

var expiryFamily = Family{Group: "generic", Category: acl.Keyspace, Commands: []Spec{
	{Name: "expire", Arity: -3, Flags: write | fast, Keys: firstKey(updates), Run: expire(inSeconds),
		Syntax: "key seconds [NX | XX | GT | LT]", Summary: "Sets a key's time to live in seconds."},
	{Name: "pexpire", Arity: -3, Flags: write | fast, Keys: firstKey(updates), Run: expire(inMilliseconds),
		Syntax: "key milliseconds [NX | XX | GT | LT]", Summary: "Sets a key's time to live in milliseconds."},
	{Name: "expireat", Arity: -3, Flags: write | fast, Keys: firstKey(updates), Run: expire(atSecond),
		Syntax: "key unix-seconds [NX | XX | GT | LT]", Summary: "Sets a key's deadline in Unix seconds."},
	{Name: "pexpireat", Arity: -3, Flags: write | fast, Keys: firstKey(updates), Run: expire(atMillisecond),
		Syntax: "key unix-milliseconds [NX | XX | GT | LT]", Summary: "Sets a key's deadline in Unix milliseconds."},
	{Name: "ttl", Arity: 2, Flags: readOnly | fast, Keys: firstKey(reads), Run: ttl(inSeconds), Tips: dispatch.Nondeterministic,
		Syntax: "key", Summary: "Returns a key's time to live in seconds."},
	{Name: "pttl", Arity: 2, Flags: readOnly | fast, Keys: firstKey(reads), Run: ttl(inMilliseconds), Tips: dispatch.Nondeterministic,
		Syntax: "key", Summary: "Returns a key's time to live in milliseconds."},
	{Name: "expiretime", Arity: 2, Flags: readOnly | fast, Keys: firstKey(reads), Run: ttl(atSecond),
		Syntax: "key", Summary: "Returns a key's deadline in Unix seconds."},
	{Name: "pexpiretime", Arity: 2, Flags: readOnly | fast, Keys: firstKey(reads), Run: ttl(atMillisecond),
		Syntax: "key", Summary: "Returns a key's deadline in Unix milliseconds."},
	{Name: "persist", Arity: 2, Flags: write | fast, Keys: firstKey(updates), Run: persist,
		Syntax: "key", Summary: "Removes a key's deadline."},
}}

// A timeUnit is one of the four ways to state a deadline.
type timeUnit struct {
	keyword      string
	milliseconds int64
	relative     bool
}

var (
	inSeconds      = timeUnit{"EX", 1000, true}
	inMilliseconds = timeUnit{"PX", 1, true}
	atSecond       = timeUnit{"EXAT", 1000, false}
	atMillisecond  = timeUnit{"PXAT", 1, false}
)

// chooseUnit is Options.Choose for the keyword of a unit, with a time after it.
func chooseUnit(o *parse.Options, chosen *string, found *timeUnit) bool {
	for _, unit := range [...]timeUnit{inSeconds, inMilliseconds, atSecond, atMillisecond} {
		if (*chosen == "" || *chosen == unit.keyword) && o.With(unit.keyword, 1) {
			*chosen, *found = unit.keyword, unit
			return true
		}
	}
	return false
}

func errExpireTime(c *Call) error {
	return resp.Errorf("ERR invalid expire time in '%s' command", c.Spec.FullName())
}

// deadline reads a time in this unit, and returns it in Unix milliseconds.
func (u timeUnit) deadline(c *Call, arg []byte) (int64, error) {
	time, err := parse.Int(arg)
	if err != nil {
		return 0, err
	}
	deadline, fits := number.AddInt(time*u.milliseconds, u.origin(c))
	if !fits || time > math.MaxInt64/u.milliseconds || time < math.MinInt64/u.milliseconds {
		return 0, errExpireTime(c)
	}
	return deadline, nil
}

// positiveDeadline is deadline for a time that must be above zero.
func (u timeUnit) positiveDeadline(c *Call, arg []byte) (int64, error) {
	deadline, err := u.deadline(c, arg)
	if err == nil && deadline <= u.origin(c) {
		return 0, errExpireTime(c)
	}
	return deadline, err
}

func (u timeUnit) origin(c *Call) int64 {
	if u.relative {
		return c.Now()
	}
	return 0
}

// A deadlineCondition holds the options NX, XX, GT and LT.
type deadlineCondition struct{ ifNone, ifAny, ifLater, ifEarlier bool }

func parseDeadlineCondition(args [][]byte) (d deadlineCondition, err error) {
	for rest := parse.Options(args); rest.More(); {
		switch {
		case rest.Flag("NX"):
			d.ifNone = true
		case rest.Flag("XX"):
			d.ifAny = true
		case rest.Flag("GT"):
			d.ifLater = true
		case rest.Flag("LT"):
			d.ifEarlier = true
		default:
			return d, resp.Errorf("ERR Unsupported option %s", rest.Next())
		}
	}
	switch {
	case d.ifNone && (d.ifAny || d.ifLater || d.ifEarlier):
		err = resp.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case d.ifLater && d.ifEarlier:
		err = resp.Error("ERR GT and LT options at the same time are not compatible")
	}
	return d, err
}

// allows reports whether a deadline may replace an old one, where zero is never.
func (d deadlineCondition) allows(old, deadline int64) bool {
	if old == 0 {
		return !d.ifAny && !d.ifLater
	}
	return !d.ifNone && !(d.ifLater && deadline <= old) && !(d.ifEarlier && deadline >= old)
}

func expire(unit timeUnit) func(*Call) error {
	return func(c *Call) error {
		condition, err := parseDeadlineCondition(c.Args[3:])
		if err != nil {
			return err
		}
		deadline, err := unit.deadline(c, c.Args[2])
		if err != nil {
			return err
		}
		v := c.Find(c.Args[1])
		allowed := v != nil && condition.allows(v.Deadline(), deadline)
		if c.Reply.Flag(allowed); allowed {
			changeDeadline(c, c.Args[1], v, deadline)
		}
		return nil
	}
}

func changeDeadline(c *Call, key []byte, v *keyspace.Value, deadline int64) {
	if c.Passed(deadline) {
		expireNow(c, key, v)
		return
	}
	v.SetDeadline(max(deadline, 1))
	c.Changed(key, config.EventGeneric, "expire")
	c.Effect("PEXPIREAT", key, c.IntArg(deadline))
}

// expireNow deletes a key that was given a deadline in the past.
func expireNow(c *Call, key []byte, v *keyspace.Value) {
	v.Remove()
	c.Counters().ExpiredKeys++
	c.Changed(key, config.EventExpired, "expired")
	c.Effect("DEL", key)
}

func removeDeadline(c *Call, key []byte, v *keyspace.Value) {
	v.SetDeadline(0)
	c.Changed(key, config.EventGeneric, "persist")
	c.Effect("PERSIST", key)
}

func ttl(unit timeUnit) func(*Call) error {
	return func(c *Call) error {
		switch v := c.Inspect(c.Args[1]); {
		case v == nil:
			c.Reply.Int(-2)
		case v.Deadline() == 0:
			c.Reply.Int(-1)
		default:
			left := uint64(max(v.Deadline()-unit.origin(c), 0))
			c.Reply.Int64(int64((left + uint64(unit.milliseconds)/2) / uint64(unit.milliseconds)))
		}
		return nil
	}
}

func persist(c *Call) error {
	v := c.Find(c.Args[1])
	expiring := v != nil && v.Deadline() != 0
	if c.Reply.Flag(expiring); expiring {
		removeDeadline(c, c.Args[1], v)
	}
	return nil
}
