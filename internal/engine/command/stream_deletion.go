package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
)

var streamDeletionFamily = Family{Group: "stream", Category: acl.Stream, Commands: []Spec{
	{Name: "xdelex", Arity: -5, Flags: write | fast, Keys: firstKey(deletes), Run: xdelex,
		Syntax: "key [KEEPREF|DELREF|ACKED] IDS numids id [id ...]", Summary: "Removes entries, with a choice of what that means for the groups."},
	{Name: "xackdel", Arity: -6, Flags: write | fast, Keys: firstKey(updates | deletes), Run: xackdel,
		Syntax: "key group [KEEPREF|DELREF|ACKED] IDS numids id [id ...]", Summary: "Acknowledges pending entries, and removes them."},
}}

// A referencePolicy says what becomes of an entry that is to go, but that some group still needs.
type referencePolicy uint8

const (
	keepReferences referencePolicy = iota
	deleteReferences
	spareReferenced
)

func parseReferencePolicy(o *parse.Options) (policy referencePolicy, matched bool) {
	switch {
	case o.Flag("DELREF"):
		return deleteReferences, true
	case o.Flag("ACKED"):
		return spareReferenced, true
	}
	return keepReferences, o.Flag("KEEPREF")
}

// What XDELEX and XACKDEL answer for each ID.
const (
	entryNotFound = -1
	entryRemoved  = 1
	entrySpared   = 2
)

// A removal is one XDELEX or XACKDEL. It is logged as XACK and XDEL.
type removal struct {
	stream stream.Stream
	policy referencePolicy
	args   [][]byte
	// deleted holds the entries that went, and unwanted the IDs that no group is to keep pending.
	deleted, unwanted []stream.ID
}

func newRemoval(c *Call, o parse.Options) (r removal, err error) {
	r.stream, err = getStream(c, c.Args[1])
	for hasPolicy := false; o.More() && err == nil; {
		if o.With("IDS", 1) {
			r.args, err = takeIDs(&o, math.MaxInt64, "ERR Number of IDs must be a positive integer",
				"ERR The `numids` parameter must match the number of arguments")
			continue
		}
		repeated := hasPolicy
		if r.policy, hasPolicy = parseReferencePolicy(&o); repeated || !hasPolicy {
			err = parse.ErrSyntax
		}
	}
	if err == nil && r.args == nil {
		err = resp.Error("ERR IDS option is required")
	}
	return r, err
}

// takeIDs takes a count, and so many arguments.
func takeIDs(o *parse.Options, most int64, badCount, tooFew resp.Error) (args [][]byte, err error) {
	count, err := parse.IntIn(o.Next(), 1, most, badCount)
	if err != nil {
		return nil, err
	}
	if count > int64(len(*o)) {
		return nil, tooFew
	}
	args, *o = (*o)[:count], (*o)[count:]
	return args, nil
}

// replyEach answers what act says of each ID, or without possible that none was found.
func (r *removal) replyEach(c *Call, possible bool, act func(stream.ID) int) error {
	ids, err := parseStreamIDs(r.args)
	if possible && err != nil {
		return err
	}
	c.Reply.Array(len(ids))
	for _, id := range ids {
		if possible {
			c.Reply.Int(act(id))
		} else {
			c.Reply.Int(entryNotFound)
		}
	}
	return nil
}

func (r *removal) remove(id stream.ID) (outcome int) {
	switch {
	case r.policy == spareReferenced && r.stream.IsReferenced(id):
		return entrySpared
	case r.policy == deleteReferences:
		r.unwanted = append(r.unwanted, id)
	}
	if !r.stream.Delete(id) {
		return entryNotFound
	}
	r.deleted = append(r.deleted, id)
	return entryRemoved
}

func (r *removal) finish(c *Call) {
	if len(r.unwanted) > 0 {
		for group := range r.stream.Groups() {
			var acknowledged []stream.ID
			for _, id := range r.unwanted {
				if group.Acknowledge(id) {
					acknowledged = append(acknowledged, id)
				}
			}
			logAcknowledged(c, group, acknowledged)
		}
	}
	if len(r.deleted) > 0 {
		logIDs(c, r.deleted, "XDEL")
		c.Changed(c.Args[1], config.EventStream, "xdel")
	}
}

func logAcknowledged(c *Call, group stream.Group, ids []stream.ID) {
	if len(ids) > 0 {
		logIDs(c, ids, "XACK", group.Name())
		c.ChangedQuietly(c.Args[1])
	}
}

func xdelex(c *Call) error {
	r, err := newRemoval(c, c.Args[2:])
	if err != nil {
		return err
	}
	err = r.replyEach(c, r.stream.Exists(), r.remove)
	r.finish(c)
	return err
}

func xackdel(c *Call) error {
	r, err := newRemoval(c, c.Args[3:])
	if err != nil {
		return err
	}
	var acknowledged []stream.ID
	group, found := r.stream.Group(c.Args[2])
	err = r.replyEach(c, found, func(id stream.ID) int {
		if !group.Acknowledge(id) {
			return entryNotFound
		}
		acknowledged = append(acknowledged, id)
		return max(r.remove(id), entryRemoved) // One that was pending counts, though it had gone before.
	})
	logAcknowledged(c, group, acknowledged)
	r.finish(c)
	return err
}
