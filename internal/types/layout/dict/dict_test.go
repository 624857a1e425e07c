package dict

import (
	"fmt"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

func name(n int) page.Cell { return page.IntegerCell(int64(n)) }

func TestAScanMeetsEveryKeyThatStaysWhileTheTableGrowsAndShrinks(t *testing.T) {
	s := valuetest.New(t, keyspace.Set, 0)
	d := Keys(s.Value)
	const staying = 500
	for n := range staying {
		d.Put(name(n), page.Cell{}, 0, page.Limits{})
	}
	for range 20 {
		seen := map[int64]bool{}
		visit := func(key, _ page.Cell, _ int64) bool { n, _ := key.Integer(); seen[n] = true; return true }
		for cursor := d.Scan(0, visit); cursor != 0; cursor = d.Scan(cursor, visit) {
			for target := max(staying, d.Len()+s.IntN(401)-200); d.Len() != target; {
				if d.Len() < target {
					d.Put(name(d.Len()), page.Cell{}, 0, page.Limits{})
				} else {
					d.Delete(name(d.Len() - 1))
				}
			}
		}
		for n := range staying {
			s.Equal(fmt.Sprint("seen ", n), seen[int64(n)], true)
		}
	}
}

func TestATableOutgrowsOneChunkOfDirectoryAndShrinksBack(t *testing.T) {
	s := valuetest.New(t, keyspace.Hash, 0)
	d, value := Pairs(s.Value), page.CellOf(make([]byte, 250))
	const keys = 15_000
	for n := range keys {
		d.Put(name(n), value, 0, page.Limits{})
	}
	for n := range keys {
		found, _ := d.Delete(name(n))
		s.Equal("Delete", found, true)
	}
	s.Equal("chunks left", s.Value.Chunks().Len(), 2)
}

func TestRandomIsFair(t *testing.T) {
	s := valuetest.New(t, keyspace.Set, 0)
	d := Keys(s.Value)
	const keys, draws = 200, 1000
	for n := range keys {
		d.Put(name(n), page.Cell{}, 0, page.Limits{})
	}
	counts := map[int64]int{}
	for range keys * draws {
		key, _, _ := d.Random()
		n, _ := key.Integer()
		counts[n]++
	}
	for n := range keys {
		if got := counts[int64(n)]; got < draws/2 || got > draws*3/2 {
			t.Errorf("key %d was drawn %d times, not about %d", n, got, draws)
		}
	}
}
