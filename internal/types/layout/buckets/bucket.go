package buckets

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// The highest bits of their hashes divide a bucket's records into parts, so that a lookup
// passes only a few. A bucket starts with the offset at which each part ends.
const (
	partBits = 3
	parts    = 1 << partBits
	// HeaderBytes is the offset of a bucket's first record.
	HeaderBytes = 2 * parts
)

// PartOf returns which part of a bucket holds a hash.
func PartOf(hash uint32) int { return int(hash >> (32 - partBits)) }

// Bounds returns the offsets of a part's start and end in a bucket.
func Bounds(bucket []byte, part int) (start, end int) {
	if start = HeaderBytes; part > 0 {
		start = int(binary.LittleEndian.Uint16(bucket[2*part-2:]))
	}
	return start, int(binary.LittleEndian.Uint16(bucket[2*part:]))
}

func setEnd(bucket []byte, part, end int) {
	binary.LittleEndian.PutUint16(bucket[2*part:], uint16(end))
}

// Splice is page.Page.Splice within a part of a bucket.
func Splice(bucket page.Page, part, start, end, size int) []byte {
	room := bucket.Splice(start, end, size)
	if growth := size - (end - start); growth != 0 {
		// Each word holds four ends, none of which overflows.
		const ones = 0x0001_0001_0001_0001
		header := bucket.Records()[:HeaderBytes]
		low, high := uint64(ones)<<(16*part), uint64(ones)<<(16*max(part-4, 0))
		binary.LittleEndian.PutUint64(header, binary.LittleEndian.Uint64(header)+low*uint64(growth))
		binary.LittleEndian.PutUint64(header[8:], binary.LittleEndian.Uint64(header[8:])+high*uint64(growth))
	}
	return room
}

// splitBucket moves the records whose hashes have a bit to a new bucket.
func splitBucket(store *chunk.Store, id chunk.ID, bit uint32, layout Layout) chunk.ID {
	bucket, moved := store.Write(id), make([]byte, HeaderBytes, 3*maxWeight)
	at, kept := HeaderBytes, HeaderBytes
	for part := range parts {
		for _, end := Bounds(bucket, part); at < end; {
			size, hash := layout(bucket[at:])
			if hash&bit == 0 {
				kept += copy(bucket[kept:], bucket[at:at+size])
			} else {
				moved = append(moved, bucket[at:at+size]...)
			}
			at += size
		}
		setEnd(bucket, part, kept)
		setEnd(moved, part, len(moved))
	}
	store.Resize(id, kept)
	id, room := store.New(len(moved))
	copy(room, moved)
	return id
}

// mergeBuckets moves the records of one bucket to another, and frees it.
func mergeBuckets(store *chunk.Store, from, to chunk.ID) {
	moved := store.Read(from)
	bucket := store.Resize(to, len(store.Read(to))+len(moved)-HeaderBytes)
	for part, at := parts-1, len(bucket); part >= 0; part-- {
		start, end := Bounds(bucket, part)
		movedStart, movedEnd := Bounds(moved, part)
		setEnd(bucket, part, at)
		at -= copy(bucket[at-(movedEnd-movedStart):], moved[movedStart:movedEnd])
		at -= copy(bucket[at-(end-start):], bucket[start:end])
	}
	store.Free(from)
}
