package command

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/slots"
)

var scanFamily = Family{Group: "generic", Category: acl.Keyspace, Commands: []Spec{
	{Name: "scan", Arity: -2, Flags: readOnly | dispatch.Roving, Run: scan, SessionSlot: slotOfScan,
		Tips:   []string{"nondeterministic_output", "request_policy:special", "response_policy:special"},
		Syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", Summary: "Walks through the keys of a database."},
	{Name: "clusterscan", Arity: -2, Flags: readOnly | allKeys, Keys: firstKey(dispatch.NotKey), Run: clusterScan,
		Tips:   []string{"nondeterministic_output", "request_policy:special", "response_policy:special"},
		Syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type] [SLOT slot]", Summary: "Walks through the keys of a database on all shards.",
		Instead: "Use SCAN.",
		Differs: "At a slot that moves key by key it answers TRYAGAIN, because neither node has all its keys."},
	{Name: "keys", Arity: 2, Flags: readOnly | allKeys, Categories: acl.Dangerous, Run: matchingKeys,
		Tips:   []string{"request_policy:all_shards", "nondeterministic_output_order"},
		Syntax: "pattern", Summary: "Returns the keys that match a pattern.",
		Differs: "Outside a transaction or script it lets other commands run, so a key that comes or goes meanwhile may or may not be listed."},
	{Name: "randomkey", Arity: 1, Flags: readOnly | allKeys, Run: randomKey,
		Tips:    []string{"request_policy:all_shards", "response_policy:special", "nondeterministic_output"},
		Summary: "Returns a random key."},
}}

// keysPerStep is how many keys a long walk reads before it lets other commands run.
const keysPerStep = 2000

// scanOptions holds the arguments of SCAN, CLUSTERSCAN, HSCAN, SSCAN and ZSCAN.
type scanOptions struct {
	cursor uint64
	count  int
	// pattern is nil to match everything.
	pattern []byte
	// skipped has a bit for each kind that TYPE rules out.
	skipped uint64
	// namesOnly is NOVALUES or NOSCORES.
	namesOnly bool
	// slot is CLUSTERSCAN's SLOT.
	slot    slots.Slot
	hasSlot bool
}

func parseCursor(arg []byte) (uint64, error) {
	cursor, err := strconv.ParseUint(strings.TrimPrefix(string(arg), "+"), 10, 64)
	if err != nil {
		return 0, resp.Error("ERR invalid cursor")
	}
	return cursor, nil
}

// parseScanOptions reads the options that the running command takes after its cursor.
func parseScanOptions(c *Call, cursor uint64, args [][]byte) (scanOptions, error) {
	o := scanOptions{cursor: cursor, count: 10}
	for rest := parse.Options(args); rest.More(); {
		switch {
		case rest.With("COUNT", 1):
			count, err := parse.Int(rest.Next())
			if err != nil {
				return o, err
			}
			if o.count = int(min(count, math.MaxInt32)); count < 1 {
				return o, parse.ErrSyntax
			}
		case rest.With("MATCH", 1):
			o.pattern = rest.Next()
		case c.Spec.Name == "clusterscan" && rest.With("SLOT", 1):
			if o.hasSlot {
				return o, resp.Error("ERR SLOT option can only be specified once")
			}
			slot, err := parse.IntIn(rest.Next(), 0, slots.Count-1, resp.Error("ERR Invalid or out of range slot"))
			if o.slot, o.hasSlot = slots.Slot(slot), true; err != nil {
				return o, err
			}
		case (c.Spec.Name == "scan" || c.Spec.Name == "clusterscan") && rest.With("TYPE", 1):
			name := rest.Next()
			only := types.Named(string(name))
			if o.skipped = 0; only == nil {
				return o, resp.Errorf("ERR unknown type name '%s'", name)
			}
			for kind, other := range types.All() {
				if other != only {
					o.skipped |= 1 << kind
				}
			}
		case rest.Flag("NOVALUES"):
			if o.namesOnly = true; c.Spec.Name != "hscan" {
				return o, resp.Error("ERR NOVALUES option can only be used in HSCAN")
			}
		case rest.Flag("NOSCORES"):
			if o.namesOnly = true; c.Spec.Name != "zscan" {
				return o, resp.Error("ERR NOSCORES option can only be used in ZSCAN")
			}
		default:
			return o, parse.ErrSyntax
		}
	}
	return o, nil
}

func (o *scanOptions) matches(name []byte) bool {
	return o.pattern == nil || string(o.pattern) == "*" || glob.Match(o.pattern, name, false)
}

// replyScan puts a cursor before the count elements that were written since start.
func replyScan(reply *resp.Writer, start resp.Mark, cursor uint64, count int) {
	reply.StartAt(start, (*resp.Writer).Array, count)
	reply.StartAt(start, func(w *resp.Writer, cursor int) { w.BulkInt(int64(cursor)) }, int(cursor))
	reply.StartAt(start, (*resp.Writer).Array, 2)
}

func scan(c *Call) error {
	cursor, err := parseCursor(c.Args[1])
	if err != nil {
		return err
	}
	o, err := parseScanOptions(c, cursor, c.Args[2:])
	if err != nil {
		return err
	}
	start := c.Reply.Mark()
	var found int
	if c.Proxied() {
		cursor, found, err = o.writeSessionKeys(c)
	} else {
		cursor, found, err = o.writeKeys(c)
	}
	replyScan(c.Reply, start, cursor, found)
	return err
}

func matchingKeys(c *Call) error {
	if err := c.CheckCoversGroup(); err != nil {
		return err
	}
	o := scanOptions{count: math.MaxInt, pattern: c.Args[1]}
	start := c.Reply.Mark()
	_, found, err := o.writeKeys(c)
	c.Reply.StartAt(start, (*resp.Writer).Array, found)
	return err
}

// writeKeys writes the matching keys among about count.
func (o *scanOptions) writeKeys(c *Call) (cursor uint64, found int, err error) {
	slot, confined := slots.Slot(0), false
	if c.Settings().ClusterEnabled {
		slot, confined = slotOfPattern(o.pattern)
	}
	w := keyWalk{scanOptions: o, call: c, left: o.count}
	for cursor = o.cursor; ; {
		cutShort := false
		if !confined {
			cursor, cutShort, err = c.ScanOn(cursor, min(w.left, keysPerStep), w.visit)
		} else if err = c.ReachSlot(slot); err == nil {
			cursor = c.ScanSlot(slot, cursor, min(w.left, keysPerStep), w.visit)
		}
		if w.deleteExpired(); err != nil || cursor == 0 || w.left <= 0 && !cutShort {
			return cursor, w.found, err
		}
		if !cutShort {
			c.Yield()
		}
	}
}

// A keyWalk writes the keys that match, among those that it is shown.
type keyWalk struct {
	*scanOptions
	call        *Call
	left, found int
	expired     [][]byte
}

func (w *keyWalk) visit(v *keyspace.Value) {
	switch w.left--; {
	case w.skipped>>v.Kind()&1 != 0 || !w.matches(v.Key()):
	case w.call.Expired(v):
		w.expired = append(w.expired, w.call.Keep(v.Key()))
	default:
		w.call.Reply.Bulk(v.Key())
		w.found++
	}
}

// deleteExpired follows each step, which may only read.
func (w *keyWalk) deleteExpired() {
	for _, key := range w.expired {
		w.call.Peek(key)
		w.call.Forget()
	}
	w.expired = w.expired[:0]
}

// slotOfPattern returns the slot of all keys that match a pattern, if its start decides that.
func slotOfPattern(pattern []byte) (slot slots.Slot, confined bool) {
	special := bytes.IndexAny(pattern, `*?[\`)
	if special < 0 {
		return slots.Of(pattern), pattern != nil
	}
	_, tagged, _ := bytes.Cut(pattern[:special], []byte("{"))
	return slots.Of(pattern[:special]), bytes.IndexByte(tagged, '}') > 0
}

// maxExpiredDraws bounds RANDOMKEY where expired keys cannot be deleted, or are very many.
const maxExpiredDraws = 1000

func randomKey(c *Call) error {
	if err := c.CheckCoversGroup(); err != nil {
		return err
	}
	var v keyspace.Value
	for draws := 1; c.Random(&v); draws++ {
		key := c.Keep(v.Key())
		if c.Peek(key) != nil || draws == maxExpiredDraws {
			c.Reply.Bulk(key)
			return nil
		}
		c.Forget()
	}
	c.Reply.Null()
	return nil
}
