package command

import (
	"iter"
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/draft"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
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

// A scoredProbe asks one input about many members.
type scoredProbe struct {
	scoredInput
	members set.Probe
	scores  zset.Probe
}

func probesOf(inputs []scoredInput, members int) []scoredProbe {
	probes := make([]scoredProbe, len(inputs))
	for i, in := range inputs {
		probes[i] = scoredProbe{in, in.plain.Probe(questionsFor(i, members)), in.sorted.Probe(questionsFor(i, members))}
	}
	return probes
}

func releaseProbes(probes []scoredProbe) {
	for i := range probes {
		probes[i].members.Release()
		probes[i].scores.Release()
	}
}

func (p *scoredProbe) score(member page.Cell) (score float64, found bool) {
	if p.plain.Value() != nil {
		return 1, p.members.Has(member)
	}
	return p.scores.Score(member)
}

func (in scoredInput) each(yield func(page.Cell, float64) bool) {
	if in.plain.Value() != nil {
		scoredMembers(in.plain)(yield)
	} else {
		in.sorted.Cells(0, in.sorted.Len(), false)(yield)
	}
}

func scoredMembers(s set.Set) iter.Seq2[page.Cell, float64] {
	return func(yield func(page.Cell, float64) bool) {
		s.Cells()(func(member page.Cell) bool { return yield(member, 1) })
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
	z.inputs = make([]scoredInput, 0, n)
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
	slices.SortStableFunc(z.inputs, bySize)
}

func (z *combination) unite() *zset.Draft {
	z.smallestFirst()
	result := zset.NewDraft(totalLen(z.inputs))
	for _, input := range z.inputs {
		for member, score := range input.each {
			score = zeroIfNaN(z.weighted(score, input))
			total, added := result.Put(member)
			if !added {
				score = z.aggregate(*total, score)
			}
			*total = score
		}
	}
	return result
}

func (z *combination) intersection(yield func(page.Cell, float64) bool) {
	z.smallestFirst()
	others := probesOf(z.inputs[1:], z.inputs[0].Len())
	defer releaseProbes(others)
	z.inputs[0].each(func(member page.Cell, total float64) bool {
		total = zeroIfNaN(z.weighted(total, z.inputs[0]))
		for i := range others {
			score, found := others[i].score(member)
			if !found {
				return true
			}
			total = z.aggregate(total, z.weighted(score, others[i].scoredInput))
		}
		return yield(member, total)
	})
}

func (z *combination) intersect() *zset.Draft {
	result := zset.NewDraft(slices.MinFunc(z.inputs, bySize).Len())
	for member, score := range z.intersection {
		result.Append(member, score)
	}
	return result
}

func (z *combination) subtract() *zset.Draft {
	first, others := z.inputs[0], z.inputs[1:]
	result := zset.NewDraft(first.Len())
	// Asking many small sets about each member would cost more than walking them.
	if cheaperToWalk(first, others) {
		return walkAway(result, first, others)
	}
	probes := probesOf(others, first.Len())
	defer releaseProbes(probes)
	first.each(func(member page.Cell, score float64) bool {
		for i := range probes {
			if _, found := probes[i].score(member); found {
				return true
			}
		}
		result.Append(member, score)
		return true
	})
	return result
}

// walkAway drafts the members of first, and strikes out those of the others with a score of NaN.
func walkAway(result *zset.Draft, first scoredInput, others []scoredInput) *zset.Draft {
	for member, score := range first.each {
		place, _ := result.Put(member)
		*place = score
	}
	for _, input := range others {
		for member := range input.each {
			if score := result.Get(member); score != nil {
				*score = math.NaN()
			}
		}
	}
	result.Elements = slices.DeleteFunc(result.Elements, func(e draft.Element[float64]) bool { return math.IsNaN(e.Value) })
	return result
}

// A zsetOperation drafts the result of a combination.
type zsetOperation struct {
	draft  func(z *combination) *zset.Draft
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
	result := operation.draft(&z)
	defer result.Release()
	zset.Sort(result)
	beginScored(c.Reply, len(result.Elements), z.withScores)
	for i := range result.Elements {
		replyScored(c.Reply, result.Elements[i].Name, result.Elements[i].Value, z.withScores)
	}
	return nil
}

func (operation zsetOperation) store(c *Call) error {
	z := combination{weighs: operation.weighs}
	if err := z.parse(c, c.Args[2:]); err != nil {
		return err
	}
	members, result := operation.draft(&z), zset.Of(c.NewValue(keyspace.SortedSet))
	defer members.Release()
	zset.Sort(members)
	result.Fill(members, thresholds(c))
	if z.namedCount || c.LogsApart(c.Args[1]) {
		logStoredSortedSet(c, c.Args[1], result) // Valkey and older replicas lack AGGREGATE COUNT.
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
	z.intersection(func(page.Cell, float64) bool { count++; return count != z.limit })
	c.Reply.Int64(count)
	return nil
}
