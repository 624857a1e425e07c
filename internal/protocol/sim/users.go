package sim

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// usersEach is how many clients a proxy has at a time.
const usersEach = 3

// A user is one connection of a plain client to a proxy. It pipelines, and reads each reply as it comes.
type user struct {
	*proxy
	session session.Session
	// pending are its requests without a reply, and unsent is the rest of a transaction.
	pending, unsent []*request
	// readsAt is when it has caught up with its output.
	readsAt time.Duration
	// left says that it sends no more, and vanished that it reads no more either.
	left, vanished, gone bool
	expectations
}

func (p *proxy) welcomeUsers() {
	for len(p.users) < usersEach && !p.draining && !p.clients.stopped {
		p.openUser().act()
	}
	p.after(p.span(0.3), p.welcomeUsers)
}

func (p *proxy) openUser() *user {
	p.traffic.sessions++
	u := &user{proxy: p}
	u.session.ID, u.session.Driver = p.traffic.sessions, u
	p.users = append(p.users, u)
	p.router.Open(&u.session)
	return u
}

func (u *user) act() {
	switch {
	case u.gone || u.clients.stopped:
		return
	case u.faulty && u.chance(0.02):
		u.leave()
		return
	case u.faulty && u.chance(0.02):
		u.readsAt = u.now + u.upTo(u.span(0.5))
	case len(u.pending) == 0 || len(u.pending) < 12 && u.chance(0.3):
		for range pick(u.world, 1, 1, 2, 3, 6) {
			u.compose()
		}
		count := len(u.unsent)
		if u.chance(0.4) {
			count = 1 + u.rng.IntN(count)
		}
		u.submit(count)
	}
	u.after(u.upTo(u.span(pick(u.world, 0.01, 0.2, 0.4))), u.act)
}

func (u *user) leave() {
	u.logf(u.process, "u%d leaves", u.session.ID)
	if u.left, u.vanished = true, u.chance(0.5); u.vanished {
		u.router.Close(&u.session)
	} else {
		u.router.Leave(&u.session)
	}
}

// compose adds a command or a transaction to unsent, unless enough is there.
func (u *user) compose() {
	k := key(u.rng.IntN(keyCount))
	switch choice := u.rng.IntN(100); {
	case len(u.unsent) > 8:
	case choice < 20:
		u.add(pick(u.world, getBoth, getBoth, putBoth, putBoth, move, popEither), k)
	case choice < 23:
		for range 5 {
			u.add(pick(u.world, get, put), key(u.rng.IntN(keyCount)))
		}
	case choice < 62:
		u.add(pick(u.world, get, get, put, put, put, putIfEven), k)
	case choice < 68:
		u.add(pop, k)
	case choice < 74:
		u.add(selectDB, k)
	case choice < 80:
		u.add(pick(u.world, getAll, putAll), k)
	case choice < 87:
		u.add(publish, k)
	case choice < 90 && u.session.ID%2 == 0:
		u.add(subscribe, k)
	default:
		u.composeTransaction(k)
	}
}

func (u *user) composeTransaction(k key) {
	strays := pick(u.world, 0, 0.5)
	next := func() key {
		if u.chance(strays) {
			return key(u.rng.IntN(keyCount))
		}
		return k
	}
	for range pick(u.world, 0, 1, 1, 2) {
		if u.add(pick(u.world, watch, watch, watch, watchBoth), next()); u.chance(0.3) {
			u.add(pick(u.world, get, get, get, unwatch), key(u.rng.IntN(keyCount)))
		}
	}
	u.add(multi, k)
	for range pick(u.world, 0, 1, 1, 2, 3) {
		u.add(pick(u.world, get, get, put, put, put, put, putIfEven, publish, selectDB, getBoth, putBoth, getAll), next())
	}
	u.add(pick(u.world, execute, execute, execute, execute, execute, discard), k)
}

func (u *user) add(v verb, k key) {
	r := &request{number: len(u.traffic.requests), verb: v, key: k, huge: v == publish && u.faulty && u.chance(u.setup.bulky)}
	if v >= getBoth {
		r.second = (k + 1 + key(u.rng.IntN(keyCount-1))) % keyCount
	}
	if v <= pop && u.faulty && u.chance(u.setup.bulky) {
		// These pass what a receipt covers, what counts as small, what ends a frame, and what a receipt may hold.
		if r.padding = pick(u.world, 10<<10, 20<<10, 20<<10, 40<<10, 40<<10, 300<<10); v == put && u.chance(0.03) {
			r.padding = maxReceiptBytes + 1<<16
		}
	}
	u.traffic.requests, u.unsent = append(u.traffic.requests, r), append(u.unsent, r)
}

func (u *user) submit(count int) {
	for _, r := range u.unsent[:count] {
		u.submitted(r)
		u.pending = append(u.pending, r)
		u.session.Add(verbs[r.verb].Command, r.text(), r.slots())
	}
	u.unsent = u.unsent[count:]
	u.router.Advance(&u.session)
}

func (u *user) read(line []byte) {
	switch line[0] {
	case replyMark:
		if e := u.executionIn(line); e.fragments != nil {
			u.answered(e.fragments...)
		} else {
			u.answered(e)
		}
	case declinedMark, refusedMark:
		u.turnedDown(line[0] == declinedMark)
	case messageMark:
		u.hears(u.executionIn(line))
	case errorMark:
		u.timedOut(line)
	}
}

// awaitUsers follows the recovery. Each user must get its replies, and each proxy must serve a new one.
func (w *world) awaitUsers() {
	idle := func() bool {
		return w.everyProxy(func(p *proxy) bool {
			for _, u := range p.users {
				if len(u.pending) > 0 {
					return false
				}
			}
			return !p.draining
		})
	}
	if !w.runUntil(w.span(15), idle) {
		w.violate(Hanging, "a command through a proxy has had no answer, and its connection is open")
	}
	for _, h := range w.proxyHosts {
		var u *user
		var last *request
		w.expect("a proxy does not serve a new client", func() bool {
			if u == nil || (u.gone || last.settled) && len(last.replies) == 0 {
				u = h.proxy.openUser()
				u.add(putAll, 0)
				last = u.unsent[0]
				u.submit(1)
			}
			return len(last.replies) > 0
		})
	}
}

func (w *world) everyProxy(holds func(*proxy) bool) bool {
	for _, h := range w.proxyHosts {
		if !holds(h.proxy) {
			return false
		}
	}
	return true
}
