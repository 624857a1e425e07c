package dispatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

const (
	// ErrRoleChanged ends a blocked command on a node that is no longer master.
	ErrRoleChanged = resp.Error("UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)")
	// heldRetry is how often a blocked command whose key is ready tries again
	// while it is paused or has no lease.
	heldRetry = 10 * time.Millisecond
)

// A Blockage is what a blocked command waits for.
type Blockage struct {
	// Keys are the keys that can end the wait, by becoming or changing as Kind.
	Keys [][]byte
	Kind keyspace.Kind
	// EndsWithKey also runs the command again when a key goes or changes its type.
	EndsWithKey bool
	// Timeout is how long to wait before the reply is a null array. Zero is for ever.
	Timeout time.Duration
}

// A waiter is a client that waits. Only one that is blocked on keys has more than cancel.
type waiter struct {
	// cancel ends the wait, if CLIENT UNBLOCK may.
	cancel context.CancelCauseFunc

	Blockage
	client   *Client
	arrival  uint64
	role     Role
	listings []listing[*waiter]
	// counted holds the stripes whose endWithKey includes this waiter.
	counted []*waitList
	// nudge tells the client's goroutine that done or held has been set.
	nudge chan struct{}

	// mu guards the rest, and the whole Client while it is parked, so that another
	// goroutine can run its command. It comes before the stripes.
	mu         sync.Mutex
	plan       *plan
	raw        []byte
	done, held bool
	reminder   *time.Timer
}

// Block is what a handler returns when it has nothing to answer yet and CanBlock.
// The handler runs again, with the same Args, each time that one of the keys is
// ready. Clients that wait for one key get their turns oldest first.
func (c *Call) Block(blockage Blockage) error {
	cl := c.client
	if cl.blockedOn != nil {
		return errBlocked
	}
	w := &waiter{
		Blockage: blockage, client: cl, arrival: c.engine.Blocker.arrivals.Add(1), role: c.state.Role, nudge: make(chan struct{}, 1),
	}
	// Nobody else can know of this lock yet, so taking it here keeps the order.
	w.mu.Lock()
	for _, name := range blockage.Keys {
		c.engine.Blocker.enlist(w, c.locate(name).Slot(), dbKey{c.DB(), string(name)})
	}
	cl.blockedOn = w
	return errBlocked
}

// park waits until the blocked command has a reply.
func (cl *Client) park(p *plan, raw []byte) {
	w := cl.blockedOn
	w.plan, w.raw = p, raw
	var waited time.Duration
	if s := cl.session; s != nil {
		if waited = s.waited; s.defers() {
			w.finish()
			w.mu.Unlock()
			cl.blockedOn = nil
			return
		}
	}
	var timeout <-chan time.Time
	if w.Timeout > 0 {
		timeout = time.After(w.Timeout - waited)
	}
	// What the attempt made ready, by expiring a key, cannot wait for this client.
	ready := cl.call.ready
	cl.call.ready = nil
	cl.wait(func(ctx context.Context) {
		ctx, w.cancel = context.WithCancelCause(ctx)
		defer w.cancel(nil)
		cl.waiting.Store(w)
		for !w.done {
			changed := cl.engine.changed.Next()
			if w.review(); w.done {
				break
			}
			var retry <-chan time.Time
			var released <-chan struct{}
			if w.held {
				retry, released = time.After(heldRetry), cl.turn.Ready
			}
			w.mu.Unlock()
			if len(ready) > 0 {
				cl.engine.Blocker.serve(ready)
				ready = nil
			}
			var cause error
			timedOut := false
			select {
			case <-w.nudge:
			case <-changed:
			case <-retry:
			case <-released:
			case <-w.reminded():
				ready = w.keys()
			case <-timeout:
				cause, timedOut = context.DeadlineExceeded, true
			case <-ctx.Done():
				cause = context.Cause(ctx)
			}
			w.mu.Lock()
			if cause != nil && !w.done && !(timedOut && w.endsOnce()) {
				w.end(cause)
			}
		}
		w.mu.Unlock()
		cl.call.ready = append(cl.call.ready, ready...)
		cl.blockedOn = nil
		// The connection may wait for a commit next, and must hold no claim then.
		cl.serveWaiters()
	})
}

// review ends a wait that the node's state has made pointless, and retries a held command.
func (w *waiter) review() {
	cl, state := w.client, w.client.engine.State()
	route := cl.route
	if cl.session != nil {
		route = cl.session.route
	}
	if err := route(&w.plan.demand, state); err != nil {
		w.end(err)
	} else if w.role == Master && state.Role != Master {
		w.end(ErrRoleChanged)
		if state.Slots == nil {
			cl.Conn.CloseAfterReply()
		}
	} else if w.held || cl.call.isRepeat() {
		w.retry()
	}
}

// end answers the command without running it again.
func (w *waiter) end(cause error) {
	c := &w.client.call
	if errors.Is(cause, context.DeadlineExceeded) {
		c.Reply.NullArray()
		w.client.Conn.Hold(server.Hold{Gate: c.state.Gate, Offset: c.dependsOn})
		cause = nil
	}
	c.finish(cause, 0)
	w.finish()
}

func (w *waiter) finish() {
	w.done = true
	w.client.leaveQueue()
	w.client.waiting.Store(nil)
	w.client.engine.Blocker.delist(w)
}

func (w *waiter) retry() {
	cl := w.client
	cl.resetClocks()
	cl.Conn.DeferPushes()
	err := cl.authorize()
	if err == nil {
		err = cl.attempt(w.plan, w.raw)
	} else {
		cl.reject(err)
		err = nil
	}
	if w.held = err != nil && !errors.Is(err, errBlocked); err == nil {
		w.finish()
	} else {
		cl.call.Reply.Rewind(cl.call.replyStart)
		cl.Conn.ResumePushes()
	}
	cl.EndBatch()
}

// serveWaiters runs the blocked commands that this client's last one made ready.
func (cl *Client) serveWaiters() {
	if ready := cl.call.ready; len(ready) > 0 {
		cl.call.ready = nil
		cl.engine.Blocker.serve(ready)
		cl.engine.Blocker.claims.release(cl.claimed)
		cl.claimed = 0
		cl.lap()
	}
}

// takeTurn runs the waiter's command, and returns the keys that this made ready, with their claim.
func (w *waiter) takeTurn() (ready readyKeys, claimed keyspace.Stripes) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done || w.client.Conn.Closed() {
		return nil, 0
	}
	w.retry()
	ready, w.client.call.ready = w.client.call.ready, nil
	claimed, w.client.claimed = w.client.claimed, 0
	if w.done || w.held {
		wakeup.Nudge(w.nudge)
	}
	return ready, claimed
}

// Blocked reports whether the client waits: for a key, for replicas, or to be admitted.
// timed says that it has a timeout. Any goroutine may call it.
func (cl *Client) Blocked() (blocked, timed bool) {
	w := cl.waiting.Load()
	return w != nil, w != nil && w.Timeout > 0
}

// Unblock ends another client's blocking command with an error, or with
// context.DeadlineExceeded as if it had timed out. It reports whether there was one.
func (c *AdminCall) Unblock(client *Client, cause error) bool {
	w := client.waiting.Load()
	if w == nil || w.cancel == nil {
		return false
	}
	// A waiter's lock comes before the stripes, so under them its own goroutine must do it.
	if w.client == nil || c.held != 0 {
		w.cancel(cause)
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done {
		return false
	}
	client.Conn.DeferPushes()
	w.end(cause)
	client.EndBatch()
	w.cancel(cause)
	return true
}
