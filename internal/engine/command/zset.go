package command

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

const zsetGroup = "sorted-set"

var zsetFamily = Family{Group: zsetGroup, Category: acl.SortedSet, Commands: []Spec{
	{Name: "zadd", Arity: -4, Flags: write | denyOOM | fast, Keys: firstKey(updates), Element: dispatch.LastArgument, Run: zadd,
		Syntax: "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", Summary: "Adds members, or changes their scores.",
		Differs: "A score of -0 is stored as 0 in sets of every size."},
	{Name: "zincrby", Arity: 4, Flags: write | denyOOM | fast, Keys: firstKey(readsAndUpdates), Element: dispatch.LastArgument, Run: zincrby,
		Syntax: "key increment member", Summary: "Adds to a member's score."},
	{Name: "zrem", Arity: -3, Flags: write | fast, Keys: firstKey(deletes), Element: 2, Run: zrem,
		Syntax: "key member [member ...]", Summary: "Removes members."},
	{Name: "zcard", Arity: 2, Flags: readOnly | fast, Keys: firstKey(inspects), Run: zcard,
		Syntax: "key", Summary: "Returns the number of members."},
	{Name: "zscore", Arity: 3, Flags: readOnly | fast, Keys: firstKey(reads), Element: 2, Run: zscore,
		Syntax: "key member", Summary: "Returns a member's score."},
	{Name: "zmscore", Arity: -3, Flags: readOnly | fast, Keys: firstKey(reads), Element: 2, Run: zmscore,
		Syntax: "key member [member ...]", Summary: "Returns the scores of several members."},
	{Name: "zrank", Arity: -3, Flags: readOnly | fast, Keys: firstKey(reads), Element: 2, Run: zsetLow.rank,
		Syntax: "key member [WITHSCORE]", Summary: "Returns a member's rank, counted from the lowest score."},
	{Name: "zrevrank", Arity: -3, Flags: readOnly | fast, Keys: firstKey(reads), Element: 2, Run: zsetHigh.rank,
		Syntax: "key member [WITHSCORE]", Summary: "Returns a member's rank, counted from the highest score."},
	{Name: "zrandmember", Arity: -2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: zrandmember,
		Syntax: "key [count [WITHSCORES]]", Summary: "Returns random members.", Differs: sampleDiffers},
	{Name: "zscan", Arity: -3, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: zscan,
		Syntax: "key cursor [MATCH pattern] [COUNT count] [NOSCORES]", Summary: "Walks through the members.",
		Differs: "Scores have their shortest form, as in ZSCORE, in sets of every size."},
}}

func getSortedSet(c *Call, name []byte) (zset.Set, error) {
	v, err := c.Get(name, keyspace.SortedSet)
	return zset.Of(v), err
}

// zaddOptions says which members ZADD may touch, and what it answers.
type zaddOptions struct {
	onlyNew, onlyExisting, onlyHigher, onlyLower bool
	countChanged, increment                      bool
}

// parse reads the options, and returns the scores and members after them.
func (z *zaddOptions) parse(o parse.Options) (pairs [][]byte, err error) {
	for z.take(&o) {
	}
	switch {
	case !o.More() || len(o)%2 != 0:
		err = parse.ErrSyntax
	case z.onlyNew && z.onlyExisting:
		err = resp.Error("ERR XX and NX options at the same time are not compatible")
	case z.onlyNew && (z.onlyHigher || z.onlyLower) || z.onlyHigher && z.onlyLower:
		err = resp.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case z.increment && len(o) > 2:
		err = resp.Error("ERR INCR option supports a single increment-element pair")
	}
	return o, err
}

func (z *zaddOptions) take(o *parse.Options) bool {
	switch {
	case o.Flag("NX"):
		z.onlyNew = true
	case o.Flag("XX"):
		z.onlyExisting = true
	case o.Flag("GT"):
		z.onlyHigher = true
	case o.Flag("LT"):
		z.onlyLower = true
	case o.Flag("CH"):
		z.countChanged = true
	case o.Flag("INCR"):
		z.increment = true
	default:
		return false
	}
	return true
}

func (z *zaddOptions) allows(slot *zset.Slot, score float64) bool {
	if !slot.Exists {
		return !z.onlyExisting
	}
	return !z.onlyNew && !(z.onlyHigher && score <= slot.Score) && !(z.onlyLower && score >= slot.Score)
}

func zadd(c *Call) error { return addScores(c, zaddOptions{}) }

func zincrby(c *Call) error { return addScores(c, zaddOptions{increment: true}) }

func addScores(c *Call, z zaddOptions) error {
	pairs, err := z.parse(c.Args[2:])
	scores := slices.Grow(make([]float64, 0, 16), len(pairs)/2)
	for i := 0; i < len(pairs) && err == nil; i += 2 {
		score, ok := floatsOf(c).parse(pairs[i])
		if scores = append(scores, score); !ok {
			err = parse.ErrNotFloat
		}
	}
	if err != nil {
		return err
	}
	s, err := getSortedSet(c, c.Args[1])
	if err != nil {
		return err
	}
	if s.Value() == nil && !z.onlyExisting {
		s = zset.Of(c.Create(c.Args[1], keyspace.SortedSet, 0, 0))
	}
	if z.increment {
		return z.incrementScore(c, s, pairs[1], scores[0])
	}
	var changed int
	before := s.Len()
	if before == 0 && len(scores) > fewScores && z == (zaddOptions{}) {
		changed = fillScores(c, s, pairs, scores)
	} else {
		changed = z.changeScores(c, s, pairs, scores)
	}
	if changed > 0 {
		c.Changed(c.Args[1], config.EventSortedSet, "zadd")
	}
	if !z.countChanged {
		changed = s.Len() - before
	}
	c.Reply.Int(changed)
	return nil
}

// fewScores is the most that are quicker to add to a new set one by one than to draft.
const fewScores = 6

func fillScores(c *Call, s zset.Set, pairs [][]byte, scores []float64) (added int) {
	members := zset.NewDraft(len(scores))
	defer members.Release()
	for i, score := range scores {
		last, _ := members.Put(page.CellOf(pairs[2*i+1]))
		*last = score
	}
	zset.Sort(members)
	s.Fill(members, thresholds(c))
	return len(members.Elements)
}

func (z *zaddOptions) changeScores(c *Call, s zset.Set, pairs [][]byte, scores []float64) (changed int) {
	var slot zset.Slot
	for i, score := range scores {
		if s.Find(page.CellOf(pairs[2*i+1]), &slot); z.allows(&slot, score) && changeScore(c, s, &slot, score) {
			changed++
		}
	}
	return changed
}

func (z *zaddOptions) incrementScore(c *Call, s zset.Set, member []byte, score float64) error {
	var slot zset.Slot
	if s.Find(page.CellOf(member), &slot); slot.Exists {
		score += slot.Score
	}
	switch {
	case !z.allows(&slot, score):
		c.Reply.Null()
		return nil
	case math.IsNaN(score):
		return resp.Error("ERR resulting score is not a number (NaN)")
	case changeScore(c, s, &slot, score):
		c.Changed(c.Args[1], config.EventSortedSet, "zincr")
	}
	c.Reply.Double(score)
	return nil
}

// changeScore stores a member's score, and reports whether that changed anything.
func changeScore(c *Call, s zset.Set, slot *zset.Slot, score float64) bool {
	if slot.Exists && slot.Score == score {
		return false
	}
	s.Put(slot, score, thresholds(c))
	return true
}

func zrem(c *Call) error {
	s, err := getSortedSet(c, c.Args[1])
	removed := 0
	warmArgs(c, s.Value())
	for _, member := range c.Args[2:] {
		if s.Remove(member) {
			removed++
		}
	}
	if removed > 0 {
		shrank(c, c.Args[1], s, config.EventSortedSet, "zrem")
	}
	c.Reply.Int(removed)
	return err
}

func zcard(c *Call) error {
	s, err := getSortedSet(c, c.Args[1])
	c.Reply.Int(s.Len())
	return err
}

func zscore(c *Call) error {
	s, err := getSortedSet(c, c.Args[1])
	replyScore(c, s, c.Args[2])
	return err
}

func zmscore(c *Call) error {
	s, err := getSortedSet(c, c.Args[1])
	warmArgs(c, s.Value())
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		replyScore(c, s, member)
	}
	return err
}

func replyScore(c *Call, s zset.Set, member []byte) {
	if score, exists := s.Score(member); exists {
		c.Reply.Double(score)
	} else {
		c.Reply.Null()
	}
}

func (e *zsetEnd) rank(c *Call) error {
	withScore := len(c.Args) == 4
	if len(c.Args) > 4 {
		return c.Spec.WrongArity()
	} else if withScore && !parse.Is(c.Args[3], "WITHSCORE") {
		return parse.ErrSyntax
	}
	s, err := getSortedSet(c, c.Args[1])
	var slot zset.Slot
	switch s.Find(page.CellOf(c.Args[2]), &slot); {
	case !slot.Exists && withScore:
		c.Reply.NullArray()
		return err
	case !slot.Exists:
		c.Reply.Null()
		return err
	case withScore:
		c.Reply.Array(2)
	}
	rank := s.Rank(&slot)
	if e.isHigh {
		rank = s.Len() - 1 - rank
	}
	if c.Reply.Int(rank); withScore {
		c.Reply.Double(slot.Score)
	}
	return nil
}

func zrandmember(c *Call) error {
	if len(c.Args) > 2 {
		return zrandmemberWithCount(c)
	}
	s, err := getSortedSet(c, c.Args[1])
	if s.Len() == 0 {
		c.Reply.Null()
		return err
	}
	member, _ := s.At(rand.IntN(s.Len()))
	replyCell(c.Reply, member)
	return nil
}

func zrandmemberWithCount(c *Call) error {
	count, withScores, err := parseSample(c.Args[2:], "WITHSCORES")
	if err != nil {
		return err
	}
	s, err := getSortedSet(c, c.Args[1])
	if err != nil {
		return err
	}
	members := population[float64]{size: s.Len(), drafts: zset.NewDraft, all: s.Cells(0, s.Len(), false),
		random: func() (page.Cell, float64) { return s.At(rand.IntN(s.Len())) }}
	if withScores {
		members.write = (*resp.Writer).Double
	}
	return members.reply(c, count)
}

func zscan(c *Call) error {
	return scanCollection(c, getSortedSet, func(members zset.Set, s *collectionScan) uint64 {
		return members.Scan(s.cursor, func(member []byte, score float64) {
			if s.add(member) && !s.namesOnly {
				var digits [number.MaxFloatLen]byte
				s.addAttribute(number.AppendFloat(digits[:0], score))
			}
		})
	})
}
