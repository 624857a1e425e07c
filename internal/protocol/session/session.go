package session

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Session is one client, as a Router knows it.
type Session struct {
	ID ID
	// Peer describes the client to masters. Driver is the Outlet's own.
	Peer   []byte
	Driver any

	queue  queue
	state  State
	traits Traits
	// seats are where it is attached, or was until a link broke.
	seats       []seat
	transaction transaction

	// flights are the frames of this round that have no answer yet. The next round begins when there are none.
	flights []flight
	// window is the most commands of the next frame. It shrinks while masters stop early.
	window int
	// refusal is the error of the round's last refusal, and asked where that sends the first command.
	refusal string
	asked   *shard
	// gathering is set while the first command goes to all shards.
	gathering *gathering
	// crossing is set during an attempt at the oldest commands.
	crossing *crossing
	tactics  tactics
	// claims are those of its oldest commands. yieldsTo is the last that its next frame waits for, or zero.
	claims   []claim
	yieldsTo claimNumber

	// stuck is set from Router.awake at stuckAt on, while the first command gets nowhere.
	stuck, blocked bool
	stuckAt        time.Duration
	blockedAt      clock.Instant
	// named says that it is attached at every shard, for others to name it.
	named bool
	// resends counts the times that the first command was lost with its link.
	resends int
	// leaving says that the client will send no more, and dismissed that no more is to run.
	leaving, dismissed, ended bool
	// late says that its commands have been held up since it began to leave, at leftAt.
	late   bool
	leftAt time.Duration
	// place is its index in Router.sessions, and parked says that it is in Router.parked.
	place  int
	parked bool
}

// A seat is a session's attachment at one shard.
type seat struct {
	shard *shard
	// link is nil once that has broken.
	link *Link
	// informed says that the master has the session's State, and current that it has the queue of its transaction too.
	informed, current bool
	// heard is how far a listener has heard the shard, by a link of that epoch and opening.
	heard   Position
	heardIn topology.Epoch
	opening Generation
}

func (place *seat) outdate() { place.informed, place.current = false, false }

// A flight is a frame without an answer.
type flight struct {
	frame Frame
	shard *shard
	// step is zero for a Run.
	step   Kind
	writes bool
	// link carries the frame, or the inquiry about it. It is nil while the frame is in doubt.
	link *Link
	// epoch and opening are those of the link that carried the frame.
	epoch   topology.Epoch
	opening Generation
	// inquired says that the answer comes from a receipt, and waits that the master has sent Waiting.
	inquired, waits bool
	// count is the number of its commands. They are the oldest, unless picked lists them.
	count  int
	picked []int
	layout Layout
}

// Traits returns those that the last answer showed.
func (s *Session) Traits() Traits { return s.traits }

// Idle reports whether every command has had its reply.
func (s *Session) Idle() bool { return s.queue.len() == 0 }

// Blocked reports whether its first command waits because it asked to.
func (s *Session) Blocked() bool { return s.blocked }

// QueuedBytes returns the size of the commands that have no reply yet.
func (s *Session) QueuedBytes() int { return len(s.queue.textOf(0, s.queue.len())) }

// HeldBytes returns the memory that it holds for commands and replies.
func (s *Session) HeldBytes() int {
	const commandBytes = 24
	bytes := 0
	if s.crossing != nil {
		bytes = s.crossing.bytes
	}
	return bytes + cap(s.queue.text) + commandBytes*cap(s.queue.commands) + s.queue.replyBytes + cap(s.transaction.text)
}

// Add queues a command on keys of these slots. Router.Advance sends it.
func (s *Session) Add(c Command, text []byte, keys []slots.Slot) {
	if !s.ended {
		s.queue.add(c, text, keys)
	}
}

// Rest lets go of the room that an idle session keeps.
func (s *Session) Rest() {
	if s.Idle() {
		s.queue = queue{}
	}
}

func (s *Session) seatAt(at *shard) *seat {
	for i := range s.seats {
		if s.seats[i].shard == at {
			return &s.seats[i]
		}
	}
	return nil
}

func (s *Session) flightAt(at *shard) *flight {
	for i := range s.flights {
		if s.flights[i].shard == at {
			return &s.flights[i]
		}
	}
	return nil
}

// A transaction is what a session has watched and queued, so that any master can be given it.
type transaction struct {
	// text has the count commands of the queue.
	text  []byte
	count int
	// slots has those of the keys, or is nil. whole says that a queued command is void unless one shard has all slots.
	slots *slots.Set
	whole bool
	// watched has the shard that watches each slot. lost says that one may have missed a change.
	watched map[slots.Slot]*shard
	lost    bool
	// orphans describe the broken links of those shards.
	orphans []flight
}

// watch notes the keys of a WATCH that a shard has run, or with nil their owners.
func (r *Router) watch(t *transaction, keys []slots.Slot, at *shard) {
	if t.watched == nil {
		t.watched = map[slots.Slot]*shard{}
	}
	for _, slot := range keys {
		owner := r.include(target{}, slot).shard
		if t.lost = t.lost || owner == nil || at != nil && at != owner; owner != nil {
			t.watched[slot] = owner
		}
	}
}

// follow takes the oldest commands, which have run and left the session with these traits and so many queued.
func (t *transaction) follow(q *queue, ran int, before, after Traits, count int, watch func([]slots.Slot)) {
	if !after.Has(InMulti | Watching) {
		if before.Has(InMulti | Watching) {
			*t = transaction{}
		}
		return
	}
	open := before.Has(InMulti)
	for i := range ran {
		switch c := q.at(i); {
		case c.Role == Executes && open, c.Role == Discards, c.Role == Unwatches && !open:
			*t, open = transaction{}, false
		case c.Role == Begins:
			open = true
		case open:
			t.involve(c.Command, q.slotsOf(i))
		case c.Role == Watches && after.Has(Watching):
			t.involve(c.Command, q.slotsOf(i))
			watch(q.slotsOf(i))
		}
	}
	if count <= ran {
		t.text = t.text[:0]
	}
	t.text, t.count = append(t.text, q.textOf(ran-min(count, ran), ran)...), count
}

func (t *transaction) involve(c Command, keys []slots.Slot) {
	t.whole = t.whole || c.needsWhole()
	if len(keys) > 0 && t.slots == nil {
		t.slots = new(slots.Set)
	}
	for _, slot := range keys {
		t.slots.Add(slot)
	}
}
