package command

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/set"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

const weightedSyntax = "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE SUM|MIN|MAX|COUNT]"

var (
	zsetSources        = keys(countedKeys(1, reads))
	zsetStoreAndSource = keys(keyAt(1, overwrites), countedKeys(2, reads))
)

var zsetAlgebraFamily = Family{Group: zsetGroup, Category: acl.SortedSet, Commands: []Spec{
	{Name: "zunion", Arity: -3, Flags: readOnly, Keys: zsetSources, Weigh: weighCounted(unionBytes, 1), Run: zunion.reply,
		Syntax: weightedSyntax + " [WITHSCORES]", Summary: "Returns the members that any set has."},
	{Name: "zinter", Arity: -3, Flags: readOnly, Keys: zsetSources, Weigh: weighCounted(intersectionBytes, 1), Run: zinter.reply,
		Syntax: weightedSyntax + " [WITHSCORES]", Summary: "Returns the members that all sets have."},
	{Name: "zdiff", Arity: -3, Flags: readOnly, Keys: zsetSources, Weigh: weighCounted(firstBytes, 1), Run: zdiff.reply,
		Syntax: "numkeys key [key ...] [WITHSCORES]", Summary: "Returns the members that only the first set has."},
	{Name: "zunionstore", Arity: -4, Flags: write | denyOOM, Keys: zsetStoreAndSource, Weigh: weighAggregate(unionBytes), Run: zunion.store,
		Syntax: "destination " + weightedSyntax, Summary: "Stores the members that any set has."},
	{Name: "zinterstore", Arity: -4, Flags: write | denyOOM, Keys: zsetStoreAndSource, Weigh: weighAggregate(intersectionBytes), Run: zinter.store,
		Syntax: "destination " + weightedSyntax, Summary: "Stores the members that all sets have."},
	{Name: "zdiffstore", Arity: -4, Flags: write | denyOOM, Keys: zsetStoreAndSource, Weigh: weighCounted(firstBytes, 2), Run: zdiff.store,
		Syntax: "destination numkeys key [key ...]", Summary: "Stores the members that only the first set has."},
	{Name: "zintercard", Arity: -3, Flags: readOnly, Keys: zsetSources, Run: zintercard,
		Syntax: "numkeys key [key ...] [LIMIT limit]", Summary: "Counts the members that all sets have."},
}}

// A scoredInput is a sorted set, or a set whose members all score 1.
type scoredInput struct {
	sorted zset.Set
	plain  set.Set
	weight float64
}

func (in scoredInput) Len() int { return in.sorted.Len() + in.plain.Len() }

func (in scoredInput) score(member []byte) (score float64, found bool) {
	if in.plain.Value() != nil {
		return 1, in.plain.Has(member)
	}
	return in.sorted.Score(member)
}

func (in scoredInput) all() iter.Seq2[[]byte, float64] {
	if in.plain.Value() != nil {
		return scoredMembers(in.plain)
	}
	return in.sorted.All()
}

func scoredMembers(s set.Set) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		s.All()(func(member []byte) bool { return yield(member, 1) })
	}
}

// A combination is the arguments of ZUNION and its kin.
type combination struct {
	// These say which options the command takes.
	weighs, mayAddScores, mayLimit bool

	inputs    []scoredInput
	aggregate func(total, score float64) float64
	// counts takes every score as 1. namedCount holds even if a later AGGREGATE undid that.
	counts, namedCount bool
	withScores         bool
	limit              int64
}

func (z *combination) parse(c *Call, args [][]byte) error {
	n, err := parse.Int(args[0])
	switch {
	case err != nil:
		return err
	case n < 1:
		return resp.Errorf("ERR at least 1 input key is needed for '%s' command", c.Spec.Name)
	case n >= int64(len(args)):
		return parse.ErrSyntax
	}
	for _, name := range args[1 : 1+n] {
		input := scoredInput{weight: 1}
		switch v := c.Find(name); {
		case v == nil || v.Kind() == keyspace.SortedSet:
			input.sorted = zset.Of(v)
		case v.Kind() == keyspace.Set:
			input.plain = set.Of(v)
		default:
			return dispatch.ErrWrongType
		}
		z.inputs = append(z.inputs, input)
	}
	z.aggregate = sumScores
	for o := parse.Options(args[1+n:]); o.More() && err == nil; {
		err = z.parseOption(c, &o)
	}
	return err
}

func (z *combination) parseOption(c *Call, o *parse.Options) (err error) {
	switch {
	case z.weighs && o.With("WEIGHTS", len(z.inputs)):
		for i := range z.inputs {
			var ok bool
			if z.inputs[i].weight, ok = floatsOf(c).parse(o.Next()); !ok {
				return resp.Error("ERR weight value is not a float")
			}
		}
	case z.weighs && o.With("AGGREGATE", 1):
		switch z.counts = o.Flag("COUNT"); {
		case z.counts:
			z.aggregate, z.namedCount = sumScores, true
		case o.Flag("SUM"):
			z.aggregate = sumScores
		case o.Flag("MIN"):
			z.aggregate = func(total, score float64) float64 { return pick(score < total, score, total) }
		case o.Flag("MAX"):
			z.aggregate = func(total, score float64) float64 { return pick(score > total, score, total) }
		default:
			return parse.ErrSyntax
		}
	case z.mayAddScores && o.Flag("WITHSCORES"):
		z.withScores = true
	case z.mayLimit && o.With("LIMIT", 1):
		z.limit, err = parse.IntIn(o.Next(), 0, math.MaxInt64, errLimit)
	default:
		return parse.ErrSyntax
	}
	return err
}

func pick(first bool, a, b float64) float64 {
	if first {
		return a
	}
	return b
}

// zeroIfNaN is Redis's rule for inf - inf and for 0 × inf.
func zeroIfNaN(score float64) float64 { return pick(math.IsNaN(score), 0, score) }

func sumScores(total, score float64) float64 { return zeroIfNaN(total + score) }

func (z *combination) weighted(score float64, from scoredInput) float64 {
	return pick(z.counts, 1, score) * from.weight
}

// smallestFirst orders the inputs as Redis does, which decides how sums round.
func (z *combination) smallestFirst() {
	slices.SortStableFunc(z.inputs, func(a, b scoredInput) int { return cmp.Compare(a.Len(), b.Len()) })
}

func (z *combination) unite(c *Call, result zset.Set) {
	z.smallestFirst()
	for _, input := range z.inputs {
		for member, score := range input.all() {
			score = zeroIfNaN(z.weighted(score, input))
			old, exists := result.Score(member)
			if exists {
				score = z.aggregate(old, score)
			}
			changeScore(c, result, member, exists, old, score)
		}
	}
}

func (z *combination) intersection(yield func([]byte, float64) bool) {
	z.smallestFirst()
members:
	for member, total := range z.inputs[0].all() {
		total = zeroIfNaN(z.weighted(total, z.inputs[0]))
		for _, input := range z.inputs[1:] {
			score, found := input.score(member)
			if !found {
				continue members
			}
			total = z.aggregate(total, z.weighted(score, input))
		}
		if !yield(member, total) {
			return
		}
	}
}

func (z *combination) intersect(c *Call, result zset.Set) {
	for member, score := range z.intersection {
		result.Insert(member, score, thresholds(c))
	}
}

func (z *combination) subtract(c *Call, result zset.Set) {
	first, asked := z.inputs[0], z.inputs[1:]
	// Asking many small sets about each member would cost more than walking them.
	var walked []scoredInput
	if cheaperToWalk(first, asked) {
		asked, walked = nil, asked
	}
	for member, score := range first.all() {
		if !slices.ContainsFunc(asked, func(in scoredInput) bool { _, found := in.score(member); return found }) {
			result.Insert(member, score, thresholds(c))
		}
	}
	for _, input := range walked {
		for member := range input.all() {
			result.Remove(member)
		}
	}
}

// A zsetOperation fills an empty sorted set from a combination.
type zsetOperation struct {
	fill   func(z *combination, c *Call, result zset.Set)
	weighs bool
}

var (
	zunion = zsetOperation{(*combination).unite, true}
	zinter = zsetOperation{(*combination).intersect, true}
	zdiff  = zsetOperation{(*combination).subtract, false}
)

func (operation zsetOperation) reply(c *Call) error {
	z := combination{weighs: operation.weighs, mayAddScores: true}
	if err := z.parse(c, c.Args[1:]); err != nil {
		return err
	}
	result := zset.Of(c.NewValue(keyspace.SortedSet))
	defer result.Value().Remove()
	operation.fill(&z, c, result)
	replyRanks(c, result, 0, result.Len(), false, z.withScores)
	return nil
}

func (operation zsetOperation) store(c *Call) error {
	z := combination{weighs: operation.weighs}
	if err := z.parse(c, c.Args[2:]); err != nil {
		return err
	}
	result := zset.Of(c.NewValue(keyspace.SortedSet))
	operation.fill(&z, c, result)
	if z.namedCount {
		logStoredSortedSet(c, c.Args[1], result) // Valkey and older replicas lack the option.
	}
	storeResult(c, c.Args[1], result, config.EventSortedSet, c.Spec.Name)
	return nil
}

// membersPerEffect keeps a logged ZADD far below any server's limit on arguments.
const membersPerEffect = 4096

// logStoredSortedSet logs a result in place of the command that computed it.
func logStoredSortedSet(c *Call, name []byte, result zset.Set) {
	c.Effect("DEL", name)
	for start := 0; start < result.Len() && c.Logging(); start += membersPerEffect {
		end := min(start+membersPerEffect, result.Len())
		w := c.BeginEffect("ZADD", 1+2*(end-start))
		w.Bulk(name)
		for member, score := range result.Range(start, end, false) {
			w.Double(score)
			w.Bulk(member)
		}
	}
}

func zintercard(c *Call) error {
	z := combination{mayLimit: true}
	if err := z.parse(c, c.Args[1:]); err != nil {
		return err
	}
	var count int64
	z.intersection(func([]byte, float64) bool { count++; return count != z.limit })
	c.Reply.Int64(count)
	return nil
}
