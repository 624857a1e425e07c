package sim

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/topology"
)

// excuses holds the facts by which the oracle lets a write go. This file has all such cases.
type excuses struct {
	// accepted are the epochs that an operator has asked to end with --accept-data-loss.
	accepted []topology.Epoch
	answers  []fenceAnswer
	// abandoned has, for a shard, the last epoch whose master's further replies count for nothing.
	abandoned [maxHosts]topology.Epoch
	// thinned marks the shards from which an operator has taken a replica.
	thinned [maxHosts]bool
	// rewound says that a shard has gone on from old files, or from a copy outside its set.
	rewound bool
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
	// A member is back once a later run on its own directory has answered this failover's fence.
	notBack := func(m topology.Member) bool {
		return !o.runs[m.Run].dead || !slices.ContainsFunc(o.answers, func(a fenceAnswer) bool {
			return a.epoch == next.Epoch && a.from.Node == m.Node && a.from.Run != m.Run
		})
	}
	handedOver := old.Failover.Kind == topology.Planned && !o.runs[old.Master.Run].dead &&
		slices.Contains(o.answers, fenceAnswer{by, old.Master, next.Epoch, false})
	switch warned := next.Warning != ""; {
	// An operator accepted the loss.
	case warned && slices.Contains(o.accepted, old.Epoch) && old.Failover.Kind == topology.Forced:
		o.rewound = true
		o.pardon(old, next, func(key) *value { return nil })

	// Every in-sync process has died, and its node is back. What is left in their directories must survive.
	case warned && !o.setup.manualRestart && !slices.ContainsFunc(old.InSync.Members, notBack):
		o.rewound = true
		o.pardon(old, next, func(k key) *value { return o.onDisks(old, k) })

	// In async mode a replica took over from a master that did not hand over, or did not live to the end of that.
	case o.setup.mode == topology.Async && next.Master != old.Master && old.InSync.Has(next.Master) && !handedOver && o.unplanned(old):
		o.pardon(old, next, func(k key) *value { return o.keys[k].replicated })
	}
}

// unplanned holds unless the failover is one that an operator asked of a healthy group.
func (o *oracle) unplanned(old *topology.Shard) bool {
	return o.setup.drill == nil || old.Failover.Kind != topology.Planned
}

// onDisks returns the most of a key's shown value that the in-sync set's directories hold.
func (o *oracle) onDisks(shard *topology.Shard, k key) (best *value) {
	for _, member := range shard.InSync.Members {
		if d := &o.runs[member.Run].disk; d.id == member.Node && d.synced != nil {
			if has := o.keys[k].shown.shared(d.synced.data[k]); has.len() > best.len() {
				best = has
			}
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
		if files := o.completeCopy(next, next.Master); files != nil {
			left = left.shared(files.data[k])
		}
		if needed := survives(k); !left.holds(needed) {
			left = needed
		}
		if left != p.shown {
			o.logf(nil, "excused: %v goes back from %v to %v", k, p.shown, left)
			o.reach(lossExcused, nil)
		}
		*p = promise{shown: left, acknowledged: p.acknowledged.shared(left), replicated: p.replicated.shared(left), pardons: p.pardons + 1}
	}
}

// mayStop reports whether the docs let a shard wait for an operator, once all nodes are up.
func (o *oracle) mayStop(shard *topology.Shard) bool {
	complete, barred := false, false
	for _, member := range shard.InSync.Members {
		n := o.runs[member.Run]
		promotable := n.settings.priority > 0 || member == shard.Master
		if !n.dead && promotable {
			return false
		}
		barred = barred || !promotable || n.disk.id != member.Node
		complete = complete || o.completeCopy(shard, member) != nil
	}
	outsider := func(id topology.NodeID) bool { return !shard.InSync.HasNode(id) }
	return barred || !complete && (o.setup.manualRestart || slices.ContainsFunc(shard.Replicas, outsider))
}
