package buckets

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
)

// The directory is a chunk of the buckets' IDs. Beyond idsPerChunk buckets, it is
// a chunk of the IDs of such chunks, so that growing it never copies much.
const (
	idBytes     = 4
	idsPerChunk = 4096
)

func (t Table) directory() chunk.ID { return chunk.ID(t.get32(directoryAt)) }

func (t Table) idIn(list chunk.ID, index uint32) chunk.ID {
	return chunk.ID(binary.LittleEndian.Uint32(t.store.Read(list)[index*idBytes:]))
}

// listOf returns the chunk that holds the ID of a bucket.
func (t Table) listOf(index uint32) chunk.ID {
	if t.Buckets() <= idsPerChunk {
		return t.directory()
	}
	return t.idIn(t.directory(), index/idsPerChunk)
}

// placeOf returns where the ID of a bucket is, without reading it.
func (t Table) placeOf(index uint32) *[idBytes]byte {
	list := t.store.Read(t.directory())
	if t.Buckets() > idsPerChunk {
		list = t.store.Read(chunk.ID(binary.LittleEndian.Uint32(list[index/idsPerChunk*idBytes:])))
	}
	return (*[idBytes]byte)(list[index%idsPerChunk*idBytes:])
}

func (t Table) id(index uint32) chunk.ID {
	return chunk.ID(binary.LittleEndian.Uint32(t.placeOf(index)[:]))
}

func (t Table) appendID(list, id chunk.ID) {
	end := len(t.store.Read(list))
	binary.LittleEndian.PutUint32(t.store.Resize(list, end+idBytes)[end:], uint32(id))
}

func (t Table) removeLastID(list chunk.ID) {
	t.store.Resize(list, len(t.store.Read(list))-idBytes)
}

func (t Table) push(bucket chunk.ID) {
	index := t.Buckets()
	if index == idsPerChunk {
		outer, _ := t.store.New(0)
		t.appendID(outer, t.directory())
		t.set32(directoryAt, uint32(outer))
	}
	if index > 0 && index%idsPerChunk == 0 {
		list, _ := t.store.New(0)
		t.appendID(t.directory(), list)
	}
	t.set32(bucketsAt, index+1)
	t.appendID(t.listOf(index), bucket)
}

// pop takes out the last of two or more buckets.
func (t Table) pop() chunk.ID {
	index := t.Buckets() - 1
	list, bucket := t.listOf(index), t.id(index)
	t.removeLastID(list)
	if index%idsPerChunk == 0 {
		t.store.Free(list)
		t.removeLastID(t.directory())
	}
	if outer := t.directory(); index == idsPerChunk {
		t.set32(directoryAt, uint32(t.idIn(outer, 0)))
		t.store.Free(outer)
	}
	t.set32(bucketsAt, index)
	return bucket
}
