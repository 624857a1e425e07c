package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file keeps transactions across shards whole. One counts from the time of its decision. A shard that
// applies its part only later has had the keys reserved since before, so that part can be taken out of turn.

// ties are the reservations and decisions that last. An attempt may have both at its home.
type ties map[tieKey]TieAt

type tieKey struct {
	session.Attempt
	kind session.TieKind
}

func tiesOf(list []TieAt) ties {
	t := ties{}
	for _, tie := range list {
		t.take(tie.Tie, tie.At)
	}
	return t
}

func (t ties) take(tie session.Tie, at timeline.Time) {
	switch tie.Kind {
	case session.Unreserved:
		delete(t, tieKey{tie.Attempt, session.Reserved})
	case session.Forgotten:
		delete(t, tieKey{tie.Attempt, session.Decided})
	default:
		t[tieKey{tie.Attempt, tie.Kind}] = TieAt{tie, at}
	}
}

func (t ties) list() []TieAt {
	return slices.SortedFunc(maps.Values(t), func(a, b TieAt) int {
		return cmp.Or(cmp.Compare(a.Account, b.Account), cmp.Compare(a.Frame, b.Frame), cmp.Compare(a.Kind, b.Kind))
	})
}

// Parts are what one chain applied after some time, of transactions that were decided before it.
type Parts struct {
	Attempts map[session.Attempt]bool
	Writes   []Write
	// Unsure says that the home of some reservation lacks the time.
	Unsure bool
}

// An Unsettled says that a chain ends before it has applied a transaction that was decided at a time.
type Unsettled struct {
	Shard   topology.ShardID
	Decided timeline.Time
}

func (u *Unsettled) Error() string {
	return fmt.Sprintf("the log of shard %d ends in the middle of a transaction across shards, which was decided at %v", u.Shard, u.Decided)
}

// LateParts returns those of the chains that have some of the wanted slots at a time. Its error may be an Unsettled.
func (a *Archive) LateParts(ctx context.Context, c *Catalog, at timeline.Time, wanted slots.Set) (map[ChainID]*Parts, error) {
	shares, _ := c.Shares(at, LogOnly)
	known := map[topology.ShardID]ties{}
	tiesAt := func(shard topology.ShardID) (t ties, err error) {
		if i := slices.IndexFunc(shares, func(s *Share) bool { return s.Shard == shard }); i >= 0 && known[shard] == nil {
			known[shard], err = a.tiesAt(ctx, c, shares[i].Chain, at)
		}
		return known[shard], err
	}
	late := map[ChainID]*Parts{}
	for _, share := range shares {
		parts, decided := &Parts{Attempts: map[session.Attempt]bool{}}, map[session.Attempt]timeline.Time{}
		if late[share.ID] = parts; share.Owned.Intersect(wanted).Len() == 0 {
			continue
		}
		own, err := tiesAt(share.Shard)
		if err != nil {
			return nil, err
		}
		for key, tie := range own {
			if key.kind != session.Reserved {
				continue
			}
			home, err := tiesAt(tie.Home)
			if err != nil {
				return nil, err
			}
			if decision, ok := home[tieKey{key.Attempt, session.Decided}]; ok {
				decided[key.Attempt], parts.Attempts[key.Attempt] = decision.At, true
			}
			parts.Unsure = parts.Unsure || home == nil
		}
		if parts.Writes, err = a.findParts(ctx, c, share.Chain, at, decided); err != nil {
			return nil, err
		}
	}
	return late, nil
}

func (a *Archive) tiesAt(ctx context.Context, c *Catalog, chain *Chain, at timeline.Time) (ties, error) {
	if at == chain.End.At && !chain.Closed {
		return tiesOf(chain.End.Ties), nil
	}
	for s, err := range a.sections(ctx, c, chain, at-1, at) {
		if err != nil {
			return nil, err
		}
		t := tiesOf(s.From.Ties)
		if s.Ties == 0 {
			return t, nil
		}
		return t, a.scan(ctx, []*Section{s}, &scanner{from: s.From.At, to: at, tie: t.take})
	}
	return ties{}, nil
}

var errFound = errors.New("the search is over")

// findParts empties decided.
func (a *Archive) findParts(ctx context.Context, c *Catalog, chain *Chain, at timeline.Time, decided map[session.Attempt]timeline.Time) (found []Write, err error) {
	if len(decided) == 0 {
		return nil, nil
	}
	awaited := maps.Clone(decided)
	search := &scanner{from: at, to: chain.End.At}
	search.tie = func(tie session.Tie, _ timeline.Time) {
		if tie.Kind == session.Unreserved {
			delete(decided, tie.Attempt)
		}
	}
	search.write = func(w Write) error {
		if _, ok := awaited[w.Part]; ok {
			found = append(found, w.clone())
		} else if len(decided) == 0 {
			return errFound
		}
		return nil
	}
	for s, err := range a.sections(ctx, c, chain, at, chain.End.At) {
		if err == nil && s.Ties > 0 {
			err = a.scan(ctx, []*Section{s}, search)
		}
		if err != nil && !errors.Is(err, errFound) {
			return nil, err
		} else if len(decided) == 0 {
			return found, nil
		}
	}
	return nil, &Unsettled{chain.Shard, slices.Min(slices.Collect(maps.Values(decided)))}
}

func (w Write) clone() Write {
	commands := make([]resp.Command, len(w.Commands))
	for i, command := range w.Commands {
		commands[i].Raw = slices.Clone(command.Raw)
		for _, arg := range command.Args {
			commands[i].Args = append(commands[i].Args, slices.Clone(arg))
		}
	}
	w.Commands = commands
	return w
}

// LatestSettled returns the last time up to a limit to which some slots can be restored, or zero.
func (a *Archive) LatestSettled(ctx context.Context, c *Catalog, limit timeline.Time, wanted slots.Set) (timeline.Time, error) {
	for {
		if limit = c.Latest(limit, wanted, Whole); limit == 0 {
			return 0, nil
		}
		_, err := a.LateParts(ctx, c, limit, wanted)
		unsettled, ok := errors.AsType[*Unsettled](err)
		if !ok {
			return limit, err
		}
		limit = min(unsettled.Decided, limit-1)
	}
}
