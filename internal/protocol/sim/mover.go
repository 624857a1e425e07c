package sim

import (
	"errors"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/authority"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

var errStream = errors.New("the stream broke, or the target refused or was silent")

// A mover drives package migration, as package reshard does.
type mover struct {
	view             migration.View
	source           migration.Source
	target           migration.Target
	sending, purging bool
	// filed is what the files of the in-sync set had when this node last confirmed an attempt.
	filed []*image
}

// A migrationMessage goes from source to target. The answer is the message itself.
type migrationMessage struct {
	attempt topology.AttemptID
	kind    migration.Message
	entry   entry
}

func (n *node) learn(assigned role.Assignment) {
	n.view = migration.View{Group: assigned.Group, Shard: assigned.Led()}
	n.startMoving()
}

func (n *node) startMoving() {
	if !n.sending && n.view.Sends() {
		n.sendSlots()
	}
	if !n.purging && n.view.Purges() {
		n.purge()
	}
}

// while returns a task that is cancelled soon after the view ceases to satisfy holds.
func (n *node) while(holds func(migration.View) bool, ended func()) *task {
	t := new(task)
	n.await(t, func() bool { return !holds(n.view) }, func() {
		n.soon(func() {
			if !t.cancelled {
				t.cancelled = true
				ended()
			}
		})
	})
	return t
}

func (n *node) hold(attempt topology.AttemptID, on bool) {
	n.place.Hold(attempt, on)
	n.obey()
}

func (n *node) drain(set slots.Set, done func(error)) {
	drained := func() bool { return !n.reservations().Concern(&set) }
	if drained() {
		done(nil)
		return
	}
	n.reach(moveAwaitedAttempt, nil)
	n.within(1.0/3, drained, func() {
		if drained() {
			done(nil)
		} else {
			done(errStream)
		}
	})
}

type sender struct {
	*node
	task    *task
	attempt topology.Migration
	addr    string
	conn    *conn
	// copied are the keys whose snapshot is sent, and forwarded is how much of their log is.
	copied    keySet
	forwarded log.Offset
}

func (n *node) sendSlots() {
	group := n.view.Group
	s := &sender{node: n, attempt: *n.view.Attempt()}
	s.addr, n.sending = group.Node(group.Shard(s.attempt.Target).Master.Node).Addr(), true
	s.task = n.while(func(v migration.View) bool { return v.Has(s.attempt.ID) }, func() {
		s.conn.close()
		n.sending = false
		n.startMoving()
	})
	s.drive(n.source.Start(s.attempt.ID))
}

func (s *sender) drive(last migration.Outcome) {
	began := s.now
	sequence(s.process, s.task, s.source.Step(last), s.take, func(err error) {
		_, receipts, _ := s.ledger.Size()
		s.drive(migration.Outcome{Failed: err != nil, Took: s.now - began, HasReceipts: receipts > 0 || s.reservations().Used()})
	})
}

func (s *sender) take(action migration.Action, done func(error)) {
	s.logf(s.process, "attempt %d: %s", s.attempt.ID, action)
	switch action {
	case migration.AwaitLease:
		s.await(s.task, s.writable, func() { done(nil) })
	case migration.Open:
		s.conn, s.forwarded = s.dial(s.addr), s.log.end()
		s.exchange(migration.Begin, 3, done)
	case migration.DemandFiles:
		if s.view.Shard != nil && slices.ContainsFunc(s.view.Shard.InSync.Members, func(m topology.Member) bool { return s.runs[m.Run].keepsFiles() }) {
			s.exchange(migration.Durable, 3, done)
		} else {
			done(nil)
		}
	case migration.Copy:
		s.copy(0, nil, done)
	case migration.CatchUp:
		s.forward()
		s.exchange(migration.Mark, 3, done)
	case migration.Finish:
		s.forward()
		s.exchange(migration.End, 1.0/3, done)
	case migration.AwaitWatches:
		s.awaitWatches(keysIn(s.attempt.Slots), done)
	case migration.Drain:
		s.drain(slots.SetOf(s.attempt.Slots...), done)
	case migration.CommitReceipts:
		s.commitReceipts(done)
	case migration.Pause, migration.Resume:
		s.hold(s.attempt.ID, action == migration.Pause)
		s.reach(slotsPaused, s.host)
		done(nil)
	default:
		s.end(action == migration.Commit, done)
	}
}

func (s *sender) commitReceipts(done func(error)) {
	waiting, outcome := new(task), errNotWritable
	s.awaitInSync(waiting, func(err error) { waiting.cancelled, outcome = true, err })
	s.within(1.0/3, func() bool { return waiting.cancelled }, func() {
		waiting.cancelled = true
		done(outcome)
	})
}

// copy sends the keys from k on, each in a snapshot of its own.
func (s *sender) copy(k key, err error, done func(error)) {
	for k < keyCount && !keysIn(s.attempt.Slots).has(k) {
		k++
	}
	if k == keyCount || err != nil || s.task.cancelled {
		done(err)
		return
	}
	s.forward()
	if s.copied |= 1 << k; s.data[k] != nil {
		s.emit(entry{key: k, to: s.data[k]})
	}
	s.after(s.upTo(s.span(0.1)), func() { s.copy(k+1, nil, done) })
}

func (s *sender) forward() {
	if s.forwarded < s.log.start || s.forwarded > s.log.end() {
		s.conn.close() // The log was reset.
		return
	}
	for _, e := range s.log.since(s.forwarded) {
		if e.drop, e.bound = e.drop&s.copied, false; e.drop != 0 || e.to != nil && s.copied.has(e.key) {
			s.emit(e)
		}
	}
	s.forwarded = s.log.end()
}

func (s *sender) emit(e entry) { s.conn.send(migrationMessage{s.attempt.ID, migration.Data, e}) }

func (s *sender) exchange(kind migration.Message, patience float64, done func(error)) {
	c, acknowledged := s.conn, false
	c.receive = func(any) { acknowledged = true }
	c.send(migrationMessage{attempt: s.attempt.ID, kind: kind})
	s.within(patience, func() bool { return acknowledged || c.closed }, func() {
		if acknowledged {
			done(nil)
		} else {
			done(errStream)
		}
	})
}

func (s *sender) end(commit bool, done func(error)) {
	s.conn.close()
	if commit {
		s.reach(commitAsked, s.host)
	}
	request := &message.EndMigrationRequest{Attempt: s.attempt.ID, Commit: commit}
	s.askOnce(toCommit(authority.Command{EndMigration: request}), func(a answer) {
		if s.offer(a.group); a.group == nil {
			a.err = errNotLeader
		}
		s.after(s.span(0.05), func() { done(a.err) })
	})
}

type receiver struct {
	*node
	task    *task
	conn    *conn
	attempt topology.Migration
	// unread begins with the message in hand.
	unread []migrationMessage
	// onDisk is the outcome of the last Persist.
	onDisk bool
}

func (n *node) receiveSlots(c *conn, first migrationMessage) {
	r := &receiver{node: n, conn: c, unread: []migrationMessage{first}}
	c.receive = func(message any) {
		if r.unread = append(r.unread, message.(migrationMessage)); len(r.unread) == 1 {
			r.handle()
		}
	}
	n.within(3, func() bool { return n.view.Knows(first.attempt) }, func() {
		if !n.view.Receives(first.attempt) {
			c.close()
			return
		}
		r.attempt = *n.view.Attempt()
		r.task = n.while(func(v migration.View) bool { return v.Has(first.attempt) }, c.close)
		r.handle()
	})
}

func (r *receiver) handle() {
	sequence(r.process, r.task, r.target.Step(r.attempt.ID, r.unread[0].kind), r.take, func(err error) {
		if err != nil {
			r.conn.close()
		} else if r.unread = r.unread[1:]; len(r.unread) > 0 {
			r.handle()
		}
	})
}

func (r *receiver) take(action migration.Action, done func(error)) {
	switch action {
	case migration.Clear:
		r.apply(entry{drop: keysIn(r.attempt.Slots)}, done)
	case migration.Apply:
		r.apply(r.unread[0].entry, done)
	case migration.Arrive:
		done(nil)
	case migration.Replicate:
		r.awaitInSync(r.task, done)
	case migration.Persist:
		r.persist(r.log.end(), done)
	case migration.RequireFiles:
		if r.onDisk {
			done(nil)
		} else {
			r.cancelJob() // The operator has read why.
			done(errStream)
		}
	case migration.Hold:
		r.logf(r.process, "attempt %d: confirms", r.attempt.ID)
		r.hold(r.attempt.ID, true)
		r.reach(slotsConfirmed, r.host)
		done(nil)
	case migration.Drain:
		r.drain(slots.Set{}, done)
	case migration.Acknowledge:
		r.conn.send(r.unread[0])
		done(nil)
	default:
		done(errStream)
	}
}

func (n *node) keepsFiles() bool { return n.settings.persistence != inMemory }

// persist stands for control.Persist, which is asked again until it is answered. A snapshot
// stands for the append-only file that a node without one borrows.
func (r *receiver) persist(end log.Offset, done func(error)) {
	r.after(r.delay(), func() {
		if r.task.cancelled || !r.view.Leads(r.attempt.TargetEpoch) || r.diskFails() {
			done(errNotWritable)
			return
		}
		r.onDisk = false
		for _, member := range r.view.Shard.InSync.Members {
			switch n := r.runs[member.Run]; {
			case !n.keepsFiles() || n.diskFails():
				continue
			case n.dead || n.paused || n.history.Epoch != r.attempt.TargetEpoch || n.log.end() < end || n.settings.persistence != snapshots && n.journal.offset < end:
				r.after(r.span(0.005), func() { r.persist(end, done) })
				return
			case n.settings.persistence == snapshots:
				n.save("")
			default:
				n.disk.synced = n.disk.written
			}
			r.onDisk = true
		}
		r.noteFiles()
		done(nil)
	})
}

func (r *receiver) noteFiles() {
	r.filed = nil
	for i := 0; r.view.Shard != nil && i < len(r.view.Shard.InSync.Members); i++ {
		if n := r.runs[r.view.Shard.InSync.Members[i].Run]; n.keepsFiles() && !n.diskFails() {
			r.filed = append(r.filed, n.disk.synced)
		}
	}
}

// checkFiled follows the move of a key to a shard. Its source could have saved it at any moment.
func (o *oracle) checkFiled(k key, source, target *topology.Shard) {
	if source == nil || !o.runs[source.Master.Run].keepsFiles() {
		return
	}
	filed, needed := o.runs[target.Master.Run].filed, o.keys[k].shown
	if len(filed) == 0 || slices.ContainsFunc(filed, func(files *image) bool { return needed != nil && (files == nil || !files.data[k].holds(needed)) }) {
		o.violate(UnfiledMove, "%v moved to shard %d, whose files lack %v", k, target.ID, needed)
	}
}

func (r *receiver) apply(e entry, done func(error)) {
	r.await(r.task, r.writable, func() {
		if r.place.Transit().Attempt != r.attempt.ID || r.refusesWrites() {
			done(errNotWritable)
			return
		}
		r.append(e)
		done(nil)
	})
}

func (n *node) purge() {
	began, dropped, judged := n.view, role.Transit{}, topology.Version(0)
	again := func() {
		n.purging = false
		n.startMoving()
	}
	n.purging = true
	t := n.while(began.SameTerm, again)
	sequence(n.process, t, migration.Purge(), func(action migration.Action, done func(error)) {
		switch action {
		case migration.AwaitLease:
			n.await(t, n.writable, func() { done(nil) })
		case migration.Keep:
			if judged = n.view.Group.Version; n.copy().OnDisk && n.data.keys()&keysIn(n.view.Precious()) != 0 {
				done(n.setAside())
			} else {
				done(nil)
			}
		case migration.Drop:
			if dropped = n.place.Transit(); !n.writable() {
				done(errNotWritable)
				return
			}
			n.logf(n.process, "purges %v", dropped.Stale)
			n.oracle.purges(n, keysIn(dropped.Stale), judged)
			n.append(entry{drop: keysIn(dropped.Stale)})
			n.reach(slotsPurged, n.host)
			done(nil)
		case migration.Replicate:
			n.awaitInSync(t, done)
		case migration.ReportPurge:
			request := began.Purged(dropped.Stale)
			n.ask(t, toCommit(authority.Command{Purged: &request}), func(a answer) {
				n.offer(a.group)
				n.await(t, func() bool { return n.view.Group.Version >= max(a.group.Version, request.Version+1) }, func() { done(nil) })
			})
		}
	}, func(error) {
		t.cancelled = true
		n.after(n.span(0.01), again)
	})
}
