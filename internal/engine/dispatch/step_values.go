package dispatch

import (
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// This file has what a share looks at before its attempt is decided.

// show writes the Values that a share asks for.
func (c *Call) show(share *Share, reserves bool) (err error) {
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
			case v == nil && reserves:
				// While a loader runs, only a write deletes an expired key, and effects would see that.
				c.Spec = stepSpec
				c.Peek(view.Key)
				c.Spec = viewSpec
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
	c.budget.weighing = true
	for i := 0; i < len(runs) && bytes <= maxPipelineReplyBytes; i++ {
		spec := c.engine.Table.Resolve(runs[i])
		if c.frame = (frame{Args: runs[i], Spec: spec, Reply: &replies, nested: true}); spec.Flags.Has(ReadOnly) && !spec.Flags.Has(MayReplicate) {
			_ = spec.Run(c) // An error is short.
			if bytes += len(replies.Buffer); replies.Full() {
				bytes += maxPipelineReplyBytes + 1
			}
			replies.Rewind(0)
		} else {
			bytes += c.mostShown()
		}
		c.Forget()
	}
	c.frame, c.budget.weighing = outer, false
	c.client.stats.Hits, c.client.stats.Misses = counted.Hits, counted.Misses
	return bytes
}

// mostShown returns about how much a write may answer with: a string, or any number of elements that it takes out.
func (c *Call) mostShown() (bytes int) {
	b, args := &c.client.batch, c.Args
	gets := strings.HasPrefix(c.Spec.fullName, "get") || c.Spec.fullName == "set"
	b.found, _ = c.Spec.KeyArgs(args, reuse(b.found))
	c.Spec = viewSpec
	for _, key := range b.found {
		if key.Flags&Access == 0 || !gets && (key.Flags&Delete == 0 || len(args) == 2) {
			continue
		}
		if v := c.Peek(args[key.Index]); v != nil {
			bytes += v.Bytes()
		}
	}
	return bytes
}

// addSources puts scripts in place of their SHA-1s, since the master that runs a reservation may
// never have had them. It returns their size.
func (e *Engine) addSources(runs [][][]byte) (bytes int) {
	var sources map[string][]byte
	for i, args := range runs {
		name := e.Table.Resolve(args).fullName
		if !strings.HasPrefix(name, "evalsha") {
			continue
		} else if sources == nil {
			sources = map[string][]byte{}
		}
		if sources[string(args[1])] == nil {
			source, known := e.Hooks.Source(args[1])
			if !known {
				continue
			}
			sources[string(args[1])] = []byte(source)
		}
		runs[i] = slices.Concat([][]byte{[]byte(strings.Replace(name, "sha", "", 1)), sources[string(args[1])]}, args[2:])
		bytes += len(runs[i][1])
	}
	return bytes
}
