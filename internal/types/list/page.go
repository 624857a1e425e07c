package list

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// A page of a large list is a chunk that starts with the offsets of its run's start and end. The
// room that its size class leaves is at the end where the run last grew. So a push or a pop
// seldom moves other elements, and pages can be large.
const headerBytes = 4 + 4

func boundsOf(block []byte) (start, end int) {
	return int(binary.LittleEndian.Uint32(block)), int(binary.LittleEndian.Uint32(block[4:]))
}

func setBounds(block []byte, start, end int) {
	binary.LittleEndian.PutUint32(block, uint32(start))
	binary.LittleEndian.PutUint32(block[4:], uint32(end))
}

func runIn(store *chunk.Store, id chunk.ID) []byte {
	block := store.Read(id)
	if len(block) == 0 {
		return noElements // The tree has emptied its sole page.
	}
	start, end := boundsOf(block)
	return block[start:end]
}

// newPage returns a page with a run of size bytes with any contents.
func newPage(store *chunk.Store, size int) (chunk.ID, []byte) {
	id, block := store.New(headerBytes + size)
	setBounds(block, headerBytes, len(block))
	return id, block[headerBytes:]
}

// splice replaces the bytes of a page's run from one offset up to another by size bytes
// with any contents, and returns the run.
func splice(store *chunk.Store, id chunk.ID, from, to, size int) []byte {
	block := store.Write(id)
	if len(block) == 0 {
		block = store.Resize(id, headerBytes+len(noElements))
		setBounds(block, headerBytes, len(block))
	}
	start, end := boundsOf(block)
	growth, atFront := size-(to-from), from < end-start-to
	if atFront && start-growth < headerBytes || !atFront && end+growth > len(block) {
		block, start, end = makeRoom(store, id, growth, atFront)
	}
	switch {
	case growth == 0:
	case atFront:
		copy(block[start-growth:], block[start:start+from])
		start -= growth
	default:
		copy(block[start+to+growth:], block[start+to:end])
		end += growth
	}
	if setBounds(block, start, end); growth < 0 && headerBytes+end-start < len(block)/4*3 {
		return trim(store, id)
	}
	return block[start:end]
}

// trim gives a page the smallest size class that holds it, and returns its run.
func trim(store *chunk.Store, id chunk.ID) []byte {
	block := store.Write(id)
	start, end := boundsOf(block)
	used := headerBytes + copy(block[headerBytes:], block[start:end])
	block = store.Resize(id, offheap.Capacity(used))
	setBounds(block, headerBytes, used)
	return block[headerBytes:used]
}

func makeRoom(store *chunk.Store, id chunk.ID, growth int, atFront bool) (block []byte, start, end int) {
	block = store.Write(id)
	oldStart, oldEnd := boundsOf(block)
	if size := offheap.Capacity(headerBytes + oldEnd - oldStart + growth); size > len(block) {
		block = store.Resize(id, size)
	}
	if start = headerBytes; atFront {
		start = len(block) - (oldEnd - oldStart)
	}
	if start != oldStart {
		copy(block[start:], block[oldStart:oldEnd])
	}
	return block, start, start + oldEnd - oldStart
}

// pushInPlace adds an item to a page that will then have count, if it has the room at that end.
func pushInPlace(block []byte, it *item, count int, atTail bool, encoding *config.Encoding) bool {
	start, end := boundsOf(block)
	if size := end - start + it.size; headerBytes+size > treePageBytes || !packs(count, size, encoding) {
		return false
	}
	switch {
	case atTail && end+it.size <= len(block):
		block[end-1] ^= it.mark
		it.putBody(block[end:])
		end += it.size
		block[end-1] = it.mark
	case !atTail && start-it.size >= headerBytes:
		block[start] ^= it.mark
		start -= it.size
		block[start] = it.mark
		it.putBody(block[start+1:])
	default:
		return false
	}
	setBounds(block, start, end)
	return true
}
