package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A command that blocks on keys of several shards waits at each, among those that are blocked there.
// It takes nothing. It only tells its proxy that another attempt is worth it.

// offerPatience is how long an element is left to the session that was told of it.
const offerPatience = 20 * time.Millisecond

var errReady error = detour{session.Proceed, resp.Error("READY")}

// An offer keeps one element from waking every session that waits for its key. Each stripe has room for one.
type offer struct {
	key   session.Key
	stamp uint32
	until time.Time
}

// await blocks as the command in the task's one check.
func (s *Session) await(t *task) error {
	cl, c := s.client, &s.client.call
	if len(t.Checks) != 1 || len(t.keys) == 0 {
		return errMalformedShare
	}
	blockage := Blockage{Kind: t.Wait.Kind, EndsWithKey: t.Wait.Kind == keyspace.Stream, Timeout: t.Wait.Timeout}
	for _, key := range t.keys {
		blockage.Keys = append(blockage.Keys, key.Name)
	}
	spec := *cl.engine.Table.Resolve(t.Checks[0])
	spec.Flags, spec.Weigh = Blocking|SkipMonitor|SkipSlowlog, nil
	spec.Run = func(*Call) error { return s.lookOut(t, blockage) }
	t.spec, t.flags = &spec, ReadOnly
	c.Args, c.Spec, c.keys, cl.batch.current = t.Checks[0], &spec, t.keys, cl.engine.Table.Resolve(t.Checks[0])
	cl.execute(&t.plan, nil)
	return nil
}

func (s *Session) lookOut(t *task, blockage Blockage) error {
	c, first, retryIn := &s.client.call, s.client.blockedOn == nil, t.Wait.Poll
	switch {
	case first && blockage.Timeout > 0 && s.waited >= blockage.Timeout:
		c.Reply.NullArray()
		return nil
	case blockage.Kind == keyspace.Stream && (!first || !s.unchanged()):
		return errReady
	}
	for i := 0; blockage.Kind != keyspace.Stream && i < len(t.keys); i++ {
		if v := c.Peek(t.keys[i].Name); v == nil || v.Kind() != blockage.Kind {
			c.Forget()
		} else if retryIn = offerPatience; c.engine.makeOffer(t.scope.Keys[i]) {
			return errReady
		}
	}
	err := c.Block(blockage)
	if retryIn > 0 {
		c.RetryIn(retryIn)
	} else if first {
		c.RetryIn(time.Duration(1<<63 - 1)) // Only the first attempt may make the timer.
	}
	return err
}

// makeOffer reports false if another session has just been told of the key as it is now.
func (e *Engine) makeOffer(key session.Key) bool {
	last, stamp, now := &e.offers[stripeOf(key.Slot())], e.stamp(session.Scope{Keys: []session.Key{key}}), time.Now()
	if last.key == key && last.stamp == stamp && now.Before(last.until) {
		return false
	}
	*last = offer{key, stamp, now.Add(offerPatience)}
	return true
}

// Recall ends the session's Await, if it is in one. Any goroutine may call it.
func (s *Session) Recall() { s.client.Conn.Interrupt(errReady) }
