package session

import (
	"iter"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// A Tie is a step of an attempt in one shard's log. A reader of all shards' logs needs them to keep transactions whole.
type Tie struct {
	Attempt
	Kind TieKind `json:"kind"`
	// Home goes with Reserved.
	Home topology.ShardID `json:"home,omitempty"`
}

// A TieKind says which step.
type TieKind uint8

// A reservation lasts from Reserved to Unreserved, and a decision from Decided to Forgotten.
const (
	Reserved TieKind = iota + 1
	Unreserved
	Decided
	Forgotten
)

// TiesIn yields those of any memo.
func TiesIn(record Record) iter.Seq[Tie] {
	const headBytes = 9
	return func(yield func(Tie) bool) {
		if len(record) <= headBytes {
			return
		}
		f := fields{rest: record[headBytes:]}
		attempt := Attempt{Account(order.Uint64(record[1:])), Frame(f.number())}
		switch record[0] {
		case reserveRecord:
			f.number()
			yield(Tie{attempt, Reserved, topology.ShardID(f.number())})
		case endRecord:
			yield(Tie{Attempt: attempt, Kind: Unreserved})
		case decideRecord:
			f.number()
			if f.number(); yield(Tie{Attempt: attempt, Kind: Unreserved}) && len(f.rest) > 0 {
				yield(Tie{Attempt: attempt, Kind: Decided})
			}
		case forgetRecord:
			for yield(Tie{Attempt: attempt, Kind: Forgotten}) && len(f.rest) > 0 {
				attempt.Frame = Frame(f.number())
			}
		}
	}
}

// Ties returns the reservations and the decisions that last.
func (t *Reservations) Ties() (ties []Tie) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ties = slices.Grow(ties, len(t.byAttempt)+len(t.decisions))
	for attempt, r := range t.byAttempt {
		ties = append(ties, Tie{attempt, Reserved, r.Home})
	}
	for attempt := range t.decisions {
		ties = append(ties, Tie{Attempt: attempt, Kind: Decided})
	}
	return ties
}
