package pubsub

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// A Subscriber is one connection's subscriptions.
type Subscriber struct {
	hub     *Hub
	conn    *server.Conn
	total   atomic.Int64
	names   [kinds]map[string]struct{}
	match   match
	changes atomic.Uint64
}

// NewSubscriber returns a subscriber to nothing. Its owner must close it.
func (h *Hub) NewSubscriber(conn *server.Conn) *Subscriber { return &Subscriber{hub: h, conn: conn} }

// Active reports whether there is any subscription.
func (s *Subscriber) Active() bool { return s.total.Load() > 0 }

// Total returns the number of subscriptions.
func (s *Subscriber) Total() int64 { return s.total.Load() }

// Changes counts those that were made or ended.
func (s *Subscriber) Changes() uint64 { return s.changes.Load() }

// Names returns the subscriptions of one kind.
func (s *Subscriber) Names(kind Kind) []string {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return slices.Collect(maps.Keys(s.names[kind]))
}

// Count returns the number of subscriptions of one kind.
func (s *Subscriber) Count(kind Kind) int {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return len(s.names[kind])
}

// Subscribe adds subscriptions, and writes a confirmation of each to reply.
func (s *Subscriber) Subscribe(reply *resp.Writer, kind Kind, names [][]byte) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for _, name := range names {
		name := string(name)
		s.add(kind, name)
		s.confirm(reply, kind, "subscribe", &name)
	}
}

// Unsubscribe ends subscriptions, or with no names all of one kind, and writes a
// confirmation of each to reply. Unless the command is nested in another reply,
// the messages that were already on their way come first.
func (s *Subscriber) Unsubscribe(reply *resp.Writer, kind Kind, names [][]byte, nested bool) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if !nested {
		s.conn.TakePushes()
	}
	var ended []string
	for _, name := range names {
		ended = append(ended, string(name))
	}
	if len(names) == 0 {
		ended = slices.Sorted(maps.Keys(s.names[kind]))
	}
	if len(ended) == 0 {
		s.confirm(reply, kind, "unsubscribe", nil)
	}
	for _, name := range ended {
		s.remove(kind, name)
		s.confirm(reply, kind, "unsubscribe", &name)
	}
}

// Close ends all subscriptions without a word. The subscriber can be used again.
func (s *Subscriber) Close() {
	if !s.Active() {
		return
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for kind := range kinds {
		for name := range s.names[kind] {
			s.remove(kind, name)
		}
	}
}

func (s *Subscriber) confirm(w *resp.Writer, kind Kind, verb string, name *string) {
	w.Push(3)
	w.BulkString(kind.prefix() + verb)
	if name == nil {
		w.Null()
	} else {
		w.BulkString(*name)
	}
	if kind == ShardChannel {
		w.Int(len(s.names[ShardChannel]))
	} else {
		w.Int(len(s.names[Channel]) + len(s.names[Pattern]))
	}
}

func (s *Subscriber) add(kind Kind, name string) {
	if _, has := s.names[kind][name]; has {
		return
	}
	put(&s.names[kind], name, struct{}{})
	subscribers := s.hub.listeners[kind][name]
	put(&subscribers, s, struct{}{})
	put(&s.hub.listeners[kind], name, subscribers)
	s.count(+1)
}

func (s *Subscriber) remove(kind Kind, name string) {
	if _, has := s.names[kind][name]; !has {
		return
	}
	delete(s.names[kind], name)
	subscribers := s.hub.listeners[kind][name]
	if delete(subscribers, s); len(subscribers) == 0 {
		delete(s.hub.listeners[kind], name)
	}
	s.count(-1)
}

func (s *Subscriber) count(change int64) {
	s.hub.subscriptions.Add(change)
	s.changes.Add(1)
	if s.total.Add(change) > 0 {
		s.conn.SetClass(server.PubSub)
	} else {
		s.conn.SetClass(server.Normal)
	}
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
