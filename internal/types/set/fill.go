package set

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
	"github.com/holdfast-kv/holdfast/internal/types/layout/draft"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// fewMembers is the most that are quicker to add one by one than to draft.
const fewMembers = 12

// A Draft is the members of a set that is not yet stored.
type Draft = draft.Draft[struct{}]

var drafts draft.Pool[struct{}]

// NewDraft returns a draft for up to capacity members, which the caller releases.
func NewDraft(capacity int) *Draft { return drafts.New(capacity) }

// AddAll is Add for several members, and returns how many are new.
func (s Set) AddAll(members [][]byte, encoding *config.Encoding) (added int) {
	if len(members) > fewMembers && len(s.value.Payload()) == 0 {
		d := NewDraft(len(members))
		defer d.Release()
		for _, member := range members {
			d.Put(page.CellOf(member))
		}
		s.Fill(d, encoding)
		return len(d.Elements)
	}
	for _, member := range members {
		if s.Add(member, encoding) {
			added++
		}
	}
	return added
}

// Arrange gives a draft the order that a packed set would have after adding each member. It
// returns the number of leading integers, which that sorts.
func Arrange(d *Draft, encoding *config.Encoding) (integers int) {
	for ; integers < len(d.Elements); integers++ {
		if _, ok := d.Elements[integers].Name.Integer(); !ok {
			break
		}
	}
	if integers > maxIntegers(encoding) {
		return integers
	}
	numbers := make([]int64, 0, 256)
	for i := range integers {
		n, _ := d.Elements[i].Name.Integer()
		numbers = append(numbers, n)
	}
	if !slices.IsSorted(numbers) {
		slices.Sort(numbers)
		for i, n := range numbers {
			d.Elements[i] = draft.Element[struct{}]{Name: page.IntegerCell(n)}
		}
	}
	return integers
}

// Fill gives an empty set the form that adding each member of a draft would. It rearranges the draft.
func (s Set) Fill(d *Draft, encoding *config.Encoding) {
	members, limits := d.Elements, limitsOf(encoding)
	switch integers := Arrange(d, encoding); {
	case len(members) == 0:
		return
	case integers > maxIntegers(encoding):
		limits.Entries = 0
	case integers == len(members):
		s.fillIntegers(len(members), func(i int) int64 { n, _ := members[i].Name.Integer(); return n })
		return
	}
	dict.Keys(s.value).Fill(len(members), func(i int) (member, _ page.Cell) { return members[i].Name, page.Cell{} },
		func(i int) uint32 { return members[i].Hash() }, limits)
}
