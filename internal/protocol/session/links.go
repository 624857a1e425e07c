package session

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Link is one connection to one master, in one epoch.
type Link struct {
	Greeting Greeting
	Master   topology.Node
	// Driver is the Outlet's own.
	Driver any

	shard   *shard
	opening Generation
	heard   clock.Instant
}

// A shard is one of the topology's.
type shard struct {
	*topology.Shard
	layout Layout
	// link is nil, or else usable if linked is set.
	link   *Link
	linked bool
	dialAt clock.Instant
	// backoff is the last pause after a link that could not be made.
	backoff time.Duration
	// unlinkedAt is in the time for which the Router has been awake.
	unlinkedAt time.Duration
	removed    bool
	// forgotten is the Body of its next Forget.
	forgotten []byte
}

// nullInvalidation tells a client of RESP3 to drop all that it has cached.
const nullInvalidation = ">2\r\n$10\r\ninvalidate\r\n_\r\n"

// silence is how long a link may bring nothing. A master that has stopped is replaced sooner.
func (r *Router) silence() time.Duration { return 2 * r.group.DownAfter }

// Learn takes a newer topology.
func (r *Router) Learn(group *topology.Group) {
	known := map[topology.ShardID]*shard{}
	for _, old := range r.shards {
		known[old.ID] = old
		if old.removed = group.Shard(old.ID) == nil; old.removed {
			r.unlink(old)
			r.closeAllListeners()
		}
	}
	// A shard may have come and gone since the last topology.
	if r.group != nil {
		for id := r.group.LastShard + 1; id <= group.LastShard; id++ {
			if group.Shard(id) == nil {
				r.closeAllListeners()
			}
		}
	}
	r.group, r.shards = group, nil
	clear(r.owners[:])
	for i := range group.Shards {
		next := known[group.Shards[i].ID]
		if next == nil {
			next = &shard{unlinkedAt: r.awake}
			r.extendListeners(next)
		}
		r.shards = append(r.shards, next)
		r.update(next, &group.Shards[i])
	}
	for _, s := range r.sessions {
		for slot, at := range s.transaction.watched {
			s.transaction.lost = s.transaction.lost || r.include(target{}, slot).shard != at
		}
	}
	r.keepLinks()
	r.unpark()
}

// update is for the last of the shards.
func (r *Router) update(at *shard, next *topology.Shard) {
	if at.Shard = next; r.group.Cluster {
		at.layout = layoutOf(next)
	}
	for _, owned := range next.Slots {
		for slot := int(owned.First); slot <= int(owned.Last); slot++ {
			r.owners[slot] = uint16(len(r.shards))
		}
	}
	if link := at.link; link != nil && (link.Greeting.Epoch != next.Epoch || link.Master.ControlAddr() != r.group.Node(next.Master.Node).ControlAddr()) {
		r.unlink(at)
		at.dialAt, at.backoff = r.now, 0
	}
}

func layoutOf(shard *topology.Shard) Layout {
	layout := LayoutOf(new(slots.SetOf(shard.Slots...)))
	for _, open := range shard.Migrating {
		layout = layout.Migrating(open.Slot)
	}
	return layout
}

func (r *Router) keepLinks() {
	if r.group == nil || r.group.Level < topology.LevelSessions {
		return
	}
	for _, at := range r.shards {
		if at.link != nil && r.now.Sub(at.link.heard) > r.silence() {
			r.unlink(at)
		}
		if master := r.group.Node(at.Master.Node); at.link == nil && r.now >= at.dialAt && !master.Displaced {
			r.lastGeneration++
			at.link = &Link{Master: *master, shard: at, heard: r.now, Greeting: Greeting{
				Account: r.options.Account, Generation: r.lastGeneration, Shard: at.ID, Epoch: at.Epoch, Keep: r.options.Keep, Silence: r.silence(),
			}}
			r.outlet.Dial(at.link)
		}
	}
	if r.now >= r.beatAt {
		r.beatAt = r.now.Add(min(r.group.DownAfter/4, time.Second))
		r.beat()
		r.abandonListeners()
	}
}

func (r *Router) beat() {
	open := r.scratch[:0]
	for _, s := range r.sessions {
		if s.crossing != nil {
			open = order.AppendUint64(open, uint64(s.crossing.frame))
		}
		for _, f := range s.flights {
			if f.writes {
				open = order.AppendUint64(open, uint64(f.frame))
			}
		}
	}
	for _, at := range r.shards {
		if at.linked {
			r.send(at.link, nil, Message{Kind: Beat, Frame: r.lastFrame + 1, Body: open})
		}
	}
}

// Heard says that bytes have come on a link, though perhaps no whole message.
func (r *Router) Heard(link *Link) { link.heard = r.now }

// Welcomed takes a master's reply to the Greeting.
func (r *Router) Welcomed(link *Link, reception Reception) {
	at := link.shard
	if at.link != link {
		return
	}
	link.opening, link.heard, at.linked = reception.Opening, r.now, true
	r.resumeListeners(at)
	for _, s := range r.sessions {
		if r.resumeWatches(s, at); (s.traits.Has(Broadcast) || s.named) && s.seatAt(at) == nil {
			s.seats = append(s.seats, seat{shard: at})
		}
		// A receipt may bring replies that no master tracks, so the invalidation must follow it.
		if f := s.flightAt(at); s.seatAt(at) != nil && (f == nil || !f.writes) {
			r.attach(s, at)
		}
	}
	r.unpark()
}

// Broken says that a link has ended, or could not be made.
func (r *Router) Broken(link *Link) {
	if link.shard.link == link {
		r.unlink(link.shard)
	}
}

func (r *Router) unlink(at *shard) {
	link, wasLinked := at.link, at.linked
	if link != nil {
		r.outlet.Drop(link)
	}
	if at.link, at.linked = nil, false; !wasLinked {
		at.backoff = min(max(2*at.backoff, r.group.DownAfter/60), r.group.DownAfter/4)
		at.dialAt = r.now.Add(at.backoff)
		return
	}
	r.Counts.LinksLost++
	at.dialAt, at.backoff, at.unlinkedAt = r.now, 0, r.awake
	for _, s := range r.sessions {
		if place := s.seatAt(at); place != nil && place.link != nil {
			place.link = nil
			place.outdate()
			s.unlinked(flight{shard: at, epoch: link.Greeting.Epoch, opening: link.opening})
			if s.traits&(Tracks|RESP3|Redirects) == Tracks|RESP3 {
				r.push(s, []byte(nullInvalidation))
			}
		}
		if f := s.flightAt(at); f != nil {
			// Earlier commands may have used up the session's patience. A new doubt gets its own.
			if !f.inquired && s.stuck && r.outOfPatience(s) {
				s.stuck = false
			}
			f.link, f.waits = nil, false
			r.park(s)
		}
	}
	r.interruptListeners(at)
}

// firstLinked returns where commands without keys go, or nil. A shard without slots may be about to be removed.
func (r *Router) firstLinked() *shard {
	for _, at := range r.shards {
		if at.linked && len(at.Slots) > 0 {
			return at
		}
	}
	return nil
}

// Links counts the shards, and those that have a link.
func (r *Router) Links() (shards, linked int) {
	for _, at := range r.shards {
		if at.linked {
			linked++
		}
	}
	return len(r.shards), linked
}
