// Package sim runs the protocols of a whole group in one goroutine, on a simulated
// network, disks and clocks, and checks the promises of docs/guarantees.md at every step.
// One seed gives one run.
//
// The decisions come from the packages that the binaries use: commit, role, migration,
// failover, authority and session. This package stands in for their drivers, and models Raft,
// the keys, streams and files. It must decide nothing that those packages could.
package sim

import (
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
)

// Options change what is reported of a run, and never its course.
type Options struct {
	// Trace, if set, receives the run's story.
	Trace io.Writer
	// Only, if set, is the one invariant that is checked.
	Only Invariant
}

// A Result is what came of one seed.
type Result struct {
	// Violation is nil unless an invariant broke, which ends the run.
	Violation *Violation
	Reached   Counts
	Steps     int64
}

// Run simulates one seed.
func Run(seed uint64, options Options) (result Result) {
	w := &world{options: options, rng: rand.New(rand.NewPCG(seed, 0)), addresses: map[string]*host{}, runs: map[topology.RunID]*node{}}
	defer func() {
		if cause := recover(); cause != nil {
			w.violate(Panicked, "%v\n%s", cause, debug.Stack())
		}
		result = Result{Violation: w.violation, Reached: w.reached, Steps: w.steps}
	}()
	if w.setup = drawSetup(w); seed >= FirstProxySeed {
		w.setup.addProxies(w)
	}
	w.setup.addConversion(seed)
	w.logf(nil, "seed %d: %v", seed, &w.setup)
	w.build()
	w.create()
	if w.setup.drill != nil {
		w.runDrill(w.setup.drill)
	} else {
		w.runFaults()
	}
	w.heal()
	w.awaitRecovery()
	return result
}

func (w *world) build() {
	w.raft.world, w.oracle = w, newOracle(w)
	for range w.setup.sentinels {
		h := w.addHost("s")
		w.sentinelHosts = append(w.sentinelHosts, h)
		w.startSentinel(h)
	}
	for range w.setup.shards*(1+w.setup.replicas) + w.setup.spares {
		h := w.addHost("n")
		h.settings = w.drawSettings()
		w.nodeHosts = append(w.nodeHosts, h)
		w.startNode(h)
	}
	w.operator = w.addHost("op").boot("operator")
	for range w.setup.proxies {
		w.proxyHosts = append(w.proxyHosts, w.addHost("p"))
	}
	w.raft.tick()
}

// create gives the nodes their places, as holdfast create does.
func (w *world) create() {
	w.expect("the nodes have not registered", func() bool { return w.group() != nil && len(w.group().Nodes) == len(w.nodeHosts) })
	create := &authority.Create{Shards: make([][]topology.NodeID, w.setup.shards)}
	for i, h := range w.nodeHosts[:len(w.nodeHosts)-w.setup.spares] {
		create.Shards[i%w.setup.shards] = append(create.Shards[i%w.setup.shards], h.disk.id)
	}
	w.order(authority.Command{Create: create})
	w.expect("the group has not been created", func() bool { return len(w.group().Shards) > 0 })
	w.startClients()
	for _, h := range w.proxyHosts {
		w.startProxy(h)
	}
	if w.setup.drill != nil || w.chance(0.8) {
		w.expect("the new group is not whole", func() bool { return w.unwell() == "" })
	}
}

// awaitRecovery ends a run. Once the faults have stopped, the group must become whole,
// take a write and a read on every key, and leave no client waiting.
func (w *world) awaitRecovery() {
	var problem string
	recovered := w.runUntil(w.span(40), func() bool {
		w.rescue()
		problem = w.unwell()
		return problem == ""
	})
	if !recovered {
		w.violate(NoService, "long after the last fault, %s", problem)
	}
	w.clients.stopped = true
	w.awaitUsers()
	w.oracle.checkReservationsEnd()
	w.expect("some key takes no write or read", w.tryEveryKey())
	if !w.runUntil(w.span(3), w.allAnswered) {
		w.violate(Hanging, "a command has had no answer, and its connection is open")
	}
	w.expect("the group does not come to rest", func() bool { return w.unwell() == "" })
	w.oracle.checkLeftovers()
	w.oracle.checkAtomicity()
	w.oracle.checkSerializability()
	w.oracle.checkSessions()
}

func (w *world) expect(problem string, done func() bool) {
	if !w.runUntil(w.span(10), done) {
		w.violate(NoService, "%s", problem)
	}
}

// unwell says what keeps the group from being whole and at rest, or is empty.
func (w *world) unwell() string {
	group := w.group()
	if group.Dispute != nil {
		return "the topology is disputed"
	}
	if group.Conversion.Running() && len(group.Shards[0].Replicas) > 0 {
		return "the conversion has not ended"
	}
	for i := range group.Shards {
		shard := &group.Shards[i]
		switch master := w.runs[shard.Master.Run]; {
		case shard.Failover != nil:
			return "a failover has not ended"
		case master.dead || !master.writable() || master.view.Shard == nil || master.view.Group != group:
			return "a master does not serve"
		case master.place.Leaving:
			return "a master has yet to stop"
		case master.refusesWrites():
			return "a master refuses writes"
		case len(shard.Stale) > 0:
			return "stale slots have not been purged"
		}
		for _, h := range w.nodeHosts {
			if self := h.node.place.Self; !h.node.place.RegisteredIn(group) || shard.Has(self.Node) && !shard.InSync.Has(self) {
				return h.node.name + " is not registered, or not in sync"
			}
		}
		for _, member := range shard.InSync.Members {
			if w.runs[member.Run].dead {
				return "an in-sync set has a dead member"
			}
		}
	}
	if group.RunningJob() != nil {
		return "a job has not ended"
	}
	return ""
}

// span returns a multiple of down-after-milliseconds.
func (w *world) span(multiple float64) time.Duration {
	return time.Duration(multiple * float64(w.setup.downAfter))
}

// group returns the newest topology that Raft has committed.
func (w *world) group() *topology.Group { return w.raft.state.Groups[groupName] }
