package dict

import (
	"github.com/holdfast-kv/holdfast/internal/types/layout/buckets"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A Source returns one of some records with different keys, and the hash of its key.
type Source func(i int) (key, value page.Cell, hash uint32)

// PackedBytes returns the payload that Pack needs for count records, and whether they fit the packed form.
func (d Dict) PackedBytes(count int, source Source, limits page.Limits) (size int, fits bool) {
	var r record
	for i := range count {
		key, value, _ := source(i)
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
		key, value, _ := source(i)
		d.prepare(&r, key, value, 0)
		d.write(nil, room, &r, 0)
		room = room[r.size:]
	}
}

// Fill gives an empty table count records at once.
func (d Dict) Fill(count int, source Source, limits page.Limits) {
	if size, fits := d.PackedBytes(count, source, limits); fits {
		d.value.Resize(size)
		d.Pack(count, source)
		return
	}
	var r record
	store := d.value.AddChunks()
	buckets.Build(store, d.value.Resize(RootBytes), count, func(i int) (int, uint32) {
		key, value, hash := source(i)
		d.prepare(&r, key, value, 0)
		return r.size, hash
	}, func(i int, room []byte) {
		key, value, hash := source(i)
		d.prepare(&r, key, value, 0)
		d.write(store, room, &r, hash)
	})
}

// Unpack gives a packed table the large form, which it then keeps.
func (d Dict) Unpack() {
	count := d.Len()
	store, first := page.Unpack(d.value, RootBytes)
	buckets.Create(store, d.value.Payload(), first)
	d.changed(store, count, len(store.Read(first)))
}
