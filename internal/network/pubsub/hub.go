// Package pubsub delivers messages to the subscribers of one process.
// It does not reach other nodes.
package pubsub

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/glob"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// A Kind is what a subscription names.
type Kind int

// The kinds of subscription.
const (
	Channel Kind = iota
	Pattern
	ShardChannel
	kinds
)

// Kinds lists the kinds.
var Kinds = []Kind{Channel, Pattern, ShardChannel}

// prefix is the letter that starts the words of a kind, as in "psubscribe".
func (k Kind) prefix() string { return [...]string{"", "p", "s"}[k] }

// A Hub holds all subscriptions. The zero Hub is ready for use.
type Hub struct {
	subscriptions atomic.Int64

	// mu guards listeners and the names of every Subscriber, and gives all
	// subscribers the messages in one order. It comes after the stripes.
	mu        sync.Mutex
	listeners [kinds]map[string]map[*Subscriber]struct{}
	// These are scratch space, so that publishing does not allocate.
	matched []*Subscriber
	pattern string
}

// Publish sends a message to the subscribers of a channel or of a shard channel,
// once hold has passed. It returns how many there are.
func (h *Hub) Publish(kind Kind, channel, message []byte, hold server.Hold) (receivers int) {
	return h.publish(kind, channel, message, hold, true)
}

// Relay is Publish for a message from another master of a cluster. The sessions of proxies have heard it there.
func (h *Hub) Relay(channel, message []byte) {
	h.publish(Channel, channel, message, server.Hold{}, false)
}

func (h *Hub) publish(kind Kind, channel, message []byte, hold server.Hold, toSessions bool) (receivers int) {
	if h.subscriptions.Load() == 0 {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.each(kind, channel, func(s *Subscriber, pattern *string) {
		if toSessions || !s.conn.Carried() {
			receivers++
			s.conn.Push(hold, func(w *resp.Writer) { writeMessage(w, kind, pattern, channel, message) })
		}
	})
	return receivers
}

// each visits the subscriptions that a message meets, with their patterns or nil. The caller holds mu.
func (h *Hub) each(kind Kind, channel []byte, visit func(s *Subscriber, pattern *string)) {
	for s := range h.listeners[kind][string(channel)] {
		visit(s, nil)
	}
	if kind == ShardChannel {
		return
	}
	for pattern, subscribers := range h.listeners[Pattern] {
		if h.pattern = pattern; glob.Match([]byte(pattern), channel, false) {
			for s := range subscribers {
				visit(s, &h.pattern)
			}
		}
	}
}

func writeMessage(w *resp.Writer, kind Kind, pattern *string, channel, message []byte) {
	switch {
	case pattern != nil:
		w.Push(4)
		w.BulkString("pmessage")
		w.BulkString(*pattern)
	case kind == ShardChannel:
		w.Push(3)
		w.BulkString("smessage")
	default:
		w.Push(3)
		w.BulkString("message")
	}
	w.Bulk(channel)
	w.Bulk(message)
}

// Receivers returns what Publish would.
func (h *Hub) Receivers(kind Kind, channel []byte) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	receivers := len(h.listeners[kind][string(channel)])
	for pattern, subscribers := range h.listeners[Pattern] {
		if kind == Channel && glob.Match([]byte(pattern), channel, false) {
			receivers += len(subscribers)
		}
	}
	return receivers
}

// Idle reports, without a lock, that nobody is subscribed to anything.
func (h *Hub) Idle() bool { return h.subscriptions.Load() == 0 }

// Names returns the names of one kind that have a subscriber.
func (h *Hub) Names(kind Kind) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.listeners[kind]))
}

// NameCount returns how many names of one kind have a subscriber.
func (h *Hub) NameCount(kind Kind) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.listeners[kind])
}

// Subscribers counts the subscribers to a name.
func (h *Hub) Subscribers(kind Kind, name []byte) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.listeners[kind][string(name)])
}

// DropShardChannels ends the subscriptions to the shard channels that this node
// no longer serves, and tells their subscribers. A proxy's session listens at every master, and keeps them.
func (h *Hub) DropShardChannels(lost func(channel string) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, subscribers := range h.listeners[ShardChannel] {
		if !lost(name) {
			continue
		}
		for s := range subscribers {
			if s.conn.Carried() {
				continue
			}
			s.remove(ShardChannel, name)
			s.conn.Push(server.Hold{}, func(w *resp.Writer) { s.confirm(w, ShardChannel, "unsubscribe", &name) })
		}
	}
}
