package session

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/slots"
)

func (s Scope) meets(other Scope) bool {
	if s.Whole || other.Whole {
		return true
	}
	return slices.ContainsFunc(s.Keys, func(key Key) bool { return slices.Contains(other.Keys, key) })
}

// The model is two lists. Whoever waits asks again only after a token, so one that is not woken fails the test.
func TestReservationsAndTurnsAgreeWithAPlainModel(t *testing.T) {
	type waiter struct {
		Turn
		scope    Scope
		reserves bool
	}
	for seed := range uint64(300) {
		random, ledger, replica := rand.New(rand.NewPCG(seed, 0)), new(Ledger), new(Ledger)
		table := &ledger.Reservations
		var held []*Reservation
		var waiting []*waiter
		var frame Frame
		mayGo := func(w *waiter, earlier []*waiter) bool {
			return !slices.ContainsFunc(held, func(r *Reservation) bool { return r.meets(w.scope) }) &&
				!(w.reserves && slices.ContainsFunc(earlier, func(other *waiter) bool { return other.scope.meets(w.scope) }))
		}
		ask := func(w *waiter, earlier []*waiter) bool {
			judge, want := table.Admit, mayGo(w, earlier)
			if w.reserves {
				judge = table.Grants
			}
			if judge(w.scope, &w.Turn) != want || w.Queued() == want {
				t.Fatalf("seed %d: %+v should go: %t", seed, w.scope, want)
			}
			if frame++; want && w.reserves {
				held = append(held, &Reservation{Attempt: Attempt{1, frame}, Session: 7, Home: 2, Patience: time.Second, Scope: w.scope, Work: []byte("work")})
				_ = replica.Apply(table.Reserve(held[len(held)-1]))
			}
			return want
		}
		for range 200 {
			switch choice := random.IntN(10); {
			case choice < 5:
				w := &waiter{scope: Scope{Whole: random.IntN(12) == 0}, reserves: choice < 3}
				for range 1 + random.IntN(3) {
					w.scope.Keys = append(w.scope.Keys, KeyOf([]byte{byte(random.IntN(3))}, slots.Slot(random.IntN(3))))
				}
				if !ask(w, waiting) {
					waiting = append(waiting, w)
				}
			case choice < 9 && len(held) > 0:
				at := random.IntN(len(held))
				_, record := table.End(held[at].Attempt)
				held, _ = slices.Delete(held, at, at+1), replica.Apply(record)
			case len(waiting) > 0:
				at := random.IntN(len(waiting))
				table.Leave(&waiting[at].Turn)
				waiting = slices.Delete(waiting, at, at+1)
			}
			for at := 0; at < len(waiting); at++ {
				if w := waiting[at]; len(w.Ready) > 0 {
					if <-w.Ready; ask(w, waiting[:at]) {
						waiting, at = slices.Delete(waiting, at, at+1), -1
					}
				}
			}
			for at, w := range waiting {
				if mayGo(w, waiting[:at]) {
					t.Fatalf("seed %d: %+v was not woken", seed, w.scope)
				}
			}
			if table.Idle() != (len(held)+len(waiting) == 0) {
				t.Fatalf("seed %d: the table is idle: %t", seed, table.Idle())
			}
		}
		loaded, err := Load(ledger.Snapshot())
		if err != nil || loaded.Reservations.Census(0).Reservations != len(held) || !bytes.Equal(loaded.Snapshot(), replica.Snapshot()) {
			t.Fatalf("seed %d: the snapshot and the log differ: %v", seed, err)
		}
	}
}

func TestAShardRefusesReservationsPastItsRoom(t *testing.T) {
	var table Reservations
	table.workBytes = MaxReservedBytes - 3
	if table.Reserve(&Reservation{Work: []byte("four")}) != nil || !table.Idle() || table.Reserve(&Reservation{Work: []byte("two")}) == nil {
		t.Fatal("the limit is not at MaxReservedBytes")
	}
}

func FuzzTerms(f *testing.F) {
	f.Add((&Terms{Home: 3, Patience: time.Second, Waits: true, Parts: []Part{{1, []byte("effects")}, {2, nil}}}).append(nil))
	f.Fuzz(func(t *testing.T, note []byte) {
		if terms, err := ParseTerms(note); err == nil {
			if again, err := ParseTerms(terms.append(nil)); err != nil || !bytes.Equal(again.append(nil), terms.append(nil)) {
				t.Fatalf("%+v came back as %+v: %v", terms, again, err)
			}
		}
	})
}
