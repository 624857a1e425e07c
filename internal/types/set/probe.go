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
	// next is where in the array the last question ended.
	next int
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

// Release ends the use of a probe.
func (p *Probe) Release() { p.drafted.Release() }

// Has reports whether member is in the set.
func (p *Probe) Has(member page.Cell) bool {
	switch {
	case p.array.width > 0:
		return p.hasInteger(member)
	case p.drafted != nil:
		return p.drafted.Get(member) != nil
	}
	return p.reader.Has(member)
}

// hasInteger tries the next few places first, because the questions of another array rise.
func (p *Probe) hasInteger(member page.Cell) (found bool) {
	const fewSteps = 3
	n, isInteger := member.Integer()
	if !isInteger {
		return false
	}
	if p.next == 0 || p.array.at(p.next-1) < n {
		for range fewSteps {
			if p.next*p.array.width == len(p.array.data) {
				return false
			}
			if there := p.array.at(p.next); there >= n {
				return there == n
			}
			p.next++
		}
	}
	p.next, found = p.array.find(member)
	return found
}
