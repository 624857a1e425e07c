package stream

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

func show(e Entry) string {
	parts := []string{e.ID.String()}
	for name, value := range e.Fields() {
		parts = append(parts, string(name.Text(new(page.Digits))), string(value.Text(new(page.Digits))))
	}
	return strings.Join(parts, " ")
}

func collect(s Stream, first, last ID, reverse bool) (entries []string) {
	for entry := range s.Range(first, last, reverse) {
		entries = append(entries, show(entry))
	}
	if reverse {
		slices.Reverse(entries)
	}
	return entries
}

type entriesModel struct {
	*valuetest.Subject
	History
	ids     []ID
	entries []string
}

func (m *entriesModel) add(s Stream) {
	if m.LastID, _ = m.LastID.Next(); m.IntN(150) == 0 {
		m.LastID = ID{m.LastID.Millis + 1 + m.Uint64N(1000), m.Uint64() >> (1 + m.IntN(63))}
	}
	texts := []string{"name", m.Text(true)}
	for m.IntN(4) == 0 {
		texts = append(texts, m.Text(false), m.Text(true))
	}
	var fields [][]byte
	for _, text := range texts {
		fields = append(fields, []byte(text))
	}
	s.Add(m.LastID, fields, m.Encoding)
	m.EntriesAdded++
	m.ids, m.entries = append(m.ids, m.LastID), append(m.entries, m.LastID.String()+" "+strings.Join(texts, " "))
}

func (m *entriesModel) step(grow bool) {
	s, id := Of(m.Value), ID{}
	if len(m.ids) > 0 {
		id = m.ids[m.IntN(len(m.ids))]
		id.Sequence += m.Uint64N(3) - 1
	}
	index, there := slices.BinarySearchFunc(m.ids, id, ID.Compare)
	m.Equal("CountBefore", s.CountBefore(id, false), index)
	if entry, found := s.Get(id); found || there {
		end := min(index+m.IntN(20), len(m.ids)-1)
		m.Equal("Get", show(entry), m.entries[index])
		m.Equal("Range", slices.Equal(collect(s, id, m.ids[end], m.IntN(2) == 0), m.entries[index:end+1]), true)
		m.Equal("the ends", show(s.First())+show(s.Last()), m.entries[0]+m.entries[len(m.ids)-1])
	}
	switch count, wholePages := m.IntN(5), m.IntN(2) == 0; {
	case grow:
		m.add(s)
	case m.IntN(8) == 0:
		removed := s.Trim(count, wholePages)
		m.Equal("Trim", removed == min(count, len(m.ids)) || wholePages && removed < count, true)
		m.ids, m.entries = m.ids[removed:], m.entries[removed:]
	default:
		if m.Equal("Delete", s.Delete(id), there); there {
			m.ids, m.entries = slices.Delete(m.ids, index, index+1), slices.Delete(m.entries, index, index+1)
			m.MaxDeleted = slices.MaxFunc([]ID{m.MaxDeleted, id}, ID.Compare)
		}
	}
	m.Equal("Len", s.Len(), len(m.ids))
}

func TestEntriesBehaveLikeASortedSlice(t *testing.T) {
	valuetest.Run(t, keyspace.Stream, func(s *valuetest.Subject) {
		Create(s.Value)
		s.Encoding.StreamNodeMaxEntries = [...]int{0, 3, 100}[s.IntN(3)]
		m := &entriesModel{Subject: s}
		s.Churn(m.step,
			func(v *keyspace.Value) string {
				return fmt.Sprint(Of(v).History(), collect(Of(v), ID{}, MaxID(), false))
			},
			func() string { return fmt.Sprint(m.History, m.entries) })
	})
}

type delivery struct {
	owner string
	time  int64
}

type groupModel struct {
	position Position
	seen     map[string]int64
	pending  map[ID]delivery
}

type groupsModel struct {
	*valuetest.Subject
	groups map[string]*groupModel
}

func (m *groupsModel) step(grow bool) {
	s, name, now := Of(m.Value), [...]string{"", "group", "long name 1", "long name 2"}[m.IntN(4)], m.Int64()
	id, owner := ID{m.Uint64N(3), m.Uint64N(uint64(m.Size))}, m.Text(true)
	g, found := s.Group([]byte(name))
	if m.Equal("Group", found, m.groups[name] != nil); !found {
		g = s.AddGroup([]byte(name), Position{id, now})
		m.groups[name] = &groupModel{Position{id, now}, map[string]int64{}, map[ID]delivery{}}
	}
	model := m.groups[name]
	if m.IntN(2) == 0 {
		owner = "busy"
	}
	consumer, found := g.Consumer([]byte(owner))
	switch {
	case grow:
		if !found {
			consumer = g.AddConsumer([]byte(owner), 0)
		}
		consumer.SetSeen(now)
		g.SetPending(Pending{ID: id, Owner: consumer, Delivered: now, Deliveries: -now})
		model.seen[owner], model.pending[id] = now, delivery{owner, now}
	case m.IntN(m.Size) == 0:
		g.Destroy()
		delete(m.groups, name)
	case found && m.IntN(10) == 0:
		consumer.Destroy()
		delete(model.seen, owner)
		maps.DeleteFunc(model.pending, func(_ ID, d delivery) bool { return d.owner == owner })
	default:
		for pending := range g.PendingFrom(id) {
			id = pending.ID
			break
		}
		_, there := model.pending[id]
		m.Equal("Acknowledge", g.Acknowledge(id), there)
		delete(model.pending, id)
	}
}

func describeGroups(v *keyspace.Value) string {
	var text strings.Builder
	for g := range Of(v).Groups() {
		fmt.Fprintln(&text, string(g.Name()), g.Position(), g.PendingCount(), g.ConsumerCount())
		for p := range g.PendingFrom(ID{}) {
			fmt.Fprintln(&text, p.ID, string(p.Owner.Name()), p.Delivered, p.Deliveries)
		}
		for c := range g.Consumers() {
			var owned []ID
			for p := range c.PendingFrom(ID{}) {
				owned = append(owned, p.ID)
			}
			fmt.Fprintln(&text, string(c.Name()), c.Seen(), c.PendingCount(), owned)
		}
	}
	return text.String()
}

func (m *groupsModel) describe() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(m.groups)) {
		g, owned := m.groups[name], map[string][]ID{}
		fmt.Fprintln(&text, name, g.position, len(g.pending), len(g.seen))
		for _, id := range slices.SortedFunc(maps.Keys(g.pending), ID.Compare) {
			d := g.pending[id]
			owned[d.owner] = append(owned[d.owner], id)
			fmt.Fprintln(&text, id, d.owner, d.time, -d.time)
		}
		for _, owner := range slices.Sorted(maps.Keys(g.seen)) {
			fmt.Fprintln(&text, owner, g.seen[owner], len(owned[owner]), owned[owner])
		}
	}
	return text.String()
}

func TestGroupsBehaveLikeMaps(t *testing.T) {
	valuetest.Run(t, keyspace.Stream, func(s *valuetest.Subject) {
		Create(s.Value)
		m := &groupsModel{s, map[string]*groupModel{}}
		s.Churn(m.step, describeGroups, m.describe)
		for name := range m.groups {
			g, _ := Of(s.Value).Group([]byte(name))
			g.Destroy()
		}
		const ofTwoEmptyTreesAndARoot = 5
		s.Equal("the chunks left", s.Value.Chunks().Len(), ofTwoEmptyTreesAndARoot)
	})
}

func TestAShortStreamIsLargeIfAnyPartOfItIs(t *testing.T) {
	for part, grow := range map[string]func(*valuetest.Subject, Stream, ID){
		"entries": func(v *valuetest.Subject, s Stream, id ID) {
			if id.Sequence < 4 {
				s.Add(id, [][]byte{nil, make([]byte, 100_000)}, v.Encoding)
			}
		},
		"pending entries": func(_ *valuetest.Subject, s Stream, id ID) {
			g, _ := s.Group(nil)
			g.Release(id, 0)
		},
		"messages": func(_ *valuetest.Subject, s Stream, id ID) {
			l, _ := s.SetRetention(config.MaxRetention)
			l.Remember([]byte("p"), id.Append(nil), id)
		},
	} {
		v := valuetest.New(t, keyspace.Stream, 0)
		Create(v.Value).AddGroup(nil, Position{})
		v.Equal("large at first", Type{}.IsLarge(v.Value), false)
		for n := range uint64(6000) {
			grow(v, Of(v.Value), ID{1, n})
		}
		v.Equal("large by its "+part, Type{}.IsLarge(v.Value), true)
	}
}

func FuzzParseID(f *testing.F) {
	for _, text := range []string{"1-2", "7", " +1-02", "18446744073709551616", "-"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, ok := ParseID([]byte(text), 9); ok {
			if again, ok := ParseID(id.Append(nil), 0); !ok || again != id {
				t.Errorf("%q is %v, and then %v", text, id, again)
			}
		}
	})
}
