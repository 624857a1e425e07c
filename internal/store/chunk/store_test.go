package chunk

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

type model map[ID][]byte

func (m model) check(t *rapid.T, store *Store) {
	if store.Len() != len(m) {
		t.Fatalf("the store has %d chunks, want %d", store.Len(), len(m))
	}
	for id, want := range m {
		if got := store.Read(id); !bytes.Equal(got, want) {
			t.Fatalf("chunk %d is %x, want %x", id, got, want)
		}
	}
}

func TestStoreAndItsFrozenViewsMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		heap := offheap.NewHeap(1)
		defer heap.Close()
		store, live := NewStore(heap.Arena(0)), model{}
		var views []*Store
		var frozen []model
		contents := rapid.SliceOfN(rapid.Byte(), 0, 40)
		pick := func(t *rapid.T) ID {
			if len(live) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(slices.Sorted(maps.Keys(live))).Draw(t, "id")
		}
		t.Repeat(map[string]func(*rapid.T){
			"new": func(t *rapid.T) {
				want := contents.Draw(t, "contents")
				for range rapid.SampledFrom([]int{1, 100}).Draw(t, "count") {
					id, memory := store.New(len(want))
					copy(memory, want)
					live[id] = want
				}
			},
			"write": func(t *rapid.T) {
				id := pick(t)
				live[id] = slices.Clone(live[id])
				slices.Reverse(live[id])
				slices.Reverse(store.Write(id))
			},
			"resize": func(t *rapid.T) {
				id, tail := pick(t), contents.Draw(t, "tail")
				kept := len(live[id]) / 2
				copy(store.Resize(id, kept+len(tail))[kept:], tail)
				live[id] = slices.Concat(live[id][:kept], tail)
			},
			"free": func(t *rapid.T) {
				id := pick(t)
				store.Free(id)
				delete(live, id)
			},
			"replace by a clone": func(*rapid.T) {
				original := store
				store = store.Clone()
				original.Release()
			},
			"freeze": func(t *rapid.T) {
				if len(views) == 3 {
					t.Skip()
				}
				views, frozen = append(views, store.Freeze(nil)), append(frozen, maps.Clone(live))
			},
			"thaw": func(t *rapid.T) {
				if len(views) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(views)-1).Draw(t, "view")
				views[i].Release()
				views, frozen = slices.Delete(views, i, i+1), slices.Delete(frozen, i, i+1)
			},
			"": func(t *rapid.T) {
				live.check(t, store)
				for i, view := range views {
					frozen[i].check(t, view)
				}
			},
		})
		store.Release()
		for _, view := range views {
			view.Release()
		}
		if used := heap.Usage().UsedBytes; used != 0 || heap.Estimate().UsedBytes != 0 {
			t.Fatalf("%d bytes leaked, or some are still disregarded", used)
		}
	})
}

func TestAnOldViewKeepsOnlyItsOwnChunks(t *testing.T) {
	heap := offheap.NewHeap(1)
	defer heap.Close()
	store := NewStore(heap.Arena(0))
	id, _ := store.New(1024)
	store.Freeze(nil)
	for range 10 {
		view := store.Freeze(func(int) {})
		store.Write(id)
		view.Release()
	}
	if used := heap.Usage().UsedBytes; used != 2*int64(offheap.Capacity(1024)) {
		t.Errorf("%d bytes are in use", used)
	}
}
