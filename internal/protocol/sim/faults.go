package sim

import (
	"slices"
	"time"
)

// A fault is something that happens to a group. It strikes one host, and may spread from there.
type fault struct {
	name string
	// share is the part of the seeds that have it.
	share  float64
	fits   func(*setup) bool
	strike func(h *host)
}

func inCluster(s *setup) bool { return s.shards > 1 }

var faults = []fault{
	{name: "kill", share: 0.5, strike: func(h *host) { h.crash(killed) }},
	{name: "bounce", share: 0.1, strike: (*host).bounce},
	{name: "power-cut", share: 0.3, strike: func(h *host) { h.crash(powerCut) }},
	{name: "lost-disk", share: 0.2, strike: func(h *host) { h.crash(diskLost) }},
	{name: "terminate", share: 0.3, strike: func(h *host) { h.stop(true) }},
	{name: "failed-stop", share: 0.1, strike: (*host).failToStop},
	{name: "shard-outage", share: 0.2, strike: (*host).stopShard},
	{name: "pause", share: 0.4, strike: (*host).pause},
	{name: "isolate", share: 0.4, strike: func(h *host) { h.partition([]*host{h}, h.hosts) }},
	{name: "split", share: 0.3, strike: func(h *host) { h.partition(append(h.someHosts(), h), h.hosts) }},
	{name: "partial-partition", share: 0.4, strike: func(h *host) { h.partition([]*host{h}, h.someHosts()) }},
	{name: "no-sentinels", share: 0.4, strike: func(h *host) { h.partition([]*host{h}, h.sentinelHosts) }},
	{name: "reset-stream", share: 0.3, strike: func(h *host) { h.withStream("is reset", (*conn).reset) }},
	{name: "stall-stream", share: 0.4, strike: func(h *host) {
		h.withStream("stalls", func(c *conn) { c.frozenUntil = h.now + h.outage() })
	}},
	{name: "old-requests", share: 0.3, strike: func(h *host) { h.echo() }},
	{name: "full-disk", share: 0.1, strike: (*host).fillDisk},
	{name: "clocks", share: 0.2, strike: (*host).upsetClocks},
	{name: "new-leader", share: 0.3, strike: func(h *host) { h.raft.depose() }},
	{name: "planned-failover", share: 0.4, strike: func(h *host) { h.failOver(h, false) }},
	{name: "forced-failover", share: 0.07, strike: func(h *host) { h.failOver(h, true) }},
	{name: "move-replica", share: 0.15, fits: func(s *setup) bool { return s.minReplicas <= 0 }, strike: func(h *host) { h.moveReplica(h) }},
	{name: "reshard", share: 0.9, fits: inCluster, strike: func(h *host) { h.reshard() }},
	{name: "restored-sentinels", share: 0.1, strike: func(h *host) { h.restoreSentinels() }},
	{name: "acknowledge-loss", share: 0.2, strike: func(h *host) { h.acknowledgeLosses() }},
	{name: "lost-shard", share: 0.15, fits: func(s *setup) bool { return s.spares > 0 && s.minReplicas <= 0 }, strike: (*host).loseShard},
	{name: "cancel-job", share: 0.2, fits: inCluster, strike: func(h *host) { h.cancelJob() }},
}

func (w *world) runFaults() {
	w.faulty, w.ambushes = true, pick(w, 3, 6, 12)
	if w.setup.shards > 1 && w.chance(0.7) {
		w.reshard()
	}
	if w.setup.converts {
		w.convertSometime()
	}
	if w.setup.theme != nil {
		w.setup.theme.open(w.masterIn(w.group(), 0))
	}
	pace := w.span(pick(w, 0.3, 1, 2))
	for end := w.now + w.span(1.5) + w.upTo(w.span(5)); w.now < end; {
		w.runFor(w.upTo(pace))
		w.strike(nil)
	}
	w.runFor(w.upTo(w.span(1.5)))
}

// strike picks a victim unless it is given one. Masters and the Raft leader are likely.
func (w *world) strike(victim *host) {
	switch {
	case !w.faulty:
		return
	case victim != nil:
	case w.chance(0.4):
		victim = w.masterIn(w.group(), key(w.rng.IntN(keyCount)))
	case w.chance(0.7):
		victim = pick(w, w.nodeHosts...)
	case w.raft.leader != nil && w.chance(0.6):
		victim = w.raft.leader.host
	default:
		victim = pick(w, w.sentinelHosts...)
	}
	pick(w, w.setup.faults...).strike(victim)
}

// ambush lets a fault hit the moment just after a milestone, which chance alone seldom would.
func (w *world) ambush(at *host) {
	if !w.faulty || w.ambushes == 0 || !w.chance(w.setup.ambush) {
		return
	}
	w.ambushes--
	if w.chance(0.3) {
		at = nil
	}
	w.after(w.upTo(pick(w, 1, w.setup.latency, 4*w.setup.latency)), func() { w.strike(at) })
}

// outage is how long a fault lasts: around each of the protocols' time limits.
func (w *world) outage() time.Duration { return w.upTo(w.span(pick(w, 0.05, 0.5, 1.5, 2, 4))) }

// lasts undoes a fault after an outage, or when all faults end.
func (w *world) lasts(undo func()) { w.lastsFor(w.outage(), undo) }

func (w *world) lastsFor(span time.Duration, undo func()) {
	once := func() {
		if undo != nil {
			undo()
			undo = nil
		}
	}
	w.mends = append(w.mends, once)
	if w.faulty {
		w.after(span, once)
	}
}

func (w *world) heal() {
	w.logf(nil, "the faults end")
	w.faulty, w.healed = false, true
	for _, undo := range w.mends {
		undo()
	}
}

type crash string

const (
	killed   crash = "is killed"
	powerCut crash = "loses power"
	diskLost crash = "dies, and loses its disk"
)

func (h *host) crash(how crash) {
	if h.process.dead || how == diskLost && h.sentinel != nil && h.setup.sentinels == 1 {
		return
	}
	h.logf(h.process, "%s", how)
	h.process.exit(how == killed)
	switch how {
	case powerCut:
		h.disk.written = h.disk.synced
		h.rebootClock()
	case diskLost:
		h.disk = disk{}
		h.rebootClock()
	}
	h.restartLater()
}

// bounce is a kill, and a supervisor that is quick.
func (h *host) bounce() {
	if !h.process.dead {
		h.logf(h.process, "is killed")
		h.process.exit(true)
		h.restart()
	}
}

func (h *host) restartLater() {
	if h.healed {
		h.restart()
	} else {
		h.lasts(h.restart)
	}
}

func (h *host) restart() {
	if h.proxy != nil {
		h.startProxy(h)
		return
	}
	if h.sentinel != nil {
		h.startSentinel(h)
		return
	}
	if h.faulty && h.disk.id != "" && h.chance(0.05) {
		h.readdress()
	}
	h.startNode(h)
}

func (h *host) stop(handOver bool) {
	if n := h.node; n != nil {
		n.after(0, func() { n.terminate(handOver, h.restartLater) })
	}
}

func (h *host) failToStop() {
	if n := h.node; n != nil {
		n.after(0, func() { n.terminate(n.chance(0.3), nil) })
	}
}

// stopShard ends all processes of a shard at about one time.
func (h *host) stopShard() {
	if h.node == nil {
		return
	}
	shard, how := h.group().ShardOf(h.disk.id), pick(h.world, killed, powerCut, "")
	for _, other := range h.nodeHosts {
		if shard == nil || !shard.Has(other.disk.id) {
			continue
		}
		h.after(h.upTo(h.span(pick(h.world, 0.001, 0.001, 0.2))), func() {
			if how == "" {
				other.stop(h.chance(0.5))
			} else {
				other.crash(how)
			}
		})
	}
}

// loseShard takes all machines of a shard away for so long that the operator gives up on them.
func (h *host) loseShard() {
	shard := h.group().ShardOf(h.disk.id)
	if h.node == nil || shard == nil {
		return
	}
	for _, other := range h.nodeHosts {
		if shard.Has(other.disk.id) && !other.process.dead {
			other.logf(other.process, "is gone for long")
			other.process.exit(false)
			other.lastsFor(h.span(4), func() {
				other.restart()
				other.after(h.span(0.3), func() { h.moveReplica(other) })
			})
		}
	}
	h.after(h.span(1.5), func() { h.replaceShard(shard.ID) })
}

func (h *host) pause() {
	if p := h.process; !p.dead && !p.paused {
		h.logf(p, "is paused")
		p.paused = true
		h.lasts(p.resume)
	}
}

func (w *world) someHosts() []*host {
	return slices.DeleteFunc(slices.Clone(w.hosts), func(*host) bool { return w.chance(0.55) })
}

// partition parts some hosts from others, in both directions or in one.
func (w *world) partition(some, others []*host) { w.partitionFor(w.outage(), some, others) }

func (w *world) partitionFor(span time.Duration, some, others []*host) {
	others = slices.DeleteFunc(slices.Clone(others), func(h *host) bool { return slices.Contains(some, h) })
	direction := "<->"
	if w.faulty {
		direction = pick(w, "<->", "<->", "->", "<-")
	}
	var mends []func()
	if direction != "<-" {
		mends = append(mends, w.cut(some, others))
	}
	if direction != "->" {
		mends = append(mends, w.cut(others, some))
	}
	w.logf(nil, "cut: %v %s %v", some, direction, others)
	w.lastsFor(span, func() {
		w.logf(nil, "mended: %v %s %v", some, direction, others)
		for _, mend := range mends {
			mend()
		}
	})
}

// echo delivers some of the latest requests again, however long ago their senders gave up.
func (w *world) echo() {
	echoes := w.network.echoes
	for _, deliver := range echoes[max(0, len(echoes)-20):] {
		if w.chance(0.3) {
			w.after(w.upTo(w.setup.latency), deliver)
		}
	}
}

func (h *host) withStream(what string, harm func(*conn)) {
	if p := h.process; len(p.conns) > 0 && !p.dead {
		c := pick(h.world, p.conns...)
		h.logf(p, "a stream from %s %s", c.peer.process.name, what)
		harm(c)
	}
}

func (h *host) fillDisk() {
	h.logf(h.process, "has a full disk")
	h.disk.full = true
	h.lasts(func() { h.disk.full = false })
}

func (h *host) upsetClocks() {
	h.changeDrift()
	h.clock.wallError = h.upTo(2*time.Hour) - time.Hour
	h.logf(h.process, "has a clock that is %.1f%% fast, and a wall clock that is off by %v", 100*h.clock.drift, h.clock.wallError)
}
