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
	// A plan holds the size of each part, and later the offset at which it goes on.
	type plan struct {
		parts  [parts]uint16
		bucket chunk.ID
	}
	plans := make([]plan, (count*recordWeight+bytes)/maxWeight+1)
	planOf := func(hash uint32) *plan { return &plans[hash&maskAmong(uint32(len(plans)), hash)] }
	for _, r := range records {
		planOf(r.hash).parts[PartOf(r.hash)] += uint16(r.size)
	}
	t := create(store, root)
	for i := range plans {
		var header [HeaderBytes]byte
		p, end := &plans[i], HeaderBytes
		for part, size := range p.parts {
			p.parts[part], end = uint16(end), end+int(size)
			setEnd(header[:], part, end)
		}
		id, bucket := store.New(end)
		p.bucket = id
		copy(bucket, header[:])
		t.push(id)
	}
	for i, r := range records {
		p := planOf(r.hash)
		at := &p.parts[PartOf(r.hash)]
		put(i, store.Read(p.bucket)[*at:])
		*at += uint16(r.size)
	}
	t.add64(countAt, count)
	t.add64(bytesAt, bytes)
}
