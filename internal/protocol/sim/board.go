package sim

import (
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// This file drives a session.Board, as the dispatcher does.

// hugeMessage is more than a board keeps.
var hugeMessage = make([]byte, 1<<20)

func (s *seat) beginListening(r *request) {
	if s.traits.Has(session.Listens) {
		return
	}
	board := &s.ledger.Board
	if s.traits |= session.Listens; !board.IsOpen() && s.mayLog(s.termGate) {
		s.logRecord(board.Open())
	}
	if board.Last() == 0 {
		r.unplaced = true
		return
	}
	s.unsent = append(s.unsent, heldMessage{Message: &session.Message{Kind: session.Push, Session: s.id, Heard: board.Last()}, offset: s.log.end()})
}

// resumeListening follows an Attach. A master whose term is over keeps silent, since its board may be another's by now.
func (s *seat) resumeListening(m *session.Message) {
	if traits, _, _ := session.State(m.Note).Parts(); !traits.Has(session.Listens) || m.Flags&session.Lost == 0 || s.gate != s.termGate {
		return
	}
	missed, whole := s.ledger.Board.Since(m.Heard)
	if !whole {
		s.reach(replayRefused, nil)
		s.refused = true
		s.unsent = append(s.unsent, heldMessage{Message: &session.Message{Kind: session.Closed, Session: s.id, Outcome: session.Unknown}})
		return
	}
	s.reach(subscriberResumed, nil)
	s.traits |= session.Listens
	for _, bulletin := range missed {
		s.reach(messageReplayed, nil)
		s.push(bulletin.Position, bulletin.Message)
	}
}

// post returns a position for each message, and leaves their records bound to the receipt. Without a board they are zero.
func (s *seat) post(e *execution) []session.Position {
	positions := make([]session.Position, e.messages)
	for i := 0; s.ledger.Board.IsOpen() && i < len(positions); i++ {
		bulletin := session.Bulletin{Message: e.appendLine(nil, messageMark, 0)}
		if e.request.huge {
			bulletin.Message, s.traffic.hugeAt = hugeMessage, s.now
		}
		s.append(entry{record: s.ledger.Board.Post(nil, &bulletin), bound: true})
		positions[i] = bulletin.Position
	}
	return positions
}

// broadcast reaches the sessions that have subscribed on this node.
func (n *node) broadcast(e *execution, position session.Position) {
	for _, t := range n.tunnels {
		t.pushToAll(position, e.appendLine(nil, messageMark, 0))
	}
}

func (t *tunnel) tellPositions() {
	if last := t.ledger.Board.Last(); last != t.toldPosition && last != 0 {
		t.toldPosition = last
		t.pushToAll(last, nil)
	}
}

func (t *tunnel) pushToAll(position session.Position, output []byte) {
	for _, s := range t.seats {
		if s.traits.Has(session.Listens) && t.termGate == t.gate {
			s.push(position, output)
		}
	}
}

func (s *seat) push(position session.Position, output []byte) {
	push := heldMessage{Message: &session.Message{Kind: session.Push, Session: s.id, Heard: position, Body: output}, offset: s.log.end()}
	if s.frame != nil {
		s.pushes = append(s.pushes, push)
	} else {
		s.unsent = append(s.unsent, push)
	}
}
