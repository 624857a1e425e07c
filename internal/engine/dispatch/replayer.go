package dispatch

import (
	"errors"
	"fmt"
	"iter"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// These refusals of a Replayer have changed nothing.
var (
	ErrOvertaken   = errors.New("another sender has moved the bookmark")
	ErrNotWritable = errNotWritable
	ErrSlotsMove   = errors.New("slots of this shard have moved, or are moving")
	ErrSpoiled     = errors.New("the bookmark is spoiled")
)

// A Replayer runs batches of another server's log on a master, each in one piece with its
// bookmark. One goroutine uses it.
type Replayer struct{ *Applier }

// NewReplayer returns one whose Apply takes what is safe to run twice, and moves no bookmark.
func (e *Engine) NewReplayer() Replayer {
	a := e.newApplier(fromLoader, 0)
	a.client.bookmarked = true
	return Replayer{a}
}

// Apply is that of an Applier.
func (r Replayer) Apply(commands []resp.Command) error {
	r.client.call.frame = frame{Reply: &r.reply} // The other methods leave it with none.
	return r.Applier.Apply(commands)
}

// Admit returns why the bookmark with the stamp expected, or with zero none, cannot become next.
func (r Replayer) Admit(expected uint64, next bookmarks.Bookmark) (err error) {
	r.client.background(1, func(c *Call) { _, err = c.admitBookmark(expected, next) })
	return err
}

func (c *Call) admitBookmark(expected uint64, next bookmarks.Bookmark) (bookmarks.Bookmark, error) {
	old, t := c.engine.Bookmarks.Find(next.Name), c.state.Transit
	switch {
	case !c.client.writable(c.state) || c.engine.activePause() != nil:
		return old, errNotWritable
	case c.state.RefuseWrites != nil:
		return old, fmt.Errorf("%w: %w", errNotWritable, c.state.RefuseWrites)
	case old.Stamp != expected:
		return old, ErrOvertaken
	case next.Forgotten:
		return old, nil
	case old.Name == "" && c.engine.Bookmarks.Full():
		return old, bookmarks.ErrTooMany
	case old.Spoiled != "" && old.Series == next.Series:
		return old, fmt.Errorf("%w: %s", ErrSpoiled, old.Spoiled)
	case t != nil && (t.Held != nil || t.Incoming != nil || len(t.Migrating)+len(t.Importing) > 0),
		c.state.Slots != nil && (c.state.Owned == nil || next.Slots.Intersect(*c.state.Owned) != *next.Slots):
		return old, ErrSlotsMove
	}
	return old, next.Check()
}

// Advance runs commands, from database 0 on, and logs them as one entry with the bookmark next.
// A command that fails ends the batch, and spoils the bookmark.
func (r Replayer) Advance(expected uint64, next bookmarks.Bookmark, commands iter.Seq[[][]byte]) (err error) {
	cl, e := r.client, r.client.engine
	defer r.letGo()
	e.Data.WaitForRoom()
	cl.profile.DB = 0
	cl.background(keyspace.AllStripes, func(c *Call) {
		var old bookmarks.Bookmark
		if old, err = c.admitBookmark(expected, next); err != nil {
			return
		}
		if e.OutOfMemory() && e.takeMemory(commands) {
			err = errOutOfMemory
			return
		}
		for args := range commands {
			if err = r.invoke(args); err != nil {
				next.Spoil(err.Error())
				break
			}
		}
		next.Shared = old.Shared
		c.logRecord(&c.memo, e.Bookmarks.Put(next))
	})
	return err
}

func (e *Engine) takeMemory(commands iter.Seq[[][]byte]) bool {
	for args := range commands {
		if spec := e.Table.Resolve(args); spec != nil && spec.Flags.Has(DenyOOM) {
			return true
		}
	}
	return false
}

// invoke comes under the command's stripes, and leaves the command's reply in r.reply.
func (r Replayer) invoke(args [][]byte) error {
	cl := r.client
	spec := cl.batch.resolve(&cl.engine.Table, args)
	if err := r.screen(spec, args); err != nil {
		return err
	} else if spec.Run == nil || spec.Flags.Has(Scripting|Immediate) {
		return fmt.Errorf("the command %q cannot be part of a batch", spec.fullName)
	}
	r.reply.Buffer = resp.Recycle(r.reply.Buffer)
	_ = cl.call.invoke(spec, args, &r.reply) // The client keeps the failure.
	return cl.failure
}

// Evaluate runs one command on a bare engine. The reply is valid until the next call.
func (r Replayer) Evaluate(args ...[]byte) (reply []byte, err error) {
	defer r.letGo()
	r.client.background(keyspace.AllStripes, func(*Call) { err = r.invoke(args) })
	return r.reply.Buffer, err
}

// Read is Evaluate for a node, and for a command that only reads or selects.
func (r Replayer) Read(args [][]byte) (reply []byte, err error) {
	defer r.letGo()
	spec := r.client.engine.Table.Resolve(args)
	if spec == nil || !spec.Accepts(len(args)) || spec.fullName != "select" && (!spec.Flags.Has(ReadOnly) || spec.Flags.Has(MayReplicate)) {
		return nil, fmt.Errorf("%q is no command that only reads", clip(args[0], maxNameBytes))
	}
	stripes := keyspace.AllStripes
	if spec.hasOneKey && !spec.Flags.Has(AllKeys|WholeSlot) {
		stripes = keyspace.StripeOf(r.client.engine.Data.Locate(args[1]).Slot())
	}
	r.client.profile.NoTouch = true
	r.client.background(stripes, func(*Call) { err = r.invoke(args) })
	return r.reply.Buffer, err
}

// Show emits the commands that create a key with what a view asks for, whatever its deadline.
// It emits none for a missing key. emit runs under the key's stripe.
func (r Replayer) Show(view View, emit func(command []byte) error) (err error) {
	e := r.client.engine
	if view.DB < 0 || view.DB >= e.Data.Databases() {
		return e.ErrNoDatabase(fmt.Sprint(view.DB))
	}
	r.client.background(keyspace.StripeOf(e.Data.Locate(view.Key).Slot()), func(c *Call) {
		c.Spec = viewSpec
		c.In(view.DB, func() {
			if v := c.Peek(view.Key); v != nil {
				err = e.Hooks.Sketch(v, view, emit)
			}
		})
	})
	return err
}

// editBookmarks comes under any stripe of a master.
func (c *Call) editBookmarks(change func(*bookmarks.Bookmark) bool) {
	c.engine.Bookmarks.Edit(change, func(record []byte) {
		if c.Logging() {
			c.engine.Log.Append(log.AnyDB, log.AnyDB, log.AppendMemo(nil, record, false))
			c.client.logged = true
		}
	})
}

// shareBookmarks comes before a change of a key is logged. Once others have keys here, a stream
// that starts afresh can no longer take all keys for its own.
func (c *Call) shareBookmarks() {
	if cl := c.client; cl.origin == fromConnection || cl.origin == fromLoader && !cl.bookmarked {
		c.editBookmarks(func(b *bookmarks.Bookmark) (changed bool) {
			changed, b.Shared = !b.Shared, true
			return changed
		})
	}
}

// spoilBookmarks comes before a flush or an exchange of databases is logged.
func (c *Call) spoilBookmarks() {
	if c.client.origin == fromConnection {
		c.editBookmarks(func(b *bookmarks.Bookmark) (changed bool) {
			changed = b.Spoiled == ""
			b.Spoil("a client has flushed or swapped a database")
			return changed
		})
	}
}

// lapseBookmarks ends the holds whose senders have stayed away. The log says so before any key expires.
func (e *Engine) lapseBookmarks() {
	if e.Expiry.loaders.Load() == 0 {
		return
	}
	e.background(1, func(c *Call) {
		if !c.client.writable(c.state) || c.state.Loading || e.activePause() != nil {
			return
		}
		c.editBookmarks(func(b *bookmarks.Bookmark) (lapsed bool) {
			if lapsed = b.HeldUntil != 0 && b.HeldUntil < c.Now(); lapsed {
				b.Spoil("its sender stayed away for so long that keys may have expired")
			}
			return lapsed
		})
	})
}
