package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

var streamPendingFamily = Family{Group: "stream", Category: acl.Stream, Commands: []Spec{
	{Name: "xack", Arity: -4, Flags: write | fast, Keys: firstKey(updates), Run: xack,
		Syntax: "key group id [id ...]", Summary: "Acknowledges pending entries."},
	{Name: "xpending", Arity: -3, Flags: readOnly, Keys: firstKey(reads), Run: xpending, Tips: dispatch.Nondeterministic,
		Syntax: "key group [[IDLE min-idle-time] start end count [consumer]]", Summary: "Sums up or lists a group's pending entries."},
	{Name: "xnack", Arity: -7, Flags: write | fast, Keys: firstKey(updates), Run: xnack,
		Syntax:  "key group SILENT|FAIL|FATAL IDS numids id [id ...] [RETRYCOUNT count] [FORCE]",
		Summary: "Gives pending entries back to their group, for any consumer to claim at once."},
	{Name: "xclaim", Arity: -6, Flags: write | fast, Keys: firstKey(updates), Run: xclaim, Tips: dispatch.Nondeterministic,
		Syntax:  "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-ms] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
		Summary: "Gives pending entries to another consumer."},
	{Name: "xautoclaim", Arity: -6, Flags: write | fast, Keys: firstKey(deletes), Run: xautoclaim, Tips: dispatch.Nondeterministic,
		Syntax:  "key group consumer min-idle-time start [COUNT count] [JUSTID]",
		Summary: "Gives the pending entries that have been idle for long enough to another consumer."},
}}

func getGroup(c *Call) (stream.Stream, stream.Group, error) {
	s, err := getStream(c, c.Args[1])
	group, found := s.Group(c.Args[2])
	if err == nil && !found {
		err = resp.Errorf("NOGROUP No such key '%s' or consumer group '%s'", c.Args[1], c.Args[2])
	}
	return s, group, err
}

func xack(c *Call) error {
	if isLedgerNote(c) {
		return applyLedgerNote(c)
	}
	s, err := getStream(c, c.Args[1])
	acknowledged := 0
	if group, found := s.Group(c.Args[2]); found {
		acknowledged, err = countIDs(c.Args[3:], group.Acknowledge)
	}
	if c.Reply.Int(acknowledged); acknowledged > 0 {
		c.ChangedQuietly(c.Args[1])
	}
	return err
}

func isIdle(c *Call, pending stream.Pending, minIdle int64) bool {
	return minIdle <= 0 || pending.Released() || c.Now()-pending.Delivered >= minIdle
}

// idleTime is -1 for an entry that was released.
func idleTime(c *Call, pending stream.Pending) int64 {
	if pending.Released() {
		return -1
	}
	return max(c.Now()-pending.Delivered, 0)
}

// A pendingQuery is the arguments of XPENDING's long form.
type pendingQuery struct {
	minIdle, count int64
	first, last    stream.ID
	// consumer has one element or none.
	consumer [][]byte
}

func parsePendingQuery(args [][]byte) (q pendingQuery, err error) {
	if len(args) < 3 || len(args) > 6 {
		return q, parse.ErrSyntax
	}
	if parse.Is(args[0], "IDLE") {
		if q.minIdle, err = parse.Int(args[1]); err != nil {
			return q, err
		}
		if args = args[2:]; len(args) < 3 {
			return q, parse.ErrSyntax
		}
	}
	if q.count, err = parse.Int(args[2]); err == nil {
		q.first, q.last, err = parseIDRange(args[0], args[1])
	}
	q.consumer = args[3:]
	return q, err
}

func xpending(c *Call) error {
	if len(c.Args) == 3 {
		return sumUpPending(c)
	}
	q, err := parsePendingQuery(c.Args[3:])
	if err != nil {
		return err
	}
	_, group, err := getGroup(c)
	if err != nil {
		return err
	}
	all := group.PendingFrom(q.first)
	if len(q.consumer) > 0 {
		consumer, found := group.Consumer(q.consumer[0])
		if all = consumer.PendingFrom(q.first); !found {
			c.Reply.Array(0)
			return nil
		}
	}
	start, count := c.Reply.Mark(), 0
	for pending := range all {
		if int64(count) >= q.count || q.last.Less(pending.ID) || c.Reply.Full() {
			break
		}
		if isIdle(c, pending, q.minIdle) {
			c.Reply.ArrayOf(pending.ID.String(), pending.OwnerName(), idleTime(c, pending), pending.Deliveries)
			count++
		}
	}
	c.Reply.StartAt(start, (*resp.Writer).Array, count)
	return nil
}

func sumUpPending(c *Call) error {
	_, group, err := getGroup(c)
	if err != nil {
		return err
	}
	if group.PendingCount() == 0 {
		c.Reply.ArrayOf(0, nil, nil, c.Reply.NullArray)
		return nil
	}
	first, last := group.PendingBounds()
	c.Reply.ArrayOf(group.PendingCount(), first.String(), last.String(), func() {
		start, owners := c.Reply.Mark(), 0
		for consumer := range group.Consumers() {
			if count := consumer.PendingCount(); count > 0 {
				c.Reply.ArrayOf(consumer.Name(), c.IntArg(int64(count)))
				owners++
			}
		}
		c.Reply.StartAt(start, (*resp.Writer).Array, owners)
	})
	return nil
}

// A claim is the arguments of XCLAIM.
type claim struct {
	minIdle, time, deliveries int64
	ids                       []stream.ID
	force, justID             bool
	lastID                    stream.ID
}

func parseClaimInt(arg []byte, what string, command string) (int64, error) {
	n, err := parse.Int(arg)
	if err != nil {
		err = resp.Errorf("ERR Invalid %s argument for %s", what, command)
	}
	return n, err
}

func parseClaim(c *Call) (cl claim, err error) {
	cl.time, cl.deliveries = c.Now(), -1
	cl.minIdle, err = parseClaimInt(c.Args[4], "min-idle-time", "XCLAIM")
	o := parse.Options(c.Args[5:])
	for ; o.More(); o.Next() {
		id, ok := stream.ParseID(o[0], 0)
		if !ok {
			break
		}
		cl.ids = append(cl.ids, id)
	}
	for o.More() && err == nil {
		err = cl.parseOption(c, &o)
	}
	// A replica keeps its master's time, even if its own clock is behind.
	if cl.time < 0 || cl.time > c.Now() && !c.Replayed() {
		cl.time = c.Now()
	}
	return cl, err
}

func (cl *claim) parseOption(c *Call, o *parse.Options) (err error) {
	switch {
	case o.Flag("FORCE"):
		cl.force = true
	case o.Flag("JUSTID"):
		cl.justID = true
	case o.With("IDLE", 1):
		cl.time, err = parseClaimInt(o.Next(), "IDLE option", "XCLAIM")
		cl.time = c.Now() - cl.time
	case o.With("TIME", 1):
		cl.time, err = parseClaimInt(o.Next(), "TIME option", "XCLAIM")
	case o.With("RETRYCOUNT", 1):
		cl.deliveries, err = parseClaimInt(o.Next(), "RETRYCOUNT option", "XCLAIM")
	case o.With("LASTID", 1):
		cl.lastID, err = parseStreamID(o.Next())
	default:
		err = resp.Errorf("ERR Unrecognized XCLAIM option '%s'", o.Next())
	}
	return err
}

func xclaim(c *Call) error {
	s, group, err := getGroup(c)
	if err != nil {
		return err
	}
	cl, err := parseClaim(c)
	if err != nil {
		return err
	}
	if cl.isRelease(c) {
		cl.release(c, group)
		return nil
	}
	d := newDelivery(c, c.Args[1], group, c.Args[3])
	d.time, d.deliveries, d.justID = cl.time, cl.deliveries, cl.justID
	for _, id := range cl.ids {
		_, exists := s.Get(id)
		switch pending, isPending := group.Pending(id); {
		case !exists:
			d.drop(id)
		case isPending && isIdle(c, pending, cl.minIdle):
			d.give(pending)
		case !isPending && cl.force:
			d.give(stream.Pending{ID: id, Deliveries: 1})
		}
	}
	d.log()
	if position := group.Position(); position.LastID.Less(cl.lastID) {
		moveGroup(c, c.Args[1], group, stream.Position{LastID: cl.lastID, EntriesRead: position.EntriesRead})
	}
	replyClaimed(c, s, &d)
	return nil
}

func replyClaimed(c *Call, s stream.Stream, d *delivery) {
	if c.Reply.Array(len(d.given)); d.justID {
		replyIDs(c.Reply, d.given)
		return
	}
	for i := 0; i < len(d.given) && !c.Reply.Full(); i++ {
		entry, _ := s.Get(d.given[i])
		replyEntry(c.Reply, entry)
	}
}

// An autoClaim is the arguments of XAUTOCLAIM.
type autoClaim struct {
	minIdle, count int64
	first          stream.ID
	justID         bool
}

func parseAutoClaim(args [][]byte) (a autoClaim, err error) {
	const defaultCount, maxCount = 100, math.MaxInt64 / 16
	a.count = defaultCount
	if a.minIdle, err = parseClaimInt(args[0], "min-idle-time", "XAUTOCLAIM"); err == nil {
		a.first, err = parseRangeStart(args[1])
	}
	for o := parse.Options(args[2:]); o.More() && err == nil; {
		switch {
		case o.With("COUNT", 1):
			a.count, err = parse.IntIn(o.Next(), 1, maxCount, resp.Error("ERR COUNT must be > 0"))
		case o.Flag("JUSTID"):
			a.justID = true
		default:
			err = parse.ErrSyntax
		}
	}
	return a, err
}

func xautoclaim(c *Call) error {
	a, err := parseAutoClaim(c.Args[4:])
	if err != nil {
		return err
	}
	s, group, err := getGroup(c)
	if err != nil {
		return err
	}
	d := newDelivery(c, c.Args[1], group, c.Args[3])
	d.justID = a.justID
	var cursor stream.ID
	attempts := 10 * a.count
	for pending := range group.PendingFrom(a.first) {
		if attempts == 0 || int64(len(d.given)+len(d.dropped)) == a.count {
			cursor = pending.ID
			break
		}
		attempts--
		if _, exists := s.Get(pending.ID); !exists {
			d.drop(pending.ID)
		} else if isIdle(c, pending, a.minIdle) {
			d.give(pending)
		}
	}
	d.log()
	c.Reply.Array(3)
	replyID(c.Reply, cursor)
	replyClaimed(c, s, &d)
	c.Reply.Array(len(d.dropped))
	replyIDs(c.Reply, d.dropped)
	return nil
}
