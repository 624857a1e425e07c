package buckets

import "github.com/holdfast-kv/holdfast/internal/store/chunk"

// Build makes a table of count records at once. measure returns the size and the hash of a
// record, and put writes it at the start of room.
func Build(store *chunk.Store, root []byte, count int, measure func(i int) (size int, hash uint32), put func(i int, room []byte)) {
	type record struct{ size, hash uint32 }
	records, bytes := make([]record, count), 0
	for i := range records {
		size, hash := measure(i)
		records[i], bytes = record{uint32(size), hash}, bytes+size
	}
	buckets := uint32((count*recordWeight+bytes)/maxWeight + 1)
	sizes := make([]uint32, buckets)
	for _, r := range records {
		sizes[r.hash&maskAmong(buckets, r.hash)] += r.size
	}
	var t Table
	rooms := make([][]byte, buckets)
	for i, size := range sizes {
		var id chunk.ID
		if id, rooms[i] = store.New(int(size)); i == 0 {
			t = Create(store, root, id)
		} else {
			t.push(id)
		}
	}
	for i, r := range records {
		room := &rooms[r.hash&maskAmong(buckets, r.hash)]
		put(i, *room)
		*room = (*room)[r.size:]
	}
	t.add64(countAt, count)
	t.add64(bytesAt, bytes)
}
