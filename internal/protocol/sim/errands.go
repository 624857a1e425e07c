package sim

import "github.com/holdfast-kv/holdfast/internal/protocol/session"

// This file carries a master's errands, as package tunnel does.

type errandAnswer struct {
	answered bool
	givenUp  []session.Attempt
}

func (n *node) runErrands() {
	if own := n.place.Led(); own != nil && n.gate != nil && n.writable() {
		for _, errand := range n.reservations().Errands(n.instant(), n.place.Group, own) {
			n.runErrand(errand)
		}
	}
	n.after(n.span(0.05), n.runErrands)
}

func (n *node) runErrand(errand *session.Errand) {
	gate, group := n.gate, n.place.Group
	done := func(a errandAnswer) {
		retryAt := n.instant()
		if !a.answered {
			retryAt = retryAt.Add(n.span(0.03))
		}
		for _, record := range n.reservations().Done(errand, retryAt, a.answered, a.givenUp) {
			if n.mayLog(gate) {
				n.logRecord(record)
			}
		}
	}
	send := func(settled bool) {
		if !settled || errand.Gone {
			done(errandAnswer{})
			return
		}
		to := n.hostAt(group.Node(group.Shard(errand.To).Master.Node).Addr())
		call(n.process, to, n.span(1), func(reply func(errandAnswer)) { to.node.answerErrand(errand, reply) }, done)
	}
	if errand.Gone {
		n.reach(errandToNobody, nil)
	}
	if errand.NeedsCommit() {
		n.settleLog(send)
	} else {
		send(true)
	}
}

// settleLog tells whether the in-sync set came to have the log as it is now.
func (n *node) settleLog(done func(settled bool)) {
	waiting, settled := new(task), false
	n.awaitInSync(waiting, func(err error) { waiting.cancelled, settled = true, err == nil })
	n.within(2, func() bool { return waiting.cancelled }, func() {
		waiting.cancelled = true
		done(settled)
	})
}

func (n *node) answerErrand(errand *session.Errand, reply func(errandAnswer)) {
	if own := n.place.Led(); own == nil || own.ID != errand.To || n.gate == nil || !n.writable() || n.refusesWrites() {
		reply(errandAnswer{})
		return
	}
	for _, order := range errand.Orders {
		standIn := &seat{tunnel: &tunnel{node: n, shard: errand.To, termGate: n.gate, greeting: session.Greeting{Account: order.Account}}}
		standIn.frame = &session.Message{Kind: session.Apply, Frame: order.Frame, Body: order.Effects}
		standIn.endReservation()
		n.reach(partOrdered, nil)
	}
	givenUp, records := n.reservations().Judge(errand)
	for _, record := range records {
		n.logRecord(record)
		n.reach(attemptGivenUp, n.host)
	}
	n.settleLog(func(settled bool) { reply(errandAnswer{settled, givenUp}) })
}
