package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// This file is the oracle's part for commands on several shards. It judges at the end of a run, by
// the writes that the keys hold then, and by what clients were told.

// An operation is all that must take effect at one instant between two times.
type operation struct {
	sent, answered time.Duration
	accesses       []*command
}

// noteOperation is told of a reply through a proxy. Each shard's answer to a WATCH, or to a read of all keys, counts by itself.
func (o *oracle) noteOperation(e *execution) {
	if j := e.job; j != nil && j.operation != nil && e.request.verb != watchBoth {
		j.operation.accesses = append(j.operation.accesses, e.accesses...)
		return
	}
	next := &operation{e.request.sentAt, o.now, slices.Clone(e.accesses)}
	if o.history = append(o.history, next); e.job != nil {
		next.sent, e.job.operation = e.job.begunAt, next
	}
}

// queues is told when an attempt waits for keys. If it has some of a later shard, another may be waiting for those.
func (o *oracle) queues(j *job, at topology.ShardID) {
	if slices.ContainsFunc(j.reservedAt, func(shard topology.ShardID) bool { return shard > at }) {
		o.violate(Deadlock, "the attempt at %v waits at shard %d, and has reservations at %v", j.requests, at, j.reservedAt)
	}
}

// checkAtomicity holds through a failover in async mode too.
func (o *oracle) checkAtomicity() {
	written := map[*job]keySet{}
	for k := range key(keyCount) {
		for v := o.keys[k].shown; v != nil; v = v.before {
			if v.by != nil && v.by.job != nil {
				written[v.by.job] |= 1 << k
			}
		}
	}
	for _, j := range o.traffic.jobs {
		if keys := written[j]; keys != 0 && j.writes&^keys != 0 && !o.rewound {
			o.violate(HalfApplied, "the attempt at %v has written the keys %06b of %06b", j.requests, keys, j.writes)
		}
	}
}

// A precedence is a graph of what must come before what.
type precedence struct {
	after [][]int
	// waits counts the edges that lead to each.
	waits []int
}

func (g *precedence) add() int {
	g.after, g.waits = append(g.after, nil), append(g.waits, 0)
	return len(g.after) - 1
}

func (g *precedence) order(first, second int) {
	if first != second {
		g.after[first] = append(g.after[first], second)
		g.waits[second]++
	}
}

// firstInCycle returns the first that no order has a place for, or -1.
func (g *precedence) firstInCycle() int {
	var free []int
	for i, waits := range g.waits {
		if waits == 0 {
			free = append(free, i)
		}
	}
	for ; len(free) > 0; free = free[1:] {
		for _, next := range g.after[free[0]] {
			if g.waits[next]--; g.waits[next] == 0 {
				free = append(free, next)
			}
		}
	}
	return slices.IndexFunc(g.waits, func(waits int) bool { return waits > 0 })
}

// checkSerializability looks for one order of all operations that gives each its results, and keeps to real time.
func (o *oracle) checkSerializability() {
	if slices.ContainsFunc(o.keys[:], func(p promise) bool { return p.pardons > 0 }) {
		return
	}
	var g precedence
	writers, jobs := map[*value]int{}, map[*job]int{}
	for _, op := range o.history {
		node := g.add()
		for _, c := range op.accesses {
			if c.isWrite {
				writers[c.result] = node
			}
		}
	}
	// versions has for each key the writer of each length.
	var versions [keyCount][]int
	for k, p := range o.keys {
		versions[k] = make([]int, p.shown.len())
		for v := p.shown; v != nil; v = v.before {
			node, known := writers[v]
			if !known && v.by != nil && v.by.job != nil {
				if node, known = jobs[v.by.job]; !known {
					jobs[v.by.job] = len(g.after)
				}
			}
			if !known {
				node = g.add()
			}
			if versions[k][v.length-1] = node; v != p.shown {
				g.order(node, versions[k][v.length])
			}
		}
	}
	for node, op := range o.history {
		for _, c := range op.accesses {
			if length := c.result.len(); !c.isWrite && length > 0 {
				g.order(versions[c.key][length-1], node)
			}
			if length := c.result.len(); !c.isWrite && length < len(versions[c.key]) {
				g.order(node, versions[c.key][length])
			}
		}
	}
	o.orderInTime(&g)
	if node := g.firstInCycle(); node >= 0 && node < len(o.history) {
		op := o.history[node]
		o.violate(NotSerializable, "no order has a place for what was sent at %v and answered at %v, or for something before it", op.sent, op.answered)
	} else if node >= 0 {
		o.violate(NotSerializable, "two attempts have written keys in different orders")
	}
}

// orderInTime puts each operation after those that were answered before it was sent. The history is in the order of the answers.
func (o *oracle) orderInTime(g *precedence) {
	first := len(g.after)
	for node := range o.history {
		moment := g.add()
		if g.order(node, moment); node > 0 {
			g.order(moment-1, moment)
		}
	}
	for node, op := range o.history {
		earlier, _ := slices.BinarySearchFunc(o.history, op.sent, func(other *operation, at time.Duration) int { return cmp.Compare(other.answered, at) })
		if earlier > 0 {
			g.order(first+earlier-1, node)
		}
	}
}

// checkReservationsEnd comes once the group has been at rest for a while.
func (o *oracle) checkReservationsEnd() {
	var busy *node
	if !o.runUntil(o.span(20), func() bool {
		for _, h := range o.nodeHosts {
			if census := h.node.reservations().Census(0); h.node.place.Shard != nil && census.Reservations+census.Decisions+census.Waiting > 0 {
				busy = h.node
				return false
			}
		}
		return true
	}) {
		o.violate(LastingReservation, "%s keeps %+v", busy.name, busy.reservations().Census(busy.instant()))
	}
}
