package sim

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A porter is a node's part in the links of proxies.
type porter struct {
	ledger session.Ledger
	// memos is what an append-only file would have of the ledger.
	memos   *memo
	door    *session.Door[*tunnel]
	tunnels []*tunnel
	// linkedAt is the last time at which each account had a link here.
	linkedAt map[session.Account]time.Duration
}

// A memo is a snapshot of a ledger, or else a record that follows one. The nil memo is an empty ledger.
type memo struct {
	before *memo
	saved  []byte
}

func (n *node) snapshotLedger() *memo { return &memo{saved: n.ledger.Snapshot()} }

func (n *node) loadLedger(last *memo) {
	n.ledger.Adopt(last.load())
	n.memos = last
	if _, receipts, _ := n.ledger.Size(); receipts > 0 {
		n.reach(receiptsLoaded, nil)
	}
}

func (m *memo) load() (ledger *session.Ledger) {
	var err error
	switch {
	case m == nil:
		return new(session.Ledger)
	case m.before == nil:
		ledger, err = session.Load(m.saved)
	default:
		ledger = m.before.load()
		err = ledger.Apply(m.saved)
	}
	if err != nil {
		panic(err)
	}
	return ledger
}

// applyRecord is for a record that no Progress has applied.
func (n *node) applyRecord(record session.Record) {
	if err := n.ledger.Apply(record); err != nil {
		panic(err)
	}
}

// mayLog reports whether a term takes records now.
func (n *node) mayLog(gate *log.Gate) bool {
	return n.gate == gate && n.writable()
}

func (n *node) logRecord(record session.Record) {
	n.applyRecord(record)
	n.append(entry{record: record})
}

// doorOfTerm is for a master.
func (n *node) doorOfTerm() *session.Door[*tunnel] {
	n.door.Lead(n.instant(), n.epoch())
	return n.door
}

func (n *node) lapseAccounts() {
	if n.gate != nil && n.mayLog(n.gate) {
		for _, record := range n.doorOfTerm().Lapse(n.instant()) {
			n.logf(n.process, "lets an account lapse")
			n.oracle.lapsed(n, session.Account(binary.LittleEndian.Uint64(record[1:])))
			n.logRecord(record)
		}
	}
	n.after(n.span(0.33), n.lapseAccounts)
}

// A tunnel is a master's end of one link, as in package tunnel.
type tunnel struct {
	*node
	conn     *conn
	greeting session.Greeting
	shard    topology.ShardID
	// termGate is that of the term in which it was admitted, and fenced the link that it waits for.
	termGate *log.Gate
	fenced   *tunnel
	// earlier is the end of all that earlier links have logged.
	earlier log.Offset
	// seal is the end of its session.Seal, or zero.
	seal log.Offset
	// A link that is closed may still run commands, until it is over.
	welcomed, closed, over bool
	heardAt                time.Duration
	// toldPosition is the last that all its subscribers were told.
	toldPosition session.Position

	seats  []*seat
	unsent []heldMessage
}

// A heldMessage leaves once an offset is committed, and if it says so held by the in-sync set.
type heldMessage struct {
	*session.Message
	offset log.Offset
	inSync bool
}

func (n *node) epoch() topology.Epoch {
	if n.place.Shard == nil {
		return 0
	}
	return n.place.Shard.Epoch
}

func (n *node) acceptLink(c *conn, greeting session.Greeting) {
	t := &tunnel{node: n, conn: c, greeting: greeting}
	n.after(greeting.Silence, func() {
		if !t.welcomed {
			t.close()
		}
	})
	t.once(func() bool { return n.epoch() >= greeting.Epoch }, t.admit)
}

// once waits for a condition, unless the link closes first.
func (t *tunnel) once(holds func() bool, then func()) {
	t.await(&t.forever, func() bool { return t.closed || holds() }, func() {
		if !t.closed {
			then()
		}
	})
}

func (t *tunnel) admit() {
	err := errNotWritable
	if t.termGate = t.gate; t.gate != nil {
		t.fenced, err = t.doorOfTerm().Admit(t.greeting, t)
	}
	if err != nil {
		t.reach(linkRefused, nil)
		t.close()
		return
	}
	t.shard = t.place.Shard.ID
	if t.tunnels = append(t.tunnels, t); t.fenced != nil {
		t.reach(linkFenced, nil)
		t.fenced.close()
	}
	t.once(func() bool {
		_, record := t.door.Open(t.greeting)
		return t.isAlone() && t.gate == t.termGate && t.leased() && (record == nil || t.mayLog(t.termGate))
	}, t.open)
}

func (t *tunnel) isAlone() bool { return t.fenced == nil || t.fenced.over }

func (t *tunnel) open() {
	reception, record := t.door.Open(t.greeting)
	if record != nil {
		t.logRecord(record)
	}
	t.earlier = t.log.end()
	t.once(func() bool { return t.termGate.Passed(t.earlier) || t.drops(t.earlier) }, func() {
		// Reads go on while writes are refused.
		if !t.termGate.Passed(t.earlier) {
			if t.gate != t.termGate || !t.refusesWrites() || !t.leased() {
				t.close()
				return
			}
			t.oracle.mayLoseOpening(t.node, t.greeting.Account)
		}
		t.welcomed, t.heardAt, t.conn.receive, t.conn.onEnd = true, t.now, t.take, t.close
		t.conn.send(reception)
		t.keepAlive()
	})
}

func (t *tunnel) drops(offset log.Offset) bool {
	return errors.Is(t.termGate.Wait(offset, never), log.ErrDropped)
}

func (t *tunnel) close() {
	if t.closed {
		return
	}
	t.closed = true
	t.conn.close()
	t.await(&t.forever, t.isAlone, func() {
		t.soon(func() {
			t.over = true
			for _, s := range t.seats {
				s.detach()
			}
			t.door.Leave(t.instant(), t.greeting.Account, t)
		})
	})
}

func (t *tunnel) keepAlive() {
	if t.closed || t.now-t.heardAt > t.greeting.Silence {
		t.close()
		return
	}
	if t.linkedAt[t.greeting.Account] = t.now; t.gate == t.termGate && t.leased() {
		t.conn.send(&session.Message{Kind: session.Beat})
	}
	t.tellPositions()
	t.after(t.greeting.Silence/8, t.keepAlive)
}

func (t *tunnel) take(message any) {
	m, account := message.(*session.Message), t.greeting.Account
	switch t.heardAt = t.now; m.Kind {
	case session.Inquire:
		answer := t.ledger.Answer(account, m, session.Standing{
			Committed: t.termGate.Passed(t.earlier) && !t.refusesWrites() && t.writable(), InSync: t.isInSync(t.earlier), Sealed: t.seal != 0 && t.termGate.Passed(t.seal),
		})
		if t.conn.send(&answer); answer.Outcome == session.Later {
			t.reach(inquiryPutOff, nil)
			t.soon(t.logSeal)
		}
	case session.Beat:
		if record := t.ledger.Release(account, m); record != nil {
			t.soon(func() {
				if !t.over && t.mayLog(t.termGate) {
					t.reach(receiptsReleased, nil)
					t.logRecord(record)
				}
			})
		}
	case session.Forget:
		t.soon(func() {
			if record := t.reservations().Forget(account, m); record != nil && !t.over && t.mayLog(t.termGate) {
				t.logRecord(record)
			}
		})
	default:
		t.seatOf(m.Session).take(m)
	}
}

func (t *tunnel) isInSync(offset log.Offset) bool {
	return t.term != nil && t.term.Gate == t.termGate && t.term.Holds(offset)
}

func (t *tunnel) logSeal() {
	if t.seal == 0 && !t.over && t.mayLog(t.termGate) {
		t.logRecord(session.Seal(t.greeting.Account))
		t.seal = t.log.end()
	}
}

func (t *tunnel) seatOf(id session.ID) *seat {
	for _, s := range t.seats {
		if s.id == id {
			return s
		}
	}
	t.seats = append(t.seats, &seat{tunnel: t, id: id})
	return t.seats[len(t.seats)-1]
}

// serveLinks follows every event.
func (n *node) serveLinks() {
	n.tunnels = slices.DeleteFunc(n.tunnels, func(t *tunnel) bool { return t.over })
	for _, t := range n.tunnels {
		if n.gate != t.termGate {
			t.close()
		}
		t.seats = slices.DeleteFunc(t.seats, func(s *seat) bool { return s.detached })
		for _, s := range t.seats {
			if s.waiting {
				s.proceed()
			}
		}
	}
	for _, t := range n.tunnels {
		t.sendCommitted()
	}
}

// sendCommitted keeps the order of each session's messages. A commit that will never come ends the link.
func (t *tunnel) sendCommitted() {
	kept := t.unsent[:0]
	for _, m := range t.unsent {
		passed := t.termGate.Passed(m.offset) && (!m.inSync || t.setup.mode == topology.Sync || t.isInSync(m.offset))
		if passed && !slices.ContainsFunc(kept, func(earlier heldMessage) bool { return earlier.Session == m.Session }) {
			t.conn.send(m.Message)
		} else if kept = append(kept, m); t.mayDrop && t.drops(m.offset) {
			t.close()
		}
	}
	t.unsent = kept
}
