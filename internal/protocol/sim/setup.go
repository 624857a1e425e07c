package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

const groupName = "simulated"

// A setup is what a seed draws before its run. Each seed leaves out many kinds of fault,
// so that the rest meet each other often.
type setup struct {
	sentinels, shards, replicas, spares int
	cluster                             bool
	mode                                topology.CommitMode
	// minReplicas is min-replicas-to-write, or -1.
	minReplicas   int
	persistence   persistence
	mixed         bool
	manualRestart bool
	downAfter     time.Duration
	// backlog is how many entries of its log a master keeps for partial resyncs.
	backlog int

	// latency bounds a message's usual delay, and slack how late a sentinel's timer fires.
	latency, slack time.Duration
	// loss, lag and stumble are the chances that a message is lost or doubled, that it is
	// very late, and that a process stalls between two steps.
	loss, lag, stumble float64
	// ambush is the chance that a milestone sets off a fault at once.
	ambush float64
	faults []*fault
	// gossips says that nodes pass topologies on. Gossip may fail, so nothing may need it.
	gossips bool
	theme   *theme
	// drill is set in place of all faults.
	drill *drill
	// converts says that a single shard is to become a cluster.
	converts bool
	proxySetup
}

// settings are one node's own.
type settings struct {
	persistence persistence
	priority    int
}

func drawSetup(w *world) setup {
	s := setup{
		sentinels: pick(w, 1, 1, 3, 3, 3), shards: pick(w, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3), replicas: pick(w, 1, 1, 1, 2, 2, 2, 3),
		spares: pick(w, 0, 0, 0, 1), mode: pick(w, topology.Sync, topology.Sync, topology.Sync, topology.Sync, topology.Async),
		persistence: persistence(w.rng.IntN(int(persistences))), mixed: w.chance(0.15), manualRestart: w.chance(0.2),
		downAfter: pick(w, 300*time.Millisecond, time.Second, time.Second), backlog: pick(w, 0, 4, 1000, 1000),
	}
	if w.chance(0.02) {
		s.downAfter = 3 * time.Second
	}
	if s.shards > 1 && w.chance(0.5) {
		s.replicas = 1
	}
	s.cluster = s.shards > 1 || w.chance(0.3)
	s.minReplicas = pick(w, -1, -1, -1, 0, 1, s.replicas)
	s.latency = s.downAfter / 1000
	if w.chance(0.1) {
		s.drill = &drills[w.rng.IntN(len(drills))]
		s.drill.fit(&s)
		return s
	}
	s.latency, s.slack = s.downAfter/pick[time.Duration](w, 1000, 200, 40), s.downAfter/pick[time.Duration](w, 10, 5, 5)
	s.loss, s.lag, s.stumble = pick(w, 0, 0, 0.01, 0.1), pick(w, 0, 0.005, 0.05), pick(w, 0, 0.05, 0.3)
	s.ambush = pick(w, 0, 0.1, 0.4)
	s.gossips = w.chance(0.5)
	if w.chance(0.35) {
		s.adopt(w, &themes[w.rng.IntN(len(themes))])
	}
	for len(s.faults) == 0 {
		for i := range faults {
			if f := &faults[i]; w.chance(f.share) && (f.fits == nil || f.fits(&s)) {
				s.faults = append(s.faults, f)
			}
		}
	}
	return s
}

func (w *world) drawSettings() settings {
	own := settings{persistence: w.setup.persistence, priority: 100}
	if w.setup.mixed {
		own = settings{persistence: persistence(w.rng.IntN(int(persistences))), priority: pick(w, 0, 10, 100, 100)}
	}
	return own
}

func (s *setup) String() string {
	text := fmt.Sprintf("sentinels=%d cluster=%t shards=%d replicas=%d spares=%d commit-mode=%s min-replicas=%d persistence=%v mixed=%t manual-restart=%t down-after=%v",
		s.sentinels, s.cluster, s.shards, s.replicas, s.spares, s.mode, s.minReplicas, s.persistence, s.mixed, s.manualRestart, s.downAfter)
	if s.proxies > 0 {
		text += " " + s.proxySetup.String()
	}
	if s.drill != nil {
		return text + " drill=" + s.drill.name
	}
	var names []string
	for _, f := range s.faults {
		names = append(names, f.name)
	}
	return fmt.Sprintf("%s latency=%v loss=%v lag=%v stumble=%v faults=%s", text, s.latency, s.loss, s.lag, s.stumble, strings.Join(names, ","))
}
