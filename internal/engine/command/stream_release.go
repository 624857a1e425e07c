package command

import (
	"iter"
	"math"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

// This file has XNACK, which gives entries back, and the CLAIM option of XREADGROUP, which takes
// those first.

// A release is the arguments of XNACK.
type release struct {
	silent, fatal, force bool
	// deliveries replaces each entry's count, unless it is negative.
	deliveries int64
	ids        []stream.ID
}

func parseRelease(o parse.Options) (r release, err error) {
	mode := o.Next()
	r.silent, r.fatal, r.deliveries = parse.Is(mode, "SILENT"), parse.Is(mode, "FATAL"), -1
	if !r.silent && !r.fatal && !parse.Is(mode, "FAIL") {
		return r, resp.Error("ERR mode must be SILENT, FAIL, or FATAL")
	}
	var ids [][]byte
	for o.More() && err == nil {
		switch {
		case o.With("IDS", 1):
			ids, err = takeIDs(&o, math.MaxInt32, "ERR numids must be a positive integer", "ERR number of IDs doesn't match numids")
		case o.Flag("FORCE"):
			r.force = true
		case o.With("RETRYCOUNT", 1):
			if r.deliveries, err = parse.Int(o.Next()); r.deliveries < 0 {
				err = resp.Error("ERR Invalid RETRYCOUNT value, must be >= 0")
			}
		default:
			err = resp.Errorf("ERR Unrecognized XNACK option '%s'", o.Next())
		}
	}
	switch {
	case err != nil:
	case ids == nil:
		err = resp.Error("ERR syntax error, expected IDS keyword")
	default:
		r.ids, err = parseStreamIDs(ids)
	}
	return r, err
}

// count returns the deliveries that an entry is left with.
func (r *release) count(before int64) int64 {
	switch {
	case r.deliveries >= 0:
		return r.deliveries
	case r.fatal:
		return math.MaxInt64
	case r.silent:
		return max(before-1, 0)
	}
	return before
}

func xnack(c *Call) error {
	s, group, err := getGroup(c)
	if err != nil {
		return err
	}
	r, err := parseRelease(c.Args[3:])
	if err != nil {
		return err
	}
	// alike holds the latest of the released entries, as far as they have the same deliveries.
	released, alike, deliveries := 0, r.ids[:0], int64(0)
	for _, id := range r.ids {
		pending, found := group.Pending(id)
		if !found && r.force {
			_, found = s.Get(id)
		}
		if !found {
			continue
		}
		if count := r.count(pending.Deliveries); count != deliveries {
			logReleased(c, group, alike, deliveries)
			alike, deliveries = alike[:0], count
		}
		group.Release(id, deliveries)
		released, alike = released+1, append(alike, id)
	}
	logReleased(c, group, alike, deliveries)
	c.Reply.Int(released)
	return nil
}

func parseMinIdle(arg []byte) (int64, error) {
	switch minIdle, err := parse.Int(arg); {
	case err != nil:
		return 0, resp.Error("ERR min-idle-time is not an integer or out of range")
	case minIdle < 0:
		return 0, resp.Error("ERR min-idle-time must be a positive integer")
	default:
		return minIdle, nil
	}
}

// sortSome takes a step towards the order that CLAIM needs, and reports whether every group has it.
func sortSome(sources []streamSource) bool {
	const entriesPerStep = 2048
	for _, from := range sources {
		if from.after == stream.MaxID() && !from.group.Sort(entriesPerStep) {
			return false
		}
	}
	return true
}

// candidates yields the pending entries that are still in the stream, in the order in which CLAIM takes them.
func (from streamSource) candidates() iter.Seq2[stream.Pending, stream.Entry] {
	return func(yield func(stream.Pending, stream.Entry) bool) {
		for pending := range from.group.Oldest() {
			if entry, exists := from.stream.Get(pending.ID); exists && !yield(pending, entry) {
				return
			}
		}
	}
}

// claimIdle writes and takes the entries that have been idle for long enough, and returns their number.
func (r *streamRead) claimIdle(d delivery, from streamSource) int {
	var claimed []stream.Pending
	for pending, entry := range from.candidates() {
		idle := max(d.c.Now()-pending.Delivered, 0)
		if idle < r.minIdle || int64(len(claimed)) == r.count || d.c.Reply.Full() {
			break
		}
		replyClaimedEntry(d.c.Reply, entry, idle, pending.Deliveries)
		claimed = append(claimed, pending)
	}
	for _, pending := range claimed {
		d.give(pending)
	}
	d.log()
	return len(claimed)
}

func replyClaimedEntry(reply *resp.Writer, entry stream.Entry, idle, deliveries int64) {
	reply.Array(4)
	replyIDAndFields(reply, entry)
	reply.Int64(idle)
	reply.Int64(deliveries)
}

// untilClaimable returns how long a blocked read may sleep before CLAIM could take an entry.
func (r *streamRead) untilClaimable(c *Call, sources []streamSource) time.Duration {
	// An entry that is not pending yet needs all of minIdle. The bounds keep a read with a short
	// one from spinning, and a long one from overflowing.
	const shortestMillis, longestMillis = 100, 3_600_000
	wait := min(max(r.minIdle, shortestMillis), longestMillis)
	for _, from := range sources {
		for pending := range from.candidates() {
			wait = min(wait, r.minIdle-max(c.Now()-pending.Delivered, 0))
			break
		}
	}
	return time.Duration(wait) * time.Millisecond
}
