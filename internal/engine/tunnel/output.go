package tunnel

import (
	"slices"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	// maxPushBacklogBytes closes the sessions that are pushed to while a link has so much unsent.
	maxPushBacklogBytes = 128 << 20
	// maxDirectBytes is the most that the goroutine which reads writes by itself.
	maxDirectBytes = 256 << 10
	arenaBytes     = 32 << 10
	// heldMessageBytes is about what a heldMessage takes by itself.
	heldMessageBytes = 128
)

// heldOutput is the messages that wait for a commit. Those of other sessions pass them.
type heldOutput struct {
	// messages are in the order of their offsets. released counts those that have left.
	messages []heldMessage
	released uint64
	// arena is where the next message's bytes are copied to.
	arena []byte
	// bytes counts the messages, and the Bodies that were copied. answerBytes counts the Bodies of all answers.
	bytes, answerBytes atomic.Int64
	recent             link.Recent

	// awaiting says that the gate has the ticket, and refused that it has given up on that for now.
	ticket            log.Ticket
	awaiting, refused atomic.Bool
	// dropped says that a message will never leave, so that no later one may.
	dropped atomic.Bool
	// due receives a token when there may be something to send.
	due chan struct{}
}

type heldMessage struct {
	session.Message
	offset      log.Offset
	given       bool
	copiedBytes int64
}

func (h *heldOutput) init() {
	h.due = make(chan struct{}, 1)
	h.ticket.Call = func(dropped error) {
		if dropped != nil {
			h.refused.Store(true)
		}
		h.awaiting.Store(false)
		wakeup.Nudge(h.due)
	}
}

func (h *heldOutput) count(m *heldMessage, sign int64) {
	if h.bytes.Add(sign * m.copiedBytes); m.Kind == session.Answer {
		h.answerBytes.Add(sign * int64(len(m.Body)))
	}
}

func (h *heldOutput) copyOf(text []byte) []byte {
	if len(text) > arenaBytes/4 {
		return slices.Clone(text)
	} else if len(text) > cap(h.arena)-len(h.arena) {
		h.arena = make([]byte, 0, arenaBytes)
	}
	h.arena = append(h.arena, text...)
	return h.arena[len(h.arena)-len(text):]
}

func (t *tunnel) backlogBytes() int64 { return t.writer.UnsentCopies() + t.held.bytes.Load() }

// backlog is for a dispatch.Term.
func (t *tunnel) backlog() (leaving, waiting int64) {
	return t.writer.Unsent(), t.held.answerBytes.Load() + t.carrier.BuildingBytes()
}

// queue sends a session's message after its earlier ones. The caller holds mu. onTurn says that
// it is the goroutine which reads, and flushes after its round.
func (t *tunnel) queue(s *seat, hold server.Hold, m *session.Message, onTurn bool) {
	h, given := &t.held, m.Kind == session.Answer && cap(m.Body) >= dispatch.LargeAnswerBytes
	switch {
	case t.ctx.Err() != nil || h.dropped.Load():
	case hold.Gate != nil && hold.Gate != t.term.Gate, m.Kind == session.Push && t.host.Engine.State().Gate != t.term.Gate:
		// The node may already follow its successor, which will send the same messages.
		h.dropped.Store(true)
		wakeup.Nudge(h.due)
	case s.lastHeld > h.released || !t.term.Gate.Passed(hold.Offset):
		kept := heldMessage{Message: *m, offset: hold.Offset, given: given, copiedBytes: heldMessageBytes}
		kept.Note = h.copyOf(m.Note)
		shared, repeated := h.recent.Share(m)
		if shared != nil {
			kept.Body = shared
		} else if !given {
			kept.Body = h.copyOf(m.Body)
		}
		if !given && !repeated {
			kept.copiedBytes += int64(len(m.Body))
		}
		if last := len(h.messages) - 1; last >= 0 {
			kept.offset = max(kept.offset, h.messages[last].offset)
		}
		h.messages = append(h.messages, kept)
		h.count(&kept, 1)
		if s.lastHeld = h.released + uint64(len(h.messages)); !onTurn {
			t.awaitCommit()
		}
	default:
		if t.write(m, given); !onTurn {
			wakeup.Nudge(h.due)
		}
	}
}

func (t *tunnel) write(m *session.Message, given bool) {
	if given {
		t.writer.Give(m)
	} else {
		t.writer.Add(m)
	}
}

// awaitCommit has sendHeld woken for the first message. The caller holds mu.
func (t *tunnel) awaitCommit() {
	if h := &t.held; len(h.messages) > 0 && !h.awaiting.Swap(true) {
		t.term.Gate.Notify(h.messages[0].offset, &h.ticket)
	}
}

// flush follows a round.
func (t *tunnel) flush() {
	t.mu.Lock()
	t.awaitCommit()
	t.mu.Unlock()
	if t.writer.Unsent() <= maxDirectBytes {
		t.writer.Flush()
	} else {
		wakeup.Nudge(t.held.due)
	}
}

// sendHeld writes what does not follow from a round. An answer whose commit may never come ends the link, and leaves the proxy to inquire.
func (t *tunnel) sendHeld() {
	for {
		select {
		case <-t.ctx.Done():
			t.term.Gate.Cancel(&t.held.ticket)
			return
		case <-t.held.due:
		}
		t.releaseCommitted()
		if t.writer.Flush(); t.held.dropped.Load() {
			t.close()
		}
	}
}

func (t *tunnel) releaseCommitted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	h, count := &t.held, 0
	for ; count < len(h.messages) && t.term.Gate.Passed(h.messages[count].offset); count++ {
		m := &h.messages[count]
		h.count(m, -1)
		t.write(&m.Message, m.given)
	}
	if h.messages, h.released = slices.Delete(h.messages, 0, count), h.released+uint64(count); len(h.messages) == 0 {
		h.arena, h.recent = h.arena[:0], link.Recent{}
	}
	// Pushes wait on, as the next link would only be sent them again. The next round or beat asks the gate anew.
	if !h.refused.Swap(false) {
		t.awaitCommit()
	} else if slices.ContainsFunc(h.messages, func(m heldMessage) bool { return m.Kind == session.Answer }) {
		h.dropped.Store(true)
	}
}
