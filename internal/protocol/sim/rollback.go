package sim

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/failover"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// A rollback is the time from putting back the sentinels' directories until holdfast recover.
// A run has at most one.
type rollback struct {
	// lost are the versions that the sentinels have forgotten. Until the recovery, the last is the truth.
	lost []*topology.Group
	// reachable is the newest of them that may still come to a node.
	reachable topology.Version
	over      bool
}

func (r *rollback) active() bool { return r != nil && !r.over }

func (r *rollback) forgot(group *topology.Group) bool {
	return r != nil && slices.Contains(r.lost, group)
}

// hides stands for the time that the sentinels were down, in which their last messages arrived or died.
func (r *rollback) hides(group *topology.Group) bool {
	return r.forgot(group) && group.Version > r.reachable
}

// restoreSentinels stops all sentinels, and starts them from copies of their directories.
func (w *world) restoreSentinels() {
	r := &w.raft
	created := 1 + slices.IndexFunc(r.versions, func(group *topology.Group) bool { return len(group.Shards) > 0 })
	if w.rollback != nil || w.setup.proxies > 0 || len(r.versions) <= created {
		return
	}
	length := max(created, len(r.versions)-1-w.rng.IntN(pick(w, 2, 4, 30)))
	w.rollback = &rollback{lost: r.versions[length:]}
	r.versions, r.leader, r.pending = slices.Clip(r.versions[:length]), nil, nil
	r.state = authority.State{Groups: map[string]*topology.Group{groupName: r.versions[length-1]}}
	w.logf(nil, "the sentinels go back to v%d", w.group().Version)
	for _, h := range w.nodeHosts {
		w.rollback.reachable = max(w.rollback.reachable, h.node.newest.Stamp().Version)
	}
	for _, h := range w.sentinelHosts {
		h.disk.applied, h.sentinel.applied = min(h.disk.applied, length), min(h.sentinel.applied, length)
		h.crash(killed)
	}
	w.reach(sentinelsRestored, w.masterIn(w.truth(), 0))
	w.awaitDispute()
}

// truth returns the newest topology that Raft has committed, even if it has forgotten that.
func (w *world) truth() *topology.Group {
	if w.rollback.active() {
		return w.rollback.lost[len(w.rollback.lost)-1]
	}
	return w.group()
}

// awaitDispute has the operator run holdfast recover once status says so.
func (w *world) awaitDispute() {
	if w.group().Dispute == nil || !w.tryToRecover() {
		w.after(w.span(0.3), w.awaitDispute)
	}
}

// tryToRecover never lies about a node that does not answer, and mostly waits for it.
func (w *world) tryToRecover() bool {
	found, reports, reachable := []*topology.Group{w.group()}, map[topology.NodeID]message.Report{}, topology.Version(0)
	for _, h := range w.nodeHosts {
		switch n := h.node; {
		case n.dead && w.chance(0.6), !n.dead && n.paused:
			return false
		case !n.dead && n.newest != nil:
			found, reports[n.place.Self.Node] = append(found, n.newest), *n.report()
			if w.rollback.forgot(n.newest) {
				reachable = max(reachable, n.newest.Version)
			}
		}
	}
	w.rollback.reachable = reachable
	plan := authority.PlanRecovery(found, reports)
	w.logf(w.operator, "recovers from v%d, with the doubts %v", plan.Version, plan.Doubts)
	for _, shard := range plan.Shards {
		w.oracle.silent[shard.ID] = slices.ContainsFunc(shard.Nodes(), func(id topology.NodeID) bool { _, answered := reports[id]; return !answered })
	}
	w.operator.ask(new(task), toCommit(authority.Command{Restore: plan.Group, Doubts: plan.Doubts}), func(answer) {})
	return true
}

// watch tells a sentinel what the node knows. Only after a rollback can that matter.
func (n *node) watch(s *sentinel) {
	if known := n.newest; n.rollback != nil {
		n.send(n.host, s.process, func() {
			s.watchedAhead = s.watchedAhead || s.monitor != nil && s.rollback.active() && s.rollback.forgot(known)
			s.step(failover.Watched{Witness: topology.Dispute{Addr: n.addr, Stamp: known.Stamp()}})
		})
	}
}

// hear notes whether a report comes from a node that knows what the sentinels have forgotten.
func (s *sentinel) hear(from topology.Member, known *topology.Group) {
	if s.rollback.active() && s.rollback.forgot(known) && !slices.Contains(s.witnesses, from) {
		s.witnesses = append(s.witnesses, from)
	}
}

// isWarned reports whether the sentinel has been watched by such a node, or has probed one that has not restarted since.
func (s *sentinel) isWarned() bool {
	return s.watchedAhead || slices.ContainsFunc(s.witnesses, func(witness topology.Member) bool {
		node := s.known().Node(witness.Node)
		return node != nil && node.Member() == witness
	})
}

// committedInRollback follows a change that restored sentinels have made.
func (o *oracle) committedInRollback(before, after *topology.Group, p *proposal) {
	register := p.command.Register
	switch {
	case p.command.Restore != nil:
		o.recovered(after)
	case register != nil && after.Dispute == nil && o.runs[register.Request.Member.Run].startedAhead:
		o.violate(OldHistory, "the sentinels register %s, which knows more than they do", o.runs[register.Request.Member.Run].name)
	case slices.EqualFunc(before.Shards, after.Shards, topology.Shard.Agrees) && !o.abortsCommittedMove(before, after):
	case p.warned && p.command.Appoint != nil:
		o.violate(OldHistory, "%s appoints a master, though it has heard from a node that knows more", p.author.name)
	default:
		// No protocol can help it: nobody who knew better has been heard in time.
		o.logf(nil, "the run ends, as the restore has gone unnoticed")
		o.reach(restoreUnnoticed, nil)
		o.ended = true
	}
}

// abortsCommittedMove reports whether a change ends an attempt whose commit the sentinels have forgotten.
func (o *oracle) abortsCommittedMove(before, after *topology.Group) bool {
	sameSlots := func(a, b topology.Shard) bool { return slices.Equal(a.Slots, b.Slots) }
	return len(after.Migrations) < len(before.Migrations) && !slices.EqualFunc(after.Shards, o.truth().Shards, sameSlots)
}
