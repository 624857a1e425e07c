package dict

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/types/layout/buckets"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A Source returns one of some records with different keys.
type Source func(i int) (key, value page.Cell)

// PackedBytes returns the payload that Pack needs for count records, and whether they fit the packed form.
func (d Dict) PackedBytes(count int, source Source, limits page.Limits) (size int, fits bool) {
	var r record
	for i := range count {
		key, value := source(i)
		d.prepare(&r, key, value, 0)
		size += r.size
		if !limits.Hold(count, size) || !limits.Admit(key) || d.shape == page.Pair && !limits.Admit(value) {
			return 0, false
		}
	}
	return page.PayloadBytes(size), true
}

// Pack fills a payload of the size that PackedBytes gave.
func (d Dict) Pack(count int, source Source) {
	page.SetPackedCount(d.value, count)
	room := page.Packed(d.value).Edit()
	var r record
	for i := range count {
		key, value := source(i)
		d.prepare(&r, key, value, 0)
		d.write(nil, room, &r, 0)
		room = room[r.size:]
	}
}

// Fill gives an empty table count records at once. hash returns that of a key.
func (d Dict) Fill(count int, source Source, hash func(i int) uint32, limits page.Limits) {
	if size, fits := d.PackedBytes(count, source, limits); fits {
		d.value.Resize(size)
		d.Pack(count, source)
		return
	}
	var r record
	store := d.value.AddChunks()
	buckets.Build(store, d.value.Resize(RootBytes), count, func(i int) (int, uint32) {
		key, value := source(i)
		d.prepare(&r, key, value, 0)
		return r.size, hash(i)
	}, func(i int, room []byte) {
		key, value := source(i)
		d.prepare(&r, key, value, 0)
		d.write(store, room, &r, hash(i))
	})
}

// Unpack gives a packed table the large form, which it then keeps.
func (d Dict) Unpack() {
	store, records := d.value.AddChunks(), slices.Clone(page.Packed(d.value).Records())
	offsets := []int{0}
	for at := 0; at < len(records); offsets = append(offsets, at) {
		at = d.shape.End(records, at)
	}
	buckets.Build(store, d.value.Resize(RootBytes), len(offsets)-1,
		func(i int) (int, uint32) { return offsets[i+1] - offsets[i], d.shape.Hash(records, offsets[i]) },
		func(i int, room []byte) { copy(room, records[offsets[i]:offsets[i+1]]) })
}
