package command

import (
	"cmp"
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/list"
)

var listFamily = Family{Group: "list", Category: acl.List, Commands: []Spec{
	{Name: "llen", Arity: 2, Flags: readOnly | fast, Keys: firstKey(inspects), Run: llen,
		Syntax: "key", Summary: "Returns the number of elements."},
	{Name: "lindex", Arity: 3, Flags: readOnly, Keys: firstKey(reads), Run: lindex,
		Syntax: "key index", Summary: "Returns the element at an index."},
	{Name: "lrange", Arity: 4, Flags: readOnly, Keys: firstKey(reads), Run: lrange,
		Syntax: "key start stop", Summary: "Returns a range of elements."},
	{Name: "lpos", Arity: -3, Flags: readOnly, Keys: firstKey(reads), Run: lpos,
		Syntax: "key element [RANK rank] [COUNT count] [MAXLEN length]", Summary: "Returns where an element occurs."},
	{Name: "lset", Arity: 4, Flags: write | denyOOM, Keys: firstKey(updates), Run: lset,
		Syntax: "key index element", Summary: "Replaces the element at an index."},
	{Name: "linsert", Arity: 5, Flags: write | denyOOM, Keys: firstKey(inserts), Run: linsert,
		Syntax: "key BEFORE|AFTER pivot element", Summary: "Inserts an element next to another."},
	{Name: "lrem", Arity: 4, Flags: write, Keys: firstKey(deletes), Run: lrem,
		Syntax: "key count element", Summary: "Removes occurrences of an element."},
	{Name: "ltrim", Arity: 4, Flags: write, Keys: firstKey(deletes), Run: ltrim,
		Syntax: "key start stop", Summary: "Keeps only a range of elements."},
}}

func getList(c *Call, name []byte) (list.List, error) {
	v, err := c.Get(name, keyspace.List)
	return list.Of(v), err
}

func llen(c *Call) error {
	l, err := getList(c, c.Args[1])
	c.Reply.Int(l.Len())
	return err
}

// parseListIndex returns an index from the head, or -1 for one outside the list.
func parseListIndex(arg []byte, l list.List) (int, error) {
	index, err := parse.Int(arg)
	if index < 0 {
		index += int64(l.Len())
	}
	if err != nil || index < 0 || index >= int64(l.Len()) {
		return -1, err
	}
	return int(index), nil
}

func lindex(c *Call) error {
	l, err := getList(c, c.Args[1])
	index := -1
	if l.Len() > 0 {
		index, err = parseListIndex(c.Args[2], l)
	}
	if index < 0 {
		c.Reply.Null()
		return err
	}
	c.Reply.Bulk(l.At(index))
	return nil
}

func lrange(c *Call) error {
	indexes, err := parseIndexRange(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	l, err := getList(c, c.Args[1])
	start, end := indexes.within(l.Len())
	c.Reply.Array(end - start)
	l.Cells(start, end, false)(cellWriter(c.Reply))
	return err
}

// A positionQuery is the options of LPOS. count is -1 if it was not given.
type positionQuery struct {
	rank          int
	count, maxLen int64
}

func parsePositionQuery(o parse.Options) (q positionQuery, err error) {
	for q = (positionQuery{rank: 1, count: -1}); o.More() && err == nil; {
		switch {
		case o.With("RANK", 1):
			if q.rank, err = parseSigned(o.Next()); err == nil && q.rank == 0 {
				err = resp.Error("ERR RANK can't be zero: use 1 to start from the first match, " +
					"2 from the second ... or use negative to start from the end of the list")
			}
		case o.With("COUNT", 1):
			q.count, err = parse.IntIn(o.Next(), 0, math.MaxInt64, resp.Error("ERR COUNT can't be negative"))
		case o.With("MAXLEN", 1):
			q.maxLen, err = parse.IntIn(o.Next(), 0, math.MaxInt64, resp.Error("ERR MAXLEN can't be negative"))
		default:
			err = parse.ErrSyntax
		}
	}
	return q, err
}

func lpos(c *Call) error {
	q, err := parsePositionQuery(c.Args[3:])
	if err != nil {
		return err
	}
	l, err := getList(c, c.Args[1])
	start, skip, matches := c.Reply.Mark(), max(q.rank, -q.rank)-1, 0
	l.Find(c.Args[2], cmp.Or(int(q.maxLen), l.Len()), q.rank < 0, func(index int) bool {
		if skip--; skip >= 0 {
			return true
		}
		c.Reply.Int(index)
		matches++
		return q.count == 0 || int64(matches) < q.count
	})
	if q.count >= 0 {
		c.Reply.StartAt(start, (*resp.Writer).Array, matches)
	} else if matches == 0 {
		c.Reply.Null()
	}
	return err
}

func lset(c *Call) error {
	l, err := getList(c, c.Args[1])
	if l.Len() == 0 {
		return cmp.Or(err, error(errNoSuchKey))
	}
	index, err := parseListIndex(c.Args[2], l)
	if index < 0 {
		return cmp.Or(err, error(resp.Error("ERR index out of range")))
	}
	l.Set(index, c.Args[3], thresholds(c))
	c.Changed(c.Args[1], config.EventList, "lset")
	c.Reply.OK()
	return nil
}

func linsert(c *Call) error {
	after := parse.Is(c.Args[2], "AFTER")
	if !after && !parse.Is(c.Args[2], "BEFORE") {
		return parse.ErrSyntax
	}
	l, err := getList(c, c.Args[1])
	if l.Len() == 0 {
		c.Reply.Int(0)
		return err
	}
	at := -1
	l.Find(c.Args[3], l.Len(), false, func(index int) bool { at = index; return false })
	if at < 0 {
		c.Reply.Int(-1)
		return nil
	}
	if after {
		at++
	}
	l.Insert(at, c.Args[4], thresholds(c))
	c.Changed(c.Args[1], config.EventList, "linsert")
	c.Reply.Int(l.Len())
	return nil
}

func lrem(c *Call) error {
	count, err := parseSigned(c.Args[2])
	if err != nil {
		return err
	}
	l, err := getList(c, c.Args[1])
	if l.Len() == 0 {
		c.Reply.Int(0)
		return err
	}
	from, limit := 0, cmp.Or(max(count, -count), l.Len())
	if count < 0 {
		from = l.Len()
		l.Find(c.Args[3], l.Len(), true, func(index int) bool { from, count = index, count+1; return count < 0 })
	}
	removed := l.RemoveEqual(c.Args[3], from, limit, thresholds(c))
	if removed > 0 {
		shrank(c, c.Args[1], l, config.EventList, "lrem")
	}
	c.Reply.Int(removed)
	return nil
}

func ltrim(c *Call) error {
	indexes, err := parseIndexRange(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	l, err := getList(c, c.Args[1])
	if l.Len() > 0 {
		start, end := indexes.within(l.Len())
		l.RemoveRange(end, l.Len(), thresholds(c))
		l.RemoveRange(0, start, thresholds(c))
		shrank(c, c.Args[1], l, config.EventList, "ltrim")
	}
	c.Reply.OK()
	return err
}
