package list

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
)

func collect(l List, start, end int, reverse bool) (elements []string) {
	for element := range l.Range(start, end, reverse) {
		elements = append(elements, string(element))
	}
	if reverse {
		slices.Reverse(elements)
	}
	return elements
}

type model struct {
	*valuetest.Subject
	elements []string
}

func (m *model) push(atTail bool) {
	var elements [][]byte
	for range 1 + m.IntN(3) + m.IntN(20)/19*70 {
		text := m.Text(true)
		if elements = append(elements, []byte(text)); atTail {
			m.elements = append(m.elements, text)
		} else {
			m.elements = slices.Insert(m.elements, 0, text)
		}
	}
	Of(m.Value).Push(elements, atTail, m.Encoding)
}

func (m *model) find(element string) {
	count, fromTail := m.IntN(min(len(m.elements), 500)+2), m.IntN(2) == 0
	var got, want []int
	Of(m.Value).Find([]byte(element), count, fromTail, func(index int) bool { got = append(got, index); return true })
	for index := range min(count, len(m.elements)) {
		if fromTail {
			index = len(m.elements) - 1 - index
		}
		if m.elements[index] == element {
			want = append(want, index)
		}
	}
	m.Equal("Find", slices.Equal(got, want), true)
}

func (m *model) step(grow bool) {
	l, size := Of(m.Value), len(m.elements)
	index := [...]int{0, size, max(size-1, 0), m.IntN(size + 1)}[m.IntN(4)]
	element := [...]string{m.Text(true), "common"}[m.IntN(8)/7]
	if m.IntN(300) == 0 {
		element = strings.Repeat("long", 5000)
	}
	end := min(index+m.IntN(20), size)
	m.Equal("Range", slices.Equal(collect(l, index, end, m.IntN(2) == 0), m.elements[index:end]), true)
	m.find(element)
	switch choice := m.IntN(8); {
	case choice == 0 && index < size:
		m.Equal("At", string(l.At(index)), m.elements[index])
		l.Set(index, []byte(element), m.Encoding)
		m.elements[index] = element
	case grow && choice == 1:
		m.push(m.IntN(2) == 0)
	case grow:
		l.Insert(index, []byte(element), m.Encoding)
		m.elements = slices.Insert(m.elements, index, element)
	case choice == 1:
		limit, want := 1+m.IntN(5), 0
		rest := slices.DeleteFunc(m.elements[index:], func(e string) bool {
			if e == element && want < limit {
				want++
				return true
			}
			return false
		})
		m.elements = m.elements[:index+len(rest)]
		m.Equal("RemoveEqual", l.RemoveEqual([]byte(element), index, limit, m.Encoding), want)
	default:
		if choice > 2 && index < size {
			end = index + 1
			l.Pop(index, func(popped []byte) { m.Equal("Pop", string(popped), m.elements[index]) }, m.Encoding)
		} else if choice > 2 {
			end = index
		} else {
			l.RemoveRange(index, end, m.Encoding)
		}
		m.elements = slices.Delete(m.elements, index, end)
	}
	m.Equal("Len", l.Len(), len(m.elements))
}

func TestAListBehavesLikeASlice(t *testing.T) {
	valuetest.Run(t, keyspace.List, func(s *valuetest.Subject) {
		m := &model{Subject: s}
		s.Churn(m.step, func(v *keyspace.Value) string { return fmt.Sprint(collect(Of(v), 0, Of(v).Len(), false)) },
			func() string { return fmt.Sprint(m.elements) })
	})
}

func TestAListThatShrinksIsPackedAgain(t *testing.T) {
	s := valuetest.New(t, keyspace.List, 0)
	l := Of(s.Value)
	for i := range 5000 {
		l.Insert(i, []byte("element"), s.Encoding)
	}
	s.Equal("when long", l.Encoding(), "quicklist")
	l.RemoveRange(10, 5000, s.Encoding)
	s.Equal("when short", l.Encoding(), "listpack")
}
