// Package offheap allocates memory that the garbage collector does not see.
//
// It counts every byte that it hands out. It knows nothing of what the bytes
// mean, and does not guard them: the owner of a block decides who may read it.
// As the one package with unsafe code, it also holds the raw socket calls.
package offheap

import "unsafe"

// A Ref is the address of a block. It is a multiple of 8, and zero is no block.
type Ref uint64

// RefBits is the number of bits that a Ref can occupy.
const RefBits = 48

func (r Ref) pointer() unsafe.Pointer { return unsafe.Add(nil, r) }

// Bytes returns the first size bytes of the block.
func (r Ref) Bytes(size int) []byte { return unsafe.Slice((*byte)(r.pointer()), size) }

// Words returns the first count 8-byte words of the block.
func (r Ref) Words(count int) []uint64 { return unsafe.Slice((*uint64)(r.pointer()), count) }

// Word returns the first 8 bytes of the block.
func (r Ref) Word() *uint64 { return (*uint64)(r.pointer()) }

// Prefetch asks the processor to load the cache line at r. Any address is safe.
func (r Ref) Prefetch() { prefetch(uintptr(r), uintptr(r)) }

// PrefetchSpan is Prefetch for the size bytes from r on.
func (r Ref) PrefetchSpan(size int) { prefetch(uintptr(r), uintptr(r)+uintptr(max(size, 1)-1)) }

// PrefetchEach is PrefetchSpan for many blocks of up to 128 bytes. A prefetch holds the processor
// up until its page is looked up, so only those that follow each other closely overlap.
func PrefetchEach(refs []Ref, size int) { prefetchEach(refs, uintptr(size-1)) }

// PrefetchForWrite asks the processor to take a variable's cache line from the other cores.
func PrefetchForWrite[T any](variable *T) { prefetchForWrite(uintptr(unsafe.Pointer(variable))) }
