package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// tickSpan is how often a router is told the time, in multiples of down-after-milliseconds.
const tickSpan = 0.04

// A proxy is one run of a proxy. It drives a session.Router, as package forward does.
type proxy struct {
	*process
	account session.Account
	router  *session.Router
	newest  *topology.Group
	// users are those whose connections live.
	users    []*user
	draining bool
	// wholeAt is its last tick with a link to every shard, and tickedAt its last of all.
	wholeAt, tickedAt time.Duration
}

func (w *world) startProxy(h *host) {
	h.boots++
	p := &proxy{process: h.boot(fmt.Sprint(h.name, ".", h.boots)), account: session.Account(w.rng.Uint64())}
	p.router = session.NewRouter(h.instant(), session.Options{
		Account: p.account, HoldTimeout: w.setup.hold, Keep: w.setup.keep, KeyOrder: w.setup.keyOrder, Precedence: new(session.Precedence),
	}, p)
	h.proxy = p
	w.logf(p.process, "starts")
	p.tick()
	p.seekNews()
	p.welcomeUsers()
}

func (p *proxy) tick() {
	if shards, linked := p.router.Links(); linked == shards {
		p.wholeAt = p.now
	}
	if p.tickedAt = p.now; p.draining {
		p.router.Dismiss()
	}
	if p.router.Tick(p.instant()); p.draining && len(p.users) == 0 {
		p.logf(p.process, "has drained")
		p.reach(proxyDrained, nil)
		p.exit(true)
		p.restartLater()
	}
	p.after(p.span(tickSpan), p.tick)
}

// seekNews stands for a watch on the sentinels, and for asking the nodes.
func (p *proxy) seekNews() {
	if n := pick(p.world, p.nodeHosts...).node; p.setup.gossips && !n.dead && !n.paused {
		p.hear(n.host, n.newest)
	}
	if s := pick(p.world, p.sentinelHosts...).sentinel; !s.dead && !s.paused {
		p.hear(s.host, s.known())
	}
	p.after(p.span(0.2), p.seekNews)
}

func (p *proxy) hear(from *host, group *topology.Group) {
	if group != nil && group != p.newest {
		p.send(from, p.process, func() { p.learn(group) })
	}
}

func (p *proxy) learn(group *topology.Group) {
	if _, newer := role.Judge(p.newest, group); !newer && p.newest != nil {
		return
	}
	p.logf(p.process, "learns v%d", group.Version)
	if p.newest != nil && !slices.EqualFunc(p.newest.Shards, group.Shards, func(a, b topology.Shard) bool { return a.ID == b.ID }) {
		for _, u := range p.users {
			u.shardsChanged = u.subscribing
		}
	}
	p.newest = group
	p.router.Learn(group)
}

// A wire is the proxy's end of a link.
type wire struct {
	conn  *conn
	shard topology.ShardID
}

// Dial implements session.Outlet.
func (p *proxy) Dial(link *session.Link) {
	c := p.dial(link.Master.Addr())
	link.Driver = wire{c, p.newest.ShardOf(link.Master.ID).ID}
	c.onEnd = func() { p.router.Broken(link) }
	c.receive = func(message any) {
		switch m := message.(type) {
		case session.Reception:
			p.logf(p.process, "has link %d to %s at epoch %d, opened by %d", link.Greeting.Generation, c.peer.process.name, link.Greeting.Epoch, m.Opening)
			p.router.Welcomed(link, m)
		case *session.Message:
			p.receive(link, m)
		}
	}
	c.send(link.Greeting)
}

func (p *proxy) receive(link *session.Link, m *session.Message) {
	if m.Kind == session.Answer && p.options.Trace != nil {
		p.logf(p.process, "u%d: frame %d ran %d, outcome %d", m.Session, m.Frame, m.Count, m.Outcome)
	}
	before := p.router.Counts
	if p.router.Receive(link, m); p.router.Counts.Recovered > before.Recovered {
		p.reach(repliesRecovered, nil)
	} else if p.router.Counts.Resent > before.Resent {
		p.reach(frameResent, nil)
	}
}

// Drop implements session.Outlet.
func (p *proxy) Drop(link *session.Link) { link.Driver.(wire).conn.close() }

// Send implements session.Outlet.
func (p *proxy) Send(link *session.Link, s *session.Session, m *session.Message) {
	to, sent := link.Driver.(wire), *m
	sent.Note, sent.Body = slices.Clone(m.Note), slices.Clone(m.Body)
	to.conn.send(&sent)
	if m.Kind.IsStep() {
		p.logf(p.process, "u%d: step %d of frame %d goes to shard %d", s.ID, m.Kind-session.Glance, m.Frame, to.shard)
		s.Driver.(*user).launched(m.Frame, to.shard, link.Greeting.Epoch)
	}
	switch m.Kind {
	case session.Run:
		if p.options.Trace != nil {
			p.logf(p.process, "u%d: frame %d goes on link %d: %v", s.ID, m.Frame, link.Greeting.Generation, p.requestsIn(m.Body))
		}
		s.Driver.(*user).launched(m.Frame, to.shard, link.Greeting.Epoch)
	case session.Inquire:
		p.logf(p.process, "u%d: inquires about frame %d on link %d", s.ID, m.Frame, link.Greeting.Generation)
		p.reach(inquiry, to.conn.peer.process.host)
	}
}

// Deliver implements session.Outlet.
func (p *proxy) Deliver(s *session.Session, output []byte) {
	for line := range bytes.Lines(output) {
		s.Driver.(*user).read(line)
	}
}

// Merge implements session.Outlet.
func (p *proxy) Merge(s *session.Session, _ []byte, replies [][]byte) {
	var parts []*execution
	for _, reply := range replies {
		parts = append(parts, p.executionIn(reply))
	}
	p.reach(repliesMerged, nil)
	s.Driver.(*user).answered(parts...)
}

// Congested implements session.Outlet.
func (p *proxy) Congested(s *session.Session) bool { return p.now < s.Driver.(*user).readsAt }

// Backlogged implements session.Outlet.
func (p *proxy) Backlogged(*session.Link, int) bool { return p.faulty && p.chance(p.setup.bulky) }

// End implements session.Outlet.
func (p *proxy) End(s *session.Session, why session.Ending) {
	u := s.Driver.(*user)
	p.users = slices.DeleteFunc(p.users, func(other *user) bool { return other == u })
	u.closed(why)
}

// Hurry implements session.Outlet.
func (p *proxy) Hurry() {
	p.reach(subscriberWentFirst, nil)
	p.after(0, func() { p.router.Tick(p.instant()) })
}

// Names implements session.Outlet. There is one channel, and no key has its name.
func (p *proxy) Names(_ *session.Session, commands []byte, visit func([]byte)) {
	for _, r := range p.requestsIn(commands) {
		if r.verb == publish || r.verb == subscribe {
			visit([]byte("channel"))
		}
	}
}

// ReplyBytes implements session.Outlet.
func (p *proxy) ReplyBytes(replies []byte) int { return bytes.IndexByte(replies, '\n') + 1 }
