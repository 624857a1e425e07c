package dispatch

import (
	"errors"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// This file lets a session's subscriptions outlive its master.

// A state lists up to so many subscriptions, and so many bytes of their names.
const (
	maxListedNames     = 1024
	maxListedNameBytes = 64 << 10
)

// ErrMissedMessages says that a listener cannot go on without a gap.
var ErrMissedMessages = errors.New("it may have missed a message")

// A posting is a message that a command has published while the board is open.
type posting struct {
	session.Bulletin
	spreads bool
}

func kindOf(b *session.Bulletin) pubsub.Kind {
	if b.Sharded {
		return pubsub.ShardChannel
	}
	return pubsub.Channel
}

// post puts the command's messages on the board and in its memos. deliverPostings must follow, once those are logged.
func (c *Call) post() {
	board := &c.engine.Receipts.Board
	board.Order.Lock()
	for i := range c.postings {
		record := board.Post(nil, &c.postings[i].Bulletin)
		switch {
		case !c.Logging():
		case i == len(c.postings)-1 && len(c.memo) == 0:
			c.memo = record
		default:
			c.postedMemos = log.AppendMemo(c.postedMemos, record, true)
		}
	}
}

func (c *Call) deliverPostings(hold server.Hold) {
	e := c.engine
	for i := range c.postings {
		p := &c.postings[i]
		if p.spreads {
			e.Hooks.Published(p.Channel, p.Message, hold)
		}
		e.Hub.PublishAt(uint64(p.Position), kindOf(&p.Bulletin), p.Channel, p.Message, hold)
	}
	e.Receipts.Board.Order.Unlock()
	clear(c.postings)
	c.postings = reuse(c.postings)
}

// mayChangeListening reports whether such a command may start in this frame. A subscriber's must be
// the first, since the messages that have arrived go ahead of it.
func (s *Session) mayChangeListening(spec *Spec, args [][]byte) bool {
	cl := s.client
	if s.progress.Stopped() || cl.Subscriber.Active() && s.progress.Count() > 0 {
		return false
	}
	if spec.Channels.First > 0 && cl.Authenticated() && cl.Check(cl.profile.User, spec, args) == nil {
		s.beginListening()
	}
	return true
}

// resubscribed reports whether the frame has changed the subscriptions. No receipt may hold those,
// as the next master would apply them to messages from before the change.
func (s *Session) resubscribed() bool { return s.client.Subscriber.Changes() != s.subscriptions }

// beginListening comes before a subscription, which is to hear nothing earlier. If the board
// cannot be opened now, the session gets no position, and does not outlive its link.
func (s *Session) beginListening() {
	board := &s.client.engine.Receipts.Board
	s.client.EndBatch()
	s.openBoard()
	board.Order.Lock()
	defer board.Order.Unlock()
	s.tellPosition()
}

func (s *Session) openBoard() {
	e, board := s.client.engine, &s.client.engine.Receipts.Board
	if !board.IsOpen() && e.Scripts.Busy() == nil && e.State().RefuseWrites == nil {
		e.record(keyspace.AllStripes, s.term.Gate, func(add func(session.Record)) {
			// No position may be told before the log has its record.
			board.Order.Lock()
			defer board.Order.Unlock()
			if !board.IsOpen() {
				add(board.Open())
			}
		})
	}
}

// tellPosition comes under the board's Order.
func (s *Session) tellPosition() {
	cl := s.client
	switch heard, hold := cl.engine.position(s.term); {
	case heard == 0:
	case cl.Subscriber.Active():
		cl.Conn.PushAt(uint64(heard), hold, func(*resp.Writer) {})
		cl.Conn.SendPushes()
	default:
		s.send(hold, &session.Message{Kind: session.Push, Session: session.ID(cl.Conn.ID()), Heard: heard})
	}
}

// position returns the board's last, and what that waits for. It is zero while that may never commit.
func (e *Engine) position(term Term) (session.Position, server.Hold) {
	hold := server.Hold{Gate: term.Gate, Offset: e.Log.End()}
	if e.State().RefuseWrites != nil && !term.Gate.Passed(hold.Offset) {
		return 0, hold
	}
	return e.Receipts.Board.Last(), hold
}

// TellPositions tells the proxy of each listener how far that has heard, unless no message was posted since a position.
func (e *Engine) TellPositions(term Term, told session.Position, listeners func() []*server.Conn) session.Position {
	board := &e.Receipts.Board
	board.Order.Lock()
	defer board.Order.Unlock()
	last, hold := e.position(term)
	if last != told && last != 0 {
		for _, conn := range listeners() {
			conn.PushAt(uint64(last), hold, func(*resp.Writer) {})
		}
	}
	return last
}

// listSubscriptions returns them by kind, or nil if they are too many.
func (s *Session) listSubscriptions() (listed [][][]byte) {
	subscriber, bytes := s.client.Subscriber, 0
	if !subscriber.Active() || subscriber.Total() > maxListedNames {
		return nil
	}
	listed = make([][][]byte, len(pubsub.Kinds))
	for _, kind := range pubsub.Kinds {
		for _, name := range slices.Sorted(slices.Values(subscriber.Names(kind))) {
			if bytes += len(name); bytes > maxListedNameBytes {
				return nil
			}
			listed[kind] = append(listed[kind], []byte(name))
		}
	}
	return listed
}

// resumeListening subscribes again, and sends what was posted after a position.
func (s *Session) resumeListening(d *details, heard session.Position) error {
	cl, board := s.client, &s.client.engine.Receipts.Board
	if d.Monitor || len(d.Subscriptions) != len(pubsub.Kinds) {
		return ErrMissedMessages
	}
	for kind, names := range d.Subscriptions {
		for _, name := range names {
			isPattern := pubsub.Kind(kind) == pubsub.Pattern
			if hearsUnposted(string(name), isPattern) || !cl.profile.User.Rules().MaySubscribe(name, isPattern) {
				return ErrMissedMessages
			}
		}
	}
	founding := heard == session.Founding
	if founding {
		s.openBoard()
	}
	board.Order.Lock()
	defer board.Order.Unlock()
	if founding && board.Untouched(cl.engine.State().Epoch) {
		heard = board.Last()
	}
	missed, whole := board.Since(heard)
	if !whole {
		return ErrMissedMessages
	}
	for kind, names := range d.Subscriptions {
		cl.Subscriber.Subscribe(new(resp.Writer), pubsub.Kind(kind), names)
	}
	hold := server.Hold{Gate: s.term.Gate, Offset: cl.engine.Log.End()}
	for i := range missed {
		cl.Subscriber.Replay(uint64(missed[i].Position), kindOf(&missed[i]), missed[i].Channel, missed[i].Message, hold)
	}
	if founding {
		s.tellPosition()
	}
	return nil
}

// hearsUnposted reports whether a subscription may get what the node itself sends: invalidations, or keyspace notifications.
// The last master may have sent those, whatever this one's settings are.
func hearsUnposted(name string, isPattern bool) bool {
	matches := func(prefix string) bool {
		wildcard := strings.IndexAny(name, `*?[\`)
		return strings.HasPrefix(name, prefix) || isPattern && wildcard >= 0 && strings.HasPrefix(prefix, name[:wildcard])
	}
	return strings.HasPrefix(name, "__redis__:") || matches("__key") || matches("__subkey")
}
