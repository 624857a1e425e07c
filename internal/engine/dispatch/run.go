package dispatch

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// These outcomes of an attempt are no replies.
var (
	errPaused  = errors.New("the command waits for a pause to end")
	errNoLease = errors.New("the command waits for a lease")
	errBlocked = errors.New("the command waits for a key")
)

// Run runs the next command of the batch.
func (cl *Client) Run(command resp.Command) {
	p, c := cl.batch.advance(), &cl.call
	c.Args, c.Spec, c.keys, c.replyStart = command.Args, p.spec, p.keys, c.Reply.Mark()
	c.requestBytes, c.lentBytes = len(command.Raw), 0

	// This is not planned ahead, because an earlier command of the batch may load the script.
	if p.flags.Has(Scripting) {
		cl.refine(p, command.Args)
	}
	var err error
	if p.spec == cl.engine.Table.once && p.spec != nil {
		err = cl.screenOnce(p)
	} else {
		err = cl.screen(p, command.Args)
	}
	switch {
	case err != nil:
		cl.breakChain()
		cl.reject(err)
	case cl.profile.InMulti && !p.flags.Has(Immediate):
		cl.transaction.enqueue(p, command.Args)
	case p.renamed:
		cl.execute(p, nil)
	default:
		cl.execute(p, command.Raw)
	}
	if cl.session != nil && cl.session.progress.Stopped() {
		return // It will come again.
	}
	if cl.Replies != RepliesOn {
		cl.silence()
	}
	if cl.asking > 0 && !cl.profile.InMulti {
		cl.asking--
	}
	if cl.profile.Tracking.On {
		cl.Caching = cl.keepsCaching(p)
		cl.engine.Tracker.trim()
	}
}

// keepsCaching reports whether CLIENT CACHING still holds after a command.
func (cl *Client) keepsCaching(p *plan) bool {
	return cl.Caching && (cl.profile.InMulti || p.spec != nil && strings.HasPrefix(p.spec.fullName, "client|"))
}

func (cl *Client) refine(p *plan, args [][]byte) {
	p.flags = p.spec.Refine(args, p.flags)
	p.lacks = ^p.flags
	if p.flags.Has(Roaming) && p.stripes != keyspace.AllStripes {
		cl.breakChain()
		p.stripes = keyspace.AllStripes
	}
}

func (cl *Client) execute(p *plan, raw []byte) {
	if p.flags.Has(RunsQueue) {
		if p.add(cl.transaction.demand); cl.transaction.prepares {
			cl.transaction.prepare()
		}
	} else if p.spec.Prepare != nil {
		cl.call.prepared = cl.call.prepare(p.spec, cl.call.Args)
	}
	if settings := cl.engine.Settings.Get(); p.flags.Has(Write) || settings.Eviction.Policy.Order != config.NoEviction {
		cl.makeRoom(p, cl.memoryLimit(settings))
	}
	err := cl.attempt(p, raw)
	if err == nil && len(cl.call.ready) == 0 && cl.call.replyAfter == nil {
		return
	}
	if errors.Is(cl.persist(p, raw, err), errBlocked) {
		cl.park(p, raw)
	}
	cl.serveWaiters()
	cl.awaitReplyAfter()
}

// persist goes on with a command after its first attempt, for as long as it is held back.
func (cl *Client) persist(p *plan, raw []byte, err error) error {
	defer cl.leaveQueue()
	var patience, until time.Time
	for isHeldBack(err) {
		if cl.session != nil && cl.session.defers() {
			return nil
		}
		if errors.Is(err, errReserved) {
			err = cl.awaitTurn(&until)
		} else {
			cl.leaveQueue()
			err = cl.awaitAdmission(p, &patience)
		}
		if err != nil {
			cl.reject(err)
			return nil
		}
		err = cl.attempt(p, raw)
	}
	return err
}

func isHeldBack(err error) bool {
	return errors.Is(err, errPaused) || errors.Is(err, errNoLease) || errors.Is(err, errReserved)
}

func (cl *Client) awaitReplyAfter() {
	if done := cl.call.replyAfter; done != nil {
		cl.call.replyAfter = nil
		cl.EndBatch() // Replicas and the AOF do not wait with this client.
		cl.stepAside()
		<-done
		cl.lap()
	}
}

// attempt runs the command under its stripes. It returns nil once there is a
// reply, and otherwise what the command waits for.
func (cl *Client) attempt(p *plan, raw []byte) error {
	c := &cl.call
	if err := cl.lock(p); err != nil {
		cl.reject(err)
		return nil
	}
	state := cl.engine.State()
	if state != c.state {
		cl.payLog() // What is owed belongs to the state that admitted it.
	}
	err := cl.admit(&p.demand, state)
	if err == nil && !cl.engine.Receipts.Reservations.Idle() && !cl.mayPassReservations(p, state) {
		err = errReserved
	}
	if err != nil {
		cl.payLog()
		cl.engine.Data.Unlock(p.stripes)
		if isHeldBack(err) {
			return err
		}
		cl.reject(err)
		return nil
	}
	c.begin(p.stripes, state)
	if state.Transit != nil {
		if err := c.checkOpenSlot(p); err != nil {
			c.commit(nil)
			cl.reject(err)
			return nil
		}
	}
	err = c.run(p.flags)
	brief := err == nil && c.wasBrief(raw)
	chained := (brief || p.flags.Has(Scripting)) && cl.extendChain(brief)
	if len(c.ready) > 0 && !errors.Is(err, errBlocked) {
		cl.claimed = c.held
		cl.engine.Blocker.claims.add(c.held)
	}
	if cl.session != nil {
		err = cl.session.conclude(p, raw, err)
	}
	c.commit(raw)
	switch {
	case brief && chained:
		cl.stats.RecordUntimed(c.Spec.number)
		cl.batch.finished++
	case err != nil && errors.Is(err, errBlocked):
		return err
	default:
		c.finish(err, cl.lap())
	}
	return nil
}

// run calls the handler of a command that was admitted with these flags, nested or not.
func (c *Call) run(flags Flags) (err error) {
	if c.Spec.Weigh != nil && !c.Replayed() {
		if err := c.budget.afford(c.budget.weigh()); err != nil {
			return err
		}
	}
	if flags.Has(AllKeys) && flags.Has(Write|ReadOnly) {
		c.DependOnLog()
	}
	if c.engine.monitors.clients.Load() == nil || c.client.blockedOn != nil {
		err = c.Spec.Run(c)
	} else {
		err = c.engine.monitors.run(c)
	}
	if c.client.profile.Tracking.On {
		c.engine.Tracker.read(c)
	}
	return err
}

// finish writes a handler's error, and counts the call.
func (c *Call) finish(err error, duration time.Duration) {
	outcome := stats.Succeeded
	if err != nil {
		outcome = stats.Failed
		// The end of an Await is no call.
		if c.fail(err); errors.Is(err, errReady) {
			return
		}
	}
	c.client.stats.Record(c.Spec.number, outcome, duration)
	c.client.batch.finished++
	if duration >= c.settings.SlowlogLogSlowerThan || c.settings.LatencyMonitorThreshold > 0 {
		c.observeDuration(duration)
	}
	if c.isMetered() {
		c.meter(duration)
	}
}

func (c *Call) fail(err error) {
	if s := c.client.session; s != nil && !c.nested && s.turnsAway(err) {
		return
	}
	if c.Reply.Rewind(c.replyStart); c.lentBytes > 0 {
		c.client.Conn.Recall(c.replyStart)
	}
	c.Reply.Error(err)
	if c.Replayed() && c.client.failure == nil {
		c.client.stats.AddRare(stats.Rare{ReplayErrors: 1})
		c.client.failure = fmt.Errorf("the command %q failed: %w", clip(c.Args[0], maxNameBytes), err)
	}
	if _, counted := errors.AsType[Counted](err); !counted {
		c.client.stats.RecordError(string(resp.AsError(err)), c.Spec != nil && c.Spec.Flags.Has(Scripting))
	}
}

// reject answers a command that did not start. That spoils a transaction.
func (cl *Client) reject(err error) {
	c := &cl.call
	if c.prepared = (preparation{}); cl.session != nil && cl.session.turnsAway(err) {
		return
	}
	if c.Spec != nil {
		cl.stats.Record(c.Spec.number, stats.Rejected, 0)
	}
	if c.Spec != nil && c.Spec.Flags.Has(RunsQueue) {
		cl.transaction.Discard()
		if !errors.As(err, new(redirection)) {
			err = resp.Errorf("EXECABORT Transaction discarded because of: %s", withoutGenericCode(err))
		}
	}
	cl.transaction.spoiled = cl.profile.InMulti
	c.fail(err)
}

// silence drops the reply as CLIENT REPLY asked. Subscriptions are still confirmed.
func (cl *Client) silence() {
	c := &cl.call
	if c.Spec == nil || !(c.Spec.Flags.Has(PubSub) && c.Spec.Flags.Has(WhileSubscribed)) {
		c.Reply.Rewind(c.replyStart)
	}
	cl.Replies = cl.Replies.next()
}

// next returns the mode after one more command.
func (m ReplyMode) next() ReplyMode {
	switch m {
	case SkipNext:
		return skipThis
	case skipThis:
		return RepliesOn
	}
	return m
}
