package hash

import (
	"fmt"
	"maps"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

type field struct {
	value    string
	deadline int64
}

func fieldsOf(h Hash) map[string]field {
	fields := map[string]field{}
	for name, value := range h.All() {
		fields[string(name)] = field{string(value), h.Deadline(name)}
	}
	return fields
}

func earliestIn(model map[string]field) (earliest int64) {
	for _, f := range model {
		if f.deadline != 0 && (earliest == 0 || f.deadline < earliest) {
			earliest = f.deadline
		}
	}
	return earliest
}

func TestManyFieldsAtOnceAreLikeOneAtATime(t *testing.T) {
	valuetest.Run(t, keyspace.Hash, func(s *valuetest.Subject) {
		h, model := Of(s.Value), map[string]field{}
		for round := range 2 {
			var pairs [][]byte
			before := len(model)
			for range s.Size {
				name, value := s.Text(s.Size > 100), s.Text(round > 0)
				pairs, model[name] = append(pairs, []byte(name), []byte(value)), field{value: value}
			}
			s.Equal("SetAll", h.SetAll(pairs, s.Encoding), len(model)-before)
			s.Equal("the fields", fmt.Sprint(h.Len(), fieldsOf(h)), fmt.Sprint(len(model), model))
		}
	})
}

func TestAHashThatHadADeadlineIsCalledAHashTable(t *testing.T) {
	s := valuetest.New(t, keyspace.Hash, 0)
	h, name := Of(s.Value), []byte("field")
	h.Set(name, name, s.Encoding)
	s.Equal("before", h.Encoding(), "listpack")
	h.SetDeadline(name, 1)
	h.Persist(name)
	s.Equal("after", h.Encoding(), "hashtable")
}

func TestAHashBehavesLikeAMap(t *testing.T) {
	valuetest.Run(t, keyspace.Hash, func(s *valuetest.Subject) {
		h, model, steps := Of(s.Value), map[string]field{}, 0
		step := func(grow bool) {
			steps++
			late := steps > 2*s.Size // long texts end the packed form
			timed := late || s.Size <= 100 && steps > s.Size/2
			name := s.Text(late)
			old, exists := model[name]
			value, found := h.Get([]byte(name))
			s.Equal("Get", fmt.Sprint(string(value), found, h.Len()), fmt.Sprint(old.value, exists, len(model)))
			switch text := s.Text(late); {
			case !grow:
				s.Equal("Delete", h.Delete([]byte(name)), exists)
				delete(model, name)
			case exists && timed && s.IntN(2) == 0:
				model[name] = field{old.value, s.Int64N(100)}
				h.SetDeadline([]byte(name), model[name].deadline)
			case timed && s.IntN(4) == 0:
				model[name] = field{text, [...]int64{7, MaxDeadline, 1 + s.Int64N(100)}[s.IntN(3)]}
				s.Equal("Put", h.Put([]byte(name), page.CellOf([]byte(text)), model[name].deadline, s.Encoding), !exists)
			case s.IntN(2) == 0:
				s.Equal("Put", h.Put([]byte(name), page.CellOf([]byte(text)), KeepDeadline, s.Encoding), !exists)
				model[name] = field{text, old.deadline}
			default:
				s.Equal("Set", h.Set([]byte(name), []byte(text), s.Encoding), !exists)
				model[name] = field{value: text}
			}
			if s.Size <= 100 || steps%50 == 0 {
				s.Equal("the alarm", s.Value.Alarm(), earliestIn(model))
			}
		}
		s.Churn(step, func(v *keyspace.Value) string { return fmt.Sprint(fieldsOf(Of(v))) }, func() string { return fmt.Sprint(model) })

		const now = 50
		maps.DeleteFunc(model, func(_ string, f field) bool { return 0 < f.deadline && f.deadline <= now })
		want := fmt.Sprint(len(model), model)
		s.Equal("the view", fmt.Sprint(h.At(now).Len(), fieldsOf(h.At(now))), want)
		for s.Value.Alarm() != 0 && s.Value.Alarm() <= now {
			h.Delete(h.NextToExpire(nil))
		}
		s.Equal("after expiry", fmt.Sprint(h.Len(), fieldsOf(h)), want)
	})
}
