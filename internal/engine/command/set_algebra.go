package command

import (
	"cmp"
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/set"
)

var (
	setSources        = keys(keysFrom(1, reads))
	setStoreAndSource = keys(keyAt(1, overwrites), keysFrom(2, reads))
)

var setAlgebraFamily = Family{Group: "set", Category: acl.Set, Commands: []Spec{
	{Name: "sinter", Arity: -2, Flags: readOnly, Keys: setSources, Tips: dispatch.Unordered, Run: setOperation(intersectSets).reply,
		Syntax: "key [key ...]", Summary: "Returns the members that all sets have."},
	{Name: "sunion", Arity: -2, Flags: readOnly, Keys: setSources, Tips: dispatch.Unordered, Weigh: weighSets(unionBytes, 1), Run: sunion,
		Syntax: "key [key ...]", Summary: "Returns the members that any set has."},
	{Name: "sdiff", Arity: -2, Flags: readOnly, Keys: setSources, Tips: dispatch.Unordered, Weigh: weighSets(subtractedBytes, 1), Run: setOperation(subtractSets).reply,
		Syntax: "key [key ...]", Summary: "Returns the members that only the first set has."},
	{Name: "sinterstore", Arity: -3, Flags: write | denyOOM, Keys: setStoreAndSource, Weigh: weighSets(intersectionBytes, 2), Run: sinterstore,
		Syntax: "destination key [key ...]", Summary: "Stores the members that all sets have."},
	{Name: "sunionstore", Arity: -3, Flags: write | denyOOM, Keys: setStoreAndSource, Weigh: weighSets(unionBytes, 2), Run: sunionstore,
		Syntax: "destination key [key ...]", Summary: "Stores the members that any set has."},
	{Name: "sdiffstore", Arity: -3, Flags: write | denyOOM, Keys: setStoreAndSource, Weigh: weighSets(differenceBytes, 2), Run: sdiffstore,
		Syntax: "destination key [key ...]", Summary: "Stores the members that only the first set has."},
	{Name: "sintercard", Arity: -3, Flags: readOnly, Keys: keys(countedKeys(1, reads)), Run: sintercard,
		Syntax: "numkeys key [key ...] [LIMIT limit]", Summary: "Counts the members that all sets have."},
}}

// A setOperation yields the members of its result, once each.
type setOperation func(sets []set.Set, yield func(member page.Cell) bool)

func getSets(c *Call, names [][]byte) (sets []set.Set, err error) {
	sets = make([]set.Set, len(names))
	for i, name := range names {
		if sets[i], err = getSet(c, name); err != nil {
			return nil, err
		}
	}
	return sets, nil
}

func (operation setOperation) reply(c *Call) error {
	sets, err := getSets(c, c.Args[1:])
	if err != nil {
		return err
	}
	start, count := c.Reply.Mark(), 0
	operation(sets, func(member page.Cell) bool {
		replyCell(c.Reply, member)
		count++
		return true
	})
	c.Reply.StartAt(start, (*resp.Writer).Set, count)
	return nil
}

// draft returns the result, which has at most capacity members.
func (operation setOperation) draft(sets []set.Set, capacity int) *set.Draft {
	members := set.NewDraft(capacity)
	operation(sets, func(member page.Cell) bool { members.Append(member, struct{}{}); return true })
	return members
}

func storeSet(c *Call, combine func(sets []set.Set) *set.Draft) error {
	sets, err := getSets(c, c.Args[2:])
	if err != nil {
		return err
	}
	members, result := combine(sets), set.Of(c.NewValue(keyspace.Set))
	defer members.Release()
	result.Fill(members, thresholds(c))
	storeResult(c, c.Args[1], result, config.EventSet, c.Spec.Name)
	logIfApart(c, c.Args[1])
	return nil
}

func bySize[S interface{ Len() int }](a, b S) int { return cmp.Compare(a.Len(), b.Len()) }

func totalLen[S interface{ Len() int }](sets []S) (members int) {
	for _, s := range sets {
		members += s.Len()
	}
	return members
}

func sinterstore(c *Call) error {
	return storeSet(c, func(sets []set.Set) *set.Draft {
		return setOperation(intersectSets).draft(sets, slices.MinFunc(sets, bySize).Len())
	})
}

func sdiffstore(c *Call) error {
	return storeSet(c, func(sets []set.Set) *set.Draft { return setOperation(subtractSets).draft(sets, sets[0].Len()) })
}

func sunionstore(c *Call) error { return storeSet(c, unionOf) }

func sunion(c *Call) error {
	sets, err := getSets(c, c.Args[1:])
	if err != nil {
		return err
	}
	union := unionOf(sets)
	defer union.Release()
	set.Arrange(union, thresholds(c))
	c.Reply.Set(len(union.Elements))
	for i := range union.Elements {
		replyCell(c.Reply, union.Elements[i].Name)
	}
	return nil
}

func intersectSets(sets []set.Set, yield func(page.Cell) bool) {
	slices.SortFunc(sets, bySize)
	filterMembers(sets[0], sets[1:], true, yield)
}

// questionsFor announces no questions to the later inputs, so that the memory of probes is bounded.
func questionsFor(input, members int) int {
	const maxPrepared = 8
	if input >= maxPrepared {
		return 0
	}
	return members
}

// filterMembers yields the members of first that all of others have, or that all lack.
func filterMembers(first set.Set, others []set.Set, have bool, yield func(page.Cell) bool) {
	probes := make([]set.Probe, 0, 4)
	for i, s := range others {
		probes = append(probes, s.Probe(questionsFor(i, first.Len())))
	}
	first.Cells()(func(member page.Cell) bool {
		for i := range probes {
			if probes[i].Has(member) != have {
				return true
			}
		}
		return yield(member)
	})
	for i := range probes {
		probes[i].Release()
	}
}

func unionOf(sets []set.Set) *set.Draft {
	union := set.NewDraft(totalLen(sets))
	for _, s := range sets {
		for member := range s.Cells() {
			union.Put(member)
		}
	}
	return union
}

func subtractSets(sets []set.Set, yield func(page.Cell) bool) {
	first, others := sets[0], sets[1:]
	// Asking many small sets about each member would cost more than merging them.
	if !cheaperToWalk(first, others) {
		filterMembers(first, others, false, yield)
		return
	}
	union := unionOf(others)
	defer union.Release()
	first.Cells()(func(member page.Cell) bool { return union.Get(member) != nil || yield(member) })
}

// cheaperToWalk compares reading all of others with asking each about every member of first.
func cheaperToWalk[S interface{ Len() int }](first S, others []S) bool {
	return 2*totalLen(others)+first.Len() < first.Len()*len(others)
}

func sintercard(c *Call) error {
	n, err := parse.IntIn(c.Args[1], 1, math.MaxInt64, errNumKeys)
	if err != nil {
		return err
	}
	if n > int64(len(c.Args)-2) {
		return resp.Error("ERR Number of keys can't be greater than number of args")
	}
	var limit, count int64
	for o := parse.Options(c.Args[2+n:]); o.More(); {
		if !o.With("LIMIT", 1) {
			return parse.ErrSyntax
		}
		if limit, err = parse.IntIn(o.Next(), 0, math.MaxInt64, errLimit); err != nil {
			return err
		}
	}
	sets, err := getSets(c, c.Args[2:2+n])
	if err != nil {
		return err
	}
	intersectSets(sets, func(page.Cell) bool { count++; return count != limit })
	c.Reply.Int64(count)
	return nil
}
