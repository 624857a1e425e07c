package draft

import "github.com/holdfast-kv/holdfast/internal/types/layout/page"

// A batch takes only the first elements of a huge value, so that it needs little memory.
const (
	maxBatchElements = 1 << 14
	maxBatchBytes    = 1 << 20
)

// A Batch is a draft that keeps copies of texts, for a value that is being read.
type Batch[T any] struct {
	Draft[T]
	texts []byte
	bytes int
}

// BatchIn returns an empty batch. It uses the memory of the one that it last left in kept.
func BatchIn[T any](kept *any) *Batch[T] {
	b, ok := (*kept).(*Batch[T])
	if !ok {
		b = new(Batch[T])
		*kept = b
	}
	b.limit, b.Elements, b.index, b.texts, b.bytes = maxBatchElements, b.Elements[:0], b.index[:0], b.texts[:0], 0
	b.growAbove(0)
	return b
}

// HasRoom reports whether the batch takes another element, with so many bytes of text.
func (b *Batch[T]) HasRoom(bytes int) bool {
	return len(b.Elements) < b.limit && b.bytes+bytes <= maxBatchBytes
}

// Keep returns the cell for a text, which the caller may then change.
func (b *Batch[T]) Keep(text []byte) page.Cell {
	if cell := page.CellOf(text); len(text) == 0 {
		return cell
	} else if n, isInteger := cell.Integer(); isInteger {
		return page.IntegerCell(n)
	}
	// Earlier cells go on referring to the room that is outgrown.
	if len(b.texts)+len(text) > cap(b.texts) {
		b.texts = make([]byte, 0, max(2*cap(b.texts), len(text), 512))
	}
	b.texts, b.bytes = append(b.texts, text...), b.bytes+len(text)
	return page.CellOf(b.texts[len(b.texts)-len(text):])
}
