package dispatch

import (
	"cmp"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Transaction is what a client has watched and queued.
type Transaction struct {
	client *Client
	queue  [][][]byte
	// demand covers the queue, and the stripes of the watched keys.
	demand  demand
	watches map[dbKey]*watch
	// slots has those of the queue and the watched keys, for a session in a cluster.
	slots []slots.Slot
	// watchedIn is the frame of a session's first WATCH, at any shard.
	watchedIn session.Frame
	notes     watchNotes
	// spoiled says that a command was refused while it was being queued.
	spoiled bool
	// selection is how far ACL has followed the SELECTs in the queue.
	selection selection
	// weighty says that a queued command has Weigh, and prepares that one has Prepare.
	weighty, prepares bool
	// prepared has the results of those, by their place in the queue.
	prepared map[int]preparation
	// outdated says that a watched key has changed. Other goroutines set it.
	outdated atomic.Bool
}

// Transaction returns the client's, whether or not it has begun.
func (c *Call) Transaction() *Transaction { return &c.client.transaction }

// Begin makes the client's next commands queue.
func (t *Transaction) Begin() {
	t.selection = selection{db: t.client.profile.DB}
	t.client.Update(func(p *Profile) { p.InMulti = true })
}

// Begun reports whether they do.
func (t *Transaction) Begun() bool { return t.client.profile.InMulti }

// Watch makes the next transaction depend on a key staying as it is.
func (t *Transaction) Watch(name []byte) {
	c := &t.client.call
	key, s := dbKey{c.DB(), string(name)}, t.client.session
	if t.watches[key] != nil {
		if s != nil {
			s.noteWatch(name, 0, nil)
		}
		return
	}
	slot := c.locate(name).Slot()
	w := &watch{outdated: &t.outdated, existed: c.Peek(name) != nil}
	c.engine.Watches.add(slot, key, w)
	if t.addWatch(key, slot, w); s != nil {
		t.watchedIn = cmp.Or(t.watchedIn, s.frame)
		s.noteWatch(name, slot, w)
	}
	c.Forget()
}

func (t *Transaction) addWatch(key dbKey, slot slots.Slot, w *watch) {
	if t.watches == nil {
		t.watches = map[dbKey]*watch{}
	}
	t.watches[key] = w
	t.demand.stripes |= keyspace.StripeOf(slot)
	if t.client.session != nil {
		t.slots = append(t.slots, slot)
	}
	t.client.Update(func(p *Profile) { p.Watched++ })
}

// maxKeptWatches is what the smallest map holds.
const maxKeptWatches = 8

// Unwatch forgets all watched keys.
func (t *Transaction) Unwatch() {
	for _, w := range t.watches {
		if w.since == nil {
			w.remove()
		}
	}
	if t.watchedIn != 0 {
		t.notes.set(nil, false)
	}
	if len(t.watches) > maxKeptWatches {
		t.watches = nil
	}
	clear(t.watches)
	t.demand.stripes, t.watchedIn, t.slots = 0, 0, reuse(t.slots)
	t.outdated.Store(false)
	t.client.Update(func(p *Profile) { p.Watched = 0 })
}

// Discard ends the transaction, if there is one, and forgets all watched keys.
func (t *Transaction) Discard() {
	t.Unwatch()
	t.dropQueue()
}

// dropQueue keeps the watches.
func (t *Transaction) dropQueue() {
	t.queue, t.demand, t.spoiled, t.weighty = nil, demand{stripes: t.demand.stripes}, false, false
	t.slots = t.slots[:min(len(t.slots), len(t.watches))]
	t.prepares, t.prepared = false, nil
	t.client.Update(func(p *Profile) { p.InMulti, p.Queued, p.QueuedBytes = false, 0, 0 })
}

// queuedArgBytes is what an argument costs in the queue besides its text.
const queuedArgBytes = 24

func (t *Transaction) enqueue(p *plan, args [][]byte) {
	cl := t.client
	p.nest()
	if err := t.admit(p.demand); err != nil {
		cl.reject(err)
		return
	}
	cl.call.Reply.Status("QUEUED")
	cl.call.meterQueued()
	if t.spoiled {
		return
	}
	length := 0
	for _, arg := range args {
		length += len(arg)
	}
	text := make([]byte, 0, length)
	for _, arg := range args {
		text = pace.Append(text, arg)
	}
	size := len(text) + queuedArgBytes*len(args)
	copied := make([][]byte, len(args))
	for i, arg := range args {
		copied[i], text = text[:len(arg):len(arg)], text[len(arg):]
	}
	t.queue = append(t.queue, copied)
	if cl.session != nil {
		t.slots = cl.session.appendSlots(t.slots)
	}
	if t.demand.add(p.demand); p.flags.Has(Scripting) {
		t.demand.stripes = keyspace.AllStripes // Only a script that runs by itself can take more later.
	}
	t.weighty, t.prepares = t.weighty || p.spec.Weigh != nil, t.prepares || p.spec.Prepare != nil
	cl.Update(func(p *Profile) { p.Queued, p.QueuedBytes = p.Queued+1, p.QueuedBytes+size })
	if cl.Conn != nil {
		cl.Conn.InputExceeds(cl.profile.QueuedBytes)
		cl.claimQueued(size)
	}
}

func (t *Transaction) admit(d demand) error {
	cl := t.client
	if cl.origin.replays() {
		return nil
	}
	if err := cl.engine.Scripts.Busy(); err != nil && !d.flags.Has(AllowBusy) {
		return err
	}
	state := cl.engine.State()
	if cl.session != nil {
		d = demand{} // Where and when the transaction runs is decided at EXEC.
	} else if err := cl.route(&d, state); err != nil {
		return err
	}
	// The queue itself takes memory.
	d.flags |= DenyOOM
	return cl.refusal(&d, state)
}

const errSpoiled = resp.Error("EXECABORT Transaction discarded because of previous errors.")

// watchesHold comes under the stripes of the watched keys.
func (t *Transaction) watchesHold() bool {
	c := &t.client.call
	for key, w := range t.watches {
		if w.since != nil && !c.unchangedSince([]byte(key.name), *w.since) {
			w.touch(false)
		}
		c.In(key.db, func() {
			if c.Peek([]byte(key.name)) == nil {
				w.touch(true)
			}
		})
		c.Forget()
	}
	return !t.outdated.Load()
}

// Exec runs the queued commands, for a command with RunsQueue.
func (t *Transaction) Exec() error {
	c := &t.client.call
	if !t.Begun() {
		return resp.Error("ERR EXEC without MULTI")
	}
	defer t.Discard()
	if t.spoiled {
		return errSpoiled
	}
	if !t.watchesHold() {
		c.Reply.NullArray()
		return nil
	}
	if err := c.budget.affordQueue(t); err != nil {
		return resp.Errorf("EXECABORT Transaction discarded because of: %v", err)
	}
	t.Unwatch()
	c.stopClock()
	c.Reply.Array(len(t.queue))
	for i, args := range t.queue {
		spec := c.engine.Table.Resolve(args)
		if c.lastScript != nil && c.lastScript.abandoned {
			// The effects so far were dropped, so the rest would reach the log without them.
			c.refuse(spec, errAbandoned, c.Reply)
			continue
		}
		if denial := c.authorize(spec, args); denial != nil {
			c.refuse(spec, resp.Errorf("NOPERM ACLs rules changed between the moment the transaction was accumulated and the "+
				"EXEC call. This command is no longer allowed for the following reason: %v", denial), c.Reply)
			continue
		}
		c.prepared = t.prepared[i]
		_ = c.invoke(spec, args, c.Reply) // The error is in the reply.
		c.prepared = preparation{}
	}
	return nil
}
