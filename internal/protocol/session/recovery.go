package session

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// Masters end the attempts that their proxies have left. One with a reservation asks the home, which
// gives the attempt up unless it is decided. A home with a decision has the other shards apply it.

const (
	// An errand takes up to so many attempts, and no more once it has so many bytes of effects.
	maxErrandAttempts = 1024
	maxErrandBytes    = 1 << 20
)

// An Errand is a call to the master of a shard, which may be the caller's own.
type Errand struct {
	From topology.ShardID `json:"from"`
	To   topology.ShardID `json:"to"`
	// Doubts asks a home about attempts. Orders, if there are no doubts, has a shard apply its parts.
	Doubts []Attempt `json:"doubts,omitempty"`
	Orders []Order   `json:"orders,omitempty"`
	// Gone says that the shard has been removed, and so has no decision and no keys. The driver takes that for the answer.
	Gone bool `json:"-"`
}

// NeedsCommit reports whether the driver must see the in-sync set have the whole log before it sets out.
func (e *Errand) NeedsCommit() bool { return len(e.Orders) > 0 }

// An Order is what an Apply says.
type Order struct {
	Attempt
	Effects []byte `json:"effects,omitempty"`
}

// An errandWait is what a master knows of how long a reservation or a decision has lasted. No record has it.
type errandWait struct {
	seen   bool
	seenAt clock.Instant
	// urgent says that its proxy is not to be waited for.
	urgent bool
}

func (w *errandWait) isDue(now clock.Instant, patience time.Duration, inherited bool) bool {
	if !w.seen || inherited {
		w.seen, w.seenAt, w.urgent = true, now, w.urgent || inherited
	}
	return w.urgent || now.Sub(w.seenAt) >= patience
}

type errands struct {
	epoch topology.Epoch
	// away has those that are under way, or that failed and wait until a time.
	away map[route]clock.Instant
	// givenUp and ordered are totals.
	givenUp, ordered int64
}

type route struct {
	to   topology.ShardID
	asks bool
}

const underWay = clock.Instant(1<<63 - 1)

// Abandon says that an attempt's proxy may do no more for it.
func (t *Reservations) Abandon(attempt Attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.byAttempt[attempt]; r != nil {
		r.wait.urgent = true
	}
	if d := t.decisions[attempt]; d != nil {
		d.wait.urgent = true
	}
}

// Errands returns those that a master must begin. It should be called many times a second. Done must follow each.
func (t *Reservations) Errands(now clock.Instant, group *topology.Group, own *topology.Shard) (due []*Errand) {
	t.mu.Lock()
	defer t.mu.Unlock()
	inherited := t.errands.epoch != own.Epoch
	if t.errands.epoch = own.Epoch; len(t.byAttempt)+len(t.decisions) == 0 {
		return nil
	} else if t.errands.away == nil {
		t.errands.away = map[route]clock.Instant{}
	}
	begun, bytes := map[route]*Errand{}, map[*Errand]int{}
	// errandTo returns nil if there is none with room.
	errandTo := func(r route) *Errand {
		gone := group.Shard(r.to) == nil
		if begun[r] == nil && t.errands.away[r] <= now && (!gone || r.to <= group.LastShard) {
			begun[r], t.errands.away[r] = &Errand{From: own.ID, To: r.to, Gone: gone}, underWay
			due = append(due, begun[r])
		}
		if e := begun[r]; e != nil && len(e.Doubts)+len(e.Orders) < maxErrandAttempts && bytes[e] < maxErrandBytes {
			return e
		}
		return nil
	}
	for _, attempt := range slices.SortedFunc(maps.Keys(t.byAttempt), compareAttempts) {
		if r := t.byAttempt[attempt]; r.wait.isDue(now, r.Patience, inherited) {
			if e := errandTo(route{r.Home, true}); e != nil {
				e.Doubts = append(e.Doubts, attempt)
			}
		}
	}
	for _, attempt := range slices.SortedFunc(maps.Keys(t.decisions), compareAttempts) {
		d := t.decisions[attempt]
		for _, p := range d.Parts {
			// Its last part is ordered again until the decision could be forgotten.
			if !d.wait.isDue(now, d.Patience, inherited) || slices.Contains(d.finished, p.Shard) && len(d.finished) < len(d.Parts) {
				continue
			}
			if e := errandTo(route{p.Shard, false}); e != nil {
				e.Orders, bytes[e] = append(e.Orders, Order{attempt, p.Effects}), bytes[e]+len(p.Effects)
			}
		}
	}
	return due
}

// Judge answers an errand's doubts at the home, while no command runs. It returns the attempts that
// will never take effect at the shard that asks, and records that the driver must apply and log.
// It may answer once the in-sync set has those, which also proves that no other master can decide.
func (t *Reservations) Judge(errand *Errand) (givenUp []Attempt, records []Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, attempt := range errand.Doubts {
		switch d := t.decisions[attempt]; {
		case d == nil:
			givenUp, records = append(givenUp, attempt), append(records, appendBar(nil, attempt.Account, attempt.Frame))
		case d.partOf(errand.From) < 0:
			givenUp = append(givenUp, attempt)
		default:
			d.wait.urgent = true
		}
	}
	return givenUp, records
}

// Done ends an errand. answered says that it has succeeded, and givenUp is then the answer to its
// doubts. It returns records that the driver must apply and log, if it still can.
func (t *Reservations) Done(errand *Errand, retryAt clock.Instant, answered bool, givenUp []Attempt) (records []Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.errands.away[route{errand.To, len(errand.Doubts) > 0}] = retryAt
	if errand.Gone {
		answered, givenUp = true, errand.Doubts
	}
	if !answered {
		return nil
	}
	for _, attempt := range givenUp {
		if t.byAttempt[attempt] != nil {
			records = append(records, beginRecord(nil, endRecord, attempt.Account, uint64(attempt.Frame)))
			t.errands.givenUp++
		}
	}
	for _, o := range errand.Orders {
		d := t.decisions[o.Attempt]
		if d != nil && !slices.Contains(d.finished, errand.To) {
			d.finished = append(d.finished, errand.To)
		}
		if d != nil && len(d.finished) == len(d.Parts) {
			records = append(records, beginRecord(nil, forgetRecord, o.Account, uint64(o.Frame)))
			t.errands.ordered++
		}
	}
	return records
}

// A Census describes the reservations of a shard.
type Census struct {
	Reservations, Decisions, Keys int
	// Waiting counts the commands that wait for them.
	Waiting int
	// Oldest is how long a master has had one, whose home that is. It is zero until Errands has seen it.
	Oldest     time.Duration
	OldestHome topology.ShardID
	// GivenUp and Finished count the attempts that masters ended in place of their proxies.
	GivenUp, Finished int64
}

// Census takes one.
func (t *Reservations) Census(now clock.Instant) Census {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := Census{
		Reservations: len(t.byAttempt), Decisions: len(t.decisions), Keys: len(t.holders), Waiting: int(t.busy.Load()) - len(t.byAttempt),
		GivenUp: t.errands.givenUp, Finished: t.errands.ordered,
	}
	for _, r := range t.byAttempt {
		if age := now.Sub(r.wait.seenAt); r.wait.seen && age > c.Oldest {
			c.Oldest, c.OldestHome = age, r.Home
		}
	}
	return c
}

// Homes returns the shards that decide the reservations, each once.
func (t *Reservations) Homes() (homes []topology.ShardID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.byAttempt {
		homes = append(homes, r.Home)
	}
	slices.Sort(homes)
	return slices.Compact(homes)
}
