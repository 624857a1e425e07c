package command

import (
	"cmp"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

// A replica of another make drops a whole transaction if it lacks one of its commands, and goes
// on as if nothing had happened. So what only Redis 8.8 has commands for is logged in disguise,
// as commands that every server has. Those leave it with what our snapshot would give it.
//
//	XACK key holdfast-idmp-1 RETAIN seconds count
//	XACK key holdfast-idmp-1 REMEMBER producer message id
//	XACK key holdfast-idmp-1 DUPLICATE
//	XCLAIM key group "" -1 id [id ...] FORCE JUSTID TIME 0 RETRYCOUNT count
//
// XACK does not look at the IDs if there is no such group, and XCLAIM takes a negative
// min-idle-time as zero. No master logs either of these forms otherwise.
const (
	ledgerGroup    = "holdfast-idmp-1"
	releaseMinIdle = -1
)

// logLedgerNote logs a change to the ledger of the first key.
func logLedgerNote(c *Call, verb string, args ...[]byte) {
	c.ChangedQuietly(c.Args[1])
	if w := c.BeginEffect("XACK", 3+len(args)); w != nil {
		w.Bulk(c.Args[1])
		w.BulkString(ledgerGroup)
		w.BulkString(verb)
		for _, arg := range args {
			w.Bulk(arg)
		}
	}
}

// isLedgerNote reports whether an XACK came from logLedgerNote.
func isLedgerNote(c *Call) bool {
	if !c.Replayed() || string(c.Args[2]) != ledgerGroup {
		return false
	}
	_, isID := stream.ParseID(c.Args[3], 0)
	return !isID
}

func applyLedgerNote(c *Call) error {
	s, err := existingStream(c)
	if err != nil {
		return err
	}
	c.Reply.Int(0)
	switch o := parse.Options(c.Args[3:]); {
	case o.With("RETAIN", 2):
		var r config.Retention
		err = cmp.Or(parseRetention(&r.Seconds, o.Next(), "IDMP-DURATION", config.MaxRetention.Seconds, "seconds"),
			parseRetention(&r.Messages, o.Next(), "IDMP-MAXSIZE", config.MaxRetention.Messages, "entries"))
		if err == nil {
			setRetention(c, s, r)
		}
	case o.With("REMEMBER", 3):
		m := message{o.Next(), o.Next()}
		var id stream.ID
		if id, err = m.parseEntry(o.Next()); err == nil {
			m.remember(c, s, id)
		}
	case o.Flag("DUPLICATE"):
		countDuplicate(c, setRetention(c, s, retentionOf(c, s)))
	default:
		err = parse.ErrSyntax
	}
	return err
}

// logReleased logs entries of the first key that were released in this order, with one count of deliveries.
func logReleased(c *Call, group stream.Group, ids []stream.ID, deliveries int64) {
	if len(ids) == 0 {
		return
	}
	c.ChangedForWaiters(c.Args[1])
	options := [...]string{"FORCE", "JUSTID", "TIME", "0", "RETRYCOUNT"}
	if w := c.BeginEffect("XCLAIM", 4+len(ids)+len(options)+1); w != nil {
		w.Bulk(c.Args[1])
		w.Bulk(group.Name())
		w.BulkString("")
		w.BulkInt(releaseMinIdle)
		replyIDs(w, ids)
		for _, option := range options {
			w.BulkString(option)
		}
		w.BulkInt(deliveries)
	}
}

// isRelease reports whether an XCLAIM came from logReleased.
func (cl *claim) isRelease(c *Call) bool {
	return c.Replayed() && cl.minIdle == releaseMinIdle && len(c.Args[3]) == 0 && cl.deliveries >= 0
}

func (cl *claim) release(c *Call, group stream.Group) {
	for _, id := range cl.ids {
		group.Release(id, cl.deliveries)
	}
	logReleased(c, group, cl.ids, cl.deliveries)
	c.Reply.Array(len(cl.ids))
	replyIDs(c.Reply, cl.ids)
}
