package command

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"

	"github.com/zeebo/xxh3"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

const comparisonSyntax = "IFEQ value | IFNE value | IFDEQ digest | IFDNE digest"

var stringCompareFamily = Family{Group: "string", Category: acl.String, Commands: []Spec{
	{Name: "delifeq", Arity: 3, Flags: write | fast, Keys: firstKey(removes), Run: delifeq,
		Syntax: "key value", Summary: "Deletes a string if it equals a value."},
	{Name: "delex", Arity: -2, Flags: write | fast, Keys: firstKey(deletes | dispatch.VariableFlags), FindKeys: delexKey, Run: delex,
		Syntax: "key [" + comparisonSyntax + "]", Summary: "Deletes a key, or a string that passes a comparison."},
	{Name: "digest", Arity: 2, Flags: readOnly | fast, Keys: firstKey(reads), Run: replyDigest,
		Syntax: "key", Summary: "Returns a string's XXH3 hash, for IFDEQ and IFDNE."},
}}

// A comparison is a condition on a string. The zero one has no keyword.
type comparison struct {
	keyword           string
	byDigest, negated bool
	operand           []byte
}

// comparisonNamed returns the zero comparison if the argument names none.
func comparisonNamed(arg []byte) comparison {
	for _, test := range [...]comparison{
		{keyword: "IFEQ"}, {keyword: "IFNE", negated: true},
		{keyword: "IFDEQ", byDigest: true}, {keyword: "IFDNE", byDigest: true, negated: true},
	} {
		if parse.Is(arg, test.keyword) {
			return test
		}
	}
	return comparison{}
}

func isComparison(arg []byte) bool { return comparisonNamed(arg).keyword != "" }

// choose takes the next option if it is a comparison with its operand, and no other kind came before.
func (test *comparison) choose(o *parse.Options) bool {
	next := comparisonNamed((*o)[0])
	if next.keyword == "" || test.keyword != "" && test.keyword != next.keyword || !o.With(next.keyword, 1) {
		return false
	}
	*test, test.operand = next, o.Next()
	return true
}

// holds compares with a string, or with nil, which equals nothing.
func (test comparison) holds(v *keyspace.Value) (bool, error) {
	switch {
	case test.keyword == "":
		return true, nil
	case v == nil:
		return test.negated, nil
	case v.Kind() != keyspace.String:
		return false, dispatch.ErrWrongType
	case !test.byDigest:
		return stringEquals(v, test.operand) != test.negated, nil
	case len(test.operand) != digestLength:
		return false, resp.Error("ERR must be exactly 16 hexadecimal characters")
	}
	digest := digestOf(v)
	return bytes.EqualFold(digest[:], test.operand) != test.negated, nil
}

func stringEquals(v *keyspace.Value, text []byte) bool {
	if v == nil || str.Len(v) != len(text) {
		return false
	}
	for run := range str.Runs(v, 0, len(text)) {
		if !bytes.HasPrefix(text, run) {
			return false
		}
		text = text[len(run):]
	}
	return true
}

const digestLength = 16

func digestOf(v *keyspace.Value) (digits [digestLength]byte) {
	var sum [digestLength / 2]byte
	if text, short := str.Short(v); short {
		binary.BigEndian.PutUint64(sum[:], xxh3.Hash(text))
	} else {
		hasher := xxh3.New()
		for run := range str.Runs(v, 0, str.Len(v)) {
			_, _ = hasher.Write(run) // It never fails.
		}
		binary.BigEndian.PutUint64(sum[:], hasher.Sum64())
	}
	hex.Encode(digits[:], sum[:])
	return digits
}

func replyDigest(c *Call) error {
	v, err := c.Get(c.Args[1], keyspace.String)
	if v == nil {
		c.Reply.Null()
		return err
	}
	digest := digestOf(v)
	c.Reply.Bulk(c.Keep(digest[:]))
	return nil
}

func delifeq(c *Call) error {
	return deleteIf(c, c.Find(c.Args[1]), comparison{keyword: "IFEQ", operand: c.Args[2]})
}

func delexKey(args [][]byte, found []dispatch.KeyArg) []dispatch.KeyArg {
	if len(args) > 2 && isComparison(args[2]) {
		return append(found, dispatch.KeyArg{Index: 1, Flags: deletes})
	}
	return append(found, dispatch.KeyArg{Index: 1, Flags: removes})
}

func delex(c *Call) error {
	if len(c.Args) != 2 && len(c.Args) != 4 {
		return c.Spec.WrongArity()
	}
	var test comparison
	v := c.Find(c.Args[1])
	if v != nil && len(c.Args) == 4 {
		if v.Kind() != keyspace.String {
			return resp.Error("ERR Key should be of string type if conditions are specified")
		}
		if test = comparisonNamed(c.Args[2]); test.keyword == "" {
			return resp.Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
		}
		test.operand = c.Args[3]
	}
	return deleteIf(c, v, test)
}

// deleteIf deletes the first key, whose value may be nil, and logs that without the condition.
func deleteIf(c *Call, v *keyspace.Value, test comparison) error {
	holds, err := test.holds(v)
	deleted := holds && v != nil
	if c.Reply.Flag(deleted); deleted {
		c.Delete(c.Args[1], v)
		c.Effect("DEL", c.Args[1])
	}
	return err
}
