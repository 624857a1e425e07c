package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// A world is one run. All its chance comes from rng, and nothing in it ranges over a map.
type world struct {
	options Options
	setup   setup
	rng     *rand.Rand

	// now is the true time, which no process can read.
	now   time.Duration
	queue queue
	steps int64
	// faulty is set while random faults happen, and healed once all faults have ended.
	faulty, healed bool
	// mends undo the faults.
	mends []func()
	// ambushes is how many more faults milestones may set off.
	ambushes int

	hosts, sentinelHosts, nodeHosts, proxyHosts []*host
	addresses                                   map[string]*host
	// runs has every run of a node that there has been, with the data that it had last.
	runs     map[topology.RunID]*node
	operator *process
	network  network
	raft     raft
	clients  clients
	traffic  traffic
	oracle   *oracle
	// rollback is nil until the sentinels are put back.
	rollback *rollback

	reached   Counts
	violation *Violation
	// ended is set by a violation, and when an assumption of the protocols has failed.
	ended bool
}

// runUntil reports whether done came to hold within a span. The end of the run ends every wait.
func (w *world) runUntil(span time.Duration, done func() bool) bool {
	for end := w.now + span; !w.ended && !done(); w.runFor(w.span(0.05)) {
		if w.now >= end {
			return false
		}
	}
	return true
}

func (w *world) runFor(span time.Duration) {
	end := w.now + span
	for !w.ended && len(w.queue.events) > 0 && w.queue.events[0].at <= end {
		e := w.queue.pop()
		w.now = e.at
		w.steps++
		if e.process == nil {
			e.run()
		} else {
			e.process.do(e.run)
		}
		w.oracle.checkCopies()
	}
	w.now = end
}

// after schedules something that no process does.
func (w *world) after(delay time.Duration, run func()) { w.queue.push(w.now+delay, nil, run) }

func (w *world) chance(probability float64) bool {
	return probability > 0 && w.rng.Float64() < probability
}

// upTo returns a time above zero, and at most limit.
func (w *world) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(w.rng.Int64N(int64(max(limit, 1))))
}

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

func newID[ID ~string](w *world) ID {
	return ID(fmt.Sprintf("%016x%024x", w.rng.Uint64(), 0))
}

// A host is a machine with one process at a time: a sentinel, a node, a proxy or the operator.
type host struct {
	*world
	name  string
	index int
	port  int
	addr  string
	clock hostClock
	boots int

	process  *process
	sentinel *sentinel
	node     *node
	proxy    *proxy
	settings settings
	disk     disk
}

func (w *world) addHost(kind string) *host {
	h := &host{world: w, index: len(w.hosts)}
	h.name = fmt.Sprint(kind, h.index)
	h.rebootClock()
	h.readdress()
	w.hosts = append(w.hosts, h)
	return h
}

const hostName = "sim"

// readdress gives the host an address that none has had.
func (h *host) readdress() {
	h.port = 7000 + len(h.addresses)
	h.addr = fmt.Sprint(hostName, ":", h.port)
	h.addresses[h.addr] = h
}
