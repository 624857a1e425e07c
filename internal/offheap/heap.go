package offheap

// A Heap is memory mapped from the operating system, shared by a set of arenas.
type Heap struct {
	// arenas ends with the one that holds the large slabs.
	arenas []Arena
	pages  pages
}

// NewHeap returns an empty heap with the given number of arenas.
func NewHeap(arenas int) *Heap {
	h := &Heap{arenas: make([]Arena, arenas+1)}
	for i := range h.arenas {
		h.arenas[i].heap, h.arenas[i].index = h, uint32(i)
	}
	return h
}

// Arena returns the arena with this index.
func (h *Heap) Arena(index int) *Arena { return &h.arenas[index] }

func (h *Heap) shared() *Arena { return &h.arenas[len(h.arenas)-1] }

// Usage is an account of a heap's memory.
type Usage struct {
	// UsedBytes is the capacity of all live blocks.
	UsedBytes int64
	// HeldBytes adds the free room in slabs that the operating system has not got back.
	HeldBytes int64
}

// Usage adds up the heap's memory.
func (h *Heap) Usage() Usage {
	usage := h.pages.usage()
	for i := range h.arenas {
		arena := &h.arenas[i]
		arena.mu.Lock()
		usage.UsedBytes += arena.usedBytes
		arena.mu.Unlock()
	}
	return usage
}

// Trim returns the pages of empty slabs to the operating system.
func (h *Heap) Trim() {
	for i := range len(h.arenas) - 1 {
		h.arenas[i].giveEmptySlabs(smallSlabBytes)
	}
	h.shared().giveEmptySlabs(largeSlabBytes)
	h.pages.trim(smallSlabBytes)
	h.pages.trim(largeSlabBytes)
}

// Close unmaps everything. No block may be used afterwards.
func (h *Heap) Close() { h.pages.close() }
