package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

var stringSetFamily = Family{Group: "string", Category: acl.String, Commands: []Spec{
	{Name: "set", Arity: -3, Flags: write | denyOOM | dispatch.Brief, Keys: firstKey(readsAndUpdates | dispatch.VariableFlags), FindKeys: setKey, Run: setString,
		Syntax:  "key value [NX | XX | " + comparisonSyntax + "] [GET] [" + deadlineSyntax + " | KEEPTTL]",
		Summary: "Sets a key to a string, whatever it held."},
	{Name: "setnx", Arity: 3, Flags: write | denyOOM | fast, Keys: firstKey(creates), Run: setnx,
		Syntax: "key value", Summary: "Sets a key that does not exist."},
	{Name: "setex", Arity: 4, Flags: write | denyOOM, Keys: firstKey(overwrites), Run: setWithLifetime(inSeconds),
		Syntax: "key seconds value", Summary: "Sets a key and its time to live in seconds."},
	{Name: "psetex", Arity: 4, Flags: write | denyOOM, Keys: firstKey(overwrites), Run: setWithLifetime(inMilliseconds),
		Syntax: "key milliseconds value", Summary: "Sets a key and its time to live in milliseconds."},
	{Name: "getset", Arity: 3, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Run: getset,
		Syntax: "key value", Summary: "Sets a string and returns the old one."},
	{Name: "getex", Arity: -2, Flags: write | fast, Keys: firstKey(readsAndUpdates), Run: getex,
		Syntax:  "key [" + deadlineSyntax + " | PERSIST]",
		Summary: "Returns a string and changes its deadline."},
	{Name: "mset", Arity: -3, Flags: write | denyOOM, Keys: keysOfPairs(overwrites), Run: mset, Tips: dispatch.SplitByShard,
		Syntax: "key value [key value ...]", Summary: "Sets several keys at once."},
	{Name: "msetnx", Arity: -3, Flags: write | denyOOM, Keys: keysOfPairs(creates), Run: msetnx,
		Syntax: "key value [key value ...]", Summary: "Sets several keys if none exists."},
	{Name: "msetex", Arity: -4, Flags: write | denyOOM, Run: msetex, Tips: dispatch.SplitByShard,
		Keys:    keys(dispatch.KeySpec{Flags: overwrites, Index: 1, Counted: true, Step: 2}),
		Syntax:  "numkeys key value [key value ...] [NX | XX] [" + deadlineSyntax + " | KEEPTTL]",
		Summary: "Sets several keys with one deadline."},
}}

func keysOfPairs(flags dispatch.KeyFlags) []dispatch.KeySpec {
	return keys(dispatch.KeySpec{Flags: flags, Index: 1, Last: -1, Step: 2})
}

func setKey(args [][]byte, found []dispatch.KeyArg) []dispatch.KeyArg {
	flags := overwrites
	for _, arg := range args[3:] {
		switch {
		case parse.Is(arg, "GET"):
			return append(found, dispatch.KeyArg{Index: 1, Flags: readsAndUpdates})
		case isComparison(arg):
			flags = updates
		}
	}
	return append(found, dispatch.KeyArg{Index: 1, Flags: flags})
}

// keepDeadline in place of a deadline leaves a key's own.
const keepDeadline = -1

// storeString makes a key a string, and returns that. v is its value of any type, or nil.
func storeString(c *Call, key []byte, v *keyspace.Value, text []byte, deadline int64) *keyspace.Value {
	switch {
	case v == nil && len(text) <= str.PieceBytes:
		v = c.Create(key, keyspace.String, len(text), max(deadline, 0))
		copy(v.Payload(), text)
		return v
	case v == nil:
		v = c.Create(key, keyspace.String, 0, 0)
	}
	str.Set(v, text)
	if deadline != keepDeadline {
		v.SetDeadline(deadline)
	}
	return v
}

// replaceString is storeString for a command that takes no account of the old value.
func replaceString(c *Call, key []byte, v *keyspace.Value, text []byte, deadline int64) {
	if v != nil {
		c.Overwritten(key, v.Kind(), keyspace.String)
	}
	spare := c.Spare(text)
	if v = storeString(c, key, v, text[:len(text)-len(spare)], deadline); len(spare) > 0 {
		appendAndVacate(v, spare)
	}
}

// appendAndVacate keeps a huge value from being in memory twice.
func appendAndVacate(v *keyspace.Value, spare []byte) {
	for piece := range pace.Pieces(spare) {
		str.WriteAt(v, piece, str.Len(v))
		resp.Vacate(piece)
	}
}

// setOptions holds what SET, MSETEX and GETEX accept.
type setOptions struct {
	ifAbsent, ifPresent bool
	test                comparison
	get, persist        bool
	// deadline may be keepDeadline, or zero for none.
	deadline int64
}

// parseSetOptions reads the options that the running command takes. One may be
// repeated, but not joined by another of its group.
func parseSetOptions(c *Call, args [][]byte) (o setOptions, err error) {
	var condition, lifetime string
	var unit timeUnit
	var time []byte
	isSet, isGetex := c.Spec.Name == "set", c.Spec.Name == "getex"
	for rest := parse.Options(args); rest.More(); {
		// Valkey takes no condition after IFEQ. Redis does, and sends it on to its replicas.
		takesConditions := !isGetex && (o.test.keyword != "IFEQ" || c.Replayed())
		switch {
		case takesConditions && rest.Choose(&condition, "NX", "XX"):
		case takesConditions && isSet && condition == "" && o.test.choose(&rest):
		case isSet && rest.Flag("GET"):
			o.get = true
		case !isGetex && rest.Choose(&lifetime, "KEEPTTL"):
			o.deadline = keepDeadline
		case isGetex && rest.Choose(&lifetime, "PERSIST"):
			o.persist = true
		case chooseUnit(&rest, &lifetime, &unit):
			time = rest.Next()
		default:
			return o, parse.ErrSyntax
		}
	}
	o.ifAbsent, o.ifPresent = condition == "NX", condition == "XX"
	if unit.keyword != "" {
		o.deadline, err = unit.positiveDeadline(c, time)
	}
	return o, err
}

func (o *setOptions) allows(v *keyspace.Value) bool {
	return !(o.ifAbsent && v != nil || o.ifPresent && v == nil)
}

func setString(c *Call) error {
	key, text := c.Args[1], c.Args[2]
	if len(c.Args) == 3 {
		replaceString(c, key, c.Find(key), text, 0)
		c.Changed(key, config.EventString, "set")
		c.Reply.OK()
		return nil
	}
	o, err := parseSetOptions(c, c.Args[3:])
	if err != nil {
		return err
	}
	v := c.Find(key)
	if o.get && v != nil && v.Kind() != keyspace.String {
		return dispatch.ErrWrongType
	}
	holds, err := o.test.holds(v)
	allowed := o.allows(v)
	if err != nil && allowed {
		return err
	}
	allowed = allowed && holds
	switch {
	case o.get:
		replyString(c, v)
	case allowed:
		c.Reply.OK()
	default:
		c.Reply.Null()
	}
	if allowed {
		setWithDeadline(c, key, v, text, o.deadline)
	}
	return nil
}

// setWithDeadline sets a key, and logs that without conditions or relative times.
func setWithDeadline(c *Call, key []byte, v *keyspace.Value, text []byte, deadline int64) {
	if deadline > 0 && c.Passed(deadline) {
		if v != nil {
			expireNow(c, key, v)
		}
		return
	}
	replaceString(c, key, v, text, deadline)
	c.Changed(key, config.EventString, "set")
	logString(c, key, text, deadline)
}

// logString logs a stored string as a plain SET, and announces its deadline if it got one.
func logString(c *Call, key, text []byte, deadline int64) {
	switch deadline {
	case 0:
		c.Effect("SET", key, text)
	case keepDeadline:
		c.Effect("SET", key, text, []byte("KEEPTTL"))
	default:
		c.Notify(key, config.EventGeneric, "expire")
		c.Effect("SET", key, text, []byte("PXAT"), c.IntArg(deadline))
	}
}

func setnx(c *Call) error {
	absent := c.Find(c.Args[1]) == nil
	if c.Reply.Flag(absent); absent {
		setWithDeadline(c, c.Args[1], nil, c.Args[2], 0)
	}
	return nil
}

func setWithLifetime(unit timeUnit) func(*Call) error {
	return func(c *Call) error {
		deadline, err := unit.positiveDeadline(c, c.Args[2])
		if err != nil {
			return err
		}
		setWithDeadline(c, c.Args[1], c.Find(c.Args[1]), c.Args[3], deadline)
		c.Reply.OK()
		return nil
	}
}

func getset(c *Call) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	replyString(c, v)
	setWithDeadline(c, c.Args[1], v, c.Args[2], 0)
	return nil
}

func getex(c *Call) error {
	key := c.Args[1]
	o, err := parseSetOptions(c, c.Args[2:])
	if err != nil {
		return err
	}
	v, err := c.Get(key, keyspace.String)
	if replyString(c, v); v == nil {
		return err
	}
	switch {
	case o.deadline > 0:
		changeDeadline(c, key, v, o.deadline)
	case o.persist && v.Deadline() != 0:
		removeDeadline(c, key, v)
	}
	return nil
}

func mset(c *Call) error {
	if len(c.Args)%2 == 0 {
		return c.Spec.WrongArity()
	}
	storePairs(c, c.Args[1:])
	c.Reply.OK()
	return nil
}

func storePairs(c *Call, pairs [][]byte) {
	for i := 0; i < len(pairs); i += 2 {
		replaceString(c, pairs[i], c.Find(pairs[i]), pairs[i+1], 0)
		c.Changed(pairs[i], config.EventString, "set")
		c.Forget()
	}
}

// allowsAll reports whether the options' condition holds for the keys of all pairs.
func (o *setOptions) allowsAll(c *Call, pairs [][]byte) bool {
	for i := 0; i < len(pairs); i += 2 {
		if !o.allows(c.Find(pairs[i])) {
			return false
		}
		c.Forget()
	}
	return true
}

func msetnx(c *Call) error {
	if len(c.Args)%2 == 0 {
		return c.Spec.WrongArity()
	}
	o := setOptions{ifAbsent: true}
	allowed := o.allowsAll(c, c.Args[1:])
	if c.Reply.Flag(allowed); allowed {
		storePairs(c, c.Args[1:])
	}
	return nil
}

func msetex(c *Call) error {
	count, err := parse.IntIn(c.Args[1], 1, math.MaxInt32, resp.Error("ERR invalid numkeys value or out of range"))
	if err != nil {
		return err
	}
	if 2*int(count) > len(c.Args)-2 {
		return parse.ErrSyntax
	}
	pairs := c.Args[2 : 2+2*count]
	o, err := parseSetOptions(c, c.Args[2+2*count:])
	if err != nil {
		return err
	}
	allowed := o.allowsAll(c, pairs)
	for i := 0; allowed && i < len(pairs); i += 2 {
		setWithDeadline(c, pairs[i], c.Find(pairs[i]), pairs[i+1], o.deadline)
		c.Forget()
	}
	c.Reply.Flag(allowed)
	return nil
}
