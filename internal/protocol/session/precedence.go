package session

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// A Precedence lets a SUBSCRIBE take effect before other sessions' commands on a key or channel of
// the same name. Clients count on that without waiting for the reply: Celery subscribes to a result's
// key, and then reads that key on another connection. All Routers of one proxy share it.
type Precedence struct {
	// count is the number of names, for a look without the lock.
	count atomic.Int64
	// followed covers the last keys that were read while they were claimed. mu guards changes.
	followed atomic.Pointer[stems]

	mu   sync.Mutex // guards the rest; a leaf
	last claimNumber
	// names has for each the claims on it, oldest first.
	names map[string][]claimNumber
	// awaited says that a session has had to wait since the last release.
	awaited bool
}

// MayFollow reports whether the read of a key is like others that have followed a SUBSCRIBE of that name.
// Such a SUBSCRIBE may then be unread on another connection, and so have no claim yet.
func (p *Precedence) MayFollow(key []byte) bool {
	if p.followers().cover(key) {
		return true
	} else if p.count.Load() == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.names[string(key)]) > 0 {
		p.followed.Store(new(p.followers().with(key)))
	}
	return false
}

func (p *Precedence) followers() stems {
	if known := p.followed.Load(); known != nil {
		return *known
	}
	return nil
}

type claimNumber uint64

// everyClaim is later than any.
const everyClaim claimNumber = math.MaxUint64

// A claim is that of one command which changes subscriptions, until it is answered.
type claim struct {
	number claimNumber
	names  []string
}

func (p *Precedence) add(names []string) claim {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last++; p.names == nil {
		p.names = map[string][]claimNumber{}
	}
	for _, name := range names {
		p.names[name] = append(p.names[name], p.last)
	}
	p.count.Store(int64(len(p.names)))
	return claim{p.last, names}
}

// remove reports whether a session may be waiting for one of the claims.
func (p *Precedence) remove(claims []claim) (awaited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range claims {
		for _, name := range c.names {
			if numbers := p.names[name]; len(numbers) == 1 {
				delete(p.names, name)
			} else {
				at, _ := slices.BinarySearch(numbers, c.number)
				p.names[name] = slices.Delete(numbers, at, at+1)
			}
		}
	}
	p.count.Store(int64(len(p.names)))
	awaited, p.awaited = p.awaited, false
	return awaited
}

// bars reports whether a name has a claim up to a number, and returns the latest of all.
func (p *Precedence) bars(name []byte, upTo claimNumber) (barred bool, latest claimNumber) {
	p.mu.Lock()
	defer p.mu.Unlock()
	numbers := p.names[string(name)]
	barred = len(numbers) > 0 && numbers[0] <= upTo
	p.awaited = p.awaited || barred
	return barred, p.last
}

// claim covers the changes of subscriptions that begin a session's queue. One that waits behind
// another command, or for its client to read, could hold up others for ever.
func (r *Router) claim(s *Session) {
	for next := len(s.claims); next < s.queue.len() && s.queue.at(next).Role == Subscribes && !r.outlet.Congested(s); next++ {
		var names []string
		r.outlet.Names(s, s.queue.textOf(next, next+1), func(name []byte) { names = append(names, string(name)) })
		s.claims = append(s.claims, r.options.Precedence.add(names))
	}
}

// release ends the claims of a session's oldest commands.
func (r *Router) release(s *Session, commands int) {
	if commands = min(commands, len(s.claims)); commands == 0 {
		return
	}
	if r.options.Precedence.remove(s.claims[:commands]) {
		r.outlet.Hurry()
	}
	if s.claims = s.claims[commands:]; len(s.claims) == 0 {
		s.claims = nil
	}
}

// overtakes reports whether any of the oldest commands names what is claimed, up to a number.
func (r *Router) overtakes(s *Session, commands int, upTo claimNumber) (bool, claimNumber) {
	p := r.options.Precedence
	if p.count.Load() == 0 || len(s.claims) > 0 {
		return false, 0
	}
	barred, latest := false, claimNumber(0)
	r.outlet.Names(s, s.queue.textOf(0, commands), func(name []byte) {
		if !barred {
			barred, latest = p.bars(name, upTo)
		}
	})
	return barred, latest
}

// yields reports whether a frame must wait. It is asked as late as can be, since connections are not
// read in the order in which they were written. Once a frame waits, it takes no more commands and
// heeds no new claims, so a stream of subscribers cannot starve it.
func (r *Router) yields(s *Session, commands int) bool {
	if s.yieldsTo != 0 {
		barred, _ := r.overtakes(s, commands, s.yieldsTo)
		return barred
	}
	barred, latest := r.overtakes(s, commands, everyClaim)
	if barred {
		s.yieldsTo, s.window = latest, commands
	}
	return barred
}
