//go:build !amd64 && !arm64

package offheap

func prefetch(_, _ uintptr) {}

func prefetchForWrite(uintptr) {}

func prefetchEach([]Ref, uintptr) {}
