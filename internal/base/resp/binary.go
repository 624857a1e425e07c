package resp

import (
	"encoding/binary"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/number"
)

// A reply that stays in the process, as a script's does, is not spelled out and parsed again.
// With Binary set, a Writer keeps it as items: RESP's mark for the type, a word, and the bytes of
// a text. Mark, Rewind and StartAt work on those as they do on RESP.

const itemHeadBytes = 1 + 8

func (w *Writer) item(kind byte, n int64) {
	w.Buffer = binary.NativeEndian.AppendUint64(append(w.Buffer, kind), uint64(n))
}

func (w *Writer) textItem(kind byte, text string) {
	w.item(kind, int64(len(text)))
	w.text(text)
}

// Items is what a Binary Writer has written.
type Items []byte

// Next takes off the first item. n is an integer, a boolean, a count, or the length of the
// text that Text must then take. It is -1 for RESP2's nulls.
func (items *Items) Next() (kind byte, n int64) {
	head := (*items)[:itemHeadBytes]
	*items = (*items)[itemHeadBytes:]
	return head[0], int64(binary.NativeEndian.Uint64(head[1:]))
}

// MaxTextPerItemByte bounds how much longer a reply is in RESP than as items.
const MaxTextPerItemByte = 3

// TextBytes returns the size that the items would have in RESP.
func (items Items) TextBytes() (size int64) {
	for len(items) > 0 {
		var room [number.MaxIntLen]byte
		kind, n := items.Next()
		size += int64(len("+\r\n"))
		switch kind {
		case '_':
		case '+', '-', ',', '(':
			size += int64(len(items.Text(n)))
		default:
			if size += int64(len(strconv.AppendInt(room[:0], n, 10))); (kind == '$' || kind == '=') && n >= 0 {
				size += int64(len(items.Text(n)) + len("\r\n"))
			}
		}
	}
	return size
}

// Text takes off so many bytes.
func (items *Items) Text(size int64) (text []byte) {
	text, *items = (*items)[:size], (*items)[size:]
	return text
}
