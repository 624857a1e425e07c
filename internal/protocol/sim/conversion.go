package sim

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

// convertsEvery says in which seeds a single shard is made a cluster.
const convertsEvery = 4

// conversionDrill takes the place of those seeds' drills.
var conversionDrill = drill{name: "conversion", pause: 0.15, strike: func(h *host) {
	h.convert()
	if !h.runUntil(h.span(0.1), func() bool { return h.group().Conversion.Running() }) {
		h.violate(NoService, "the conversion has not begun")
	}
	for end := h.now + h.span(8); h.now < end && h.unwell() != ""; {
		if pause := h.longestPause(h.span(1.3), false); pause > h.span(0.15) {
			h.violate(SlowRecovery, "the conversion stopped writes for %v", pause)
		}
	}
}}

// addConversion draws nothing, so that all other seeds run as they would without it.
func (s *setup) addConversion(seed uint64) {
	if s.converts = !s.cluster && seed%convertsEvery == 0; s.converts && s.drill != nil {
		s.drill, s.minReplicas = &conversionDrill, s.replicas-1
	}
}

// convertSometime has the operator begin among the faults.
func (w *world) convertSometime() { w.after(w.upTo(w.span(2)), w.convert) }

// convert refuses what holdfast convert does, if the shard could never finish.
func (w *world) convert() {
	promotable := func(h *host) bool { return h.settings.priority > 0 }
	if !slices.ContainsFunc(w.nodeHosts, func(h *host) bool { return !promotable(h) }) {
		w.logf(w.operator, "makes the group a cluster")
		w.order(authority.Command{Convert: &topology.Conversion{Databases: 16}})
	}
}

// reload starts the node again with the layout that a topology asks for.
func (n *node) reload(group *topology.Group) {
	h, layout := n.host, role.LayoutFor(group)
	n.after(0, func() {
		n.terminate(true, func() {
			h.reach(reloaded, h)
			h.after(h.upTo(h.span(0.6)), func() { h.startNodeAs(h, layout) })
		})
	})
	n.after(n.span(0.3), func() { n.reload(group) })
}
