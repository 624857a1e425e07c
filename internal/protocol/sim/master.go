package sim

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A term drives a commit.Master, as package replication does.
type term struct {
	*commit.Master
	node *node
	// led is the assignment that began it.
	led       role.Assignment
	task      task
	feeds     []*feed
	conns     []*conn
	proposing bool
}

// A feed is the master's end of a stream of its log.
type feed struct {
	conn *conn
	sent log.Offset
}

// The messages between a master and its replica. A heartbeat is a commit.Heartbeat, a
// part of the log is an []entry, and an acknowledgement is a log.Offset.
type (
	hello struct {
		replica topology.Member
		epoch   topology.Epoch
		purpose purpose
		// id and end describe the replica's log.
		id  string
		end log.Offset
	}
	// resync answers a hello. Without a snapshot it is a partial one.
	resync struct {
		id       string
		offset   log.Offset
		snapshot *data
		ledger   *memo
	}
)

type purpose int

const (
	forLog purpose = iota
	forHeartbeats
	forFarewell
)

func (n *node) lead(led role.Assignment) {
	n.stopFollowing()
	appointment, old := led.Appointment(), n.term
	if old != nil && old.Admits(appointment.Epoch) {
		old.Update(n.instant(), appointment)
		old.enforce()
		return
	}
	run := commit.Run{Fence: &n.fence, History: &n.history, End: n.log.end(), MinReplicas: n.setup.minReplicas}
	if old != nil {
		old.close()
		run.Previous = old.Master
	}
	if n.history.Epoch == appointment.Epoch {
		n.reach(resumedTerm, n.host)
	}
	n.history.TakeOver(newID[string](n.world), run.End)
	n.term = &term{Master: commit.Lead(n.instant(), appointment, run), node: n, led: led}
	n.newestTerm = n.term
	n.logf(n.process, "begins epoch %d at offset %d", appointment.Epoch, run.End)
	n.reach(termBegun, n.host)
	n.record()
	n.term.keepTicking()
}

func (n *node) resign() {
	n.stopFollowing()
	if t := n.term; t != nil {
		n.term = nil
		t.close()
		t.Resign()
		n.mayDrop = true
	}
}

// cutOff is the replicator's part of a fence.
func (n *node) cutOff(epoch topology.Epoch) {
	n.fence.Raise(epoch)
	if n.term != nil {
		n.term.Fence(epoch)
		n.term.enforce()
	}
	if n.link != nil && !n.fence.Admits(n.link.epoch) {
		n.stopFollowing()
	}
}

func (t *term) close() {
	t.Stop()
	t.enforce()
	t.task.cancelled = true
	for _, c := range t.conns {
		c.close()
	}
}

func (t *term) enforce() {
	if t.Enforce() && t.RefusesWrites() {
		t.node.reach(writesRefused, nil)
	}
	t.node.mayDrop = true
}

func (t *term) keepTicking() {
	n := t.node
	var tick func()
	tick = func() {
		if t.task.cancelled {
			return
		}
		t.Tick(n.instant(), n.log.end())
		t.enforce()
		t.propose()
		n.expire()
		n.after(t.Policy().TickInterval()+n.upTo(n.setup.slack/4), tick)
	}
	n.after(t.Policy().TickInterval(), tick)
}

func (t *term) propose() {
	if t.proposing {
		return
	}
	set, needed := t.Proposal()
	if !needed {
		return
	}
	n, request := t.node, t.led.Proposal(set)
	if n.options.Trace != nil {
		n.logf(n.process, "proposes %s in place of set %d", n.names(request.Members), set.Version)
	}
	n.reach(setProposed, n.host)
	t.proposing = true
	n.askOnce(toCommit(authority.Command{SetInSync: &request}), func(a answer) {
		n.after(n.span(0.05), func() { t.proposing = false })
		if t.task.cancelled || !n.offer(a.group) {
			return
		}
		if current, ok := t.led.Outcome(a.group); ok && !t.task.cancelled {
			if role.MustRemember(t.led.Shard, a.group.Shard(t.led.Shard.ID)) {
				n.disk.topology = n.newest
			}
			t.Learn(n.instant(), current)
			t.enforce()
		}
	})
}

// accept takes the first message of a stream.
func (n *node) accept(c *conn, first any) {
	c.receive = nil
	if greeting, isProxy := first.(session.Greeting); isProxy {
		n.acceptLink(c, greeting)
		return
	}
	greeting, isReplica := first.(hello)
	switch t := n.term; {
	case !isReplica:
		n.receiveSlots(c, first.(migrationMessage))
	case t == nil || !t.Admits(greeting.epoch) || !t.Feeds(greeting.replica.Node):
		c.close()
	case greeting.purpose == forFarewell:
		t.Left(n.instant(), greeting.replica)
		t.enforce()
	default:
		t.conns = append(slices.DeleteFunc(t.conns, func(c *conn) bool { return c.closed }), c)
		if greeting.purpose == forLog {
			t.serveLog(c, greeting)
		} else {
			t.serveHeartbeats(c, greeting.replica)
		}
	}
}

func (t *term) serveHeartbeats(c *conn, replica topology.Member) {
	n, heard := t.node, t.node.now
	c.receive = func(echo any) {
		heard = n.now
		t.Granted(n.instant(), replica, echo.(commit.Heartbeat))
		t.enforce()
	}
	var beat func()
	beat = func() {
		if c.closed || !t.Feeds(replica.Node) || n.now-heard > n.span(1) {
			c.close()
			return
		}
		c.send(t.Heartbeat(n.instant()))
		n.after(t.Policy().HeartbeatInterval(), beat)
	}
	beat()
}

func (t *term) serveLog(c *conn, greeting hello) {
	n := t.node
	c.receive = func(offset any) {
		t.Acknowledged(n.instant(), greeting.replica, greeting.epoch, offset.(log.Offset))
		t.enforce()
	}
	oldest := max(n.log.start, n.log.end()-log.Offset(n.setup.backlog))
	if n.history.Contains(greeting.id, greeting.end) && oldest <= greeting.end && greeting.end <= n.log.end() {
		c.send(resync{id: n.history.ID})
		t.feeds = append(t.feeds, &feed{c, greeting.end})
		return
	}
	n.after(n.delay(), func() {
		c.send(resync{id: n.history.ID, offset: n.log.end(), snapshot: new(n.data), ledger: n.snapshotLedger()})
		t.feeds = append(t.feeds, &feed{c, n.log.end()})
	})
}

func (n *node) feedReplicas() {
	if n.term == nil {
		return
	}
	for _, f := range n.term.feeds {
		if end := n.log.end(); f.sent < end && !f.conn.closed {
			f.conn.send(n.log.since(f.sent))
			f.sent = end
		}
	}
}

// awaitInSync is Replicator.AwaitInSync for the log as it is now.
func (n *node) awaitInSync(work *task, done func(error)) {
	t, end := n.term, n.log.end()
	over := func() bool { return t == nil || t != n.term }
	n.await(work, func() bool { return over() || t.Holds(end) && t.Gate.Passed(end) }, func() {
		if over() {
			done(errNotWritable)
		} else {
			done(nil)
		}
	})
}
