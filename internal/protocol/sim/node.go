package sim

import (
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

var errDiskFull = errors.New("the disk is full")

// A node is one run of a node. Here it drives a role.Place, as package node does.
type node struct {
	*process
	place   role.Place
	newest  *topology.Group
	origin  role.Origin
	fence   commit.Fence
	history commit.History
	journal journal
	// term is set while it is master, and link while it is a replica.
	term *term
	link *link
	// newestTerm outlives a resignation.
	newestTerm *term
	// startedAhead says that it started from a topology which the sentinels had forgotten.
	startedAhead bool
	engine
	mover
	porter

	// plans wait for the one that is being carried out, which is the first.
	plans                       []func(done func())
	reconcileDue, isRegistering bool
	waits                       []wait
	forever                     task
}

// A wait is a goroutine that is blocked until a condition holds.
type wait struct {
	task  *task
	holds func() bool
	then  func()
}

func (w *world) startNode(h *host) { w.startNodeAs(h, role.LayoutFor(h.disk.topology)) }

func (w *world) startNodeAs(h *host, layout role.Layout) {
	if h.disk.id == "" {
		h.disk.id = newID[topology.NodeID](w)
	}
	h.boots++
	n := &node{process: h.boot(fmt.Sprint(h.name, ".", h.boots)), newest: h.disk.topology, fence: commit.NewFence(h.instant(), h.disk.fence)}
	n.place = role.Begin(topology.Member{Node: h.disk.id, Run: newID[topology.RunID](w)}, hostName, h.port, h.disk.topology, h.disk.fence)
	n.place.Layout = layout
	n.startedAhead = w.rollback.forgot(h.disk.topology)
	n.history.Forget(newID[string](w))
	n.settle, h.node, w.runs[n.place.Self.Run] = n.wakeWaiting, n, n
	w.logf(n.process, "starts")
	n.register()
	n.seekNews()
	if w.setup.proxies > 0 {
		n.door, n.linkedAt = session.NewDoor[*tunnel](&n.ledger), map[session.Account]time.Duration{}
		n.lapseAccounts()
		n.runErrands()
	}
	n.after(w.delay(), func() {
		n.load()
		n.setActivity(role.Active)
	})
}

func (n *node) await(t *task, holds func() bool, then func()) {
	n.waits = append(n.waits, wait{t, holds, then})
}

// wakeWaiting follows every event.
func (n *node) wakeWaiting() {
	for i := 0; i < len(n.waits) && !n.dead; i++ {
		if w := n.waits[i]; w.task.cancelled || w.holds() {
			n.waits, i = append(n.waits[:i], n.waits[i+1:]...), -1
			if !w.task.cancelled {
				w.then()
			}
		}
	}
	if !n.dead {
		n.serveLinks()
		n.serveClients()
		n.feedReplicas()
		n.oracle.checkServing(n)
	}
}

// within is await with a time limit.
func (n *node) within(multiple float64, holds func() bool, then func()) {
	late := false
	n.after(n.span(multiple), func() { late = true })
	n.await(&n.forever, func() bool { return late || holds() }, then)
}

func (n *node) offer(group *topology.Group) bool {
	if n.rollback.hides(group) {
		return false
	}
	ours, newer := role.Judge(n.newest, group)
	if newer {
		n.adopt(group)
	}
	return ours
}

func (n *node) adopt(group *topology.Group) {
	n.newest = group
	// Only role.Remember waits for the file, so it may be an earlier version.
	if n.disk.topology == nil || n.chance(0.7) {
		n.disk.topology = group
	}
	n.reconcile()
}

// seekNews stands for gossip, and for a watch that is renewed.
func (n *node) seekNews() {
	if peer, group := pick(n.world, n.nodeHosts...).node, n.newest; n.setup.gossips && group != nil && peer != nil && peer.newest != group {
		n.send(n.host, peer.process, func() { peer.offer(group) })
	}
	if s := pick(n.world, n.sentinelHosts...).sentinel; !s.dead && !s.paused {
		s.inform(n)
		n.watch(s)
	}
	n.after(n.span(0.4), n.seekNews)
}

func (n *node) register() {
	if n.isRegistering || n.newest != nil && n.place.RegisteredIn(n.newest) {
		return
	}
	n.isRegistering = true
	register := &authority.Register{NewGroupID: newID[topology.GroupID](n.world), DownAfter: n.setup.downAfter, Request: message.RegisterRequest{
		Group: groupName, Cluster: n.setup.cluster || n.place.Layout != 0, Member: n.place.Self, Host: n.place.Host, Port: n.place.Port, CommitMode: n.setup.mode,
		Level: topology.SupportedLevel, Stamp: n.newest.Stamp(), Converted: int(n.place.Layout),
	}, Level: topology.SupportedLevel}
	if n.newest != nil {
		register.Request.GroupID = n.newest.ID
	}
	n.ask(&n.forever, toCommit(authority.Command{Register: register}), func(a answer) {
		if a.err != nil {
			n.violate(NoService, "%s cannot register: %v", n.name, a.err)
		} else if n.place.TurnedAway(a.group) {
			n.reload(a.group)
		} else if n.newest == nil && a.group.Dispute == nil && !n.rollback.hides(a.group) {
			n.adopt(a.group)
		} else {
			n.offer(a.group)
		}
		n.after(n.span(0.3), func() {
			n.isRegistering = false
			n.register()
		})
	})
}

// plan carries out one plan at a time.
func (n *node) plan(carryOut func(done func())) {
	if n.plans = append(n.plans, carryOut); len(n.plans) == 1 {
		n.nextPlan()
	}
}

func (n *node) nextPlan() {
	n.soon(func() {
		n.plans[0](func() {
			if n.plans = n.plans[1:]; len(n.plans) > 0 {
				n.nextPlan()
			}
		})
	})
}

func (n *node) reconcile() {
	if n.reconcileDue || n.newest == nil {
		return
	}
	n.reconcileDue = true
	n.plan(func(finished func()) {
		n.reconcileDue = false
		next, steps := n.place.Reconcile(n.newest, n.copy())
		sequence(n.process, &n.forever, steps, func(step role.Step, done func(error)) {
			n.takeRoleStep(step, next)
			done(nil)
		}, func(error) {
			n.learn(next)
			finished()
		})
	})
}

func (n *node) takeRoleStep(step role.Step, next role.Assignment) {
	switch step {
	case role.Register:
		n.register()
	case role.Resign:
		n.resign()
	case role.CloseClients:
		n.closeClients()
	case role.Remember:
		n.disk.topology = n.newest
	case role.SetAside:
		n.keepCopy()
	case role.Reload:
		n.reload(next.Group)
	case role.Reconsider:
		n.reconcile()
	case role.Lead:
		n.lead(next)
	case role.Assume:
		if next.Duty != n.place.Duty {
			n.logf(n.process, "is %v at v%d", next.Duty, next.Group.Version)
		}
		if n.place.Assume(next); next.Duty == role.Leading {
			n.assume(n.newestTerm.Gate, n.newestTerm.Lease)
		} else {
			n.assume(nil, nil)
		}
	case role.Follow:
		n.follow(next)
	}
}

func (n *node) report() *message.Report {
	now, position := n.instant(), n.position()
	report := &message.Report{
		Position: position, SavedBy: n.origin.SavedBy(position), Priority: n.settings.priority,
		Keys: int64(bits.OnesCount8(uint8(n.data.keys()))), Durable: n.settings.persistence == always, WasDurable: n.settings.persistence == always, Stamp: n.newest.Stamp(),
	}
	var master *commit.Master
	if n.term != nil {
		master = n.term.Master
		report.Serving = master.Lease.Valid(now)
	}
	report.AwaitingLease = n.fence.AwaitsLease(now, master)
	if n.diskFails() {
		report.DiskError = errDiskFull.Error()
	}
	n.place.Complete(report)
	return report
}

func (n *node) diskFails() bool { return n.disk.full && n.settings.persistence != inMemory }

func (n *node) answerProbe(group *topology.Group, reply func(*message.Report)) {
	n.offer(group)
	reply(n.report())
}

func (n *node) answerFence(request message.HandoverRequest, reply func(*message.Report)) {
	n.plan(func(finished func()) {
		end := func(err error) {
			var report *message.Report
			if err == nil {
				report = n.report()
				n.oracle.promised(n, report.Fence, request.Epoch)
			}
			reply(report)
			finished()
		}
		if steps, err := n.place.PlanFence(request); err != nil {
			end(err)
		} else {
			sequence(n.process, &n.forever, steps, func(step role.Step, done func(error)) { n.takeFenceStep(step, request, done) }, end)
		}
	})
}

func (n *node) takeFenceStep(step role.Step, request message.HandoverRequest, done func(error)) {
	switch step {
	case role.Pause:
		n.place.Paused = true
	case role.Drain:
		drained := func() bool { return n.term == nil || n.term.Drained(n.log.end()) }
		n.within(float64(request.CatchUp)/float64(n.setup.downAfter), drained, func() { done(nil) })
		return
	case role.Cut:
		n.cutOff(request.Epoch)
	case role.Stand:
		n.place.RaiseFence(request.Epoch)
		n.logf(n.process, "is fenced at epoch %d, offset %d", request.Epoch, n.log.end())
		n.reach(fenced, n.host)
	case role.LimitPause:
		n.after(n.span(1), func() { n.place.EndPause(request.Epoch) })
	case role.Store:
		if n.disk.full && n.disk.fence < request.Epoch {
			done(errDiskFull)
			return
		}
		n.disk.fence = max(n.disk.fence, request.Epoch)
	}
	done(nil)
}

func (n *node) setActivity(activity role.Activity) {
	n.place.Activity = activity
	n.reconcile()
}

// terminate is SIGTERM. Without exited, its last save fails and it goes on.
func (n *node) terminate(handOver bool, exited func()) {
	if n.place.Leaving || n.place.Activity != role.Active {
		return
	}
	n.logf(n.process, "is told to stop")
	n.place.Leaving = true
	request, needed := n.place.StepDown()
	if !needed || !handOver {
		n.halt(exited)
		return
	}
	asking, refused := new(task), false
	n.ask(asking, toFailOver(request), func(a answer) {
		refused = a.err != nil
		n.offer(a.group)
	})
	n.within(1, func() bool { return refused || n.place.SteppedDown(request) }, func() {
		asking.cancelled = true
		n.after(n.span(0.03), func() { n.halt(exited) })
	})
}

func (n *node) halt(exited func()) {
	n.place.Activity = role.Halted
	n.leave()
	n.reconcile()
	n.plan(func(finished func()) {
		finished()
		n.after(n.delay(), func() {
			if n.diskFails() || exited == nil {
				n.logf(n.process, "cannot save, and goes on")
				n.place.Leaving = false
				n.setActivity(role.Active)
				return
			}
			n.save(n.origin.Signer(n.position(), n.place.Self.Run))
			n.logf(n.process, "has stopped at offset %d", n.log.end())
			n.exit(true)
			exited()
		})
	})
}
