package offheap

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
)

const (
	regionBytes   = 32 << 20
	hugePageBytes = 2 << 20
	// regionMappingBytes has room to align a region.
	regionMappingBytes = regionBytes + hugePageBytes
	// A pool's first spans use ordinary pages, so that a small data set stays small.
	ordinarySpans = 2
)

// pages gets slabs and very large blocks from the operating system. It maps regions, which
// stay, and lends their spans, of one huge page each, to the pools.
type pages struct {
	usedBytes, heldBytes, disregardedBytes atomic.Int64
	ordinaryOnly                           bool
	// peakBytes is the most that was ever held.
	peakBytes atomic.Int64
	// cramped says that the mappings have passed mappingLimit.
	cramped atomic.Bool

	// mu guards the rest. It is the last lock in the order.
	mu           sync.Mutex
	pools        [len(slabSizes)]slabPool
	regions      [][]byte
	freeSpans    []Ref
	blocks       map[Ref][]byte
	blockBytes   int64
	mappingLimit int64
}

// A slabPool holds the unused slabs of one size.
type slabPool struct {
	// next and end bound the part of the newest span that was never used.
	next, end Ref
	spans     int
	// restIsResident says that a huge page backs that part, and restWasTrimmed that one did.
	restIsResident, restWasTrimmed bool
	// resident slabs still have their pages; trimmed ones do not.
	resident, trimmed []Ref
	// trimmedIn counts the trimmed slabs of each span.
	trimmedIn map[Ref]int
}

var slabSizes = [...]int{smallSlabBytes, mediumSlabBytes, largeSlabBytes}

func spanOf(slab Ref) Ref { return slab &^ (hugePageBytes - 1) }

func (p *pages) pool(size int) *slabPool { return &p.pools[slices.Index(slabSizes[:], size)] }

func (p *pages) takeSlab(size int) Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	pool := p.pool(size)
	if len(pool.resident) > 0 {
		return pop(&pool.resident)
	}
	p.hold(size)
	if len(pool.trimmed) > 0 {
		slab := pop(&pool.trimmed)
		pool.trimmedIn[spanOf(slab)]--
		return slab
	}
	if pool.next == pool.end {
		p.addSpan(pool)
	}
	if pool.next += Ref(size); pool.next == pool.end && pool.restWasTrimmed {
		// The kernel may now put the huge page together again, in the background.
		adviseHugePages(spanOf(pool.end-1).Bytes(hugePageBytes), pool.trimmedIn[spanOf(pool.end-1)] == 0)
	}
	return pool.next - Ref(size)
}

func (p *pages) hold(size int) {
	if held := p.heldBytes.Add(int64(size)); held > p.peakBytes.Load() {
		p.peakBytes.Store(held)
	}
}

func (p *pages) addSpan(pool *slabPool) {
	if len(p.freeSpans) == 0 {
		region, address := mustMap(regionMappingBytes)
		p.regions = append(p.regions, region)
		start := spanOf(address + hugePageBytes - 1)
		for span := start + regionBytes; span > start; span -= hugePageBytes {
			p.freeSpans = append(p.freeSpans, span-hugePageBytes)
		}
	}
	span := pop(&p.freeSpans)
	pool.restIsResident, pool.restWasTrimmed = !p.ordinaryOnly && pool.spans >= ordinarySpans, false
	adviseHugePages(span.Bytes(hugePageBytes), pool.restIsResident)
	pool.next, pool.end, pool.spans = span, span+hugePageBytes, pool.spans+1
	p.judgeMappings()
}

// keepTrimmed takes slabs without pages. A span that has no others becomes free for any pool,
// or else data that changes its sizes would be mapped once for each.
func (p *pages) keepTrimmed(pool *slabPool, slabs []Ref, size int) {
	if pool.trimmedIn == nil {
		pool.trimmedIn = map[Ref]int{}
	}
	pool.trimmed = append(pool.trimmed, slabs...)
	spans := pool.spans
	for _, slab := range slabs {
		span := spanOf(slab)
		if pool.trimmedIn[span]++; pool.trimmedIn[span] == hugePageBytes/size {
			delete(pool.trimmedIn, span)
			p.freeSpans, pool.spans = append(p.freeSpans, span), pool.spans-1
		}
	}
	if pool.spans < spans {
		pool.trimmed = slices.DeleteFunc(pool.trimmed, func(slab Ref) bool { return pool.trimmedIn[spanOf(slab)] == 0 })
		p.judgeMappings()
	}
}

func (p *pages) mappedBytes() int64 { return int64(len(p.regions))*regionMappingBytes + p.blockBytes }

// judgeMappings follows each change of what is mapped. Free spans serve slabs, but no block.
func (p *pages) judgeMappings() {
	mapped := p.mappedBytes()
	free := int64(len(p.freeSpans)) * hugePageBytes
	forSlabs := mapped-free > p.mappingLimit && free < regionBytes/2
	forBlocks := p.blockBytes > regionBytes/4 && mapped > p.mappingLimit+regionMappingBytes
	p.cramped.Store(p.mappingLimit > 0 && (forSlabs || forBlocks))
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
		adviseHugePages(spanOf(slab).Bytes(hugePageBytes), false)
		_ = unix.Madvise(slab.Bytes(size), unix.MADV_DONTNEED) // The slab is usable either way.
	}

	p.mu.Lock()
	p.keepTrimmed(pool, slabs, size)
	p.heldBytes.Add(-int64(len(slabs) * size))
	p.mu.Unlock()
}

// trimRests gives back what huge pages have brought in beyond the slabs.
func (p *pages) trimRests() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.pools {
		if pool := &p.pools[i]; pool.restIsResident && pool.next < pool.end {
			pool.restIsResident, pool.restWasTrimmed = false, true
			adviseHugePages(spanOf(pool.next).Bytes(hugePageBytes), false)
			_ = unix.Madvise(pool.next.Bytes(int(pool.end-pool.next)), unix.MADV_DONTNEED) // It is usable either way.
		}
	}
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
	p.hold(size)
	p.blockBytes += int64(size)
	p.judgeMappings()
	return block
}

func (p *pages) unmapBlock(block Ref) {
	p.mu.Lock()
	memory := p.blocks[block]
	delete(p.blocks, block)
	p.usedBytes.Add(-int64(len(memory)))
	p.heldBytes.Add(-int64(len(memory)))
	p.blockBytes -= int64(len(memory))
	p.judgeMappings()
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
