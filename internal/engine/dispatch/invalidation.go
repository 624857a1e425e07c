package dispatch

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/server"
)

// invalidations are the messages that a command or transaction owes to tracking clients.
type invalidations struct {
	messages []*invalidation
	// broadcasts finds those messages that gather the keys of a prefix.
	broadcasts map[broadcast]*invalidation
}

// An invalidation is keys that one client is to hear of in one message. No keys means all.
type invalidation struct {
	to   *Client
	keys []string
}

type broadcast struct {
	client *Client
	prefix string
}

// add owes a client a message of its own.
func (owed *invalidations) add(to *Client, keys ...string) {
	owed.messages = append(owed.messages, &invalidation{to: to, keys: keys})
}

// broadcast adds a key to the one message that a client gets for a prefix.
func (owed *invalidations) broadcast(to *Client, prefix, name string) {
	if owed.broadcasts == nil {
		owed.broadcasts = map[broadcast]*invalidation{}
	}
	message := owed.broadcasts[broadcast{to, prefix}]
	if message == nil {
		message = &invalidation{to: to}
		owed.broadcasts[broadcast{to, prefix}], owed.messages = message, append(owed.messages, message)
	}
	message.keys = append(message.keys, name)
}

func (owed *invalidations) send(hold server.Hold) {
	for _, message := range owed.messages {
		slices.Sort(message.keys)
		message.to.sendInvalidation(slices.Compact(message.keys), hold)
	}
	*owed = invalidations{}
}

func (cl *Client) sendInvalidation(keys []string, hold server.Hold) {
	tracking, target := cl.Profile().Tracking, cl
	if !tracking.On {
		return
	}
	if tracking.Redirect != 0 {
		target = cl.engine.Client(tracking.Redirect)
	}
	if target == nil || target != cl && target.Conn.Closed() {
		cl.redirectBroken.Store(true)
		cl.Conn.Push(hold, func(w *resp.Writer) {
			if w.RESP3 {
				w.Push(2)
				w.BulkString("tracking-redir-broken")
				w.Int64(tracking.Redirect)
			}
		})
		return
	}
	target.pushInvalidation(keys, tracking.Redirect != 0, hold)
}

func (cl *Client) pushInvalidation(keys []string, redirected bool, hold server.Hold) {
	cl.Conn.Push(hold, func(w *resp.Writer) {
		switch {
		case w.RESP3:
			w.Push(2)
			w.BulkString("invalidate")
		case redirected && cl.Subscriber.Active():
			w.Push(3)
			w.BulkString("message")
			w.BulkString("__redis__:invalidate")
		default:
			return // RESP2 has no other way to tell a message from a reply.
		}
		if keys == nil {
			w.Null()
		} else {
			w.BulkStrings(keys...)
		}
	})
}

// RedirectBroken reports that the client which got this one's messages is gone.
func (cl *Client) RedirectBroken() bool { return cl.redirectBroken.Load() }

// InvalidateSessions has the sessions of proxies drop all that they have cached. Direct clients know that slots can move.
func (e *Engine) InvalidateSessions() {
	if e.Tracker.clients.Load() == 0 {
		return
	}
	for _, client := range e.ClientsInAnyOrder() {
		if client.Conn.Carried() {
			client.sendInvalidation(nil, server.Hold{})
		}
	}
}
