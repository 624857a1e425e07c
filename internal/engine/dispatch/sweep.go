package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

const (
	expiryInterval = 100 * time.Millisecond
	// expiryBudget is the most of each interval that active expiry takes.
	expiryBudget = expiryInterval / 4
	// A cycle ends early once it has read minExamined keys, if fewer than one in
	// dueShare of them was due. That is about the share of keys that linger.
	minExamined = 20_000
	dueShare    = 50
)

// A sweep deletes expired keys that no command asks for.
type sweep struct {
	client *Client
	// stripe and db are where the next cycle goes on.
	stripe, db int
	// worked is how long this cycle has held its locks.
	worked time.Duration
}

func (x *Expiry) newSweep() *sweep { return &sweep{client: x.engine.newClient(fromEngine, 0, nil)} }

func (s *sweep) cycle() {
	e := s.client.engine
	if e.Expiry.idle.Load() || e.Expiry.loaders.Load() > 0 {
		return
	}
	start := time.Now()
	var examined, due int
	defer func() { s.countCycle(start, due) }()
	var pacer pace.Pacer
	for rounds := 0; rounds < keyspace.StripeCount && time.Since(start) < expiryBudget; {
		stepExamined, stepDue, done := s.step()
		examined, due = examined+stepExamined, due+stepDue
		if done {
			s.stripe, s.db = (s.stripe+1)%keyspace.StripeCount, 0
			rounds++
		}
		if examined > minExamined && due*dueShare < examined {
			return
		}
		pacer.Pace()
	}
}

// step expires the keys of one segment, and reports whether that finished the stripe.
func (s *sweep) step() (examined, due int, done bool) {
	e := s.client.engine
	s.client.background(1<<s.stripe, func(c *Call) {
		// A writable replica's own keys expire only when they are next written.
		if c.state.Role != Master || c.state.Loading {
			done = true
			return
		}
		start := time.Now()
		for examined == 0 && s.db < e.Data.Databases() {
			if counts := e.Data.Count(s.db, c.held); counts.WithDeadline+counts.WithAlarm == 0 || !e.Expiry.allowed(c) {
				s.db++
				continue
			}
			s.client.profile.DB = s.db
			var finished bool
			examined, finished = e.Data.VisitDue(s.db, s.stripe, c.Now()-1, func(v *keyspace.Value) {
				if e.isReserved(v.Key()) {
					v.StaysDue()
					return
				}
				due++
				// That it may expire is decided, whatever has changed since. Each is an entry of its own in the log.
				c.scratch = c.scratch[:0]
				e.Expiry.apply(c, v, c.Keep(v.Key()))
				c.appendEffects(nil)
			})
			if finished {
				s.db++
			}
		}
		s.countStep(start)
		done = s.db == e.Data.Databases()
	})
	return examined, due, done
}
