package dispatch

import (
	"bytes"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/slots"
)

// Notify publishes a keyspace event that goes with no change of its own.
func (c *Call) Notify(name []byte, class config.Events, event string) {
	if c.settings.NotifyKeyspaceEvents&class != 0 {
		c.notify(name, class, event)
	}
}

func (c *Call) notify(name []byte, class config.Events, event string) {
	hub, enabled := &c.engine.Hub, c.settings.NotifyKeyspaceEvents
	if c.witness != nil {
		c.testify(name, class, event)
	}
	if c.quiet || c.budget.weighing && class == config.EventKeyMiss || hub.Idle() || c.state.Shelter != nil && c.state.Shelter.Hidden.Has(slots.Of(name)) {
		return
	}
	db, name := c.DB(), bytes.Clone(name)
	c.whenLogged(func(hold server.Hold) {
		if enabled&config.EventKeyspace != 0 {
			hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__keyspace@%d__:%s", db, name), []byte(event), hold)
		}
		if enabled&config.EventKeyevent != 0 {
			hub.Publish(pubsub.Channel, fmt.Appendf(nil, "__keyevent@%d__:%s", db, event), name, hold)
		}
	})
}

// whenLogged sends output to other clients, with a hold that covers all that
// this command or transaction has read and written.
func (c *Call) whenLogged(send func(server.Hold)) {
	if c.state.Gate == nil {
		send(server.Hold{})
		return
	}
	c.afterLog = append(c.afterLog, send)
}

// Publish sends a message to a channel or a shard channel, here and on the other
// nodes, and returns the number of receivers here.
func (c *Call) Publish(kind pubsub.Kind, channel, message []byte) int {
	e := c.engine
	e.Receipts.Board.Touch()
	spreads := kind == pubsub.Channel && e.Hooks.Published != nil && !c.Inherited()
	if !spreads {
		c.changed = true
	}
	// The message may tell of the client's earlier writes.
	c.dependOn(min(c.client.lastWrite, e.Log.End()))
	if c.posts(c.state) {
		c.affected = true
		c.postings = append(c.postings, posting{session.Bulletin{Sharded: kind == pubsub.ShardChannel, Channel: bytes.Clone(channel), Message: bytes.Clone(message)}, spreads})
		return e.Hub.Receivers(kind, channel)
	}
	// A session's message waits for its receipt, and one of HOLDFAST ONCE for its token, or a failover could have it sent twice.
	if c.affected = true; c.state.Gate == nil || !c.nested && c.client.session == nil && !c.underOnce() {
		return e.deliver(kind, channel, message, spreads, server.Hold{Gate: c.state.Gate, Offset: c.dependsOn})
	}
	keptChannel, keptMessage := bytes.Clone(channel), bytes.Clone(message)
	c.whenLogged(func(hold server.Hold) { e.deliver(kind, keptChannel, keptMessage, spreads, hold) })
	return e.Hub.Receivers(kind, channel)
}

// posts reports whether messages go on the board, for the sessions of proxies.
func (c *Call) posts(state *State) bool { return c.engine.Receipts.Board.IsOpen() && state.Gate != nil }

func (e *Engine) deliver(kind pubsub.Kind, channel, message []byte, spreads bool, hold server.Hold) int {
	if spreads {
		e.Hooks.Published(channel, message, hold)
	}
	return e.Hub.Publish(kind, channel, message, hold)
}

// Subscriber returns the client's subscriptions.
func (c *Call) Subscriber() *pubsub.Subscriber { return c.client.Subscriber }
