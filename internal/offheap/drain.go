package offheap

import (
	"cmp"
	"slices"
)

// Compaction empties sparse slabs. BeginDrain picks them and stops handing out
// their room, the owner of each block calls Relocate on it, and EndDrain gives up
// on what is left. One goroutine at a time may do this.

// BeginDrain picks the slabs whose blocks fit in the free room of the others,
// and returns the bytes that emptying them frees.
func (h *Heap) BeginDrain() (gainBytes int64) {
	h.isDraining.Store(true)
	h.returnSpares()
	for i := range h.arenas {
		for class := range classCount {
			gainBytes += h.arenas[i].beginDrain(class)
		}
	}
	return gainBytes
}

func (a *Arena) beginDrain(class int) (gainBytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var slabs []Ref
	var live int
	for slab := a.withRoom[class]; slab != 0; slab = slab.slab().next {
		slabs, live = append(slabs, slab), live+int(slab.slab().live)
	}
	if len(slabs) < 2 {
		return 0
	}
	capacity := int(slabs[0].slab().capacity)
	perSlab := (slabBytes(capacity) - slabHeaderBytes) / capacity
	slices.SortFunc(slabs, func(x, y Ref) int { return cmp.Compare(x.slab().live, y.slab().live) })
	for _, slab := range slabs[:len(slabs)-(live+perSlab-1)/perSlab] {
		a.unlink(class, slab)
		if gainBytes += int64(slabBytes(capacity)); slab.slab().live == 0 {
			a.heap.pages.giveSlab(slab, slabBytes(capacity))
			continue
		}
		slab.slab().draining = true
		a.link(class, slab)
	}
	return gainBytes
}

// draining reports whether a block lies in a slab that is being emptied.
func draining(block Ref, size int) bool {
	return size > 0 && size <= maxSlabbedBytes && (block &^ Ref(slabBytes(size)-1)).slab().draining
}

// Relocate moves a block out of a slab that is being emptied, and returns its address.
func (a *Arena) Relocate(block Ref, size int) Ref {
	if !draining(block, size) {
		return block
	}
	moved := a.Alloc(size)
	copy(moved.Bytes(size), block.Bytes(size))
	a.Free(block, size)
	return moved
}

// EndDrain returns the slabs that are not empty yet to service.
func (h *Heap) EndDrain() {
	defer h.isDraining.Store(false)
	for i := range h.arenas {
		a := &h.arenas[i]
		a.mu.Lock()
		for class := range a.draining {
			for slab := a.draining[class]; slab != 0; slab = a.draining[class] {
				a.unlink(class, slab)
				slab.slab().draining = false
				a.link(class, slab)
			}
		}
		a.mu.Unlock()
	}
}
