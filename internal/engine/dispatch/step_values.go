package dispatch

import (
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// This file has what a share looks at before its attempt is decided.

// show writes the Values that a share asks for.
func (c *Call) show(share *Share) (err error) {
	reads := slices.ContainsFunc(share.Checks, func(args [][]byte) bool {
		spec := c.engine.Table.Resolve(args)
		return spec.Flags.Has(ReadOnly) && !spec.Flags.Has(Blocking)
	})
	var values resp.Writer
	writeNumbers(&values, 0, c.Now(), int64(c.DB()))
	emit := func(command []byte) error {
		if values.Raw(command); len(values.Buffer) > MaxCopiedBytes {
			return ErrTooLargeToCopy
		}
		return nil
	}
	selected, outer := c.DB(), c.Spec
	// A look for a write would make a running snapshot copy the value.
	c.Spec = viewSpec
	defer func() { c.Spec = outer }()
	for _, view := range share.Views {
		if view.DB == SelectedDB {
			view.DB = selected
		}
		c.In(view.DB, func() {
			switch v := c.view(view.Key, reads); {
			case v == nil:
			case view.Whole && v.Bytes() > MaxCopiedBytes:
				err = ErrTooLargeToCopy
			default:
				values.Array(2)
				values.BulkString("SELECT")
				values.BulkInt(int64(view.DB))
				err = c.engine.Hooks.Sketch(v, view, emit)
			}
		})
		if c.Forget(); err != nil {
			return err
		}
	}
	c.Reply.Bulk(values.Buffer)
	return nil
}

var viewSpec = &Spec{Flags: ReadOnly, Keys: []KeySpec{{Index: 1}}, fullName: "view"}

// view leaves the traces of a read, or else those of a write.
func (c *Call) view(key []byte, reads bool) (v *keyspace.Value) {
	if !reads {
		if v = c.Peek(key); v != nil && !c.client.profile.NoTouch {
			c.Touch(v)
		}
		return v
	}
	if c.Args = [][]byte{nil, key}; c.client.profile.Tracking.On {
		c.engine.Tracker.read(c)
	}
	return c.Find(key)
}

// rehearse returns about how large the replies of a pipeline's reads will be. Once it is decided, it cannot stop halfway.
func (c *Call) rehearse(runs [][][]byte) (bytes int) {
	outer, counted := c.frame, c.client.stats.Counters
	replies := resp.Writer{MaxBytes: maxPipelineReplyBytes}
	c.quiet, c.budget.weighing = true, true
	for _, args := range runs {
		if spec := c.engine.Table.Resolve(args); spec.Flags.Has(ReadOnly) && !spec.Flags.Has(MayReplicate) && bytes <= maxPipelineReplyBytes {
			c.frame = frame{Args: args, Spec: spec, Reply: &replies, nested: true}
			_ = spec.Run(c) // An error is short.
			if bytes += len(replies.Buffer); replies.Full() {
				bytes += maxPipelineReplyBytes + 1
			}
			replies.Rewind(0)
			c.Forget()
		}
	}
	c.frame, c.quiet, c.budget.weighing = outer, false, false
	c.client.stats.Hits, c.client.stats.Misses = counted.Hits, counted.Misses
	return bytes
}

// withSources puts scripts in place of their SHA-1s, since the master that runs a reservation may never have had them.
func (c *Call) withSources(runs [][][]byte) [][][]byte {
	for i, args := range runs {
		if spec := c.engine.Table.Resolve(args); strings.HasPrefix(spec.fullName, "evalsha") {
			if source, known := c.engine.Hooks.Source(args[1]); known {
				runs[i] = slices.Concat([][]byte{[]byte(strings.Replace(spec.fullName, "sha", "", 1)), []byte(source)}, args[2:])
			}
		}
	}
	return runs
}
