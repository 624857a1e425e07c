package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

// A trim is the options by which XADD and XTRIM shorten a stream.
type trim struct {
	byLength, byID, approximate, limited bool
	maxLen, limit                        int64
	minID                                stream.ID
	references                           referencePolicy
	hasPolicy                            bool
}

// parseOption takes the next option, if it is about trimming.
func (t *trim) parseOption(o *parse.Options) (matched bool, err error) {
	if !t.hasPolicy {
		if t.references, t.hasPolicy = parseReferencePolicy(o); t.hasPolicy {
			return true, nil
		}
	}
	if o.With("LIMIT", 1) {
		t.limited = true
		if t.limit, err = parse.Int(o.Next()); t.limit < 0 {
			err = resp.Error("ERR The LIMIT argument must be >= 0.")
		}
		return true, err
	}
	byLength := o.With("MAXLEN", 1)
	if !byLength && !o.With("MINID", 1) {
		return false, nil
	}
	if t.byLength || t.byID {
		return true, resp.Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	t.byLength, t.byID = byLength, !byLength
	if t.approximate = o.With("~", 1); !t.approximate {
		o.With("=", 1)
	}
	if t.byID {
		t.minID, err = parseStreamID(o.Next())
	} else if t.maxLen, err = parse.Int(o.Next()); t.maxLen < 0 {
		err = resp.Error("ERR The MAXLEN argument must be >= 0.")
	}
	return true, err
}

func (t *trim) check(c *Call) error {
	switch {
	case t.limit > 0 && !t.byLength && !t.byID:
		return resp.Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case t.limited && !t.approximate && !c.Replayed():
		// Redis sends its replicas an exact trim with the LIMIT that it was given.
		return resp.Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	}
	return nil
}

// excess returns the number of entries beyond the threshold. It may be negative.
func (t *trim) excess(s stream.Stream, wholePages bool) int {
	switch {
	case t.byLength:
		return s.Len() - int(t.maxLen)
	case t.byID:
		return s.CountBefore(t.minID, wholePages)
	}
	return 0
}

// apply trims with no regard for groups, and returns the number of entries that it removed.
func (t *trim) apply(c *Call, s stream.Stream) int {
	if excess := t.excess(s, t.approximate); excess > 0 {
		return s.Trim(min(excess, t.mostRemoved(c)), t.approximate)
	}
	return 0
}

// applyAndLog is apply for any policy. With DELREF or ACKED, ~ only sets a limit, as in Redis.
func (t *trim) applyAndLog(c *Call, s stream.Stream) (removed int) {
	switch t.references {
	case keepReferences:
		removed = t.apply(c, s)
	case deleteReferences:
		removed = trimWithReferences(c, s, min(t.excess(s, false), s.InWholePages(t.mostRemoved(c))))
	case spareReferenced:
		excess, within := t.excess(s, false), s.Len()
		if t.byID {
			within = excess
		}
		pruning := s.Prune(excess, within, t.mostRemoved(c))
		logPruning(c, s, pruning)
		return pruning.Len()
	}
	if removed > 0 {
		logTrim(c, s.Len())
	}
	return removed
}

func logTrim(c *Call, length int) {
	c.Effect("XTRIM", c.Args[1], []byte("MAXLEN"), c.IntArg(int64(length)))
}

// trimWithReferences removes the oldest entries, and acknowledges them in every group.
func trimWithReferences(c *Call, s stream.Stream, count int) int {
	if count <= 0 {
		return 0
	}
	first := s.First().ID
	for group := range s.Groups() {
		var acknowledged []stream.ID
		for pending := range group.PendingFrom(first) {
			if s.CountBefore(pending.ID, false) >= count {
				break
			}
			if _, exists := s.Get(pending.ID); exists && group.Acknowledge(pending.ID) {
				acknowledged = append(acknowledged, pending.ID)
			}
		}
		logIDs(c, acknowledged, "XACK", group.Name())
	}
	return s.Trim(count, false)
}

// logPruning needs XDEL for the entries after one that stayed, and XSETID to undo what else XDEL does.
func logPruning(c *Call, s stream.Stream, p stream.Pruning) {
	if p.Leading > 0 {
		logTrim(c, s.Len()+len(p.Scattered))
	}
	if len(p.Scattered) > 0 {
		logIDs(c, p.Scattered, "XDEL")
		logMaxDeleted(c, s.History())
	}
}

func (t *trim) mostRemoved(c *Call) int {
	const defaultPages, usualPageEntries, mostPageEntries = 100, 100, 10_000
	switch pageEntries := thresholds(c).StreamNodeMaxEntries; {
	case !t.approximate || t.limited && t.limit == 0:
		return math.MaxInt
	case t.limited:
		return int(t.limit)
	case pageEntries == 0:
		return defaultPages * usualPageEntries
	default:
		return defaultPages * min(pageEntries, mostPageEntries)
	}
}

func xtrim(c *Call) error {
	var t trim
	for o := parse.Options(c.Args[2:]); o.More(); {
		if matched, err := t.parseOption(&o); err != nil {
			return err
		} else if !matched {
			return parse.ErrSyntax
		}
	}
	if t.limit == 0 && !t.byLength && !t.byID {
		return resp.Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	}
	if err := t.check(c); err != nil {
		return err
	}
	s, err := getStream(c, c.Args[1])
	removed := t.applyAndLog(c, s)
	if c.Reply.Int(removed); removed > 0 {
		c.Changed(c.Args[1], config.EventStream, "xtrim")
	}
	return err
}
