package sim

import "slices"

// A theme narrows a seed to the few faults that try one protocol hardest. Some mistakes show
// only when three or four of them meet within a lease.
type theme struct {
	faults []string
	fit    func(w *world, s *setup)
	// open is the first fault.
	open func(master *host)
}

var themes = []theme{
	// Masters change while one that only the sentinels have lost still has its lease.
	{
		faults: []string{"planned-failover", "planned-failover", "bounce", "forced-failover", "stall-stream"},
		fit: func(w *world, s *setup) {
			s.shards, s.gossips, s.loss, s.lag, s.latency = 1, false, 0, 0, s.downAfter/1000
			s.minReplicas = pick(w, 0, 0, -1)
		},
		open: func(master *host) {
			if master.setup.replicas > 1 && master.chance(0.5) {
				master.partitionFor(master.span(3), []*host{master.nodeHosts[1]}, master.nodeHosts)
				master.runFor(master.span(0.5))
			}
			master.partitionFor(master.span(3), []*host{master}, master.sentinelHosts)
		},
	},
	// Replicas come and go while proposals are slow.
	{
		faults: []string{"stall-stream", "old-requests", "new-leader", "planned-failover", "no-sentinels", "pause", "failed-stop", "failed-stop"},
		fit:    func(w *world, s *setup) { s.shards, s.minReplicas, s.lag = 1, pick(w, 0, 0, 1), 0.05 },
		open:   func(master *host) { pick(master.world, master.nodeHosts[1:]...).pause() },
	},
	// The sentinels forget that a replica has fallen behind.
	{
		faults: []string{"kill", "kill", "power-cut", "bounce", "new-leader", "no-sentinels", "planned-failover"},
		fit:    func(w *world, s *setup) { s.minReplicas = pick(w, 0, 0, -1) },
		open: func(master *host) {
			replica := master.nodeHosts[master.setup.shards]
			master.partitionFor(master.span(4), []*host{replica}, pick(master.world, master.nodeHosts, master.hosts))
			master.runFor(master.span(0.8))
			master.restoreSentinels()
		},
	},
	// Attempts follow each other.
	{
		faults: []string{"reshard", "old-requests", "cancel-job", "planned-failover", "stall-stream", "reset-stream", "no-sentinels"},
		fit:    func(_ *world, s *setup) { s.shards, s.replicas, s.cluster, s.minReplicas = 2, 1, true, -1 },
		open:   func(master *host) { master.reshard() },
	},
}

func (s *setup) adopt(w *world, t *theme) {
	s.theme, s.ambush = t, pick(w, 0.3, 0.7)
	t.fit(w, s)
	all := slices.Concat(faults, proxyFaults)
	for _, name := range t.faults {
		if w.chance(0.6) {
			s.faults = append(s.faults, &all[slices.IndexFunc(all, func(f fault) bool { return f.name == name })])
		}
	}
}
