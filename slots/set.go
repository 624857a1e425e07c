package slots

import (
	"iter"
	"math/bits"
	"strings"
)

// A Set is a set of slots. The zero Set is empty. Sets can be copied, and
// compared with ==. As text, and so in JSON, a Set reads "0-99,200".
type Set struct {
	words [Count / 64]uint64
}

// SetOf returns the set of all slots in the ranges.
func SetOf(ranges ...Range) Set {
	var s Set
	for _, r := range ranges {
		s.AddRange(r)
	}
	return s
}

// Has reports whether slot is in s.
func (s *Set) Has(slot Slot) bool { return s.words[slot/64]>>(slot%64)&1 != 0 }

// Add puts slot in s.
func (s *Set) Add(slot Slot) { s.words[slot/64] |= 1 << (slot % 64) }

// Remove takes slot out of s.
func (s *Set) Remove(slot Slot) { s.words[slot/64] &^= 1 << (slot % 64) }

// AddRange puts every slot of r in s.
func (s *Set) AddRange(r Range) {
	for first := r.First; first <= r.Last; first = (first | 63) + 1 {
		last := min(r.Last, first|63)
		s.words[first/64] |= ^uint64(0) >> (63 - (last - first)) << (first % 64)
	}
}

// Union returns the slots that are in s or in other.
func (s Set) Union(other Set) Set {
	for i, word := range other.words {
		s.words[i] |= word
	}
	return s
}

// Intersect returns the slots that are in both s and other.
func (s Set) Intersect(other Set) Set {
	for i, word := range other.words {
		s.words[i] &= word
	}
	return s
}

// Subtract returns the slots of s that are not in other.
func (s Set) Subtract(other Set) Set {
	for i, word := range other.words {
		s.words[i] &^= word
	}
	return s
}

// Len returns the number of slots in s.
func (s Set) Len() int {
	n := 0
	for _, word := range s.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the slots of s in ascending order.
func (s Set) All() iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for i, word := range s.words {
			for ; word != 0; word &= word - 1 {
				if !yield(Slot(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Ranges returns s as the fewest ranges, in ascending order.
func (s Set) Ranges() []Range {
	var ranges []Range
	for i, word := range &s.words {
		for word != 0 {
			skipped := bits.TrailingZeros64(word)
			end := skipped + bits.TrailingZeros64(^(word >> skipped))
			word &= ^uint64(0) << end
			run := Range{Slot(i*64 + skipped), Slot(i*64 + end - 1)}
			if n := len(ranges); n > 0 && ranges[n-1].Last+1 == run.First {
				ranges[n-1].Last = run.Last
			} else {
				ranges = append(ranges, run)
			}
		}
	}
	return ranges
}

// String returns the ranges of s, separated by commas.
func (s Set) String() string {
	var parts []string
	for _, r := range s.Ranges() {
		parts = append(parts, r.String())
	}
	return strings.Join(parts, ",")
}

// MarshalText returns the same text as String.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads ranges that are separated by commas or spaces.
func (s *Set) UnmarshalText(text []byte) error {
	var parsed Set
	for part := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		r, err := ParseRange(part)
		if err != nil {
			return err
		}
		parsed.AddRange(r)
	}
	*s = parsed
	return nil
}
