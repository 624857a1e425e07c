package chunk

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// A freeze links a store and its frozen views, which different goroutines use.
type freeze struct {
	// shared is set in a view's own freeze, which has nothing else. That keeps a Store small.
	shared *freeze
	// ended says that there is no view now.
	ended atomic.Bool

	mu sync.Mutex // guards the rest, and writes to ended
	// views holds the generation of each, oldest first.
	views []uint32
	// retired holds the blocks that only views still need.
	retired []retiree
	// kept is that of the view of the generation keptFor.
	kept    func(bytes int)
	keptFor uint32
}

// A retiree is a block that left its store in the generation until.
type retiree struct {
	slot
	until uint32
	// disregarded is its capacity if no snapshot needs it. It is then a part of a client's reply.
	disregarded int
}

// Freeze returns a read-only view of the store as it is now. Another goroutine may read the
// view while the store changes or is released. kept hears of each chunk that then lives on
// for the view. It must be nil in all but one of the views that a store has at a time.
func (s *Store) Freeze(kept func(bytes int)) *Store {
	if s.frozen == nil {
		s.frozen = new(freeze)
	}
	s.generation++
	s.frozen.begin(s.generation, kept)
	view := *s
	view.pages, view.frozen = slices.Clone(s.pages), &freeze{shared: s.frozen}
	return &view
}

func (s *Store) isView() bool { return s.frozen != nil && s.frozen.shared != nil }

// shares reports whether a frozen view may read what was made in a generation.
func (s *Store) shares(generation uint32) bool {
	if s.frozen == nil {
		return false
	}
	if s.isView() {
		panic("chunk: a frozen view was changed")
	}
	if s.frozen.ended.Load() {
		s.frozen = nil
		return false
	}
	return generation != s.generation
}

func (f *freeze) begin(generation uint32, kept func(bytes int)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if kept != nil {
		if f.kept != nil {
			panic("chunk: a store was frozen for two snapshots")
		}
		f.kept, f.keptFor = kept, generation
	}
	f.views = append(f.views, generation)
	f.ended.Store(false)
}

// needs reports whether any view began while a block was in the store.
func (f *freeze) needs(block retiree) bool {
	first, _ := slices.BinarySearch(f.views, block.generation+1)
	return first < len(f.views) && f.views[first] <= block.until
}

func (f *freeze) retire(arena *offheap.Arena, block retiree) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.needs(block) {
		arena.Free(block.ref, int(block.size))
		return
	}
	if f.kept != nil && block.generation < f.keptFor {
		f.kept(int(block.size))
	} else {
		block.disregard(arena)
	}
	f.retired = append(f.retired, block)
}

func (r *retiree) disregard(arena *offheap.Arena) {
	if r.disregarded == 0 {
		r.disregarded = offheap.Capacity(int(r.size))
		arena.Disregard(r.disregarded)
	}
}

func (f *freeze) end(arena *offheap.Arena, generation uint32) {
	f.mu.Lock()
	at, _ := slices.BinarySearch(f.views, generation)
	f.views = slices.Delete(f.views, at, at+1)
	f.ended.Store(len(f.views) == 0)
	if generation == f.keptFor {
		f.kept = nil
	}
	retired := f.retired
	if f.retired = nil; len(f.views) > 0 {
		retired = slices.DeleteFunc(retired, func(block retiree) (needed bool) {
			if needed = f.needs(block); needed {
				if f.kept == nil {
					block.disregard(arena)
				}
				f.retired = append(f.retired, block)
			}
			return needed
		})
	}
	f.mu.Unlock()
	for _, block := range retired {
		if block.disregarded > 0 {
			arena.Disregard(-block.disregarded)
		}
		arena.Free(block.ref, int(block.size))
	}
}
