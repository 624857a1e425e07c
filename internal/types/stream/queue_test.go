package stream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
)

// A queueModel has each pending entry's place: its turn if it was released, or else a time above all turns.
type queueModel struct {
	*valuetest.Subject
	places map[ID]int64
	owners map[ID]string
	turns  int64
}

const earliestTime = 1 << 40

func (m *queueModel) order(releasedOnly bool) []ID {
	ids := slices.SortedFunc(maps.Keys(m.places), func(a, b ID) int { return cmp.Or(cmp.Compare(m.places[a], m.places[b]), a.Compare(b)) })
	return slices.DeleteFunc(ids, func(id ID) bool { return releasedOnly && m.places[id] >= earliestTime })
}

func idsOf(all func(func(Pending) bool)) (ids []ID) {
	for pending := range all {
		ids = append(ids, pending.ID)
	}
	return ids
}

func (m *queueModel) step(grow bool) {
	g, _ := Of(m.Value).Group(nil)
	id, owner := ID{m.Uint64N(2), 1 + m.Uint64N(uint64(m.Size))}, m.Text(false)
	consumer, found := g.Consumer([]byte(owner))
	switch {
	case grow && m.IntN(3) == 0:
		g.Release(id, 1)
		m.turns++
		m.places[id], m.owners[id] = m.turns, "nobody"
	case grow:
		if !found {
			consumer = g.AddConsumer([]byte(owner), 0)
		}
		pending, _ := g.Pending(id)
		pending.ID, pending.Owner, pending.Delivered = id, consumer, earliestTime+m.Int64N(5)
		g.SetPending(pending)
		m.places[id], m.owners[id] = pending.Delivered, owner
	case found && m.IntN(10) == 0:
		consumer.Destroy()
		maps.DeleteFunc(m.places, func(id ID, _ int64) bool { return m.owners[id] == owner })
	default:
		m.Equal("Acknowledge", g.Acknowledge(id), m.places[id] != 0)
		delete(m.places, id)
	}
	if m.IntN(10) == 0 {
		g.Sort(m.IntN(4))
	}
	if m.IntN(m.Size) == 0 {
		m.Equal("Oldest", slices.Equal(idsOf(g.Oldest()), m.order(false)), true)
	}
}

func TestAGroupsQueueBehavesLikeASortedSlice(t *testing.T) {
	valuetest.Run(t, keyspace.Stream, func(s *valuetest.Subject) {
		Create(s.Value).AddGroup(nil, Position{})
		m := &queueModel{Subject: s, places: map[ID]int64{}, owners: map[ID]string{}}
		s.Churn(m.step,
			func(v *keyspace.Value) string {
				g, _ := Of(v).Group(nil)
				return fmt.Sprint(g.PendingCount(), idsOf(g.Released()))
			},
			func() string { return fmt.Sprint(len(m.places), m.order(true)) })
		g, _ := Of(s.Value).Group(nil)
		g.Destroy()
		const ofTwoEmptyTreesAndARoot = 5
		s.Equal("the chunks left", s.Value.Chunks().Len(), ofTwoEmptyTreesAndARoot)
	})
}
