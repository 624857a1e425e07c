package sim

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
)

// A link is a replica's attachment to one master in one epoch, as in package replication.
type link struct {
	addr  string
	epoch topology.Epoch
	// log and beats are the present connections, and synced says that log is past its resync.
	log, beats          *conn
	synced              bool
	heard, acknowledged time.Duration
}

func (n *node) follow(assigned role.Assignment) {
	l := &link{addr: assigned.Group.Node(assigned.Shard.Master.Node).Addr(), epoch: assigned.Shard.Epoch}
	if n.link != nil && n.link.addr == l.addr && n.link.epoch == l.epoch {
		return
	}
	if n.resign(); n.fence.Join(l.epoch) {
		n.link = l
		n.keepLinked(l)
	}
}

func (n *node) stopFollowing() {
	if l := n.link; l != nil {
		l.log.close()
		l.beats.close()
		n.link = nil
	}
}

// leave is resign for a process that is about to exit.
func (n *node) leave() {
	l := n.link
	if n.resign(); l != nil {
		n.greet(l, forFarewell, nil).close()
	}
}

// keepLinked dials what is closed, and gives up on a master that has gone silent.
func (n *node) keepLinked(l *link) {
	if n.link != l {
		return
	}
	if n.now-l.heard > n.span(1) {
		l.log.close()
		l.beats.close()
		l.heard = n.now
	}
	if l.log == nil || l.log.closed {
		l.synced, l.log = false, n.greet(l, forLog, n.takeLog)
	}
	if l.beats == nil || l.beats.closed {
		l.beats = n.greet(l, forHeartbeats, n.takeHeartbeat)
	}
	if n.now-l.acknowledged >= time.Second {
		n.acknowledge()
	}
	pause := 0.15
	if !l.synced {
		pause = 0.05
	}
	n.after(n.span(pause), func() { n.keepLinked(l) })
}

func (n *node) greet(l *link, p purpose, receive func(any)) *conn {
	c := n.dial(l.addr)
	c.receive = receive
	c.send(hello{replica: n.place.Self, epoch: l.epoch, purpose: p, id: n.history.ID, end: n.log.end()})
	return c
}

func (n *node) takeHeartbeat(message any) {
	l, beat := n.link, message.(commit.Heartbeat)
	if l.heard = n.now; n.fence.Grant(n.instant(), beat) {
		n.oracle.tookPart(n, beat.Epoch)
		l.beats.send(message)
	} else {
		l.beats.close()
	}
}

func (n *node) takeLog(message any) {
	switch m := message.(type) {
	case resync:
		n.resync(m)
	case []entry:
		n.mark(m)
		for _, e := range m {
			if e.record != nil {
				n.applyRecord(e.record)
			}
			n.append(e)
		}
	}
	n.acknowledge()
}

func (n *node) resync(m resync) {
	l := n.link
	l.synced = true
	if m.snapshot == nil {
		n.history.Continue(m.id, l.epoch, n.log.end())
		n.reach(partialResync, nil)
	} else {
		n.oracle.overwrites(n, m.snapshot)
		n.data, n.log = *m.snapshot, writeLog{start: m.offset}
		if n.loadLedger(m.ledger); n.marks != nil {
			n.marks.TouchAll()
		}
		n.history.Adopt(m.id, l.epoch)
		n.journal.offset = -1
		n.journal.rewrites++
		n.oracle.loaded(n)
		n.reach(fullSync, n.host)
	}
	n.logf(n.process, "follows epoch %d from offset %d, full=%t", l.epoch, n.log.end(), m.snapshot != nil)
	n.record()
}

func (n *node) acknowledge() {
	if l := n.link; l != nil && l.synced {
		if offset := commit.Vouch(n.log.end(), n.journal.offset, n.settings.persistence == always); offset >= 0 {
			n.oracle.tookPart(n, l.epoch)
			l.log.send(offset)
			l.acknowledged = n.now
		}
	}
}
