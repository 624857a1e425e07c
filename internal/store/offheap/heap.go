package offheap

import "sync/atomic"

// A Heap is memory mapped from the operating system, shared by a set of arenas.
type Heap struct {
	// arenas ends with the one that holds the shared slabs.
	arenas []Arena
	// isDraining is set from BeginDrain to EndDrain.
	isDraining atomic.Bool
	_          [32]byte // Every free reads the fields above; keep writes off their cache line.
	pages      pages
}

// NewHeap returns an empty heap with the given number of arenas.
func NewHeap(arenas int) *Heap {
	h := &Heap{arenas: make([]Arena, arenas+1)}
	for i := range h.arenas {
		h.arenas[i].heap, h.arenas[i].index = h, uint32(i)
	}
	return h
}

// AvoidHugePages makes the heap use ordinary pages only. It comes before the first block.
func (h *Heap) AvoidHugePages() { h.pages.ordinaryOnly = true }

// Arena returns an arena. Indexes beyond the last start again at the first.
func (h *Heap) Arena(index int) *Arena { return &h.arenas[index%(len(h.arenas)-1)] }

func (h *Heap) shared() *Arena { return &h.arenas[len(h.arenas)-1] }

// Usage is an account of a heap's memory.
type Usage struct {
	// UsedBytes is the capacity of all live blocks.
	UsedBytes int64
	// HeldBytes adds the free room in slabs that the operating system has not got back.
	HeldBytes int64
}

// Usage adds up the heap's memory exactly.
func (h *Heap) Usage() Usage {
	for i := range h.arenas {
		arena := &h.arenas[i]
		arena.mu.Lock()
		arena.report()
		arena.mu.Unlock()
	}
	return Usage{UsedBytes: h.pages.usedBytes.Load(), HeldBytes: h.pages.heldBytes.Load()}
}

// Estimate is Usage without a lock, to within a kilobyte for each arena. It leaves out what is disregarded.
func (h *Heap) Estimate() Usage {
	disregarded := h.pages.disregardedBytes.Load()
	return Usage{UsedBytes: h.pages.usedBytes.Load() - disregarded, HeldBytes: h.pages.heldBytes.Load() - disregarded}
}

// Disregard takes live blocks out of Estimate, because they count as something other than data.
// A negative number of bytes undoes that, and comes before they are freed.
func (a *Arena) Disregard(bytes int) { a.heap.pages.disregardedBytes.Add(int64(bytes)) }

// PeakBytes returns the most that HeldBytes has been.
func (h *Heap) PeakBytes() int64 { return h.pages.peakBytes.Load() }

// MappedBytes returns what the heap counts against an rlimit.
func (h *Heap) MappedBytes() int64 {
	h.pages.mu.Lock()
	defer h.pages.mu.Unlock()
	return h.pages.mappedBytes()
}

// MappingFor returns how much more the heap may have to map for so many bytes of small blocks.
func (h *Heap) MappingFor(bytes int64) int64 {
	h.pages.mu.Lock()
	defer h.pages.mu.Unlock()
	lacking := max(bytes-int64(len(h.pages.freeSpans))*hugePageBytes, 0)
	return (lacking + regionBytes - 1) / regionBytes * regionMappingBytes
}

// LimitMappings sets how much the heap may map before it is Cramped; 0 is no limit.
func (h *Heap) LimitMappings(bytes int64) {
	h.pages.mu.Lock()
	defer h.pages.mu.Unlock()
	h.pages.mappingLimit = bytes
	h.pages.judgeMappings()
}

// Cramped reports that more blocks may need a mapping which the system would refuse. Scattered
// blocks can bring that about while few bytes are in use.
func (h *Heap) Cramped() bool { return h.pages.cramped.Load() }

// TrimAbove calls Trim if more than so many bytes wait in empty slabs.
func (h *Heap) TrimAbove(bytes int) {
	if h.pages.spareBytes() > bytes {
		h.Trim()
	}
}

// Trim returns the pages of empty slabs to the operating system.
func (h *Heap) Trim() {
	h.returnSpares()
	for i := range h.arenas {
		h.arenas[i].giveEmptySlabs()
	}
	for _, size := range slabSizes {
		h.pages.trim(size)
	}
}

// Settle is Trim for a heap that has stopped growing. It also returns the unused rests of huge pages.
func (h *Heap) Settle() {
	h.Trim()
	h.pages.trimRests()
}

// Close unmaps everything. No block may be used afterwards.
func (h *Heap) Close() { h.pages.close() }
