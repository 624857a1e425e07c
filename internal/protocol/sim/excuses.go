package sim

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// excuses holds the facts by which the oracle lets a write go. This file has all such cases.
type excuses struct {
	// accepted are the epochs that an operator has asked to end with --accept-data-loss.
	accepted []topology.Epoch
	answers  []fenceAnswer
	// abandoned has, for a shard, the last epoch whose master's further replies count for nothing.
	abandoned [maxHosts]topology.Epoch
	// thinned marks the shards from which an operator has taken a replica.
	thinned    [maxHosts]bool
	latecomers []latecomer
	// silent marks the shards of which a node did not answer holdfast recover.
	silent [maxHosts]bool
	// alone has, for a shard, the last epoch whose master came from no in-sync set, with just what it had
	// loaded, until it has served for a while.
	alone [maxHosts]topology.Epoch
	// rewound says that a shard has gone on from old files, or from a copy outside its set.
	rewound bool
	// rewoundFrom has, for a shard, the last epoch that ended so.
	rewoundFrom [maxHosts]topology.Epoch
	lapses      []lapse
}

// A latecomer joined its shard during the failover at an epoch, perhaps after the choice was made.
type latecomer struct {
	id    topology.NodeID
	epoch topology.Epoch
}

type fenceAnswer struct {
	to    *sentinel
	from  topology.Member
	epoch topology.Epoch
	// late says that the sentinel had proposed a master already.
	late bool
}

func (o *oracle) fenceAnswered(to *sentinel, from topology.Member, epoch topology.Epoch) {
	chosen := slices.ContainsFunc(to.proposals, func(p *proposal) bool { return p.command.Appoint != nil && p.command.Appoint.Epoch == epoch })
	o.answers = append(o.answers, fenceAnswer{to, from, epoch, chosen})
}

// appointed decides what an appointment may lose. Unless a case below applies, that is nothing.
func (o *oracle) appointed(old, next *topology.Shard, by *sentinel) {
	winner, warned := o.runs[next.Master.Run], next.Warning != ""
	if len(next.InSync.Members) == 1 && winner.position() == winner.origin.Position && (!old.InSync.Has(next.Master) || warned) {
		o.alone[next.ID] = next.Epoch
	}
	handedOver := old.Failover.Kind == topology.Planned && !o.runs[old.Master.Run].dead &&
		slices.Contains(o.answers, fenceAnswer{by, old.Master, next.Epoch, false})
	switch {
	// An operator accepted the loss.
	case slices.Contains(o.accepted, old.Epoch) && old.Failover.Kind == topology.Forced && (warned || next.Master.Node == old.Failover.Target):
		o.rewound, o.rewoundFrom[old.ID] = true, old.Epoch
		o.pardon(old, next, func(key) *value { return nil })

	// Every in-sync process has died, from files that may lose writes. The best copy must survive.
	case !o.setup.manualRestart && o.choseWeakFiles(old) && o.allAnsweredFence(old, next.Epoch) && (warned || !o.hasCompleteCopy(old)):
		o.rewound, o.rewoundFrom[old.ID] = true, old.Epoch
		o.pardon(old, next, func(k key) *value { return o.onDisks(old, winner, k) })

	// In async mode a replica took over from a master that did not hand over, or did not live to the end of that.
	case o.setup.mode == topology.Async && next.Master != old.Master && old.InSync.Has(next.Master) && !handedOver && o.unplanned(old):
		o.pardon(old, next, func(k key) *value { return o.keys[k].replicated })

	case warned && o.setup.mode == topology.Sync:
		o.violate(UnchosenLoss, "shard %d goes on with %s, though it may lack writes", next.ID, winner.name)
	}
}

// mayComeBack reports whether old files may have brought back a decision that a later master of its home never had.
func (o *oracle) mayComeBack(j *job) bool {
	return j != nil && j.decidedIn != 0 && j.decidedIn < o.rewoundFrom[j.decidedBy]
}

func (o *oracle) hasOpenLoss(id topology.ShardID, epoch topology.Epoch) bool {
	loss := o.group().LossOf(id)
	return loss != nil && loss.Epoch == epoch && !loss.Acknowledged
}

// choseWeakFiles passes over a member whose directory is gone, unless none is weak.
func (o *oracle) choseWeakFiles(shard *topology.Shard) bool {
	weak, strong := false, false
	for _, member := range shard.InSync.Members {
		n := o.runs[member.Run]
		weak = weak || n.settings.persistence != always
		strong = strong || n.settings.persistence == always && n.disk.id == member.Node
	}
	return o.setup.mode == topology.Async || weak && !strong
}

// allAnsweredFence holds if no in-sync process lives, and each node that still has its
// directory has answered the fence at an epoch, the members with later runs.
func (o *oracle) allAnsweredFence(shard *topology.Shard, epoch topology.Epoch) bool {
	lives := func(m topology.Member) bool { return !o.runs[m.Run].dead }
	return !slices.ContainsFunc(shard.InSync.Members, lives) && !slices.ContainsFunc(o.nodeHosts, func(h *host) bool {
		return shard.Has(h.disk.id) && !slices.ContainsFunc(o.answers, func(a fenceAnswer) bool {
			return a.epoch == epoch && a.from.Node == h.disk.id && !shard.InSync.Has(a.from)
		}) && !slices.Contains(o.latecomers, latecomer{h.disk.id, epoch})
	})
}

func (o *oracle) hasCompleteCopy(shard *topology.Shard) bool {
	return slices.ContainsFunc(shard.InSync.Members, func(m topology.Member) bool { return o.completeCopy(shard, m) != nil })
}

// recovered ends a rollback. The keys of a shard with a silent node may go back, if a loss shows.
func (o *oracle) recovered(group *topology.Group) {
	truth := o.truth()
	o.rollback.over, o.rewound, o.alone = true, true, [maxHosts]topology.Epoch{}
	for i := range group.Shards {
		shard := &group.Shards[i]
		was := truth.Shard(shard.ID)
		o.thinned[shard.ID] = o.thinned[shard.ID] || len(shard.Replicas) < o.setup.replicas
		for k := range key(keyCount) {
			owner := group.Owner(k.slot())
			if !o.silent[shard.ID] || !keysIn(slices.Concat(shard.Slots, was.Slots)).has(k) {
				continue
			}
			left := o.keys[k].shown
			for _, member := range owner.InSync.Members {
				if o.setup.mode == topology.Async && member != owner.Master {
					continue
				}
				if left = left.shared(o.runs[member.Run].data[k]); o.completeCopy(owner, member) != nil {
					left = left.shared(o.completeCopy(owner, member).data[k])
				}
			}
			if recorded := o.hasOpenLoss(shard.ID, shard.Failover.Epoch); recorded || left != o.keys[k].shown {
				o.abandoned[shard.ID] = truth.Epoch
				o.giveUp(k, left, shard, recorded)
				o.keys[k].replicated = nil
			}
		}
	}
}

// unplanned holds unless the failover is one that an operator asked of a healthy group.
func (o *oracle) unplanned(old *topology.Shard) bool {
	return o.setup.drill == nil || old.Failover.Kind != topology.Planned
}

// onDisks returns the most of a key's shown value in the directories that the winner must not
// be behind. Across epochs nobody can tell which has more, so those copies are set aside.
func (o *oracle) onDisks(shard *topology.Shard, winner *node, k key) (best *value) {
	for _, h := range o.nodeHosts {
		files, epoch := h.disk.synced, winner.position().Epoch
		if files == nil || !shard.Has(h.disk.id) || files.Position.Epoch < epoch || slices.Contains(o.latecomers, latecomer{h.disk.id, shard.Failover.Epoch}) {
			continue
		}
		if known := o.group().Node(h.disk.id); !shard.InSync.HasNode(h.disk.id) && (known == nil || files.Position.Epoch <= known.KnownEpoch) {
			continue // It may be another shard's.
		}
		if has := o.keys[k].shown.shared(files.data[k]); has.len() > best.len() {
			best = has
		}
	}
	return best
}

// pardon gives up the writes that the new master lacks, but none that must survive.
func (o *oracle) pardon(old, next *topology.Shard, survives func(key) *value) {
	o.abandoned[old.ID] = old.Epoch
	winner := o.runs[next.Master.Run]
	for k := range key(keyCount) {
		if !keysIn(old.Slots).has(k) {
			continue
		}
		p := &o.keys[k]
		left := p.shown.shared(winner.data[k])
		if needed := survives(k); !left.holds(needed) {
			left = needed
		} else if files := o.completeCopy(next, next.Master); files != nil {
			// A replica that was dropped for its slow disk may have the rest only in memory so far.
			left = left.shared(files.data[k])
		}
		o.giveUp(k, left, old, o.hasOpenLoss(next.ID, next.Epoch))
	}
}

// giveUp lowers what clients may rely on for a key.
func (o *oracle) giveUp(k key, left *value, shard *topology.Shard, recorded bool) {
	p := &o.keys[k]
	if !recorded && !left.holds(p.acknowledged) {
		o.violate(SilentLoss, "%v goes back from %v to %v, and shard %d shows no loss", k, p.acknowledged, left, shard.ID)
	}
	if left != p.shown {
		o.logf(nil, "excused: %v goes back from %v to %v", k, p.shown, left)
		o.reach(lossExcused, nil)
	}
	*p = promise{shown: left, acknowledged: p.acknowledged.shared(left), replicated: p.replicated.shared(left), pardons: p.pardons + 1}
	o.guardCopies(1<<k, shard)
}

// mayStop reports whether the docs let a shard wait for an operator, once all nodes are up.
func (o *oracle) mayStop(shard *topology.Shard) bool {
	promotable := func(h *host) bool { return h.settings.priority > 0 || h.disk.id == shard.Master.Node }
	blank, waits := 0, o.setup.manualRestart
	for _, member := range shard.InSync.Members {
		n := o.runs[member.Run]
		if promotable(n.host) && (!n.dead || o.completeCopy(shard, member) != nil && n.node.position() == n.node.origin.Position) {
			return false
		}
		if n.disk.id != member.Node {
			blank++
		}
	}
	for _, h := range o.nodeHosts {
		promised := o.setup.mode == topology.Sync && h.settings.persistence == always && (blank > 0 || shard.InSync.HasNode(h.disk.id))
		waits = waits || shard.Has(h.disk.id) && (promised || !promotable(h))
	}
	// A node that has lost its directory, and whose address no other has taken, is silent for good.
	silent := func(id topology.NodeID) bool {
		return !o.group().Node(id).Replaced && !slices.ContainsFunc(o.nodeHosts, func(h *host) bool { return h.disk.id == id })
	}
	return waits || blank == len(shard.InSync.Members) || slices.ContainsFunc(shard.Nodes(), silent)
}
