package dispatch

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A Term is what a proxy's link binds its sessions to.
type Term struct {
	Account session.Account
	Shard   topology.ShardID
	// Gate is that of the epoch in which the link was made.
	Gate *log.Gate
	// Backlog returns the link's output that is on its way, and its replies that are not yet.
	Backlog func() (leaving, waiting int64)
	// AwaitInSync returns nil once the in-sync set has the log up to an offset. Break ends the link.
	AwaitInSync func(log.Offset) error
	Break       func()
}

// A Session runs the frames of a client that came through a proxy. One goroutine at a time has it.
type Session struct {
	client *Client
	term   Term
	// send takes a message, which may leave once hold has passed.
	send func(hold server.Hold, m *session.Message)

	input    resp.Reader
	commands []resp.Command
	broken   error
	ended    bool
	progress session.Progress
	// These describe the frame. replayed counts down the commands that only refill a transaction.
	frame    session.Frame
	replayed int
	layout   session.Layout
	waited   time.Duration
	// gathered says that the proxy will merge the frame's reply with those of other shards.
	gathered bool
	// latest is frame, for other clients to read.
	latest atomic.Uint64
	// subscriptions is the count of their changes before the frame.
	subscriptions uint64
	step          step
	// standsIn says that it is the node's own.
	standsIn bool

	// writeRefused says that the running script has tried to write to a master that takes no writes for now.
	writeRefused bool

	memory sessionMemory
	// These are room for an error reply, and for a chain's receipt.
	failure         resp.Writer
	receipt, joined []byte
}

// LargeAnswerBytes is the size from which replies are handed to the link, and not copied.
const LargeAnswerBytes = 256 << 10

// Proxied reports whether the client came through a proxy, and so takes its group for one standalone server.
func (c *Call) Proxied() bool { return c.client.session != nil }

// OpenSession returns the session of a carried connection, or nil if another client has its id.
func (e *Engine) OpenSession(conn *server.Conn, term Term, send func(server.Hold, *session.Message)) *Session {
	cl := e.welcome(conn)
	cl.session = &Session{client: cl, term: term, send: send}
	conn.Serve(cl)
	e.clientsMu.Lock()
	defer e.clientsMu.Unlock()
	if e.clients[conn.ID()] != nil {
		return nil
	}
	e.clients[conn.ID()] = cl
	return cl.session
}

// Close releases all that the session holds.
func (s *Session) Close() {
	s.client.engine.Receipts.Reservations.Abandon(session.Attempt{Account: s.term.Account, Frame: s.step.logged})
	s.client.Close()
}

// Rest lets go of an idle session's buffers.
func (s *Session) Rest() {
	s.input, s.commands, s.client.Conn.Reply.Buffer = resp.Reader{}, nil, nil
	s.receipt, s.joined, s.step = nil, nil, step{logged: s.step.logged}
	s.client.Rest()
}

// Load returns the room for a frame's commands.
func (s *Session) Load(size int) []byte {
	s.step.body = s.input.Load(size)
	return s.step.body
}

// Plan follows Load, and starts loading the frame's keys. It does not wait.
func (s *Session) Plan(run *session.Message) {
	cl := s.client
	s.progress.Begin(s.term.Account, run)
	s.frame, s.replayed, s.layout, s.waited = run.Frame, run.Count, run.Layout, run.Waited
	s.gathered = run.Flags&session.Bare != 0 && !run.Kind.IsStep()
	s.latest.Store(uint64(run.Frame))
	if s.subscriptions = cl.Subscriber.Changes(); run.Flags&session.Lost != 0 {
		cl.transaction.outdated.Store(true)
	}
	if cl.asking = 0; run.Flags&session.Asking != 0 {
		cl.asking = 1
	}
	cl.Conn.BeginCarried(s.input.Buffered(), run.Flags&session.Bare != 0)
	if run.Kind.IsStep() {
		s.step.kind, s.step.note, s.step.executes, s.step.ends = run.Kind, slices.Clone(run.Note), run.Count > 0, false
		return
	}
	s.step.kind, s.step.body = 0, nil
	s.planBatch()
}

func (s *Session) planBatch() {
	cl := s.client
	if s.commands, s.broken = s.input.Batch(resp.Limits{MaxBulkBytes: cl.engine.Settings.Get().ProtoMaxBulkLen}); len(s.commands) > 0 {
		cl.PlanBatch(s.commands)
	}
}

// Anticipate may come a moment before Run.
func (s *Session) Anticipate() { s.client.Anticipate() }

// Run runs the frame as far as it can. Answer must follow.
func (s *Session) Run() {
	conn := s.client.Conn
	if s.ended = conn.Closed(); s.step.kind != 0 {
		if !s.ended {
			s.takeStep()
		}
		return
	}
	for ; !s.ended && len(s.commands) > 0; s.planBatch() {
		if s.ended = !s.runBatch(); s.ended || s.progress.Stopped() {
			return
		}
	}
	if s.broken != nil {
		conn.Reply.Error(s.broken)
		s.ended = true
	}
}

// Answer gives the frame's answer to send, and from then on the session is not the caller's.
// A Body with room for LargeAnswerBytes is send's to keep.
func (s *Session) Answer(send func(server.Hold, *session.Message)) {
	conn := s.client.Conn
	s.input.Load(0)
	var state session.State
	if s.step.note = nil; s.step.kind == 0 || s.step.ends {
		state = s.stateToAnswer()
	}
	m := s.progress.Answer(conn.Reply.Buffer, state)
	conn.EndCarried(func(hold server.Hold) {
		if conn.Closed() {
			m.Count, m.Body = 0, nil
		}
		if s.ended || conn.Closed() {
			m.Outcome = session.Ended
		}
		if conn.Reply.Rewind(0); cap(conn.Reply.Buffer) >= LargeAnswerBytes {
			conn.Reply.Buffer = nil
		}
		send(hold, m)
	})
}

// runBatch reports whether the connection goes on.
func (s *Session) runBatch() (open bool) {
	cl, reply := s.client, &s.client.Conn.Reply
	cl.BeginBatch()
	defer cl.EndBatch()
	for i, command := range s.commands {
		if s.replayed > 0 {
			s.replayed--
			cl.Run(command)
			reply.Rewind(0)
			continue
		}
		spec, flags := cl.batch.plans[i].spec, cl.batch.plans[i].flags
		if flags.Has(WhileSubscribed|NoAuth) && !s.mayChangeListening(spec, command.Args) {
			s.progress.Stop()
		}
		if !s.progress.Admits(flags.Has(Write|MayReplicate|ChangesCache|RunsQueue), len(reply.Buffer)) {
			break
		}
		cl.Run(command)
		s.progress.Ran(len(reply.Buffer))
		if !cl.Conn.BetweenCarried() {
			return false
		}
		// No later write may put such a reply in the log, as it can hold a secret. A subscriber's messages come between its replies.
		if flags.Has(Admin) || spec != nil && spec.fullName == "acl|genpass" || cl.Conn.HasPushes() && cl.Subscriber.Active() || s.resubscribed() {
			s.progress.Stop()
		}
	}
	return true
}

// conclude comes between a handler and the commit. It returns the command's error.
func (s *Session) conclude(p *plan, raw []byte, err error) error {
	c, refused := &s.client.call, s.writeRefused
	switch s.writeRefused = false; {
	case err == errBlocked: //nolint:errorlint // It is never wrapped.
	case c.lastScript != nil && c.lastScript.abandoned:
		// Its effects never reach the log.
	case err == nil && s.client.Replies == RepliesOn && c.joinsChain(raw) && !c.Reply.Full():
		s.progress.Owe(len(c.Reply.Buffer))
	case c.changed || c.rewritten || c.affected:
		// Receipts must reach the log in their order, and a chain's comes before all of its entries.
		if s.client.chain.mayOwe = false; s.progress.Owes() {
			c.appendOwed()
		}
		s.sign(p, err)
	case refused && !p.flags.Has(RunsQueue):
		return detour{session.Later, c.state.RefuseWrites}
	}
	return err
}

// sign gives a command that has had an effect its receipt.
func (s *Session) sign(p *plan, err error) {
	cl, c := s.client, &s.client.call
	earlier, reply := c.Reply.Buffer[:c.replyStart], c.Reply.Buffer[c.replyStart:]
	if cl.Replies != RepliesOn {
		reply = nil
	} else if err != nil {
		s.failure.Rewind(0)
		s.failure.Error(err)
		reply = s.failure.Buffer
	}
	if c.Reply.Full() || s.resubscribed() {
		c.memo = cl.engine.Receipts.Void(c.memo, s.term.Account, session.ID(cl.Conn.ID()), s.frame)
	} else {
		c.memo = s.progress.Sign(c.memo, &cl.engine.Receipts, earlier, reply, s.stateToSign(p))
	}
	if !c.Logging() {
		c.memo = resp.Recycle(c.memo)
	}
}

// withReceipt puts one receipt before the entries of a chain. Such commands leave the state alone.
func (s *Session) withReceipt(owed []byte, entries int) []byte {
	cl := s.client
	s.receipt = s.progress.Settle(s.receipt[:0], &cl.engine.Receipts, cl.Conn.Reply.Buffer, s.unsignedState(cl.Replies, cl.Caching))
	s.joined = append(log.AppendSharedMemo(s.joined[:0], s.receipt, entries), owed...)
	return s.joined
}

// defers ends the frame before a command that is about to wait, unless that is its first. The
// earlier replies can then leave.
func (s *Session) defers() bool {
	if s.progress.Count() > 0 {
		s.client.call.Reply.Rewind(s.client.call.replyStart)
		s.progress.Stop()
	}
	return s.progress.Stopped()
}

// announceWait tells the proxy. A blocked command may have pinned down what it waits for, as XREAD does with $.
func (s *Session) announceWait() {
	cl, m := s.client, session.Message{Kind: session.Waiting, Session: session.ID(s.client.Conn.ID()), Frame: s.frame}
	if cl.call.Spec.Flags.Has(Blocking) && s.progress.Count() == 0 && cl.waiting.Load() == nil {
		m.Flags = session.Blocked
	}
	if cl.blockedOn != nil && s.step.kind == 0 {
		m.Body = cl.call.pinned()
	}
	s.send(cl.Conn.Awaited(), &m)
}

// pinned returns a blocked XREAD as it is now, in a client's words, or nil for any other command.
func (c *Call) pinned() []byte {
	table := &c.engine.Table
	var wrapper [][]byte
	if c.wrapped() {
		wrapper = table.AsOffered(c.once.words[:onceWords])
	}
	if !table.Resolve(c.Args).Flags.Has(ReadOnly) {
		return nil
	}
	var w resp.Writer
	w.Command(slices.Concat(wrapper, table.AsOffered(c.Args))...)
	return w.Buffer
}

// Interrupt ends the session's wait, if it is in one, and then the session. Any goroutine may call it.
func (s *Session) Interrupt() { s.client.Conn.Interrupt(detour{outcome: session.Ended}) }

// Prime runs the Prepare of SCRIPT LOAD or EVAL on a script, if the session's user could have sent it.
func (s *Session) Prime(source []byte, keep func(prepared any)) {
	cl, table := s.client, &s.client.engine.Table
	for _, args := range [][][]byte{{[]byte("eval"), source, []byte("0")}, {[]byte("script"), []byte("load"), source}} {
		spec := table.Resolve(args)
		if !cl.Authenticated() || cl.Check(cl.profile.User, spec, args) != nil {
			continue
		}
		if done := cl.call.prepare(spec, args); done.err == nil {
			keep(done.result)
		}
		return
	}
}

// RecordAlone is Record while no command runs.
func (e *Engine) RecordAlone(gate *log.Gate, write func(add func(session.Record))) (done bool) {
	return e.record(keyspace.AllStripes, gate, write)
}

// Record lets write add records to the Receipts and the log, unless a term is over or takes no writes now.
func (e *Engine) Record(gate *log.Gate, write func(add func(session.Record))) (done bool) {
	return e.record(1, gate, write)
}

func (e *Engine) record(stripes keyspace.Stripes, gate *log.Gate, write func(add func(session.Record))) (done bool) {
	e.background(stripes, func(c *Call) {
		if done = c.state.Gate == gate && c.client.writable(c.state); !done {
			return
		}
		write(func(record session.Record) {
			_ = e.Receipts.Apply(record) // It is this node's own.
			if c.Logging() {
				c.stamp()
				c.appended(e.Log.Append(log.AnyDB, log.AnyDB, log.AppendMemo(nil, record, false)))
			}
		})
	})
	return done
}
