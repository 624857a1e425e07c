package command

import (
	"math"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

var streamReadFamily = Family{Group: "stream", Category: acl.Stream, Commands: []Spec{
	{Name: "xread", Arity: -4, Flags: readOnly | blocking, Keys: keysAfterStreams(1), Run: xread,
		Syntax:  "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
		Summary: "Returns the entries after some IDs, or waits for them.",
		Differs: "As in Redis and unlike Valkey, + gives the last entry that is still there."},
	{Name: "xreadgroup", Arity: -7, Flags: write | blocking, Keys: keysAfterStreams(4), FindKeys: xreadgroupKeys, Run: xread,
		Syntax:  "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] STREAMS key [key ...] id [id ...]",
		Summary: "Delivers a group's new entries or a consumer's pending ones, or waits for new ones.",
		Differs: "CLAIM takes entries that were delivered in the same millisecond in the order of their IDs."},
}}

func keysAfterStreams(index int) []dispatch.KeySpec {
	return keys(dispatch.KeySpec{Flags: reads, Index: index, Keyword: "STREAMS", Last: -1, Limit: 2})
}

// xreadgroupKeys passes over a group or consumer that is called "streams".
func xreadgroupKeys(args [][]byte, found []dispatch.KeyArg) []dispatch.KeyArg {
	o := parse.Options(args[1:])
	for o.More() && !o.Flag("STREAMS") {
		if o.With("GROUP", 2) {
			o.Next()
		}
		o.Next()
	}
	for i := range len(o) / 2 {
		found = append(found, dispatch.KeyArg{Index: len(args) - len(o) + i, Flags: reads})
	}
	return found
}

// A streamRead is the arguments of XREAD or XREADGROUP.
type streamRead struct {
	count, minIdle          int64
	claims                  bool
	timeout                 time.Duration
	blocks, noAck, hasGroup bool
	group, consumer         []byte
	keys, ids               [][]byte
}

func (r *streamRead) parse(c *Call) (err error) {
	takesGroup, o := c.Spec.Flags.Has(write), parse.Options(c.Args[1:])
	for !o.With("STREAMS", 1) {
		if err := r.parseOption(c, &o, takesGroup); err != nil {
			return err
		}
	}
	if r.count <= 0 {
		r.count = math.MaxInt64
	}
	r.keys, r.ids = o[:len(o)/2], o[len(o)/2:]
	switch {
	case len(r.keys) != len(r.ids) && takesGroup:
		return resp.Error("ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified.")
	case len(r.keys) != len(r.ids):
		return resp.Error("ERR Unbalanced 'xread' list of streams: for each stream key an ID or '$' must be specified.")
	case takesGroup && !r.hasGroup:
		return resp.Error("ERR Missing GROUP option for XREADGROUP")
	}
	return nil
}

func (r *streamRead) parseOption(c *Call, o *parse.Options, takesGroup bool) (err error) {
	const onlyWithGroup = "ERR The %s option is only supported by XREADGROUP. You called XREAD instead."
	switch {
	case o.With("COUNT", 1):
		r.count, err = parse.Int(o.Next())
	case o.With("BLOCK", 1):
		r.blocks = true
		r.timeout, err = parse.Milliseconds(c.Now(), o.Next())
	case o.With("GROUP", 2):
		if r.group, r.consumer, r.hasGroup = o.Next(), o.Next(), true; !takesGroup {
			err = resp.Errorf(onlyWithGroup, "GROUP")
		}
	case o.With("CLAIM", 1):
		if r.claims = true; !takesGroup {
			return resp.Errorf(onlyWithGroup, "CLAIM")
		}
		r.minIdle, err = parseMinIdle(o.Next())
	case o.Flag("NOACK"):
		if r.noAck = true; !takesGroup {
			err = resp.Errorf(onlyWithGroup, "NOACK")
		}
	default:
		err = parse.ErrSyntax
	}
	return err
}

// A streamSource is one of the streams that a read names.
type streamSource struct {
	name   []byte
	stream stream.Stream
	group  stream.Group
	// after is the ID that the read starts after. MaxID asks for a group's new entries.
	after stream.ID
}

func (r *streamRead) open(c *Call, name, id []byte) (from streamSource, err error) {
	from.name = name
	if from.stream, err = getStream(c, name); err != nil {
		return from, err
	}
	var found bool
	if from.group, found = from.stream.Group(r.group); r.hasGroup && !found {
		return from, resp.Errorf("NOGROUP No such key '%s' or consumer group '%s' in XREADGROUP with GROUP option", name, r.group)
	}
	switch {
	case r.hasGroup && parse.Is(id, ">"):
		from.after = stream.MaxID()
	case r.hasGroup && (parse.Is(id, "$") || parse.Is(id, "+")):
		err = resp.Errorf("ERR The %[1]s ID is meaningless in the context of XREADGROUP: you want to read the history of this "+
			"consumer by specifying a proper ID, or use the > ID to get new messages. The %[1]s ID would just return an empty result set.", id)
	case parse.Is(id, ">"):
		err = resp.Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	case parse.Is(id, "$"):
		from.after = from.stream.History().LastID
	case parse.Is(id, "+"):
		if last := from.stream.Last().ID; !last.IsZero() {
			from.after, _ = last.Previous()
		}
	default:
		from.after, err = parseStreamID(id)
	}
	return from, err
}

func xread(c *Call) error {
	var r streamRead
	if err := r.parse(c); err != nil {
		return err
	}
	sources := make([]streamSource, 0, 4)
	for i, name := range r.keys {
		from, err := r.open(c, name, r.ids[i])
		if err != nil {
			return err
		}
		sources = append(sources, from)
	}
	if r.claims && c.CanBlock() && !sortSome(sources) {
		// Other commands run before the next step.
		err := c.Block(r.blockage())
		c.RetryIn(0)
		return err
	}
	start, served := c.Reply.Mark(), 0
	for _, from := range sources {
		if !c.Reply.Full() && r.serve(c, from) {
			served++
		}
	}
	switch {
	case served > 0:
		c.Reply.StartAt(start, (*resp.Writer).KeyedPairs, served)
	case r.blocks && c.CanBlock():
		for i, from := range sources {
			if !r.hasGroup {
				r.ids[i] = from.after.Append(nil) // On a retry, $ would have moved on.
			}
		}
		err := c.Block(r.blockage())
		if r.claims {
			c.RetryIn(r.untilClaimable(c, sources))
		}
		return err
	default:
		c.Reply.NullArray()
	}
	return nil
}

func (r *streamRead) blockage() dispatch.Blockage {
	return dispatch.Blockage{Keys: r.keys, Kind: keyspace.Stream, EndsWithKey: r.hasGroup, Timeout: r.timeout}
}

// serve writes a stream's name and entries, unless it has none to give.
func (r *streamRead) serve(c *Call, from streamSource) bool {
	start := c.Reply.Mark()
	c.Reply.KeyedPair()
	c.Reply.Bulk(from.name)
	served := true
	switch {
	case !r.hasGroup:
		served = replyAfter(c.Reply, from.stream, from.after, r.count)
	case from.after == stream.MaxID():
		served = r.deliver(c, from)
	default:
		r.deliverAgain(c, from)
	}
	if !served {
		c.Reply.Rewind(start)
	}
	return served
}

// replyAfter writes the entries after an ID, and reports whether there were any.
func replyAfter(reply *resp.Writer, s stream.Stream, after stream.ID, limit int64) (found bool) {
	if first, _ := after.Next(); after.Less(s.History().LastID) {
		replyUpTo(reply, s.Range(first, stream.MaxID(), false), limit, func(entry stream.Entry) {
			replyEntry(reply, entry)
			found = true
		})
	}
	return found
}

// deliverNew writes up to limit entries that the group has not read, and returns their number.
func (r *streamRead) deliverNew(d delivery, from streamSource, limit int64) (count int) {
	c, outline, position := d.c, from.stream.Outline(), from.group.Position()
	if limit == 0 || !position.LastID.Less(outline.LastID) {
		return 0
	}
	d.deliveries = 1
	first, _ := position.LastID.Next()
	for entry := range from.stream.Range(first, stream.MaxID(), false) {
		if r.claims {
			replyClaimedEntry(c.Reply, entry, 0, 0)
		} else {
			replyEntry(c.Reply, entry)
		}
		if position = outline.Advance(position, entry.ID); !r.noAck {
			d.give(stream.Pending{ID: entry.ID})
		}
		if count++; int64(count) == limit || c.Reply.Full() {
			break
		}
	}
	if d.log(); count > 0 {
		moveGroup(c, from.name, from.group, position)
	}
	return count
}

// deliver writes the entries that CLAIM takes, and then new ones. It reports whether there were any.
func (r *streamRead) deliver(c *Call, from streamSource) bool {
	d, start, count := newDelivery(c, from.name, from.group, r.consumer), c.Reply.Mark(), 0
	if r.claims {
		count = r.claimIdle(d, from)
	}
	count += r.deliverNew(d, from, r.count-int64(count))
	c.Reply.StartAt(start, (*resp.Writer).Array, count)
	return count > 0
}

func (r *streamRead) deliverAgain(c *Call, from streamSource) {
	d := newDelivery(c, from.name, from.group, r.consumer)
	first, _ := from.after.Next()
	active := d.consumer.Active()
	replyUpTo(c.Reply, d.consumer.PendingFrom(first), r.count, func(pending stream.Pending) {
		if entry, found := from.stream.Get(pending.ID); found {
			replyEntry(c.Reply, entry)
			d.give(pending)
			return
		}
		c.Reply.Array(2)
		replyID(c.Reply, pending.ID)
		c.Reply.NullArray()
	})
	d.consumer.SetActive(active) // Reading its own history does not make a consumer active.
	d.log()
}
