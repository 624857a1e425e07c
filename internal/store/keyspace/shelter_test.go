package keyspace

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/holdfast-kv/holdfast/slots"
)

// A slotSubject spreads its keys over a few slots, several of them in one stripe.
type slotSubject struct {
	*subject
	tags []string
}

func newSlotSubject(t *testing.T) slotSubject {
	s := slotSubject{subject: &subject{T: t, data: New(2, true), model: [2]map[string]record{{}, {}}, random: rand.New(rand.NewPCG(3, 4))}}
	for i := 0; len(s.tags) < 8; i++ {
		if tag := fmt.Sprintf("{%d}", i); slots.Of([]byte(tag))%StripeCount < 2 {
			s.tags = append(s.tags, tag)
		}
	}
	t.Cleanup(func() {
		s.data.Discard()
		s.data.sweeper.running.Wait()
		if used := s.data.heap.Usage().UsedBytes; used != 0 {
			t.Errorf("%d bytes leaked", used)
		}
		s.data.Close()
	})
	return s
}

func (s slotSubject) write(steps int) {
	for range steps {
		name := fmt.Sprint(s.tags[s.random.IntN(len(s.tags))], s.random.IntN(3000))
		var v Value
		if key := s.data.Locate([]byte(name)); !s.data.Find(0, key, &v) {
			s.data.Insert(0, key, Hash, 0, 0, &v)
		}
		s.model[0][name] = s.change(&v, s.model[0][name])
	}
}

func (s slotSubject) someSlots() *slots.Set {
	var set slots.Set
	for range 3 {
		set.Add(slots.Of([]byte(s.tags[s.random.IntN(len(s.tags))])))
	}
	return &set
}

// only returns the records whose slots are, or are not, in a set.
func only(records map[string]record, set *slots.Set, in bool) map[string]record {
	kept := maps.Clone(records)
	maps.DeleteFunc(kept, func(name string, _ record) bool { return set.Has(slots.Of([]byte(name))) != in })
	return kept
}

func TestASnapshotOfSlotsOutlivesWritesAndDrops(t *testing.T) {
	s := newSlotSubject(t)
	for range 12 {
		s.write(10_000)
		set := s.someSlots()
		want, got := only(s.model[0], set, true), map[string]record{}
		snapshot, err := s.data.SnapshotSlots(t.Context(), set, func() {})
		if err != nil {
			t.Fatal(err)
		}
		err = snapshot.Each(func(_ int, v *Value) error {
			if _, seen := got[string(v.Key())]; seen {
				return fmt.Errorf("%s came twice", v.Key())
			}
			got[string(v.Key())] = recordOf(v)
			if s.write(1); s.random.IntN(1000) == 0 {
				dropped := s.someSlots()
				s.data.DropSlots(0, 0, dropped)
				s.model[0] = only(s.model[0], dropped, false)
			}
			return nil
		})
		if snapshot.Close(); err != nil {
			t.Fatal(err)
		}
		s.expect(got, want)
		s.expectModel()
	}
}

func TestHiddenSlotsAreNotSeenAndShelteredOnesNeverDue(t *testing.T) {
	s := newSlotSubject(t)
	s.write(5000)
	shelter, all := &Shelter{Hidden: *s.someSlots(), Pinned: *s.someSlots()}, s.model[0]
	s.data.SetShelter(shelter)
	s.model[0] = only(all, &shelter.Hidden, false)
	s.expectModel()
	for range 500 {
		var v Value
		if s.data.Random(0, &v); shelter.Hidden.Has(slots.Of(v.Key())) {
			t.Fatalf("drew the hidden key %s", v.Key())
		}
	}

	expire := func() {
		for step := range 2 * 4000 {
			s.data.VisitDue(0, step%2, 2000, func(v *Value) {
				if s.data.Sheltered(slots.Of(v.Key())) {
					t.Fatalf("the sheltered key %s is due", v.Key())
				}
				v.Remove()
			})
		}
	}
	expire()
	s.data.SetShelter(nil)
	expire()
	maps.DeleteFunc(all, func(_ string, r record) bool { return r.Deadline|r.Alarm != 0 })
	s.model[0] = all
	s.expectModel()
}
