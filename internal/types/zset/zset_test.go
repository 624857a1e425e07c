package zset

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

type element struct {
	member string
	score  float64
}

func compare(a, b element) int {
	return cmp.Or(cmp.Compare(a.score, b.score), strings.Compare(a.member, b.member))
}

func collect(s Set, start, end int, reverse bool) (elements []element) {
	for member, score := range s.Range(start, end, reverse) {
		elements = append(elements, element{string(member), score})
	}
	if reverse {
		slices.Reverse(elements)
	}
	return elements
}

// A model is a sorted slice, with the scores by member.
type model struct {
	*valuetest.Subject
	sorted []element
	scores map[string]float64
}

func (m *model) removeRange(start, end int) {
	for _, e := range m.sorted[start:end] {
		delete(m.scores, e.member)
	}
	m.sorted = slices.Delete(m.sorted, start, end)
}

// fill starts from a draft with repeats.
func (m *model) fill() {
	d := NewDraft(m.Size)
	for range m.Size {
		member := m.Text(m.Size > 100)
		score, _ := d.Put(page.CellOf([]byte(member)))
		*score = float64(m.IntN(m.Size)-m.Size/2) / 3
		m.scores[member] = *score
	}
	for member, score := range m.scores {
		m.sorted = append(m.sorted, element{member, score})
	}
	slices.SortFunc(m.sorted, compare)
	Sort(d)
	Of(m.Value).Fill(d, m.Encoding)
}

func (m *model) step(grow bool) {
	s := Of(m.Value)
	e := element{m.Text(len(m.sorted) > m.Size/3), [...]float64{7, math.Inf(-1), float64(len(m.sorted)), m.NormFloat64(),
		float64(m.IntN(2000)-1000) / 8, math.Ldexp(float64(m.IntN(7)-3), m.IntN(70))}[m.IntN(6)]}
	old, exists := m.scores[e.member]
	score, found := s.Score([]byte(e.member))
	m.Equal("Score", fmt.Sprint(score, found, s.Len()), fmt.Sprint(old, exists, len(m.sorted)))
	if exists {
		rank, _ := slices.BinarySearchFunc(m.sorted, element{e.member, old}, compare)
		var slot Slot
		s.Find(page.CellOf([]byte(e.member)), &slot)
		m.Equal("Rank", s.Rank(&slot), rank)
		m.removeRange(rank, rank+1)
	}
	if grow {
		m.Equal("Set", s.Set([]byte(e.member), e.score, m.Encoding), !exists)
		rank, _ := slices.BinarySearchFunc(m.sorted, e, compare)
		m.sorted, m.scores[e.member] = slices.Insert(m.sorted, rank, e), e.score
	} else {
		m.Equal("Remove", s.Remove([]byte(e.member)), exists)
	}
	orEqual := m.IntN(2) == 0
	m.Equal("CountBelowScore", s.CountBelowScore(e.score, orEqual), sort.Search(len(m.sorted), func(i int) bool {
		return m.sorted[i].score > e.score || m.sorted[i].score == e.score && !orEqual
	}))
	start := m.IntN(len(m.sorted) + 1)
	end := min(start+m.IntN(60), len(m.sorted))
	m.Equal("Range", slices.Equal(collect(s, start, end, m.IntN(2) == 0), m.sorted[start:end]), true)
	if !grow && m.IntN(100) == 0 {
		s.RemoveRange(start, end)
		m.removeRange(start, end)
	} else if !grow && start < end && m.IntN(4) == 0 {
		s.Pop(start, func(member []byte, score float64) {
			m.Equal("Pop", string(member) == m.sorted[start].member && score == m.sorted[start].score, true)
		})
		m.removeRange(start, start+1)
	}
}

func TestASortedSetBehavesLikeASortedSlice(t *testing.T) {
	valuetest.Run(t, keyspace.SortedSet, func(s *valuetest.Subject) {
		m := &model{Subject: s, scores: map[string]float64{}}
		if s.IntN(2) == 0 {
			m.fill()
		}
		s.Churn(m.step, func(v *keyspace.Value) string { return fmt.Sprint(collect(Of(v), 0, Of(v).Len(), false)) },
			func() string { return fmt.Sprint(m.sorted) })
		scanned := map[string]float64{}
		visit := func(member []byte, score float64) { scanned[string(member)] = score }
		for cursor := Of(s.Value).Scan(0, visit); cursor != 0; {
			cursor = Of(s.Value).Scan(cursor, visit)
		}
		s.Equal("Scan", fmt.Sprint(scanned), fmt.Sprint(m.scores))
	})
}

func TestMembersThatShareAHashAndAPageAreBothScanned(t *testing.T) {
	s := valuetest.New(t, keyspace.SortedSet, 0)
	set, seen := Of(s.Value), map[uint32]int64{}
	s.Encoding.ZSetMaxListpackEntries = 0
	for n := int64(1); set.Len() == 0; n++ {
		hash := page.IntegerCell(n).Hash()
		if twin := seen[hash]; twin != 0 {
			set.Set(fmt.Append(nil, twin), 1, s.Encoding)
			set.Set(fmt.Append(nil, n), 2, s.Encoding)
		}
		seen[hash] = n
	}
	var scores []float64
	set.Scan(0, func(_ []byte, score float64) { scores = append(scores, score) })
	s.Equal("the scores", fmt.Sprint(scores), "[1 2]")
}

func TestEqualScoresAreOrderedByMemberInADeepTree(t *testing.T) {
	s := valuetest.New(t, keyspace.SortedSet, 0)
	set, name := Of(s.Value), func(n int) []byte { return fmt.Appendf(nil, "%0200d", n) }
	const size = 10_000
	for _, n := range s.Perm(size) {
		set.Set(name(n), 0, s.Encoding)
	}
	for n := range size {
		s.Equal("CountBelowMember", set.CountBelowMember(name(size/2), n%2 == 0), max(size/2+1-n%2-n, 0))
		s.Equal("Remove", set.Remove(name(n)), true)
	}
	s.Equal("chunks left", s.Value.Chunks().Len(), 4)
}
