package draft

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

func TestADraftBehavesLikeAMapWhileItGrows(t *testing.T) {
	const limit = 20 * firstRoom
	random, d, model := rand.New(rand.NewPCG(1, 0)), new(Pool[int]).New(limit), map[string]int{}
	for range limit / 2 {
		name := fmt.Sprint("0x"[:random.IntN(3)], random.IntN(limit/4))
		cell := page.CellOf([]byte(name))
		known := d.Get(cell) != nil
		count, added := d.Put(cell)
		if added == known || added != (model[name] == 0) || *count != model[name] {
			t.Fatalf("%q: known %v, added %v with %d, after %d times", name, known, added, *count, model[name])
		}
		*count++
		model[name]++
	}
	if len(d.Elements) != len(model) {
		t.Errorf("%d elements, want %d", len(d.Elements), len(model))
	}
}
