package session

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// An Outlet carries out what a Router decides. It keeps no bytes that it is given, and does not call the Router back.
type Outlet interface {
	Divider

	// Dial connects a link and sends its Greeting. Welcomed or Broken follows.
	Dial(*Link)
	// Drop closes a link, or gives up connecting it.
	Drop(*Link)
	Send(*Link, *Session, *Message)

	// Deliver sends output to a client. It also comes without any, after a command that has no reply or has blocked.
	Deliver(*Session, []byte)
	// Merge delivers one reply for those of all shards to a command.
	Merge(s *Session, command []byte, replies [][]byte)
	// Congested reports whether a client must read before more of its commands run.
	Congested(*Session) bool
	// Backlogged reports whether a frame of so many bytes must wait for what a link has not sent.
	Backlogged(link *Link, frameBytes int) bool
	// End closes a client, once it has its output.
	End(*Session, Ending)

	// Hurry asks for a Tick of all the proxy's Routers, as soon as can be.
	Hurry()

	// Names visits the keys and channels of some commands, unless their client may run none.
	Names(s *Session, commands []byte, visit func(name []byte))
	// ReplyBytes returns the length of the first of some replies.
	ReplyBytes([]byte) int
}

// An Ending says why a session ends.
type Ending uint8

const (
	// Finished is by the wish of the client, a master or the operator.
	Finished Ending = iota
	// InDoubt says that a command may or may not have run.
	InDoubt
	// MissedMessages says that a listener may have.
	MissedMessages
)

// Options are a Router's settings.
type Options struct {
	Account Account
	// HoldTimeout is how long a command may get nowhere, and Keep how long shards keep the account without a link.
	HoldTimeout, Keep time.Duration
	// KeyOrder keeps the order of a pipeline for each key only.
	KeyOrder   bool
	Precedence *Precedence
}

// Counts are a Router's totals.
type Counts struct {
	// Recovered counts the commands whose replies came from receipts, and Resent the frames that were lost before they had run.
	Commands, Recovered, Resent, TimedOut int64
	InDoubt, MissedMessages, LinksLost    int64
	// Crossed counts the commands, transactions and pipelines that had an attempt of their own.
	Crossed int64
}

// A Router takes sessions' commands to the masters of one group. It is for one goroutine at a time.
type Router struct {
	options Options
	outlet  Outlet
	// now is as of the last Tick.
	now clock.Instant
	// awake is the time for which it has run. A pause of its own process costs no command its patience.
	awake  time.Duration
	Counts Counts

	group  *topology.Group
	shards []*shard
	// owners holds for each slot its shard's index and one, or zero.
	owners [slots.Count]uint16

	sessions []*Session
	byID     map[ID]*Session
	// parked sessions are tried again with each Tick, topology and Welcome.
	parked []*Session

	lastFrame      Frame
	lastGeneration Generation
	beatAt         clock.Instant

	// message and scratch spare the hot path from allocating.
	message Message
	scratch []byte
}

// NewRouter returns one that knows no topology yet.
func NewRouter(now clock.Instant, options Options, outlet Outlet) *Router {
	return &Router{options: options, outlet: outlet, now: now, byID: map[ID]*Session{}}
}

// Open takes a new session, with its ID and Peer set.
func (r *Router) Open(s *Session) {
	s.place, s.window = len(r.sessions), maxWindow
	r.sessions, r.byID[s.ID] = append(r.sessions, s), s
	// So it shows in CLIENT LIST before it has said anything.
	if first := r.firstLinked(); first != nil {
		r.attach(s, first)
	}
}

// Name attaches a session at every shard from now on. Its client has asked for its id, by which another may redirect invalidations to it.
func (r *Router) Name(s *Session) {
	s.named = !s.ended
	for _, at := range r.shards {
		if s.named && at.linked && s.seatAt(at) == nil {
			r.attach(s, at)
		}
	}
}

// Leave says that the client will send nothing more. The session ends once its commands have run, or one waits.
// A blocking pop runs only if it can at once, or it would take what was pushed after its client had gone.
func (r *Router) Leave(s *Session) {
	if !s.leaving {
		s.leaving, s.leftAt = true, r.awake
	}
	r.interrupt(s)
	r.Advance(s)
}

// parting is how long the commands of a client that has stopped sending may take to reach a blocking pop.
const parting = 100 * time.Millisecond

func (r *Router) noteLateness(s *Session) {
	s.late = s.late || s.leaving && (s.stuck || s.blocked || s.resends > 0 || r.awake-s.leftAt > parting)
}

// isForsaken reports whether the first command would take an element for a client that may have gone.
func (s *Session) isForsaken() bool {
	return s.late && s.queue.at(0).takes() && !s.traits.Has(InMulti)
}

// Dismiss ends every session as soon as it has the reply to each command that has run.
func (r *Router) Dismiss() {
	for _, s := range slices.Clone(r.sessions) {
		s.dismissed = true
		r.Leave(s)
	}
}

// interrupt ends a wait, unless other shards may have run what the client would then have no reply to.
func (r *Router) interrupt(s *Session) {
	if r.recall(s); len(s.flights) == 0 || s.crossing != nil || s.gathering != nil || len(s.queue.replies) > 0 {
		return
	}
	if f := &s.flights[0]; f.waits && f.picked == nil {
		r.send(f.link, s, Message{Kind: Interrupt, Frame: f.frame})
	}
}

// Close ends a session at once.
func (r *Router) Close(s *Session) { r.end(s, Finished) }

func (r *Router) end(s *Session, why Ending) {
	if s.ended {
		return
	}
	r.release(s, len(s.claims))
	for _, seat := range s.seats {
		if r.tellForgotten(seat.shard); seat.link != nil {
			r.send(seat.link, s, Message{Kind: Detach})
		}
	}
	last := r.sessions[len(r.sessions)-1]
	r.sessions[s.place], last.place = last, s.place
	r.sessions = slices.Delete(r.sessions, len(r.sessions)-1, len(r.sessions))
	delete(r.byID, s.ID)
	*s = Session{ID: s.ID, Driver: s.Driver, traits: s.traits, ended: true}
	switch why {
	case InDoubt:
		r.Counts.InDoubt++
	case MissedMessages:
		r.Counts.MissedMessages++
	}
	r.outlet.End(s, why)
}

func (r *Router) send(link *Link, s *Session, m Message) {
	if r.message = m; s != nil {
		r.message.Session = s.ID
	}
	r.outlet.Send(link, s, &r.message)
	r.message.Note, r.message.Body = nil, nil
}

// attach gives a linked shard the session's State.
func (r *Router) attach(s *Session, at *shard) *seat {
	var flags Flags
	place := s.seatAt(at)
	if place == nil {
		s.seats = append(s.seats, seat{shard: at})
		place = &s.seats[len(s.seats)-1]
	} else if place.link == nil {
		flags = Lost
	}
	place.link, place.informed, place.current = at.link, true, s.transaction.count == 0
	r.send(at.link, s, Message{Kind: Attach, Flags: flags, Heard: place.heard, Note: s.stateAt(at), Body: s.Peer})
	return place
}

// longTick is more than passes between the ticks of a process that runs.
const longTick = 50 * time.Millisecond

// Tick tells the time. It should come many times a second.
func (r *Router) Tick(now clock.Instant) {
	r.now, r.awake = now, r.awake+min(now.Sub(r.now), max(r.options.HoldTimeout/16, longTick))
	r.keepLinks()
	r.unpark()
	for _, at := range r.shards {
		r.tellForgotten(at)
	}
}

func (r *Router) park(s *Session) {
	if !s.parked {
		s.parked, r.parked = true, append(r.parked, s)
	}
}

func (r *Router) unpark() {
	due := r.parked
	r.parked = nil
	for _, s := range due {
		s.parked, s.refusal = false, ""
		r.Advance(s)
	}
}

// Held counts the sessions whose commands wait for a master.
func (r *Router) Held() (count int) {
	for _, s := range r.parked {
		if s.stuck && s.yieldsTo == 0 {
			count++
		}
	}
	return count
}
