package command

import (
	"bytes"
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

const approximateTrimming = "With ~, whole pages go, as whole nodes do in Redis. Entries take less room here, so " +
	"where stream-node-max-bytes ends a page, it holds more of them."

var streamFamily = Family{Group: "stream", Category: acl.Stream, Commands: []Spec{
	{Name: "xadd", Arity: -5, Flags: write | denyOOM | fast, Keys: firstKey(updates), Run: xadd, Tips: dispatch.Nondeterministic,
		Syntax: "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO producer | IDMP producer message] " +
			"[MAXLEN|MINID [=|~] threshold [LIMIT count]] *|id field value [field value ...]",
		Summary: "Appends an entry, and can trim the stream.",
		Differs: approximateTrimming + " A stream takes stream-idmp-duration and stream-idmp-maxsize when it first needs them, not when it is created."},
	{Name: "xtrim", Arity: -4, Flags: write, Keys: firstKey(deletes), Run: xtrim, Tips: dispatch.Nondeterministic,
		Syntax: "key MAXLEN|MINID [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]", Summary: "Removes the oldest entries.", Differs: approximateTrimming},
	{Name: "xdel", Arity: -3, Flags: write | fast, Keys: firstKey(deletes), Run: xdel,
		Syntax: "key id [id ...]", Summary: "Removes entries."},
	{Name: "xlen", Arity: 2, Flags: readOnly | fast, Keys: firstKey(inspects), Run: xlen,
		Syntax: "key", Summary: "Returns the number of entries."},
	{Name: "xrange", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: xrange,
		Syntax: "key start end [COUNT count]", Summary: "Returns the entries in a range of IDs."},
	{Name: "xrevrange", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: xrevrange,
		Syntax: "key end start [COUNT count]", Summary: "Returns the entries in a range of IDs, newest first."},
	{Name: "xsetid", Arity: -3, Flags: write | denyOOM | fast, Keys: firstKey(updates), Run: xsetid,
		Syntax: "key last-id [ENTRIESADDED count] [MAXDELETEDID id]", Summary: "Sets what a stream remembers of its past entries."},
}}

func getStream(c *Call, name []byte) (stream.Stream, error) {
	v, err := c.Get(name, keyspace.Stream)
	return stream.Of(v), err
}

func createStream(c *Call, name []byte) stream.Stream {
	return stream.Create(c.Create(name, keyspace.Stream, 0, 0))
}

// A newID is the ID argument of XADD.
type newID struct {
	stream.ID
	hasMillis, hasSequence bool
}

func parseNewID(arg []byte) (id newID, err error) {
	if parse.Is(arg, "*") {
		return id, nil
	}
	millis, open := bytes.CutSuffix(arg, []byte("-*"))
	if open && bytes.IndexByte(millis, '-') >= 0 {
		return id, errStreamID
	}
	id.ID, err = parseStreamID(millis)
	id.hasMillis, id.hasSequence = true, !open
	return id, err
}

// after returns the ID for an entry that follows last.
func (id newID) after(last stream.ID, now int64) (stream.ID, error) {
	next, ok := last.Next()
	switch {
	case !ok:
		return next, resp.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case !id.hasMillis && uint64(now) > last.Millis:
		return stream.ID{Millis: uint64(now)}, nil
	case !id.hasMillis, !id.hasSequence && id.Millis == next.Millis:
		return next, nil
	case id.Less(next):
		return next, resp.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	return id.ID, nil
}

// An addition is the arguments of XADD.
type addition struct {
	trim      trim
	message   message
	mustExist bool
	id        newID
	fields    [][]byte
}

func (a *addition) parse(c *Call) (err error) {
	o := parse.Options(c.Args[2:])
	for matched := true; matched && o.More(); {
		if o.Flag("NOMKSTREAM") {
			a.mustExist = true
		} else if matched, err = a.message.parseOption(&o); !matched {
			matched, err = a.trim.parseOption(&o)
		}
		if err != nil {
			return err
		}
	}
	if o.More() {
		if a.id, err = parseNewID(o.Next()); err != nil {
			return err
		}
	}
	if a.message.isNamed() && a.id.hasMillis && !c.Replayed() {
		return resp.Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
	}
	if err := a.trim.check(c); err != nil {
		return err
	}
	size := 0
	for _, text := range o {
		size += len(text)
	}
	switch a.fields = o; {
	case len(a.fields) == 0 || len(a.fields)%2 == 1:
		return c.Spec.WrongArity()
	case a.id.hasSequence && a.id.IsZero():
		return resp.Error("ERR The ID specified in XADD must be greater than 0-0")
	case size > stream.MaxEntryBytes:
		return resp.Error("ERR Elements are too large to be stored")
	}
	return nil
}

func xadd(c *Call) error {
	var a addition
	if err := a.parse(c); err != nil {
		return err
	}
	name := c.Args[1]
	s, err := getStream(c, name)
	if err != nil || !s.Exists() && a.mustExist {
		c.Reply.Null()
		return err
	}
	if a.message.isNamed() && a.answerDuplicate(c, s) {
		return nil
	}
	id, err := a.id.after(s.History().LastID, c.Now())
	if err != nil {
		return err
	}
	if !s.Exists() {
		s = createStream(c, name)
	}
	s.Add(id, a.fields, thresholds(c))
	c.Changed(name, config.EventStream, "xadd")
	replyID(c.Reply, id)
	if a.finish(c, s, id) > 0 {
		c.Notify(name, config.EventStream, "xtrim")
	}
	if ledger, found := s.Ledger(); found {
		ledger.Sweep(c.Now())
	}
	return nil
}

// finish notes the message, trims, and logs it all. It returns the number of entries trimmed.
func (a *addition) finish(c *Call, s stream.Stream, id stream.ID) (trimmed int) {
	if a.message.isNamed() || a.trim.references != keepReferences {
		if logAddition(c, id, a.fields); a.message.isNamed() {
			a.message.remember(c, s, id)
		}
		return a.trim.applyAndLog(c, s)
	}
	// The usual case takes one command in the log.
	if trimmed = a.trim.apply(c, s); trimmed > 0 {
		logAddition(c, id, a.fields, []byte("MAXLEN"), c.IntArg(int64(s.Len())))
	} else {
		logAddition(c, id, a.fields)
	}
	return trimmed
}

func logAddition(c *Call, id stream.ID, fields [][]byte, trimming ...[]byte) {
	w := c.BeginEffect("XADD", 2+len(trimming)+len(fields))
	if w == nil {
		return
	}
	w.Bulk(c.Args[1])
	for _, arg := range trimming {
		w.Bulk(arg)
	}
	replyID(w, id)
	for _, text := range fields {
		w.Bulk(text)
	}
}

func xdel(c *Call) error {
	s, err := getStream(c, c.Args[1])
	deleted := 0
	if s.Exists() {
		deleted, err = countIDs(c.Args[2:], s.Delete)
	}
	if c.Reply.Int(deleted); deleted > 0 {
		c.Changed(c.Args[1], config.EventStream, "xdel")
	}
	return err
}

func xlen(c *Call) error {
	s, err := getStream(c, c.Args[1])
	c.Reply.Int(s.Len())
	return err
}

func xrange(c *Call) error { return streamRange(c, c.Args[2], c.Args[3], false) }

func xrevrange(c *Call) error { return streamRange(c, c.Args[3], c.Args[2], true) }

func streamRange(c *Call, start, end []byte, reverse bool) error {
	first, last, err := parseIDRange(start, end)
	count := int64(math.MaxInt64)
	for o := parse.Options(c.Args[4:]); o.More() && err == nil; {
		if !o.With("COUNT", 1) {
			return parse.ErrSyntax
		}
		count, err = parse.Int(o.Next())
	}
	if err != nil {
		return err
	}
	s, err := getStream(c, c.Args[1])
	if s.Exists() && count <= 0 {
		c.Reply.NullArray()
	} else {
		replyEntries(c.Reply, s.Range(first, last, reverse), count)
	}
	return err
}
