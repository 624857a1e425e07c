package chunk

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// A freeze links a store and its frozen view, which different goroutines use.
type freeze struct {
	ended atomic.Bool
	kept  func(bytes int)
	view  *Store
	// mu guards retired, the blocks that only the view still needs, and orders
	// it with the end of the freeze.
	mu      sync.Mutex
	retired []slot
}

// Freeze returns a read-only view of the store as it is now. Another goroutine
// may read the view while the store changes or is released. The view must be
// released before the store is frozen again. kept hears of each chunk that then
// lives on only for the view.
func (s *Store) Freeze(kept func(bytes int)) *Store {
	if s.frozen != nil && !s.frozen.ended.Load() {
		panic("chunk: a store was frozen twice")
	}
	s.frozen = &freeze{kept: kept}
	s.generation++
	view := *s
	view.pages, s.frozen.view = slices.Clone(s.pages), &view
	return &view
}

// isView reports whether the store is the read-only one that Freeze returned.
func (s *Store) isView() bool { return s.frozen != nil && s.frozen.view == s }

// shares reports whether a frozen view may read what was made in a generation.
func (s *Store) shares(generation uint32) bool {
	if s.frozen == nil {
		return false
	}
	if s.frozen.view == s {
		panic("chunk: a frozen view was changed")
	}
	if s.frozen.ended.Load() {
		s.frozen = nil
		return false
	}
	return generation != s.generation
}

func (f *freeze) retire(arena *offheap.Arena, block slot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended.Load() {
		arena.Free(block.ref, int(block.size))
		return
	}
	f.retired = append(f.retired, block)
	f.kept(int(block.size))
}

func (f *freeze) end(arena *offheap.Arena) {
	f.mu.Lock()
	f.ended.Store(true)
	retired := f.retired
	f.retired = nil
	f.mu.Unlock()
	for _, block := range retired {
		arena.Free(block.ref, int(block.size))
	}
}
