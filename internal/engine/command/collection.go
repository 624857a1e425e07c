package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// This file holds what the commands of hashes, sets, lists and sorted sets share.

const (
	errOutOfRange = resp.Error("ERR value is out of range")
	errNumKeys    = resp.Error("ERR numkeys should be greater than 0")
	errLimit      = resp.Error("ERR LIMIT can't be negative")
)

// A collection is a handle on a hash, set, list or sorted set.
type collection interface {
	Len() int
	Value() *keyspace.Value
}

func thresholds(c *Call) *config.Encoding { return &c.Settings().Encoding }

// warmElements starts loading the elements that the next commands will look up.
func warmElements(v *keyspace.Value, elements [][]byte) { types.Of(v).Warm(v, elements) }

// warmArgs is warmElements for the arguments after the key, if they are several and the value,
// which may be nil, is too large for the processor's cache.
func warmArgs(c *Call, v *keyspace.Value) {
	const maxElements = 128
	if elements := c.Args[2:]; len(elements) > 2 && v != nil && v.Chunks() != nil && v.Chunks().IsHuge() {
		warmElements(v, elements[:min(len(elements), maxElements)])
	}
}

func replyCell(reply *resp.Writer, cell page.Cell) {
	var digits page.Digits
	reply.Bulk(cell.Text(&digits))
}

// cellWriter is replyCell for a whole sequence, without the checks that a loop over one makes.
func cellWriter(reply *resp.Writer) func(page.Cell) bool {
	return func(cell page.Cell) bool {
		if text := cell.Bytes(); text != nil {
			reply.Bulk(text)
		} else {
			replyCell(reply, cell)
		}
		return true
	}
}

// shrank reports that elements were removed, and deletes the key with its last one.
func shrank[C collection](c *Call, name []byte, from C, class config.Events, event string) {
	c.Changed(name, class, event)
	if from.Len() == 0 {
		removeEmptied(c, name, from.Value())
	}
}

func removeEmptied(c *Call, name []byte, v *keyspace.Value) {
	v.Remove()
	c.Notify(name, config.EventGeneric, "del")
}

// storeResult makes a detached collection the value of a key, or deletes the key
// if the collection is empty, and replies with its length.
func storeResult[C collection](c *Call, name []byte, result C, class config.Events, event string) {
	c.Reply.Int(result.Len())
	if result.Len() > 0 {
		c.Store(name, result.Value())
		c.Changed(name, class, event)
		return
	}
	result.Value().Remove()
	if old := c.Find(name); old != nil {
		c.Delete(name, old)
	}
}

// parseSigned reads an integer whose negation is one too.
func parseSigned(arg []byte) (int, error) {
	n, err := parse.IntIn(arg, -math.MaxInt64, math.MaxInt64, nil)
	return int(n), err
}

// An indexRange names its first and last element. Negative indexes count from the end.
type indexRange struct{ first, last int64 }

func parseIndexRange(first, last []byte) (r indexRange, err error) {
	if r.first, err = parse.Int(first); err == nil {
		r.last, err = parse.Int(last)
	}
	return r, err
}

// within returns the part of the range that lies in so many elements, from start up to end.
func (r indexRange) within(length int) (start, end int) {
	first, last := int(r.first), int(r.last)
	if first < 0 {
		first = max(first+length, 0)
	}
	if last < 0 {
		last += length
	}
	if first > last || first >= length {
		return 0, 0
	}
	return first, min(last, length-1) + 1
}

// A multiPop is the arguments of LMPOP and ZMPOP.
type multiPop struct {
	keys     [][]byte
	fromBack bool
	count    int
}

// parseMultiPop reads "numkeys key… front|back [COUNT count]", which follow
// the timeout of a blocking command.
func parseMultiPop(c *Call, front, back string) (multiPop, error) {
	args := c.Args[1:]
	if c.Spec.Flags.Has(blocking) {
		args = args[1:]
	}
	n, err := parse.IntIn(args[0], 1, math.MaxInt64, errNumKeys)
	if err != nil {
		return multiPop{}, err
	}
	if n >= int64(len(args)-1) {
		return multiPop{}, parse.ErrSyntax
	}
	o, count := parse.Options(args[1+n:]), int64(1)
	fromBack := o.Flag(back)
	if !fromBack && !o.Flag(front) {
		return multiPop{}, parse.ErrSyntax
	}
	if o.With("COUNT", 1) {
		count, err = parse.IntIn(o.Next(), 1, math.MaxInt64, resp.Error("ERR count should be greater than 0"))
	}
	if err == nil && o.More() {
		err = parse.ErrSyntax
	}
	return multiPop{args[1 : 1+n], fromBack, int(count)}, err
}

// popFirst calls pop with the first of the keys that exists. If none does, a
// blocking command waits for so many seconds, and any other replies with null.
func popFirst(c *Call, keys [][]byte, kind keyspace.Kind, seconds []byte, pop func(name []byte, v *keyspace.Value)) (err error) {
	blockage, blocks := dispatch.Blockage{Keys: keys, Kind: kind}, c.Spec.Flags.Has(blocking)
	if blocks {
		if blockage.Timeout, err = parse.Seconds(c.Now(), seconds); err != nil {
			return err
		}
	}
	for _, name := range keys {
		if v, err := c.Get(name, kind); err != nil {
			return err
		} else if v != nil {
			pop(name, v)
			return nil
		}
	}
	if blocks && c.CanBlock() {
		return c.Block(blockage)
	}
	c.Reply.NullArray()
	return nil
}

// parsePopCount reads the count that may follow the key of a pop. Without one it is 1.
func parsePopCount(args [][]byte) (count int, counted bool, err error) {
	switch len(args) {
	case 0:
		return 1, false, nil
	case 1:
		count, err = parse.Count(args[0])
		return count, true, err
	}
	return 0, false, parse.ErrSyntax
}
