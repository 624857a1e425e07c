package session

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file has a master's part in the steps of an attempt. A method that returns a record has
// applied it. The driver logs that together with the step's effects.

// AwaitsInSync reports whether a step that succeeds is answered only once the whole in-sync set has
// the log, in async mode too. Other shards act on that answer, so no failover may take it back.
func (k Kind) AwaitsInSync() bool { return k == Reserve || k == Decide || k == Apply }

// Terms are the Note of Reserve and of Decide.
type Terms struct {
	Home     topology.ShardID
	Patience time.Duration
	// Waits lets a Reserve queue for its keys. Attempts queue in the order of their shards, which rules out deadlock.
	Waits bool
	// Reserved says that the home of a Decide has a reservation too.
	Reserved bool
	Parts    []Part
}

func (t *Terms) append(to []byte) []byte {
	var flags uint64
	if t.Waits {
		flags |= 1
	}
	if t.Reserved {
		flags |= 2
	}
	for _, number := range [...]uint64{uint64(t.Home), uint64(t.Patience.Milliseconds()), flags} {
		to = binary.AppendUvarint(to, number)
	}
	return appendParts(to, t.Parts)
}

// ParseTerms keeps none of the note's bytes.
func ParseTerms(note []byte) (Terms, error) {
	f := fields{rest: note}
	t := Terms{Home: topology.ShardID(f.number()), Patience: f.patience()}
	flags := f.number()
	if t.Waits, t.Reserved, t.Parts = flags&1 != 0, flags&2 != 0, f.parts(); f.broken {
		return Terms{}, errMalformed
	}
	return t, nil
}

// Grants reports whether keys may be reserved now. If not, it queues the turn, unless that is nil.
// Reserve may follow while no command on those keys has run.
func (t *Reservations) Grants(scope Scope, turn *Turn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.judge(!t.conflicts(scope) && !t.turns.precede(scope, turn), scope, turn, true)
}

// Confirms reports whether what a Glance has read still stands. A reserved key may belong to an
// attempt of which another shard has already shown its part.
func (t *Reservations) Confirms(scope Scope, unchanged bool) bool {
	return unchanged && t.Admit(scope, nil)
}

// Reserve keeps the reservation. It returns nil if the shard has no room for its Work.
func (t *Reservations) Reserve(r *Reservation) Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.workBytes+len(r.Work) > MaxReservedBytes {
		return nil
	}
	t.insert(r)
	return r.appendRecord(nil)
}

// End takes an attempt's reservation, whose Work is then to run at once or never. It returns nil if there is none.
func (t *Reservations) End(attempt Attempt) (*Reservation, Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.byAttempt[attempt]
	if r == nil {
		return nil, nil
	}
	t.end(attempt)
	return r, beginRecord(nil, endRecord, attempt.Account, uint64(attempt.Frame))
}

// Decide is the commit point of an attempt, and ends the home's own reservation. It reports false if
// some shard may have given the attempt up. The record is nil if nobody else needs to know.
func (l *Ledger) Decide(attempt Attempt, anchor slots.Slot, terms *Terms) (record Record, decided bool) {
	t, b := &l.Reservations, l.books()[attempt.Account]
	if b == nil || attempt.Frame <= Frame(b.barred.Load()) {
		return nil, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if terms.Reserved && t.byAttempt[attempt] == nil {
		return nil, false
	} else if !terms.Reserved && len(terms.Parts) == 0 {
		return nil, true
	}
	d := &Decision{Attempt: attempt, Anchor: anchor, Patience: terms.Patience, Parts: terms.Parts}
	t.decide(d)
	return d.appendRecord(nil), true
}

// Applied answers an Apply that has found no reservation, once the log is committed.
func (l *Ledger) Applied(account Account, apply *Message) Message {
	answer := l.Answer(account, apply, Standing{Committed: true, InSync: true})
	if answer.Count == 0 {
		answer.Outcome = Unknown
	}
	return answer
}

// Forget returns the record for such a message, which the driver must apply, or nil if it has no use.
func (t *Reservations) Forget(account Account, forget *Message) (record Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for frame := range slices.Chunk(forget.Body[:len(forget.Body)&^7], 8) {
		if t.decisions[Attempt{account, Frame(order.Uint64(frame))}] == nil {
			continue
		} else if record == nil {
			record = beginRecord(nil, forgetRecord, account)
		}
		record = binary.AppendUvarint(record, order.Uint64(frame))
	}
	return record
}

func (t *Reservations) decided(attempt Attempt) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.decisions[attempt] != nil
}
