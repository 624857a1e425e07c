package archive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file says which chain has which slots at which time. "At" a time always means: after all the
// entries with an earlier stamp, and before any other.

// Never is later than every time.
const Never = timeline.Time(math.MaxInt64)

// maxPassing is how far apart two shards may note that a slot has changed hands.
const maxPassing = 10 * time.Second

// A Share is the slots whose keys one chain has at some time.
type Share struct {
	*Chain
	Owned slots.Set
	// Imported slots move to it key by key. Its keys there count where the owner lacks them.
	Imported slots.Set
}

// A Need says whether a chain can give what its reader wants of it at a time.
type Need func(*Chain, timeline.Time) bool

// LogOnly is for a reader that has the data already.
func LogOnly(chain *Chain, at timeline.Time) bool { return chain.Start() < at && at <= chain.End.At }

// Whole is for one that starts with nothing.
func Whole(chain *Chain, at timeline.Time) bool {
	return LogOnly(chain, at) && chain.baseBefore(at) != nil
}

// WholeAndChecked is Whole from a base that has been read back.
func WholeAndChecked(chain *Chain, at timeline.Time) bool {
	return LogOnly(chain, at) && slices.ContainsFunc(chain.Bases, func(b Base) bool { return b.At < at && b.Checked })
}

func (chain *Chain) baseBefore(at timeline.Time) *Base {
	if count := countBefore(chain.Bases, at, func(b Base) timeline.Time { return b.At }); count > 0 {
		return &chain.Bases[count-1]
	}
	return nil
}

func (chain *Chain) holdingsBefore(at timeline.Time) int {
	return countBefore(chain.Holdings, at, func(h HoldingAt) timeline.Time { return h.At })
}

// A claim is a chain's word that it has some slots.
type claim struct {
	share   *Share
	version topology.Version
	slots   slots.Set
}

// Shares returns those of the chains that meet a need at a time, and the slots that no such chain has.
func (c *Catalog) Shares(at timeline.Time, need Need) (shares []*Share, missing slots.Set) {
	current := map[topology.ShardID]*Chain{}
	for _, chain := range c.Chains {
		if chain.Start() < at && chain.holdingsBefore(at) > 0 {
			current[chain.Shard] = chain
		}
	}
	meets := func(shard topology.ShardID) bool { return current[shard] != nil && need(current[shard], at) }
	var claims []claim
	for _, chain := range c.Chains {
		if current[chain.Shard] != chain {
			continue
		}
		share, held := &Share{Chain: chain}, chain.Holdings[chain.holdingsBefore(at)-1:]
		if claims = append(claims, claimsOf(share, held)...); !meets(chain.Shard) {
			continue
		}
		shares = append(shares, share)
		for _, open := range held[0].Importing {
			if meets(open.Peer) {
				share.Imported.Add(open.Slot)
			}
		}
		if held[0].Heir != 0 && !meets(held[0].Heir) {
			missing = missing.Union(slots.SetOf(held[0].Leaving...))
		}
		for _, open := range held[0].Migrating {
			if !meets(open.Peer) {
				missing.Add(open.Slot)
			}
		}
	}
	// A shard may not have heard yet that it has lost a slot.
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(b.version, a.version) })
	left := AllSlots()
	for _, claim := range claims {
		won := claim.slots.Intersect(left)
		if left = left.Subtract(won); meets(claim.share.Shard) {
			claim.share.Owned = claim.share.Owned.Union(won)
		} else if won.Len() > 0 {
			missing = missing.Union(won.Subtract(c.unowned(shares, at, claim.version)))
		}
	}
	if left.Len() > 0 {
		missing = missing.Union(left.Subtract(c.unowned(shares, at, 0)))
	}
	return shares, missing
}

// unowned returns the open slots that need no owner at a time, by what the shares know after a version.
//
// An owner gives such a slot up only when it has no key left there, so its importer has all. If that has not
// even noted the slot yet, there are none: whoever wrote one would have noted it first.
func (c *Catalog) unowned(shares []*Share, at timeline.Time, after topology.Version) slots.Set {
	var imported, given, taken slots.Set
	turn := c.turnBefore(at)
	for _, share := range shares {
		held := share.Holdings
		if held[share.holdingsBefore(at)-1].Version > after {
			imported = imported.Union(share.Imported)
		}
		for i := max(share.holdingsBefore(turn.Add(-maxPassing)), 1); i < len(held) && held[i].At < turn.Add(maxPassing); i++ {
			switch was, is := slots.SetOf(held[i-1].Owned...), slots.SetOf(held[i].Owned...); {
			case held[i].At > turn:
				taken = taken.Union(is.Subtract(was).Subtract(slots.SetOf(held[i-1].Arrived...)))
			case held[i-1].Version > after:
				given = given.Union(was.Subtract(is).Subtract(slots.SetOf(held[i-1].Leaving...)))
			}
		}
	}
	return imported.Union(given.Intersect(taken))
}

// claimsOf takes a chain's holdings from the one in force.
func claimsOf(share *Share, held []HoldingAt) []claim {
	claims := []claim{{share, held[0].Version, slots.SetOf(held[0].Owned...)}}
	if len(held[0].Arrived) > 0 {
		if i := slices.IndexFunc(held, func(h HoldingAt) bool { return len(h.Arrived) == 0 }); i > 0 {
			claims = append(claims, claim{share, held[i].Version, slots.SetOf(held[0].Arrived...).Intersect(slots.SetOf(held[i].Owned...))})
		}
	}
	return claims
}

// AllSlots returns every slot.
func AllSlots() slots.Set { return slots.SetOf(slots.Range{Last: slots.Count - 1}) }

// Covers reports whether some slots meet a need at a time.
func (c *Catalog) Covers(at timeline.Time, wanted slots.Set, need Need) bool {
	_, missing := c.Shares(at, need)
	return missing.Intersect(wanted).Len() == 0
}

// turns calls visit with times at which Shares may change, among them the nearest on either side of t.
func (c *Catalog) turns(t timeline.Time, visit func(timeline.Time)) {
	for _, chain := range c.Chains {
		visit(chain.Start())
		visit(chain.End.At)
		for _, base := range chain.Bases {
			visit(base.At)
		}
		for _, h := range chain.Holdings[max(chain.holdingsBefore(t)-1, 0):min(chain.holdingsBefore(min(t, Never-1)+1)+1, len(chain.Holdings))] {
			visit(h.At)
		}
	}
}

// TurnAfter returns the last time that has the same Shares as t+1, or Never.
func (c *Catalog) TurnAfter(t timeline.Time) timeline.Time {
	next := Never
	c.turns(t, func(turn timeline.Time) {
		if turn > t {
			next = min(next, turn)
		}
	})
	return next
}

func (c *Catalog) turnBefore(t timeline.Time) (last timeline.Time) {
	c.turns(t, func(turn timeline.Time) {
		if turn < t {
			last = max(last, turn)
		}
	})
	return last
}

// Latest returns the last time up to a limit at which the catalog Covers some slots, or zero.
func (c *Catalog) Latest(limit timeline.Time, wanted slots.Set, need Need) timeline.Time {
	for limit > 0 && !c.Covers(limit, wanted, need) {
		limit = c.turnBefore(limit)
	}
	return limit
}

// A Window is the times from From to To, both included.
type Window struct{ From, To timeline.Time }

// Windows returns the times to which some slots can be restored.
func (c *Catalog) Windows(wanted slots.Set) (windows []Window) {
	for from, to := timeline.Time(0), c.TurnAfter(0); to != Never; from, to = to, c.TurnAfter(to) {
		if last := len(windows) - 1; !c.Covers(to, wanted, Whole) {
			continue
		} else if last >= 0 && windows[last].To == from {
			windows[last].To = to
		} else {
			windows = append(windows, Window{from + 1, to})
		}
	}
	return windows
}

// Opened returns since when a chain has been importing a slot that it imports at a time, or zero if that is before its start.
func (chain *Chain) Opened(slot slots.Slot, at timeline.Time) timeline.Time {
	for i := chain.holdingsBefore(at) - 1; i > 0; i-- {
		if chain.Holdings[i-1].Importing.Peer(slot) == 0 && chain.Holdings[i].At >= chain.Since {
			return chain.Holdings[i].At
		}
	}
	return 0
}

// ArrivedAt returns the slots whose copy, in a move of whole slots, was complete at exactly this time.
func (chain *Chain) ArrivedAt(at timeline.Time) slots.Set {
	if i := chain.holdingsBefore(at); i > 0 && i < len(chain.Holdings) && chain.Holdings[i].At == at && len(chain.Holdings[i-1].Arrived) == 0 {
		return slots.SetOf(chain.Holdings[i].Arrived...)
	}
	return slots.Set{}
}

// Unfinished returns the slots that a chain still has at its end.
func (chain *Chain) Unfinished() slots.Set {
	if len(chain.Holdings) == 0 {
		return slots.Set{}
	}
	last := chain.Holdings[len(chain.Holdings)-1]
	return slots.SetOf(last.Owned...).Subtract(slots.SetOf(last.Leaving...))
}
