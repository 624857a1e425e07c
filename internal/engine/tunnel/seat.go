package tunnel

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// A seat is one session on this link.
type seat struct {
	tunnel  *tunnel
	id      session.ID
	conn    *server.Conn
	session *dispatch.Session
	// frame belongs to the goroutine that reads.
	frame session.Frame

	// The tunnel's lock guards the rest. busy says that a goroutine has the session.
	busy, closed bool
	// idleSweeps counts the calls of restIdle since it was last busy.
	idleSweeps int
	// lastHeld is the number of its last message that was held.
	lastHeld uint64
}

var errBusy = errors.New("a proxy sent a session more while it had a frame under way")

// borrow returns a session for the caller to use, or nil if there is none. giveBack must follow.
func (t *tunnel) borrow(id session.ID) (s *seat, known bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch s = t.seats[id]; {
	case s == nil || s.closed:
		return nil, s != nil, nil
	case s.busy:
		return nil, true, errBusy
	}
	s.busy = true
	return s, true, nil
}

func (s *seat) giveBack() {
	s.tunnel.mu.Lock()
	defer s.tunnel.mu.Unlock()
	s.giveBackLocked()
}

func (s *seat) giveBackLocked() {
	if s.busy, s.idleSweeps = false, 0; s.closed {
		go s.release()
	}
}

// Closed implements server.Passenger.
func (s *seat) Closed() {
	s.tunnel.mu.Lock()
	defer s.tunnel.mu.Unlock()
	if s.closed = true; !s.busy {
		go s.release()
	}
}

func (s *seat) release() {
	t := s.tunnel
	defer t.running.Done()
	if s.session != nil {
		s.session.Close()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.seats, s.id)
	t.queue(s, server.Hold{}, &session.Message{Kind: session.Closed, Session: s.id}, false)
}

func (t *tunnel) attach(m *session.Message) error {
	s, known, err := t.borrow(m.Session)
	if !known {
		s, err = t.open(m)
	}
	if s == nil {
		return err
	}
	defer s.giveBack()
	if s.session == nil {
		err = errors.New("another client has its id")
	} else {
		err = s.session.Attach(m)
	}
	if errors.Is(err, dispatch.ErrMissedMessages) {
		s.send(server.Hold{}, &session.Message{Kind: session.Closed, Session: s.id, Outcome: session.Unknown})
	} else if err != nil {
		t.host.Logger.Warn("closing a client of a proxy", "client", s.conn.RemoteAddr(), "cause", err)
	}
	if err != nil {
		s.conn.Close()
	}
	return nil
}

// open returns a new seat, borrowed.
func (t *tunnel) open(attach *session.Message) (*seat, error) {
	var peer server.Peer
	if err := json.Unmarshal(attach.Body, &peer); err != nil {
		return nil, err
	}
	s := &seat{tunnel: t, id: attach.Session, busy: true}
	t.running.Add(1)
	s.conn = t.carrier.Open(int64(s.id), peer, s)
	s.session = t.host.Engine.OpenSession(s.conn, t.term, s.send)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seats[s.id] = s
	return s, nil
}

// plan passes over the frame of a session that is closed, which the proxy is about to learn.
func (t *tunnel) plan(run *session.Message) error {
	s, _, err := t.borrow(run.Session)
	if s == nil {
		return errors.Join(err, t.reader.ReadBody())
	}
	if err := t.reader.ReadBodyInto(s.session.Load(t.reader.BodyBytes)); err != nil {
		s.giveBack()
		return err
	}
	s.session.Plan(run)
	s.frame, t.round = run.Frame, append(t.round, s)
	return nil
}

// Run implements server.Job.
func (s *seat) Run() { s.session.Run() }

// Finish implements server.Job.
func (s *seat) Finish(onTurn bool) {
	s.session.Answer(func(hold server.Hold, answer *session.Message) {
		s.tunnel.mu.Lock()
		defer s.tunnel.mu.Unlock()
		s.tunnel.queue(s, hold, answer, onTurn)
		answer.Body = nil // The message is the session's, which would keep a large one while it is idle.
		s.giveBackLocked()
	})
}

func (s *seat) send(hold server.Hold, m *session.Message) {
	s.tunnel.mu.Lock()
	defer s.tunnel.mu.Unlock()
	s.tunnel.queue(s, hold, m, false)
}

// Push implements server.Passenger.
func (s *seat) Push(hold server.Hold, output []byte, position uint64) {
	if len(output) > 0 && s.tunnel.backlogBytes() > maxPushBacklogBytes {
		s.conn.CloseForBacklog()
	}
	if !s.conn.Closed() {
		s.send(hold, &session.Message{Kind: session.Push, Session: s.id, Body: output, Heard: session.Position(position)})
	}
}

func (t *tunnel) prime(m *session.Message) {
	if s, _, _ := t.borrow(m.Session); s != nil {
		defer s.giveBack()
		s.session.Prime(m.Body, func(prepared any) { t.host.Scripts.Keep(prepared.(*script.Program)) })
	}
}

func (t *tunnel) stop(m *session.Message) {
	t.mu.Lock()
	s := t.seats[m.Session]
	t.mu.Unlock()
	switch {
	case s == nil:
	case m.Kind == session.Detach:
		s.conn.Close()
	case m.Frame != s.frame || s.session == nil:
	case m.Kind == session.Recall:
		s.session.Recall()
	default:
		s.session.Interrupt()
	}
}

func (t *tunnel) closeSeats() {
	t.mu.Lock()
	seats := slices.Collect(maps.Values(t.seats))
	t.mu.Unlock()
	for _, s := range seats {
		s.conn.Close()
	}
}

func (t *tunnel) subscribers() (conns []*server.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.seats {
		if s.conn.Class() == server.PubSub {
			conns = append(conns, s.conn)
		}
	}
	return conns
}

func (t *tunnel) restIdle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.seats {
		if s.idleSweeps++; s.idleSweeps == 2 && !s.busy && !s.closed {
			s.session.Rest()
		}
	}
}
