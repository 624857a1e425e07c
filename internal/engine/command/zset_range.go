package command

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

var zsetRangeFamily = Family{Group: zsetGroup, Category: acl.SortedSet, Commands: []Spec{
	{Name: "zrange", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: rangeQuery{open: true}.reply,
		Syntax: "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]", Summary: "Returns a range of members."},
	{Name: "zrangestore", Arity: -5, Flags: write | denyOOM, Keys: keys(keyAt(1, overwrites), keyAt(2, reads)), Weigh: weighRangeStore, Run: zrangestore,
		Syntax: "destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]", Summary: "Stores a range of members."},
	{Name: "zrevrange", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: rangeQuery{reverse: true}.reply,
		Syntax: "key start stop [WITHSCORES]", Summary: "Returns a range of ranks, highest first."},
	{Name: "zrangebyscore", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: rangeQuery{by: byScore}.reply,
		Syntax: "key min max [WITHSCORES] [LIMIT offset count]", Summary: "Returns a range of scores."},
	{Name: "zrevrangebyscore", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: rangeQuery{by: byScore, reverse: true}.reply,
		Syntax: "key max min [WITHSCORES] [LIMIT offset count]", Summary: "Returns a range of scores, highest first."},
	{Name: "zrangebylex", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: rangeQuery{by: byLex}.reply,
		Syntax: "key min max [LIMIT offset count]", Summary: "Returns a range of names, among equal scores."},
	{Name: "zrevrangebylex", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: rangeQuery{by: byLex, reverse: true}.reply,
		Syntax: "key max min [LIMIT offset count]", Summary: "Returns a range of names, among equal scores, highest first."},
	{Name: "zcount", Arity: 4, Flags: readOnly | fast, Keys: firstKey(reads), Run: byScore.count,
		Syntax: "key min max", Summary: "Counts the members in a range of scores."},
	{Name: "zlexcount", Arity: 4, Flags: readOnly | fast, Keys: firstKey(reads), Run: byLex.count,
		Syntax: "key min max", Summary: "Counts the members in a range of names."},
	{Name: "zremrangebyrank", Arity: 4, Flags: write, Keys: firstKey(deletes), Run: byRank.remove,
		Syntax: "key start stop", Summary: "Removes a range of ranks."},
	{Name: "zremrangebyscore", Arity: 4, Flags: write, Keys: firstKey(deletes), Run: byScore.remove,
		Syntax: "key min max", Summary: "Removes a range of scores."},
	{Name: "zremrangebylex", Arity: 4, Flags: write, Keys: firstKey(deletes), Run: byLex.remove,
		Syntax: "key min max", Summary: "Removes a range of names."},
}}

// A rangeKind is what the ends of a range are.
type rangeKind int

const (
	byRank rangeKind = iota
	byScore
	byLex
)

// find looks up a sorted set, and returns the ranks of a range in it, from start up to end.
func (kind rangeKind) find(c *Call, name, low, high []byte) (s zset.Set, start, end int, err error) {
	var indexes indexRange
	var lowScore, highScore float64
	switch kind {
	case byRank:
		indexes, err = parseIndexRange(low, high)
	case byScore:
		var lowOK, highOK bool
		lowScore, lowOK = parseScoreBound(c, low)
		if highScore, highOK = parseScoreBound(c, high); !lowOK || !highOK {
			err = resp.Error("ERR min or max is not a float")
		}
	case byLex:
		if !isLexBound(low) || !isLexBound(high) {
			err = resp.Error("ERR min or max not valid string range item")
		}
	}
	if err != nil {
		return s, 0, 0, err
	}
	s, err = getSortedSet(c, name)
	switch kind {
	case byRank:
		start, end = indexes.within(s.Len())
	case byScore:
		start, end = s.CountBelowScore(lowScore, isExclusive(low)), s.CountBelowScore(highScore, !isExclusive(high))
	case byLex:
		start, end = countBelowLexBound(s, low, isExclusive(low)), countBelowLexBound(s, high, !isExclusive(high))
	}
	return s, start, max(start, end), err
}

func isExclusive(bound []byte) bool { return len(bound) > 0 && bound[0] == '(' }

func parseScoreBound(c *Call, bound []byte) (float64, bool) {
	if isExclusive(bound) {
		bound = bound[1:]
	}
	return floatsOf(c).parseBound(bound)
}

func isLexBound(bound []byte) bool {
	return string(bound) == "-" || string(bound) == "+" || isExclusive(bound) || len(bound) > 0 && bound[0] == '['
}

func countBelowLexBound(s zset.Set, bound []byte, orEqual bool) int {
	switch bound[0] {
	case '-':
		return 0
	case '+':
		return s.Len()
	}
	return s.CountBelowMember(bound[1:], orEqual)
}

func (kind rangeKind) count(c *Call) error {
	_, start, end, err := kind.find(c, c.Args[1], c.Args[2], c.Args[3])
	c.Reply.Int(end - start)
	return err
}

func (kind rangeKind) remove(c *Call) error {
	s, start, end, err := kind.find(c, c.Args[1], c.Args[2], c.Args[3])
	if start < end {
		removeRanks(c, c.Args[1], s, start, end, c.Spec.Name)
	}
	if kind == byLex && start < end {
		// Among unequal scores the range depends on the layout, which a replica does not share.
		c.Effect("ZREMRANGEBYRANK", c.Args[1], c.IntArg(int64(start)), c.IntArg(int64(end-1)))
	}
	c.Reply.Int(end - start)
	return err
}

// A rangeQuery is ZRANGE or one of its older forms.
type rangeQuery struct {
	by      rangeKind
	reverse bool
	// open lets options choose by and reverse.
	open, stores, withScores bool
	// offset and limit pick from the range. A negative limit is none.
	offset, limit int64
}

func (q *rangeQuery) parse(o parse.Options) (err error) {
	for q.limit = -1; o.More() && err == nil; {
		switch {
		case !q.stores && o.Flag("WITHSCORES"):
			q.withScores = true
		case o.With("LIMIT", 2):
			if q.offset, err = parse.Int(o.Next()); err == nil {
				q.limit, err = parse.Int(o.Next())
			}
		case q.open && !q.reverse && o.Flag("REV"):
			q.reverse = true
		case q.open && q.by == byRank && o.Flag("BYSCORE"):
			q.by = byScore
		case q.open && q.by == byRank && o.Flag("BYLEX"):
			q.by = byLex
		default:
			err = parse.ErrSyntax
		}
	}
	switch {
	case err != nil:
		return err
	case q.by == byRank && q.limit != -1:
		return resp.Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byLex && q.withScores:
		return resp.Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return nil
}

// find reads "key from to options…", and returns the ranks that they select.
func (q *rangeQuery) find(c *Call, args [][]byte) (s zset.Set, start, end int, err error) {
	if err = q.parse(args[3:]); err != nil {
		return s, 0, 0, err
	}
	low, high := args[1], args[2]
	if q.reverse && q.by != byRank {
		low, high = high, low
	}
	s, start, end, err = q.by.find(c, args[0], low, high)
	switch {
	case q.by == byRank && q.reverse:
		return s, s.Len() - end, s.Len() - start, err
	case q.by == byRank:
		return s, start, end, err
	case q.offset < 0 || q.offset >= int64(end-start):
		return s, 0, 0, err
	}
	skipped := int(q.offset)
	count := end - start - skipped
	if q.limit >= 0 {
		count = min(count, int(q.limit))
	}
	if q.reverse {
		return s, end - skipped - count, end - skipped, nil
	}
	return s, start + skipped, start + skipped + count, nil
}

func (q rangeQuery) reply(c *Call) error {
	s, start, end, err := q.find(c, c.Args[1:])
	replyRanks(c, s, start, end, q.reverse, q.withScores)
	return err
}

func replyRanks(c *Call, s zset.Set, start, end int, reverse, withScores bool) {
	beginScored(c.Reply, end-start, withScores)
	for member, score := range s.Cells(start, end, reverse) {
		replyScored(c.Reply, member, score, withScores)
	}
}

func beginScored(reply *resp.Writer, count int, withScores bool) {
	if withScores {
		reply.Pairs(count)
	} else {
		reply.Array(count)
	}
}

func replyScored(reply *resp.Writer, member page.Cell, score float64, withScore bool) {
	if !withScore {
		replyCell(reply, member)
		return
	}
	reply.Pair()
	replyCell(reply, member)
	reply.Double(score)
}

func zrangestore(c *Call) error {
	q := rangeQuery{open: true, stores: true}
	s, start, end, err := q.find(c, c.Args[2:])
	if err != nil {
		return err
	}
	members, result := zset.NewDraft(end-start), zset.Of(c.NewValue(keyspace.SortedSet))
	defer members.Release()
	for member, score := range s.Cells(start, end, false) {
		members.Append(member, score)
	}
	result.Fill(members, thresholds(c))
	storeResult(c, c.Args[1], result, config.EventSortedSet, "zrangestore")
	if !logIfApart(c, c.Args[1]) && q.by == byLex {
		// As in ZREMRANGEBYLEX, only the ranks are sure to mean the same on a replica.
		if start == end {
			start, end = 1, 1 // an empty range that does not end at -1
		}
		c.Effect("ZRANGESTORE", c.Args[1], c.Args[2], c.IntArg(int64(start)), c.IntArg(int64(end-1)))
	}
	return nil
}
