package offheap

import (
	"bytes"
	"testing"
)

func TestSettlingGivesBackTheRestOfAHugePageAndNoMore(t *testing.T) {
	const size = 1000
	heap := NewHeap(1)
	defer heap.Close()
	want := bytes.Repeat([]byte{7}, size)
	var blocks []Ref
	fill := func(bytes int) {
		for range bytes / size {
			blocks = append(blocks, heap.Arena(0).Alloc(size))
			copy(blocks[len(blocks)-1].Bytes(size), want)
		}
	}
	fill(ordinarySpans*hugePageBytes + hugePageBytes/4)
	unused := heap.pages.pool(smallSlabBytes).next.Word()
	*unused = 1
	if heap.Settle(); *unused != 0 {
		t.Error("the page after the last slab was kept")
	}
	fill(hugePageBytes)
	for i, block := range blocks {
		if !bytes.Equal(block.Bytes(size), want) {
			t.Fatalf("block %d changed", i)
		}
	}
}
