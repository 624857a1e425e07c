package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// FirstProxySeed is the first of the seeds whose groups also have proxies.
const FirstProxySeed = 1_000_000_001

// proxySetup is the part of a setup that only those seeds draw.
type proxySetup struct {
	proxies    int
	keyOrder   bool
	hold, keep time.Duration
	// bulky is the chance that a reply is large, and snipes that a fault follows a receipt at once.
	bulky, snipes float64
}

func (s *proxySetup) String() string {
	return fmt.Sprintf("proxies=%d key-order=%t hold-timeout=%v keep=%v bulky=%v snipes=%v", s.proxies, s.keyOrder, s.hold, s.keep, s.bulky, s.snipes)
}

var proxyFaults = []fault{
	{name: "break-link", share: 0.5, strike: func(h *host) { h.withLink("is reset", (*conn).reset) }},
	{name: "stall-link", share: 0.4, strike: func(h *host) {
		h.withLink("stalls", func(c *conn) { pick(h.world, c, c.peer).frozenUntil = h.now + h.outage() })
	}},
	{name: "abandon-link", share: 0.5, strike: func(h *host) { h.withLink("stalls, and then breaks at the proxy alone", (*conn).abandon) }},
	{name: "kill-proxy", share: 0.2, strike: func(h *host) { h.anyProxy().crash(pick(h.world, killed, powerCut)) }},
	{name: "drain-proxy", share: 0.15, strike: func(h *host) { h.anyProxy().proxy.draining = true }},
	{name: "pause-proxy", share: 0.3, strike: func(h *host) { h.anyProxy().pause() }},
	{name: "uninformed-proxy", share: 0.3, strike: func(h *host) { h.partition([]*host{h.anyProxy()}, h.sentinelHosts) }},
	{name: "cut-off-proxy", share: 0.3, strike: func(h *host) { h.partition([]*host{h.anyProxy()}, []*host{h}) }},
	{name: "empty-shard", share: 0.3, fits: inCluster, strike: func(h *host) { h.emptyShard(h, false) }},
	{name: "remove-shard", share: 0.2, fits: inCluster, strike: func(h *host) { h.emptyShard(h, true) }},
}

var proxyThemes = []theme{
	// Shards go back to old files while a proxy has doubts, and perhaps no news.
	{
		faults: []string{"shard-outage", "shard-outage", "bounce", "break-link", "stall-link", "uninformed-proxy", "forced-failover"},
		fit: func(w *world, s *setup) {
			s.shards, s.replicas, s.minReplicas, s.manualRestart, s.gossips = 1, 1, -1, false, false
			s.persistence, s.hold = pick(w, snapshots, everySecond), w.span(10)
			s.keep, s.mixed = w.span(6), false
		},
		open: func(master *host) {
			master.awaitFiles()
			master.lastsFor(master.span(pick(master.world, 1.0, 5)), master.cut(master.sentinelHosts, master.proxyHosts))
			master.lastsFor(master.span(0.5), master.cut([]*host{master}, master.proxyHosts))
			master.runFor(master.span(0.4))
			master.blackOut()
		},
	},
	// A shard gives away its slots while a proxy cannot hear it, and then fails or goes.
	{
		faults: []string{"reshard", "break-link", "stall-link", "planned-failover", "cut-off-proxy"},
		fit: func(w *world, s *setup) {
			s.shards, s.replicas, s.cluster, s.minReplicas, s.manualRestart = 2, 1, true, -1, false
			s.hold, s.keep, s.loss, s.lag, s.latency = w.span(10), w.span(6), 0, 0, s.downAfter/1000
			s.persistence = pick(w, snapshots, everySecond, s.persistence)
		},
		open: func(master *host) {
			master.awaitFiles()
			remove, idle := master.chance(0.3), func() bool { return master.group().RunningJob() == nil }
			master.runUntil(master.span(2), idle)
			master.lastsFor(master.span(3), master.cut([]*host{master}, master.proxyHosts))
			master.emptyShard(master, remove)
			master.runFor(master.span(0.2))
			if master.runUntil(master.span(2.5), idle); !remove {
				master.blackOut()
			}
		},
	},
	// Slots move away from a master whose replica lags, and which then dies.
	{
		faults: []string{"kill", "break-link", "planned-failover"},
		fit: func(_ *world, s *setup) {
			s.shards, s.replicas, s.cluster, s.minReplicas = 2, 1, true, -1
			s.mode, s.loss, s.lag, s.latency = topology.Sync, 0, 0, s.downAfter/1000
		},
		open: func(master *host) {
			master.runUntil(master.span(2), func() bool { return master.group().RunningJob() == nil })
			master.startJob(topology.Move{Target: 2, Slots: []slots.Range{{First: key(0).slot(), Last: key(0).slot()}, {First: key(1).slot(), Last: key(1).slot()}}})
			master.runUntil(master.span(1), func() bool { return master.node.sending })
			master.lastsFor(master.span(1), master.cut([]*host{master}, master.nodeHosts[2:3]))
			master.runUntil(master.span(0.3), func() bool { return !master.node.sending })
			master.crash(killed)
		},
	},
	// A home is emptied and removed while its proxies have gone silent, and another shard cannot reach it.
	{
		faults: []string{"kill-proxy", "break-link", "pause-proxy"},
		fit: func(w *world, s *setup) {
			s.shards, s.replicas, s.cluster, s.minReplicas = 3, 1, true, -1
			s.loss, s.lag, s.latency = 0, 0, s.downAfter/200
		},
		open: func(first *host) {
			home, decided := first.nodeHosts[2], first.chance(0.5)
			first.runUntil(first.span(2), func() bool {
				return first.node.reservations().Census(0).Reservations > 0 && (!decided || home.node.reservations().Census(0).Decisions > 0)
			})
			first.lastsFor(first.span(4), first.cut([]*host{first}, []*host{home}))
			first.lastsFor(first.span(4), first.cut([]*host{home}, []*host{first}))
			for _, p := range first.proxyHosts {
				p.crash(powerCut)
			}
			group := first.group()
			first.order(authority.Command{StartJob: &message.StartJobRequest{
				Token: "removal", Moves: []topology.Move{{Target: 2, Slots: group.Shards[len(group.Shards)-1].Slots}}, Dissolve: 3,
			}})
			first.runFor(first.span(3))
		},
	},
	// In async mode a home decides while its replica lags, loses its links, and then dies.
	{
		faults: []string{"break-link", "stall-link", "kill"},
		fit: func(w *world, s *setup) {
			s.shards, s.replicas, s.cluster, s.minReplicas, s.manualRestart = 2, 1, true, -1, false
			s.mode, s.loss, s.lag, s.latency = topology.Async, 0, 0, s.downAfter/1000
		},
		open: func(first *host) {
			home := first.nodeHosts[1]
			first.runFor(first.span(0.3))
			first.lastsFor(first.span(1), first.cut([]*host{home}, first.nodeHosts[3:4]))
			first.runUntil(first.span(0.2), func() bool { return home.node.reservations().Census(0).Decisions > 0 })
			home.withLink("is reset", (*conn).reset)
			first.runFor(first.span(0.1))
			home.crash(killed)
		},
	},
	// Links are slow by turns, so that the steps of attempts overtake each other.
	{
		faults: []string{"stall-link", "stall-link", "break-link"},
		fit: func(_ *world, s *setup) {
			s.shards, s.replicas, s.cluster, s.minReplicas, s.proxies = 2, 1, true, -1, 2
			s.mode, s.loss, s.lag, s.latency = topology.Sync, 0, 0.2, s.downAfter/1000
		},
		open: func(master *host) { master.runFor(master.span(10)) },
	},
	// Links break while a master cannot commit.
	{
		faults: []string{"break-link", "abandon-link", "stall-stream", "kill", "full-disk", "planned-failover"},
		fit:    func(_ *world, s *setup) { s.shards, s.minReplicas = 1, s.replicas },
		open:   func(master *host) { master.nodeHosts[1].stop(true) },
	},
}

// addProxies follows drawSetup.
func (s *setup) addProxies(w *world) {
	if s.shards == 1 && s.drill == nil && w.chance(0.5) {
		s.shards, s.cluster = pick(w, 2, 2, 3), true
		s.replicas = min(s.replicas, 4-s.shards)
		s.minReplicas = min(s.minReplicas, s.replicas)
	}
	s.proxySetup = proxySetup{proxies: pick(w, 1, 1, 2), keyOrder: w.chance(0.35), hold: w.span(10), keep: w.span(6)}
	if s.drill != nil {
		return
	}
	s.hold, s.keep = w.span(pick(w, 1.0, 3, 10, 10)), w.span(pick(w, 1.0, 1, 3, 6))
	s.bulky, s.snipes = pick(w, 0, 0, 0, 0.1), pick(w, 0, 0.02, 0.1)
	if w.chance(0.3) {
		s.faults = nil
		s.adopt(w, &proxyThemes[w.rng.IntN(len(proxyThemes))])
	}
	for i := range proxyFaults {
		if f := &proxyFaults[i]; len(s.faults) == 0 || w.chance(f.share) && (f.fits == nil || f.fits(s)) {
			s.faults = append(s.faults, f)
		}
	}
}

func (w *world) anyProxy() *host { return pick(w, w.proxyHosts...) }

// withLink harms a proxy's end of a link: one to the host, if there is one.
func (h *host) withLink(what string, harm func(*conn)) {
	p := h.anyProxy().proxy
	links := slices.DeleteFunc(slices.Clone(p.conns), func(c *conn) bool { return c.closed })
	if own := slices.IndexFunc(links, func(c *conn) bool { return c.peer.process.host == h }); own >= 0 {
		links = links[own : own+1]
	}
	if len(links) > 0 && !p.dead {
		c := pick(h.world, links...)
		h.logf(p.process, "the link to %s %s", c.peer.process.name, what)
		harm(c)
	}
}

// abandon leaves what was sent in a buffer, from which the peer reads it long after this end has broken.
func (c *conn) abandon() {
	p := c.process
	c.peer.frozenUntil = p.now + p.span(0.2) + p.upTo(p.span(1))
	p.after(p.upTo(p.span(0.2)), func() { c.post(endOfStream{}) })
}

// snipe lets a fault come between a write and its answer.
func (t *tunnel) snipe(often bool) {
	switch {
	case !t.faulty || !t.chance(t.setup.snipes) && !often:
	case t.chance(0.7):
		t.world.after(t.upTo(t.setup.latency), t.conn.reset)
	default:
		t.ambush(t.host)
	}
}

// awaitFiles gives a node time to save the accounts, lest their loss give away that of the receipts.
func (h *host) awaitFiles() {
	h.runFor(h.span(0.3))
	old := h.disk.synced
	h.runUntil(h.span(3), func() bool { return h.disk.synced != old })
}

// blackOut cuts the power of a host's shard.
func (h *host) blackOut() {
	shard := h.group().ShardOf(h.disk.id)
	for _, other := range h.nodeHosts {
		if shard != nil && shard.Has(other.disk.id) {
			other.crash(powerCut)
		}
	}
}

// emptyShard moves all slots of a host's shard to another, as holdfast remove-node does.
func (w *world) emptyShard(h *host, remove bool) {
	group := w.group()
	source, target := group.ShardOf(h.disk.id), pick(w, group.Shards...)
	if source == nil || len(source.Slots) == 0 || group.RunningJob() != nil {
		return
	}
	if target.ID == source.ID {
		target = group.Shards[len(group.Shards)-1]
	}
	job := &message.StartJobRequest{Token: fmt.Sprint(w.now), Moves: []topology.Move{{Target: target.ID, Slots: source.Slots}}}
	if remove {
		job.Dissolve = source.ID
	}
	w.logf(w.operator, "empties shard %d, remove=%t", source.ID, remove)
	w.order(authority.Command{StartJob: job})
}
