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

// Pop visits count random keys, of which the table has as many, and removes them.
func (d Dict) Pop(count int, visit func(key page.Cell)) {
	const fewDraws = 4
	if count > fewDraws && d.value.Chunks() == nil {
		d.popInOnePass(count, visit)
		return
	}
	for range count {
		var p place
		d.draw(&p)
		visit(d.shape.Key(p.store, p.records, p.at))
		d.cut(&p)
	}
}

// popInOnePass takes each record of a packed table with the chance that leaves count at the end.
func (d Dict) popInOnePass(count int, visit func(key page.Cell)) {
	p := page.Packed(d.value)
	records, at, kept := p.Edit(), 0, 0
	for left, wanted := d.Len(), count; wanted > 0; left-- {
		end := d.shape.End(records, at)
		if rand.IntN(left) < wanted {
			visit(d.shape.Key(nil, records, at))
			wanted--
		} else {
			kept += copy(records[kept:], records[at:end])
		}
		at = end
	}
	p.Splice(kept, at, 0)
	d.changed(nil, -count, kept-at)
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
