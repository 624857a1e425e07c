package rdb

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/blob"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
)

const typeString typeCode = 0

func writeString(e *encoder, v *keyspace.Value) {
	length := blob.Len(v)
	if text, ok := blob.Short(v); ok {
		e.string(text)
		return
	}
	if e.lzf != nil && length <= maxCompressedBytes {
		e.joined = slices.Grow(e.joined[:0], length)[:length]
		blob.ReadAt(v, e.joined, 0)
		e.string(e.joined)
		return
	}
	e.count(length)
	for run := range blob.Runs(v, 0, length) {
		e.raw(run)
	}
}

func readString(d *decoder, v *keyspace.Value) {
	first := d.byte()
	if first&lengthTagMask == lengthTagMask {
		blob.Set(v, d.stringAfter(first, &d.first))
		return
	}
	for at, size := 0, d.stringSize(d.lengthAfter(first)); at < size && d.err == nil; {
		data := d.some(size - at)
		blob.WriteAt(v, data, at)
		at += len(data)
	}
}
