package dispatch

import (
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/slots"
)

// HOLDFAST ONCE is taken apart before it runs. Its inner command then goes the usual way, as a
// write, under a copy of its Spec whose handler looks at the token before it and records it after.

const (
	// maxOnceReplyBytes is the largest reply that a token keeps.
	maxOnceReplyBytes = 4 << 20
	// noDB keeps a token apart from the keys among a waiter's listings.
	noDB = -1

	errTokenReused = resp.Error("ERR This token was used for another command, database or protocol version. That one has run, and this one has not.")
	errReplyLost   = resp.Error("ERR The command has run with this token, but its reply was too large to keep")
	errTokensFull  = resp.Error("OOM The command was not run: the tokens of HOLDFAST ONCE fill once-max-memory. Raise that, or lower once-retention.")
	errNoTokens    = resp.Error("ERR HOLDFAST ONCE needs feature level 2: upgrade all nodes and sentinels of the group")
	errTokenMoves  = resp.Error("TRYAGAIN The token's slot is moving key by key, and the command has no key to go by")
)

// A onceCall is a client's running HOLDFAST ONCE, or its last.
type onceCall struct {
	// spec stands in for inner.
	spec  Spec
	inner *Spec
	plan  *plan
	// words is the whole command.
	words [][]byte

	id     tokens.ID
	digest tokens.Digest
	slot   slots.Slot
	// earlier is the token's record, once that has been found.
	earlier tokens.Record
	// listed says that a use of the token wakes the blocked command, and timedOut that its time is up.
	listed, timedOut bool
	running          bool
}

// wrapped reports whether the running command is that of a HOLDFAST ONCE, and its handler has not begun.
func (c *Call) wrapped() bool { return c.once != nil && c.Spec == &c.once.spec }

// underOnce reports whether the running handler is that of the inner command.
func (c *Call) underOnce() bool { return c.once != nil && c.once.running }

// screenOnce takes the place of screen, and makes the plan and the call those of the inner command.
func (cl *Client) screenOnce(p *plan) error {
	// The plan is about to need other stripes than those that a chain may have kept for it.
	cl.breakChain()
	c, table := &cl.call, &cl.engine.Table
	words := c.Args
	inner, _ := table.Unwrap(p.spec, words)
	err := cl.screen(p, words)
	if err == nil {
		err = cl.checkWrappable(inner, words[onceWords:])
	}
	if err != nil {
		if inner != nil && inner.Flags.Has(RunsQueue) {
			c.Spec = inner // A refusal then ends the transaction.
		}
		return err
	}
	if c.once == nil {
		c.once = new(onceCall)
	}
	o := c.once
	table.ResolveOffered(words[onceWords:])
	*o = onceCall{spec: *inner, inner: inner, plan: p, words: words}
	o.spec.Run, o.spec.Weigh = runOnce, nil

	// As with a new name, the text that was sent must not reach the log.
	*p = plan{renamed: true}
	cl.plan(p, words[onceWords:])
	c.Args, c.Spec, c.keys = words[onceWords:], &o.spec, p.keys
	if p.flags.Has(Scripting) {
		cl.refine(p, c.Args)
	}
	if token := words[onceWords-1]; cl.engine.Settings.Get().ClusterEnabled {
		o.chooseSlot(&cl.transaction)
		o.id = cl.engine.idInCluster(o.slot, token)
	} else {
		o.id, o.slot = tokens.IDOf(keylessSlot, token), cl.futureSlot(p)
	}
	o.digest = cl.digest(inner, c.Args)
	// Calls with one token take turns, even if their keys differ.
	p.stripes |= keyspace.StripeOf(slots.Slot(o.id[0]))
	p.flags, p.anyStripe = p.flags&^(Loading|Stale)|Write, false
	if cl.engine.Tokens.Find(o.id, cl.engine.tokenTime()) != nil {
		p.flags &^= DenyOOM // A repeat takes no memory.
	}
	p.lacks = ^p.flags
	return nil
}

func (o *onceCall) chooseSlot(t *Transaction) {
	switch p := o.plan; {
	case p.flags.Has(RunsQueue):
		o.slot = t.demand.slot
	case p.hasKey:
		o.slot = p.slot
	default:
		o.spec.SessionSlot = func([][]byte) (slots.Slot, bool) { return keylessSlot, true }
		o.slot = keylessSlot
		p.addSlot(keylessSlot)
	}
}

// repeats reports whether the token is in use. The answer holds for as long as the stripes do.
func (o *onceCall) repeats(c *Call) bool {
	if o.earlier == nil {
		o.earlier = c.engine.Tokens.Find(o.id, c.engine.tokenTime())
	}
	return o.earlier != nil
}

func runOnce(c *Call) (err error) {
	o, t := c.once, &c.client.transaction
	executes := o.inner.Flags.Has(RunsQueue)
	switch _, bytes := c.engine.Tokens.Size(); {
	case executes && (!t.Begun() || t.spoiled):
		return o.runInner(c)
	case o.repeats(c):
		err = o.repeat(c)
	case c.state.NoTokens:
		err = errNoTokens
	case bytes >= c.settings.OnceMemoryLimit():
		c.engine.TokenCounts.Refused.Add(1)
		err = errTokensFull
	default:
		return o.runFirst(c)
	}
	if executes {
		t.Discard()
	}
	return err
}

// repeat answers as HOLDFAST ONCE itself, so that monitors and statistics do not show the inner command twice.
func (o *onceCall) repeat(c *Call) error {
	c.Spec, c.Args = c.engine.Table.once, o.words
	c.engine.monitors.show(c)
	c.DependOnLog()
	if o.earlier.Digest() != o.digest {
		return errTokenReused
	}
	if c.engine.TokenCounts.Repeats.Add(1); len(o.earlier.Reply()) == 0 {
		return errReplyLost
	}
	c.Reply.Raw(o.earlier.Reply())
	return nil
}

func (o *onceCall) runInner(c *Call) error {
	if c.Spec = o.inner; o.timedOut {
		c.Reply.NullArray()
		return nil
	}
	o.running = true
	defer func() { o.running = false }()
	return c.run(o.plan.flags)
}

func (o *onceCall) runFirst(c *Call) error {
	err := o.runInner(c)
	if errors.Is(err, errBlocked) {
		if w := c.client.blockedOn; !o.listed {
			w.listings, o.listed = append(w.listings, c.engine.tokenWaiters.add(dbKey{noDB, string(o.id[:])}, w)), true
		}
		c.Spec = &o.spec
		return err
	}
	reply := c.Reply.Buffer[c.replyStart:]
	if err != nil {
		var failure resp.Writer
		failure.Error(err)
		reply = failure.Buffer
	} else if c.lentBytes > 0 || c.Reply.Full() {
		reply = nil
	}
	if o.spends(c, reply) {
		o.record(c, reply)
	}
	return err
}

// spends reports whether a command that has ended uses up its token. One that has failed without an
// effect does not, so a client can follow NOSCRIPT with EVAL, or try again when WATCH says so.
func (o *onceCall) spends(c *Call, reply []byte) bool {
	if c.lastScript != nil && c.lastScript.abandoned {
		return false // Its effects never reach the log.
	}
	failed := len(reply) > 0 && (reply[0] == '-' || reply[0] == '!' ||
		o.inner.Flags.Has(RunsQueue) && (string(reply) == "*-1\r\n" || string(reply) == "_\r\n"))
	return !failed || c.changed || c.rewritten || c.affected
}

func (o *onceCall) record(c *Call, reply []byte) {
	if len(reply) > maxOnceReplyBytes {
		reply = nil
	}
	// A session's receipt takes memo, and is written because the command has had this effect.
	memo, e := &c.memo, c.engine
	if c.affected = true; c.Proxied() {
		memo = &c.priorMemo
	}
	now := e.tokenTime()
	*memo = tokens.AppendUse(*memo, o.id, o.digest, o.slot, now+c.settings.Once.Retention.Milliseconds(), reply)
	_ = e.Tokens.Apply(*memo, now) // It is well formed.
	if !c.Logging() {
		*memo = resp.Recycle(*memo)
	}
	if !e.tokenWaiters.empty() {
		e.tokenWaiters.each(noDB, o.id[:], func(w *waiter) bool {
			wakeup.Nudge(w.nudge)
			return true
		})
	}
}

// isRepeat reports whether the running or blocked command has a token that another call has used.
func (c *Call) isRepeat() bool { return c.wrapped() && c.once.repeats(c) }

// endsOnce has a HOLDFAST ONCE that has timed out run again, to record that under its stripes.
func (w *waiter) endsOnce() bool {
	c := &w.client.call
	if !c.wrapped() {
		return false
	}
	c.once.timedOut, w.held = true, true
	return true
}
