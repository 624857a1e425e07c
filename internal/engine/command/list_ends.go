package command

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/list"
)

var (
	listMoveKeys      = keys(keyAt(1, pops), keyAt(2, inserts))
	keysBeforeTimeout = keys(dispatch.KeySpec{Flags: pops, Index: 1, Last: -2})
)

var listEndsFamily = Family{Group: "list", Category: acl.List, Commands: []Spec{
	{Name: "lpush", Arity: -3, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Run: listHead.push,
		Syntax: "key element [element ...]", Summary: "Adds elements at the head."},
	{Name: "rpush", Arity: -3, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Run: listTail.push,
		Syntax: "key element [element ...]", Summary: "Adds elements at the tail."},
	{Name: "lpushx", Arity: -3, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Run: listHead.pushIfExists,
		Syntax: "key element [element ...]", Summary: "Adds elements at the head of a list that exists."},
	{Name: "rpushx", Arity: -3, Flags: write | denyOOM | fast, Keys: firstKey(inserts), Run: listTail.pushIfExists,
		Syntax: "key element [element ...]", Summary: "Adds elements at the tail of a list that exists."},
	{Name: "lpop", Arity: -2, Flags: write | fast, Keys: firstKey(pops), Run: listHead.pop,
		Syntax: "key [count]", Summary: "Removes and returns elements from the head."},
	{Name: "rpop", Arity: -2, Flags: write | fast, Keys: firstKey(pops), Run: listTail.pop,
		Syntax: "key [count]", Summary: "Removes and returns elements from the tail."},
	{Name: "blpop", Arity: -3, Flags: write | blocking, Keys: keysBeforeTimeout, Run: listHead.blockingPop,
		Syntax: "key [key ...] timeout", Summary: "Pops the head of the first list that has one, or waits for it."},
	{Name: "brpop", Arity: -3, Flags: write | blocking, Keys: keysBeforeTimeout, Run: listTail.blockingPop,
		Syntax: "key [key ...] timeout", Summary: "Pops the tail of the first list that has one, or waits for it."},
	{Name: "lmpop", Arity: -4, Flags: write, Keys: keys(countedKeys(1, pops)), Run: lmpop,
		Syntax: "numkeys key [key ...] LEFT|RIGHT [COUNT count]", Summary: "Pops elements from the first list that has any."},
	{Name: "blmpop", Arity: -5, Flags: write | blocking, Keys: keys(countedKeys(2, pops)), Run: lmpop,
		Syntax: "timeout numkeys key [key ...] LEFT|RIGHT [COUNT count]", Summary: "Pops elements from the first list that has any, or waits for them."},
	{Name: "lmove", Arity: 5, Flags: write | denyOOM, Keys: listMoveKeys, Run: lmove,
		Syntax: "source destination LEFT|RIGHT LEFT|RIGHT", Summary: "Moves an element from an end of one list to an end of another."},
	{Name: "blmove", Arity: 6, Flags: write | denyOOM | blocking, Keys: listMoveKeys, Run: lmove,
		Syntax: "source destination LEFT|RIGHT LEFT|RIGHT timeout", Summary: "Moves an element between lists, or waits for one."},
	{Name: "rpoplpush", Arity: 3, Flags: write | denyOOM, Keys: listMoveKeys, Run: rpoplpush,
		Syntax: "source destination", Summary: "Moves the tail of one list to the head of another."},
	{Name: "brpoplpush", Arity: 4, Flags: write | denyOOM | blocking, Keys: listMoveKeys, Run: rpoplpush,
		Syntax: "source destination timeout", Summary: "Moves the tail of one list to the head of another, or waits for it."},
}}

// A listEnd is the head or the tail, with the words that go with it.
type listEnd struct {
	isTail                                       bool
	pushEvent, popEvent, pushCommand, popCommand string
}

var (
	listHead = &listEnd{false, "lpush", "lpop", "LPUSH", "LPOP"}
	listTail = &listEnd{true, "rpush", "rpop", "RPUSH", "RPOP"}
)

func parseListEnd(arg []byte) (*listEnd, bool) {
	if parse.Is(arg, "RIGHT") {
		return listTail, true
	}
	return listHead, parse.Is(arg, "LEFT")
}

// start returns the index at which the count elements at this end start.
func (e *listEnd) start(l list.List, count int) int {
	if e.isTail {
		return l.Len() - count
	}
	return 0
}

func (e *listEnd) push(c *Call) error {
	v, err := c.Open(c.Args[1], keyspace.List)
	return e.pushOnto(c, list.Of(v), err)
}

func (e *listEnd) pushIfExists(c *Call) error {
	l, err := getList(c, c.Args[1])
	return e.pushOnto(c, l, err)
}

func (e *listEnd) pushOnto(c *Call, l list.List, lookupErr error) error {
	if l.Value() != nil {
		l.Push(c.Args[2:], e.isTail, thresholds(c))
		c.Changed(c.Args[1], config.EventList, e.pushEvent)
	}
	c.Reply.Int(l.Len())
	return lookupErr
}

// take removes from one to all of a list's elements, and writes them.
func (e *listEnd) take(c *Call, name []byte, l list.List, count int) {
	start := e.start(l, count)
	if count == 1 {
		l.Pop(start, c.Reply.Bulk, thresholds(c))
	} else {
		l.Cells(start, start+count, e.isTail)(cellWriter(c.Reply))
		l.RemoveRange(start, start+count, thresholds(c))
	}
	shrank(c, name, l, config.EventList, e.popEvent)
}

func (e *listEnd) pop(c *Call) error {
	if len(c.Args) > 3 {
		return c.Spec.WrongArity()
	}
	count, counted, err := parsePopCount(c.Args[2:])
	if err != nil {
		return err
	}
	l, err := getList(c, c.Args[1])
	switch count = min(count, l.Len()); {
	case counted && l.Len() > 0:
		c.Reply.Array(count)
	case counted:
		c.Reply.NullArray()
	case count == 0:
		c.Reply.Null()
	}
	if count > 0 {
		e.take(c, c.Args[1], l, count)
	}
	return err
}

func (e *listEnd) blockingPop(c *Call) error {
	last := len(c.Args) - 1
	return popFirst(c, c.Args[1:last], keyspace.List, c.Args[last], func(name []byte, v *keyspace.Value) {
		c.Reply.Array(2)
		c.Reply.Bulk(name)
		e.take(c, name, list.Of(v), 1)
		c.Effect(e.popCommand, name)
	})
}

func lmpop(c *Call) error {
	request, err := parseMultiPop(c, "LEFT", "RIGHT")
	if err != nil {
		return err
	}
	end := listHead
	if request.fromBack {
		end = listTail
	}
	return popFirst(c, request.keys, keyspace.List, c.Args[1], func(name []byte, v *keyspace.Value) {
		count := min(request.count, list.Of(v).Len())
		c.Reply.Array(2)
		c.Reply.Bulk(name)
		c.Reply.Array(count)
		end.take(c, name, list.Of(v), count)
		c.Effect(end.popCommand, name, c.IntArg(int64(count)))
	})
}

func lmove(c *Call) error {
	from, fromOK := parseListEnd(c.Args[3])
	to, toOK := parseListEnd(c.Args[4])
	if !fromOK || !toOK {
		return parse.ErrSyntax
	}
	return moveElement(c, from, to, "LMOVE")
}

func rpoplpush(c *Call) error { return moveElement(c, listTail, listHead, "RPOPLPUSH") }

// moveElement logs a blocking command as plain, which lacks its last argument.
func moveElement(c *Call, from, to *listEnd, plain string) (err error) {
	blockage, blocks := dispatch.Blockage{Keys: c.Args[1:2], Kind: keyspace.List}, c.Spec.Flags.Has(blocking)
	if blocks {
		if blockage.Timeout, err = parse.Seconds(c.Now(), c.Args[len(c.Args)-1]); err != nil {
			return err
		}
	}
	source, err := getList(c, c.Args[1])
	switch {
	case err != nil:
		return err
	case source.Len() == 0 && blocks && c.CanBlock():
		return c.Block(blockage)
	case source.Len() == 0:
		c.Reply.Null()
		return nil
	}
	v, err := c.Open(c.Args[2], keyspace.List)
	if err != nil {
		return err
	}
	var element []byte
	destination := list.Of(v)
	source.Pop(from.start(source, 1), func(popped []byte) { element = c.Keep(popped) }, thresholds(c))
	destination.Insert(to.start(destination, 0), element, thresholds(c))
	c.Changed(c.Args[2], config.EventList, to.pushEvent)
	shrank(c, c.Args[1], source, config.EventList, from.popEvent)
	c.Counters().Changes-- // a move is one change, though to two keys
	if movesApart(c) {
		c.Effect(from.popCommand, c.Args[1])
		c.Effect(to.pushCommand, c.Args[2], element)
	} else if blocks {
		c.Effect(plain, c.Args[1:len(c.Args)-1]...)
	}
	c.Reply.Bulk(element)
	return nil
}
