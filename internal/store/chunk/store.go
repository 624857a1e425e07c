// Package chunk holds the pieces of one large value outside the Go heap.
//
// A data structure names its pieces by ID, never by address, so that a store
// can copy, freeze and free a value of any type without knowing its layout.
package chunk

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// An ID names a chunk of one Store. Zero is no chunk. A fresh store counts from
// one, and a freed ID is used again.
type ID uint32

const slotsPerPage = 256

type slot struct {
	ref offheap.Ref
	// size is the chunk's length; in a free slot, it is the next free ID.
	size uint32
	// generation is the store's generation when the block was made.
	generation uint32
}

// A page is a run of slots, so that freezing does not copy a slot per chunk.
type page struct {
	slots      []slot
	generation uint32
}

// A Store is a set of chunks. It is not safe for concurrent use.
//
// A slice that a method returns is valid until that chunk is next written,
// resized or freed. Other chunks never move.
type Store struct {
	arena     *offheap.Arena
	pages     []page
	ids       ID
	firstFree ID
	bytes     int
	count     uint32
	// While frozen is set, the pages and chunks of earlier generations are
	// shared with frozen views, and are copied before they change.
	generation uint32
	frozen     *freeze
}

// NewStore returns an empty store that allocates from arena.
func NewStore(arena *offheap.Arena) *Store { return &Store{arena: arena} }

// Len returns the number of chunks.
func (s *Store) Len() int { return int(s.count) }

// Bytes returns the memory that the chunks and their index occupy.
func (s *Store) Bytes() int { return s.bytes + 16*int(s.ids) }

// IsHuge reports whether the chunks are unlikely to stay in the processor's cache.
func (s *Store) IsHuge() bool { return s.bytes > 1<<20 }

// New makes a chunk of size bytes, with any contents.
func (s *Store) New(size int) (ID, []byte) {
	id := s.firstFree
	if id == 0 {
		id = s.addSlot()
	}
	at := s.ownSlot(id)
	s.firstFree = ID(at.size)
	*at = slot{ref: s.arena.Alloc(size), size: uint32(size), generation: s.generation}
	s.count++
	s.bytes += offheap.Capacity(size)
	return id, at.ref.Bytes(size)
}

// Read returns a chunk's bytes, which the caller must not change.
func (s *Store) Read(id ID) []byte {
	at := s.slot(id)
	return at.ref.Bytes(int(at.size))
}

// Prefetch starts loading a chunk's first kilobyte into the processor's cache, so
// that a walk through it waits for memory only once.
func (s *Store) Prefetch(id ID) { s.slot(id).prefetch(PrefetchBytes) }

// PrefetchPart is Prefetch for the bytes from start up to end.
func (s *Store) PrefetchPart(id ID, start, end int) {
	(s.slot(id).ref + offheap.Ref(start)).PrefetchSpan(end - start)
}

const (
	// PrefetchCount is the most chunks that PrefetchAll takes.
	PrefetchCount = 16
	// PrefetchBytes is the most of a chunk that is worth loading ahead.
	PrefetchBytes = 1 << 10
)

// PrefetchAll is Prefetch for so many bytes of several chunks, whose slots it loads side by side.
func (s *Store) PrefetchAll(ids []ID, bytes int) {
	var found [PrefetchCount]slot
	for i, id := range ids {
		found[i] = *s.slot(id)
	}
	for i := range ids {
		found[i].prefetch(bytes)
	}
}

func (at *slot) prefetch(bytes int) { at.ref.PrefetchSpan(min(int(at.size), bytes)) }

// Write returns a chunk's bytes for changing.
func (s *Store) Write(id ID) []byte {
	if s.frozen == nil {
		return s.Read(id)
	}
	return s.Resize(id, int(s.slot(id).size))
}

// Resize changes a chunk's length and returns its bytes for changing. It keeps
// the bytes that fit; new ones have any contents.
func (s *Store) Resize(id ID, size int) []byte {
	at := s.ownSlot(id)
	old := *at
	if s.shares(old.generation) {
		at.ref = s.arena.Alloc(size)
		copy(at.ref.Bytes(size), old.ref.Bytes(int(old.size)))
		s.frozen.retire(s.arena, retiree{slot: old, until: s.generation})
	} else {
		at.ref = s.arena.Realloc(old.ref, int(old.size), size)
	}
	at.size, at.generation = uint32(size), s.generation
	if at.ref != old.ref {
		s.bytes += offheap.Capacity(size) - offheap.Capacity(int(old.size))
	}
	return at.ref.Bytes(size)
}

// Free removes a chunk.
func (s *Store) Free(id ID) {
	at := s.ownSlot(id)
	s.count--
	s.bytes -= offheap.Capacity(int(at.size))
	s.freeBlock(*at)
	*at = slot{size: uint32(s.firstFree)}
	s.firstFree = id
}

// Compact moves up to count chunks, after the first so many, out of the slabs that
// are being emptied. It returns how many it has passed, and whether that is all.
func (s *Store) Compact(passed, count int) (int, bool) {
	end := min(passed+count, int(s.ids))
	// A frozen view reads the blocks where they are.
	if s.shares(s.generation - 1) {
		return passed, true
	}
	for id := ID(passed + 1); int(id) <= end; id++ {
		if at := s.slot(id); at.ref != 0 {
			at.ref = s.arena.Relocate(at.ref, int(at.size))
		}
	}
	return max(end, passed), end == int(s.ids)
}

// Clone returns a copy of the store in which every chunk has the same ID.
func (s *Store) Clone() *Store {
	clone := &Store{arena: s.arena, ids: s.ids, firstFree: s.firstFree, count: s.count, bytes: s.bytes}
	for _, original := range s.pages {
		slots := slices.Clone(original.slots)
		for i, at := range slots {
			if at.ref != 0 {
				size := int(at.size)
				slots[i] = slot{ref: s.arena.Alloc(size), size: at.size}
				copy(slots[i].ref.Bytes(size), at.ref.Bytes(size))
			}
		}
		clone.pages = append(clone.pages, page{slots: slots})
	}
	return clone
}

// Release frees the store, or ends a frozen view.
func (s *Store) Release() { s.ReleaseInSteps(func() {}) }

// ReleaseInSteps is Release that calls pause after every few chunks.
func (s *Store) ReleaseInSteps(pause func()) {
	if s.isView() {
		s.frozen.shared.end(s.arena, s.generation)
	} else {
		for _, page := range s.pages {
			pause()
			for _, at := range page.slots {
				s.freeBlock(at)
			}
		}
	}
	*s = Store{arena: s.arena}
}

func (s *Store) freeBlock(at slot) {
	switch {
	case at.ref == 0:
	case s.shares(at.generation):
		s.frozen.retire(s.arena, retiree{slot: at, until: s.generation})
	default:
		s.arena.Free(at.ref, int(at.size))
	}
}

func (s *Store) slot(id ID) *slot {
	return &s.pages[(id-1)/slotsPerPage].slots[(id-1)%slotsPerPage]
}

func (s *Store) ownSlot(id ID) *slot {
	return &s.ownPage(int(id-1) / slotsPerPage).slots[(id-1)%slotsPerPage]
}

func (s *Store) ownPage(index int) *page {
	p := &s.pages[index]
	if s.shares(p.generation) {
		*p = page{slots: slices.Clone(p.slots), generation: s.generation}
	}
	return p
}

func (s *Store) addSlot() ID {
	if s.ids%slotsPerPage == 0 {
		s.pages = append(s.pages, page{slots: make([]slot, 0, 2), generation: s.generation})
	}
	last := s.ownPage(len(s.pages) - 1)
	last.slots = append(last.slots, slot{})
	s.ids++
	return s.ids
}
