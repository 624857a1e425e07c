package sim

import (
	"fmt"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A sentinel drives a failover.Monitor, as package sentinel does.
type sentinel struct {
	*process
	monitor *failover.Monitor
	// wake is what the timer is set for, and timers tells it from earlier ones.
	wake   clock.Instant
	timers int

	applied int
	// leading is its own belief, from term.
	leading   bool
	term      int
	era       topology.EraID
	proposals []*proposal
	// witnesses are the runs that it has probed, and that know what the sentinels have forgotten.
	witnesses []topology.Member
	// watchedAhead says that such a node has asked it for news.
	watchedAhead bool
}

func (w *world) startSentinel(h *host) {
	h.boots++
	s := &sentinel{process: h.boot(fmt.Sprint(h.name, ".", h.boots)), wake: clock.Never}
	h.sentinel = s
	// It starts from a snapshot, which may be old.
	s.apply(w.rng.IntN(h.disk.applied + 1))
}

func (s *sentinel) known() *topology.Group {
	if s.applied == 0 {
		return nil
	}
	return s.raft.versions[s.applied-1]
}

// apply takes the Raft log up to a length, and answers the nodes that watch.
func (s *sentinel) apply(length int) {
	if length <= s.applied {
		return
	}
	s.applied, s.disk.applied = length, max(length, s.disk.applied)
	group := s.known()
	if s.monitor == nil {
		policy := failover.Policy{DownAfter: s.setup.downAfter, ManualRestart: s.setup.manualRestart, LostAfter: s.span(2)}
		s.monitor = failover.NewMonitor(s.instant(), policy, group)
		s.setLeading(s.leading)
	}
	s.step(failover.Learned{Group: group})
	for _, h := range s.nodeHosts {
		s.inform(h.node)
	}
	for _, h := range s.proxyHosts {
		if h.proxy != nil {
			h.proxy.hear(s.host, group)
		}
	}
}

func (s *sentinel) inform(n *node) {
	if group := s.known(); group != nil && n.newest != nil && n.newest.Version < group.Version {
		s.send(s.host, n.process, func() { n.offer(group) })
	}
}

func (s *sentinel) setLeading(leading bool) {
	if leading && !s.leading {
		s.logf(s.process, "is the Raft leader")
		if s.term > 1 {
			s.reach(leaderChange, s.host)
		}
	}
	s.leading = leading
	s.step(failover.Elected{Leader: leading, Quorum: s.setup.sentinels/2 + 1, Level: topology.SupportedLevel})
}

func (s *sentinel) stepDown() {
	s.setLeading(false)
	for _, p := range s.proposals {
		p.end(answer{err: errNotLeader})
	}
}

func (s *sentinel) step(event failover.Event) {
	if s.monitor == nil {
		return
	}
	now := s.instant()
	for _, action := range s.monitor.Step(now, event) {
		switch a := action.(type) {
		case failover.Probe:
			s.probe(a)
		case failover.Fence:
			s.fence(a)
		case failover.Tell:
			s.tell(a.Opinion)
		case failover.Propose:
			s.propose(a.Command, func(outcome answer) {
				if outcome.group != nil {
					s.step(failover.Learned{Group: outcome.group})
				}
				s.step(failover.Proposed{Propose: a})
			})
		}
	}
	if wake := s.monitor.Wake(); wake < s.wake {
		s.setTimer(wake, max(0, wake.Sub(now)))
	}
}

func (s *sentinel) setTimer(wake clock.Instant, delay time.Duration) {
	s.wake = wake
	s.timers++
	timer := s.timers
	s.after(delay+s.upTo(s.setup.slack), func() {
		if timer == s.timers {
			s.wake = clock.Never
			s.step(failover.Tick{})
		}
	})
}

func (s *sentinel) probe(probe failover.Probe) {
	type probed struct {
		report *message.Report
		known  *topology.Group
	}
	to := s.hostAt(probe.To.Addr)
	call(s.process, to, probe.Timeout,
		func(reply func(probed)) {
			to.node.answerProbe(probe.Topology, func(report *message.Report) { reply(probed{report, to.node.newest}) })
		},
		func(p probed) {
			if p.report != nil && p.report.Member == probe.To.Member {
				s.hear(p.report.Member, p.known)
			}
			s.step(failover.Probed{Probe: probe, Report: p.report})
		})
}

func (s *sentinel) fence(fence failover.Fence) {
	to := s.hostAt(fence.To.Addr)
	if to != nil {
		s.network.echoes = append(s.network.echoes, func() {
			n := to.node
			n.logf(n.process, "gets an old fence")
			n.do(func() { n.answerFence(fence.Request(), func(*message.Report) {}) })
		})
	}
	call(s.process, to, fence.Timeout,
		func(reply func(*message.Report)) { to.node.answerFence(fence.Request(), reply) },
		func(report *message.Report) {
			if report != nil {
				s.oracle.fenceAnswered(s, report.Member, fence.Epoch)
			}
			s.step(failover.Fenced{Fence: fence, Report: report})
		})
}

func (s *sentinel) tell(opinion failover.Opinion) {
	for _, h := range s.sentinelHosts {
		if peer := h.sentinel; peer != s {
			s.send(s.host, peer.process, func() { peer.step(failover.Heard{Sentinel: s.host.name, Opinion: opinion}) })
		}
	}
}

// A question is a control call, as the sentinel that gets it serves it.
type question func(s *sentinel, reply func(answer))

func toCommit(command authority.Command) question {
	return func(s *sentinel, reply func(answer)) { s.propose(command, reply) }
}

func toFailOver(request message.FailoverRequest) question {
	return func(s *sentinel, reply func(answer)) {
		if !s.leading {
			reply(answer{err: errNotLeader})
		} else if begin, err := s.monitor.Request(request); begin == nil {
			reply(answer{s.known(), err})
		} else {
			s.propose(authority.Command{Begin: begin}, reply)
		}
	}
}

// askOnce puts a question to a sentinel that takes itself for the leader, if one does.
func (p *process) askOnce(q question, done func(answer)) {
	to := p.anyLeader()
	call(p, to, p.span(0.25), func(reply func(answer)) { q(to.sentinel, reply) }, done)
	p.network.echoes = append(p.network.echoes, func() {
		s := p.anyLeader().sentinel
		s.logf(s.process, "gets an old request of %s", p.name)
		s.do(func() { q(s, func(answer) {}) })
	})
}

func (w *world) anyLeader() *host {
	first := w.rng.IntN(len(w.sentinelHosts))
	h := w.sentinelHosts[first]
	for i := 1; i < len(w.sentinelHosts) && (!h.sentinel.leading || h.process.dead); i++ {
		h = w.sentinelHosts[(first+i)%len(w.sentinelHosts)]
	}
	return h
}

// ask repeats a question until it is answered or refused, or the task is cancelled.
func (p *process) ask(t *task, q question, done func(answer)) {
	if t.cancelled {
		return
	}
	p.askOnce(q, func(a answer) {
		switch {
		case t.cancelled:
		case a.err == nil && a.group != nil || message.Is(a.err, message.Refused):
			done(a)
		default:
			p.after(p.span(0.1), func() { p.ask(t, q, done) })
		}
	})
}
