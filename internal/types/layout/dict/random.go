package dict

import (
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/types/layout/buckets"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// Random returns a key of a table that is not empty, with its value and deadline.
func (d Dict) Random() (key, value page.Cell, deadline int64) {
	var p place
	d.draw(&p)
	return d.read(p.store, p.records, p.at)
}

// Pop visits a random key of a table that is not empty, and removes it.
func (d Dict) Pop(visit func(key page.Cell)) {
	var p place
	d.draw(&p)
	visit(d.shape.Key(p.store, p.records, p.at))
	d.cut(&p)
}

// draw points p at a random record.
func (d Dict) draw(p *place) {
	if p.store = d.value.Chunks(); p.store == nil {
		p.page = page.Packed(d.value)
		p.records = p.page.Records()
		p.at = d.shape.Skip(p.records, 0, rand.IntN(d.Len()))
		return
	}
	// Keys in a small bucket would be favoured. So each bucket has the same
	// number of lots for its share of the hashes, and a blank draws again.
	offsets := make([]uint16, 0, 128)
	for table := d.table(p.store); ; {
		bucket, expected := table.Random()
		records := bucket.Records()
		offsets = offsets[:0]
		for at := buckets.HeaderBytes; at < len(records); at = d.shape.End(records, at) {
			offsets = append(offsets, uint16(at))
		}
		if lot := rand.IntN(max(len(offsets), expected+expected/2+3)); lot < len(offsets) {
			p.page, p.records, p.at = bucket, records, int(offsets[lot])
			p.hash = d.shape.Hash(records, p.at)
			return
		}
	}
}
