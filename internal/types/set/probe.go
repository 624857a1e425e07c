package set

import (
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A Probe asks one set about many members. It is valid until the set changes.
type Probe struct {
	// One of these three is used, the last for an array.
	drafted *Draft
	reader  dict.Reader
	array   integers
}

// Probe returns a probe for about so many questions.
func (s Set) Probe(questions int) Probe {
	if array, ok := s.integers(); ok {
		return Probe{array: array}
	}
	if s.value.Chunks() != nil || min(questions, s.Len()) <= 2*fewMembers {
		return Probe{reader: dict.Keys(s.value).Reader()}
	}
	d := NewDraft(s.Len())
	for member := range s.Cells() {
		d.Put(member)
	}
	return Probe{drafted: d}
}

// Has reports whether member is in the set.
func (p *Probe) Has(member page.Cell) (found bool) {
	switch {
	case p.array.width > 0:
		_, found = p.array.find(member)
		return found
	case p.drafted != nil:
		return p.drafted.Get(member) != nil
	}
	return p.reader.Has(member)
}
