package draft

import "github.com/holdfast-kv/holdfast/internal/types/layout/page"

// A batch takes only the first elements of a huge value, so that it needs little memory.
const (
	maxBatchElements = 1 << 14
	maxBatchBytes    = 1 << 20
)

// NewBatch returns a draft for a value that is being read, whose size is not known.
func (p *Pool[T]) NewBatch() *Draft[T] { return p.get(maxBatchElements, 0) }

// HasRoom reports whether a batch takes another element, with so many bytes of text.
func (d *Draft[T]) HasRoom(bytes int) bool {
	return len(d.Elements) < d.limit && d.textBytes+bytes <= maxBatchBytes
}

// Keep returns the cell for a copy of a text.
func (d *Draft[T]) Keep(text []byte) page.Cell {
	if cell := page.CellOf(text); len(text) == 0 {
		return cell
	} else if n, isInteger := cell.Integer(); isInteger {
		return page.IntegerCell(n)
	}
	// Earlier cells go on referring to the room that is outgrown.
	if len(d.texts)+len(text) > cap(d.texts) {
		d.texts = make([]byte, 0, max(2*cap(d.texts), len(text), 512))
	}
	d.texts, d.textBytes = append(d.texts, text...), d.textBytes+len(text)
	return page.CellOf(d.texts[len(d.texts)-len(text):])
}
