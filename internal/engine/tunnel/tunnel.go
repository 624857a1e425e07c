package tunnel

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// maxRoundFrames bounds the frames whose keys are prefetched together.
	maxRoundFrames = 64
	// maxForgets bounds such messages that wait for a stripe.
	maxForgets = 256
	// beatsInSilence is how often a master shows that it serves, in the time that its proxy waits for that.
	beatsInSilence = 8
	// restInterval is how long a session is idle, at least, before it gives up its buffers.
	restInterval = 2 * time.Second
)

// A tunnel is one link, and the sessions that are attached through it.
type tunnel struct {
	host   *Host
	conn   net.Conn
	reader *link.Reader
	writer *link.Writer
	ctx    context.Context
	cancel context.CancelFunc
	// ended closes once the link runs no command, and never will.
	ended chan struct{}

	greeting session.Greeting
	term     dispatch.Term
	// earlier is the end of all that earlier links have logged.
	earlier log.Offset

	// These belong to the goroutine that reads. round[next:] is planned, and has not run.
	carrier *server.Carrier
	round   []*seat
	next    int
	pacer   pace.Pacer
	// running counts the reading, and the sessions that have not been released.
	running sync.WaitGroup
	// beats has the latest Beat that has not been acted on.
	beats   chan session.Message
	forgets chan session.Message
	// sealDue receives a token when an inquiry is put off. seal is the end of the session.Seal, or nil.
	sealDue chan struct{}
	seal    atomic.Pointer[log.Offset]

	// mu guards the fields below, and the state of each seat. It comes after an outbox's lock.
	mu    sync.Mutex
	seats map[session.ID]*seat
	held  heldOutput
}

func newTunnel(ctx context.Context, h *Host, conn net.Conn) *tunnel {
	t := &tunnel{
		host: h, conn: conn, reader: link.NewReader(conn, &h.Engine.Stamper.Clock), writer: link.NewWriter(conn, &h.Engine.Stamper.Clock),
		ended: make(chan struct{}), beats: make(chan session.Message, 1), sealDue: make(chan struct{}, 1), seats: map[session.ID]*seat{},
		forgets: make(chan session.Message, maxForgets),
	}
	t.held.init()
	t.ctx, t.cancel = context.WithCancel(ctx)
	return t
}

// close comes before the sessions are closed, so that the proxy never takes that for their end.
func (t *tunnel) close() {
	t.conn.Close()
	t.cancel()
}

func (t *tunnel) leased() bool {
	state := t.host.Engine.State()
	return state.Gate == t.term.Gate && state.Lease.Valid(clock.Now())
}

func (t *tunnel) flags() session.Flags {
	if t.host.Engine.Users.Guarded() {
		return session.Guarded
	}
	return 0
}

// run returns once the link has ended, and its last command too.
func (t *tunnel) run() {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(t.sendHeld)
	helpers.Go(t.keepAlive)
	helpers.Go(t.logRecords)
	t.carrier = t.host.Server.NewCarrier(t.conn, t.read)
	t.running.Add(1)
	go t.read()
	t.host.Engine.TermEnded(t.term, t.ctx.Done())
	t.close()
	t.running.Wait()
}

// read goes on from wherever the last reader left off.
func (t *tunnel) read() {
	for t.runRound() {
		t.flush()
		if t.pacer.Pace(); t.planRound() != nil {
			t.close()
			t.closeSeats()
			// The frames that were planned now run nothing.
			for _, s := range t.round {
				s.Run()
				s.Finish(false)
			}
			t.running.Done()
			return
		}
	}
}

// planRound waits for a message, and takes all that have come.
func (t *tunnel) planRound() error {
	t.round, t.next = t.round[:0], 0
	for more := true; more; more = t.reader.Ready() && len(t.round) < maxRoundFrames {
		if err := t.reader.Next(); err != nil {
			return err
		}
		if err := t.take(&t.reader.Message); err != nil {
			return err
		}
	}
	t.carrier.BeginRound()
	return t.ctx.Err()
}

// runRound reports whether this goroutine is still the one that reads.
func (t *tunnel) runRound() bool {
	for t.next < len(t.round) {
		s := t.round[t.next]
		if t.round[t.next], t.next = nil, t.next+1; t.next < len(t.round) {
			t.round[t.next].session.Anticipate()
		}
		if !t.carrier.Turn(s.conn, s) {
			return false
		}
	}
	return true
}

func (t *tunnel) take(m *session.Message) error {
	if m.Kind == session.Run || m.Kind.IsStep() {
		return t.plan(m)
	}
	if err := t.reader.ReadBody(); err != nil {
		return err
	}
	switch m.Kind {
	case session.Attach:
		return t.attach(m)
	case session.Inquire:
		t.inquire(m)
	case session.Beat:
		select {
		case t.beats <- session.Message{Frame: m.Frame, Body: slices.Clone(m.Body)}:
		default:
		}
	case session.Prime:
		t.prime(m)
	case session.Forget:
		select {
		case t.forgets <- session.Message{Body: slices.Clone(m.Body)}:
		default: // The shards then settle it among themselves.
		}
	case session.Interrupt, session.Recall, session.Detach:
		t.stop(m)
	}
	return nil
}

func (t *tunnel) inquire(m *session.Message) {
	// A fenced master does not say whether it has too few replicas. It is paused, or has no lease.
	state := t.host.Engine.State()
	committed := t.term.Gate.Passed(t.earlier) && state.RefuseWrites == nil && !state.Paused && t.leased()
	seal := t.seal.Load()
	now, cancel := context.WithCancel(t.ctx)
	cancel()
	answer := t.host.Engine.Receipts.Answer(t.term.Account, m, session.Standing{
		Committed: committed, InSync: t.host.AwaitInSync(now, t.earlier) == nil, Sealed: seal != nil && t.term.Gate.Passed(*seal),
	})
	if t.writer.Add(&answer); answer.Outcome == session.Later {
		wakeup.Nudge(t.sealDue)
	}
}

// logRecords has a goroutine of its own, as it may wait behind a long command.
func (t *tunnel) logRecords() {
	for engine := t.host.Engine; ; {
		select {
		case <-t.ctx.Done():
			return
		case <-t.sealDue:
			if t.seal.Load() == nil && engine.Record(t.term.Gate, func(add func(session.Record)) { add(session.Seal(t.term.Account)) }) {
				engine.Log.Wake()
				t.seal.Store(new(engine.Log.End()))
			}
		case forget := <-t.forgets:
			if record := engine.Receipts.Reservations.Forget(t.term.Account, &forget); record != nil {
				engine.Record(t.term.Gate, func(add func(session.Record)) { add(record) })
			}
		case beat := <-t.beats:
			if record := engine.Receipts.Release(t.term.Account, &beat); record != nil {
				engine.Record(t.term.Gate, func(add func(session.Record)) { add(record) })
			}
		}
	}
}

// keepAlive closes a link that brings nothing. A master without a lease falls silent itself.
func (t *tunnel) keepAlive() {
	var heard int64
	var told session.Position
	silent, restedAt := 0, time.Now()
	wakeup.Every(t.ctx, t.greeting.Silence/beatsInSilence, func() {
		silent++
		if now := t.reader.Progress(); now != heard {
			heard, silent = now, 0
		}
		if silent > beatsInSilence {
			t.close()
		} else if t.leased() && t.writer.Unsent() == 0 {
			t.writer.Add(&session.Message{Kind: session.Beat, Flags: t.flags()})
			wakeup.Nudge(t.held.due)
		}
		// The board may soon lack what follows the last message that a subscriber got.
		told = t.host.Engine.TellPositions(t.term, told, t.subscribers)
		if time.Since(restedAt) > restInterval {
			t.restIdle()
			restedAt = time.Now()
		}
	})
}
