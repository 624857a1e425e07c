package zset

import "github.com/holdfast-kv/holdfast/internal/types/layout/page"

const (
	// fewQuestions are quicker to answer from the pages than from a draft.
	fewQuestions = 16
	// maxProbed bounds the memory that a probe takes.
	maxProbed = 1 << 15
)

// A Probe asks one set about many members. It is valid until the set changes.
type Probe struct {
	set     Set
	drafted *Draft
}

// Probe returns a probe for about so many questions.
func (s Set) Probe(questions int) Probe {
	if size := s.Len(); min(questions, size) <= fewQuestions || size > maxProbed || s.store() != nil && questions < size/2 {
		return Probe{set: s}
	}
	d := NewDraft(s.Len())
	for member, score := range s.Cells(0, s.Len(), false) {
		place, _ := d.Put(member)
		*place = score
	}
	return Probe{drafted: d}
}

// Release ends the use of a probe.
func (p *Probe) Release() { p.drafted.Release() }

// Score returns a member's score, and whether the member is there.
func (p *Probe) Score(member page.Cell) (score float64, found bool) {
	if p.drafted == nil {
		var slot Slot
		p.set.Find(member, &slot)
		return slot.Score, slot.Exists
	}
	if score := p.drafted.Get(member); score != nil {
		return *score, true
	}
	return 0, false
}
