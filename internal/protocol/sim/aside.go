package sim

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

func (n *node) copy() role.Copy {
	return role.Copy{Position: n.position(), OnDisk: n.settings.persistence != inMemory}
}

// keepCopy carries out role.SetAside.
func (n *node) keepCopy() {
	n.after(n.delay(), func() {
		n.plan(func(finished func()) {
			_, steps := n.place.Reconcile(n.newest, n.copy())
			if slices.Contains(steps, role.SetAside) && (n.data.keys() == 0 || n.setAside() == nil) {
				n.place.Kept(n.position())
			}
			finished()
			if n.disk.full {
				n.after(n.span(0.1), n.reconcile)
			} else {
				n.reconcile()
			}
		})
	})
}

func (n *node) setAside() error {
	if n.disk.full {
		return errDiskFull
	}
	n.logf(n.process, "sets %v aside", n.data)
	n.disk.aside = append(n.disk.aside, n.data)
	n.reach(copySetAside, n.host)
	return nil
}

// A guard names the keys of which a copy may hold writes that a loss took from the others.
type guard struct {
	keys keySet
	// since is the version with the latest such loss. A node that lacks it cannot know.
	since topology.Version
}

// guardCopies follows a loss of some keys by a shard, in the group's newest version.
func (o *oracle) guardCopies(lost keySet, shard *topology.Shard) {
	group := o.group()
	for _, h := range o.nodeHosts {
		if shard.Has(h.disk.id) || group.ShardOf(h.disk.id) == nil {
			h.disk.guard = guard{h.disk.guard.keys | lost, group.Version}
		}
	}
	for _, other := range group.Shards {
		if stale := keysIn(other.Stale) & lost; stale != 0 {
			o.staleGuards[other.ID] = guard{o.staleGuards[other.ID].keys | stale, group.Version}
		}
	}
}

// overwrites is told before a full sync replaces a node's data.
func (o *oracle) overwrites(n *node, next *data) {
	if g := n.disk.guard; n.place.Group.Version >= g.since {
		elsewhere := []data{*next}
		if shard := n.place.Shard; shard != nil {
			// A replica that had stayed would have followed its master's purges, and kept nothing itself.
			elsewhere = append(elsewhere, o.keptAtPurges[shard.ID]...)
		}
		o.checkKept(n, g.keys, elsewhere)
		n.disk.guard = guard{}
	}
}

// purges is told before a master deletes the keys of stale slots. known is the version by which it judged them.
func (o *oracle) purges(n *node, keys keySet, known topology.Version) {
	shard := n.place.Shard.ID
	if last := len(n.disk.aside) - 1; last >= 0 {
		var kept data
		for k := range key(keyCount) {
			if keys.has(k) {
				kept[k] = n.disk.aside[last][k]
			}
		}
		o.keptAtPurges[shard] = append(o.keptAtPurges[shard], kept)
	}
	if g := &o.staleGuards[shard]; known >= g.since {
		o.checkKept(n, g.keys&keys, nil)
		g.keys &^= keys
	}
}

// checkKept requires each acknowledged write that a node is about to drop to live on elsewhere.
func (o *oracle) checkKept(n *node, keys keySet, elsewhere []data) {
	if o.setup.mode != topology.Sync || n.settings.persistence == inMemory {
		return
	}
	for k := range key(keyCount) {
		v := n.data[k]
		for v != nil && !v.acknowledged {
			v = v.before
		}
		holds := func(d data) bool { return d[k].holds(v) }
		if keys.has(k) && !slices.ContainsFunc(elsewhere, holds) && !o.keys[k].shown.holds(v) && !holds(o.masterIn(o.truth(), k).node.data) && !slices.ContainsFunc(n.disk.aside, holds) {
			o.violate(OverwrittenCopy, "%s drops %v = %v, which was acknowledged, and which the group lacks", n.name, k, v)
		}
	}
}
