package set

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

func describe(v *keyspace.Value) string {
	members := map[string]bool{}
	for member := range Of(v).All() {
		members[string(member)] = true
	}
	return fmt.Sprint(members)
}

func TestASetBehavesLikeAMap(t *testing.T) {
	valuetest.Run(t, keyspace.Set, func(s *valuetest.Subject) {
		set, model, steps := Of(s.Value), map[string]bool{}, 0
		step := func(grow bool) {
			// Integers of growing width come first, then short texts, then long ones.
			steps++
			member := strconv.Itoa((s.IntN(s.Size) - s.Size/2) << min(steps/8*4, 40))
			if steps > s.Size+20 {
				member = s.Text(steps > 3*s.Size+60)
			}
			if !grow && len(model) > 0 && s.IntN(2) == 0 {
				s.Equal("Random", model[string(set.text(set.Random()))], true)
				count := min(1+s.IntN(10)/9*6, len(model))
				set.Pop(count, func(popped page.Cell) {
					member, count = string(set.text(popped)), count-1
					s.Equal("Pop", model[member], true)
					delete(model, member)
				})
				s.Equal("those that Pop left", count, 0)
			}
			s.Equal("Has", set.Has([]byte(member)), model[member])
			if probe := set.Probe(s.IntN(2) * s.Size); s.Size <= 100 {
				s.Equal("Probe", probe.Has(page.CellOf([]byte(member))), model[member])
			}
			if grow {
				s.Equal("Add", set.Add([]byte(member), s.Encoding), !model[member])
				model[member] = true
			} else {
				s.Equal("Remove", set.Remove([]byte(member)), model[member])
				delete(model, member)
			}
			s.Equal("Len", set.Len(), len(model))
		}
		s.Churn(step, describe, func() string { return fmt.Sprint(model) })
	})
}

func TestManyMembersAtOnceAreLikeOneAtATime(t *testing.T) {
	for _, integerShare := range []float64{0, 0.5, 1} {
		valuetest.Run(t, keyspace.Set, func(s *valuetest.Subject) {
			model := Of(valuetest.New(s.T, keyspace.Set, 0).Value)
			var members [][]byte
			for i := range s.Size {
				member := strconv.Itoa((s.IntN(s.Size) - s.Size/2) << (s.Size % 41))
				if float64(i) >= integerShare*float64(s.Size) {
					member = s.Text(s.Size > 100)
				}
				members = append(members, []byte(member))
				model.Add([]byte(member), s.Encoding)
			}
			s.Equal("AddAll", Of(s.Value).AddAll(members, s.Encoding), model.Len())
			s.Equal("the form", Of(s.Value).Encoding(), model.Encoding())
			if s.Equal("the members", describe(s.Value), describe(model.Value())); s.Value.Chunks() == nil {
				s.Equal("the order", string(s.Value.Payload()), string(model.Value().Payload()))
			}
		})
	}
}

func TestTheFormFollowsTheContents(t *testing.T) {
	s := valuetest.New(t, keyspace.Set, 0)
	for _, c := range [][2]string{{"1", "intset"}, {"-9223372036854775808", "intset"}, {"01", "listpack"}, {fmt.Sprintf("%65s", ""), "hashtable"}} {
		Of(s.Value).Add([]byte(c[0]), s.Encoding)
		s.Equal("after "+c[0], Of(s.Value).Encoding(), c[1])
	}
}
