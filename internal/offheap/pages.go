package offheap

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/pace"
)

const (
	regionBytes   = 32 << 20
	hugePageBytes = 2 << 20
	// The first slabs use ordinary pages, so that a small data set stays small.
	ordinaryPageBytes = 4 << 20
)

// pages gets slabs and very large blocks from the operating system.
type pages struct {
	usedBytes, heldBytes atomic.Int64
	ordinaryOnly         bool

	// mu guards the rest. It is the last lock in the order.
	mu      sync.Mutex
	pools   [len(slabSizes)]slabPool
	regions [][]byte
	blocks  map[Ref][]byte
}

// A slabPool holds the unused slabs of one size.
type slabPool struct {
	// next and end bound the part of the newest region that was never used.
	next, end Ref
	// resident slabs still have their pages; trimmed ones do not.
	resident, trimmed []Ref
}

var slabSizes = [...]int{smallSlabBytes, mediumSlabBytes, largeSlabBytes}

func (p *pages) pool(size int) *slabPool { return &p.pools[slices.Index(slabSizes[:], size)] }

func (p *pages) takeSlab(size int) Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	pool := p.pool(size)
	if len(pool.resident) > 0 {
		return pop(&pool.resident)
	}
	p.heldBytes.Add(int64(size))
	if len(pool.trimmed) > 0 {
		return pop(&pool.trimmed)
	}
	if pool.next == pool.end {
		p.addRegion(pool)
	}
	pool.next += Ref(size)
	return pool.next - Ref(size)
}

func (p *pages) addRegion(pool *slabPool) {
	region, address := mustMap(regionBytes + hugePageBytes)
	p.regions = append(p.regions, region)
	start := (address + hugePageBytes - 1) &^ (hugePageBytes - 1)
	memory := start.Bytes(regionBytes)
	if pool.end == 0 {
		adviseHugePages(memory[:ordinaryPageBytes], false)
		memory = memory[ordinaryPageBytes:]
	}
	adviseHugePages(memory, !p.ordinaryOnly)
	pool.next, pool.end = start, start+regionBytes
}

func (p *pages) giveSlab(slab Ref, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pool := p.pool(size)
	pool.resident = append(pool.resident, slab)
}

func (p *pages) trim(size int) {
	pool := p.pool(size)
	p.mu.Lock()
	slabs := pool.resident
	pool.resident = nil
	p.mu.Unlock()

	var pacer pace.Pacer
	for _, slab := range slabs {
		pacer.Pace()
		// Otherwise the kernel would fill the hole again to rebuild the huge page.
		adviseHugePages((slab &^ (hugePageBytes - 1)).Bytes(hugePageBytes), false)
		_ = unix.Madvise(slab.Bytes(size), unix.MADV_DONTNEED) // The slab is usable either way.
	}

	p.mu.Lock()
	pool.trimmed = append(pool.trimmed, slabs...)
	p.heldBytes.Add(-int64(len(slabs) * size))
	p.mu.Unlock()
}

func (p *pages) mapBlock(size int) Ref {
	memory, block := mustMap(size)
	if p.ordinaryOnly && size >= hugePageBytes {
		adviseHugePages(memory, false)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.blocks == nil {
		p.blocks = map[Ref][]byte{}
	}
	p.blocks[block] = memory
	p.usedBytes.Add(int64(size))
	p.heldBytes.Add(int64(size))
	return block
}

func (p *pages) unmapBlock(block Ref) {
	p.mu.Lock()
	memory := p.blocks[block]
	delete(p.blocks, block)
	p.usedBytes.Add(-int64(len(memory)))
	p.heldBytes.Add(-int64(len(memory)))
	p.mu.Unlock()
	mustUnmap(memory)
}

func (p *pages) spareBytes() (bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, size := range slabSizes {
		bytes += size * len(p.pools[i].resident)
	}
	return bytes
}

func (p *pages) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, region := range p.regions {
		mustUnmap(region)
	}
	for _, block := range p.blocks {
		mustUnmap(block)
	}
	p.regions, p.blocks = nil, nil
}

func mustMap(size int) ([]byte, Ref) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		panic(fmt.Sprintf("offheap: the operating system refused %d more bytes: %v", size, err))
	}
	address := Ref(uintptr(unsafe.Pointer(&memory[0])))
	if (address+Ref(size))>>RefBits != 0 {
		panic("offheap: an address does not fit in a Ref")
	}
	return memory, address
}

func mustUnmap(memory []byte) {
	if err := unix.Munmap(memory); err != nil {
		panic(fmt.Sprintf("offheap: cannot unmap a block: %v", err))
	}
}

func pop(slabs *[]Ref) Ref {
	last := len(*slabs) - 1
	slab := (*slabs)[last]
	*slabs = (*slabs)[:last]
	return slab
}
