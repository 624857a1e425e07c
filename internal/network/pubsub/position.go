package pubsub

import (
	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// A proxy's session is told each message's position in its shard. All copies that it gets of one
// message, by a channel and by patterns, must travel with that position as one.

// A match is the subscriptions of one session that a message meets.
type match struct {
	byName   bool
	patterns []string
}

// PublishAt is Publish for a message that has a position.
func (h *Hub) PublishAt(position uint64, kind Kind, channel, message []byte, hold server.Hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.each(kind, channel, func(s *Subscriber, pattern *string) {
		if !s.conn.Carried() {
			s.conn.Push(hold, func(w *resp.Writer) { writeMessage(w, kind, pattern, channel, message) })
			return
		}
		if !s.match.byName && len(s.match.patterns) == 0 {
			h.matched = append(h.matched, s)
		}
		if pattern == nil {
			s.match.byName = true
		} else {
			s.match.patterns = append(s.match.patterns, *pattern)
		}
	})
	for _, s := range h.matched {
		s.pushMatch(position, kind, channel, message, hold)
	}
	clear(h.matched)
	h.matched = h.matched[:0]
}

// Replay is PublishAt for this subscriber alone.
func (s *Subscriber) Replay(position uint64, kind Kind, channel, message []byte, hold server.Hold) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	_, s.match.byName = s.names[kind][string(channel)]
	for pattern := range s.names[Pattern] {
		if kind == Channel && glob.Match([]byte(pattern), channel, false) {
			s.match.patterns = append(s.match.patterns, pattern)
		}
	}
	if s.match.byName || len(s.match.patterns) > 0 {
		s.pushMatch(position, kind, channel, message, hold)
	}
}

func (s *Subscriber) pushMatch(position uint64, kind Kind, channel, message []byte, hold server.Hold) {
	s.conn.PushAt(position, hold, func(w *resp.Writer) {
		if s.match.byName {
			writeMessage(w, kind, nil, channel, message)
		}
		for i := range s.match.patterns {
			writeMessage(w, kind, &s.match.patterns[i], channel, message)
		}
	})
	s.match = match{patterns: s.match.patterns[:0]}
}
