//go:build amd64 || arm64

package offheap

// prefetch starts loading the cache lines from the address first to the address last.
func prefetch(first, last uintptr)

func prefetchForWrite(address uintptr)

//go:noescape
func prefetchEach(refs []Ref, last uintptr)
