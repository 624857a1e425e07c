package resp

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/pace"
)

// A Writer builds replies in memory. Its methods name the RESP3 type, and write
// what Redis writes in its place for a RESP2 client.
type Writer struct {
	// Buffer holds what has been written.
	Buffer []byte
	RESP3  bool
	// Binary has the writer keep Items in place of RESP's text.
	Binary bool
	// MaxBytes is the length past which the writer is Full. Zero means no limit.
	MaxBytes int
	// Lender may be nil. Once it has refused, strings are left out, and the output must not be sent.
	Lender  Lender
	refused bool
}

// Full reports that the output is too large to be sent. A reply whose length is
// the client's choice, not the data's, stops when it is.
func (w *Writer) Full() bool { return w.refused || w.MaxBytes > 0 && len(w.Buffer) > w.MaxBytes }

// Raw writes bytes that are already encoded.
func (w *Writer) Raw(encoded []byte) {
	if w.reserve(len(encoded)) {
		w.Buffer = append(w.Buffer, encoded...)
	}
}

func (w *Writer) reserve(size int) bool { return len(w.Buffer)+size <= cap(w.Buffer) || w.grow(size) }

func (w *Writer) grow(size int) bool {
	needed, capacity := len(w.Buffer)+size, 2*cap(w.Buffer)
	if needed <= maxKeptBytes && capacity > maxKeptBytes/2 {
		capacity = maxKeptBytes
	}
	capacity = max(needed, capacity)
	if w.refused || capacity > maxKeptBytes && w.Lender != nil && !w.Lender.Lend(needed, capacity) {
		w.refused = true
		return false
	}
	w.Buffer = grown(w.Buffer, capacity)
	return true
}

func (w *Writer) text(encoded string) { w.Buffer = append(w.Buffer, encoded...) }

func (w *Writer) prefix(kind byte, n int) {
	if w.Binary {
		w.item(kind, int64(n))
	} else {
		w.Buffer = appendPrefix(w.Buffer, kind, n)
	}
}

func appendPrefix(buffer []byte, kind byte, n int) []byte {
	switch {
	case n < 10:
		return append(buffer, kind, byte('0'+n), '\r', '\n')
	case n < 100:
		return append(buffer, kind, byte('0'+n/10), byte('0'+n%10), '\r', '\n')
	}
	return append(strconv.AppendInt(append(buffer, kind), int64(n), 10), '\r', '\n')
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// OneLine turns the line breaks in a text into spaces.
func OneLine(text string) string { return lineBreaks.Replace(text) }

// OK writes the status OK.
func (w *Writer) OK() {
	if w.Binary {
		w.textItem('+', "OK")
	} else {
		w.text("+OK\r\n")
	}
}

// Status writes a simple string. Line breaks in it become spaces.
func (w *Writer) Status(text string) {
	if w.Binary {
		w.textItem('+', OneLine(text))
	} else {
		w.Buffer = redcon.AppendString(w.Buffer, text)
	}
}

// Error writes an error. Line breaks in it become spaces.
func (w *Writer) Error(err error) {
	if text := string(AsError(err)); w.Binary {
		w.textItem('-', OneLine(text))
	} else {
		w.Buffer = redcon.AppendError(w.Buffer, text)
	}
}

// Int writes an integer.
func (w *Writer) Int(n int) { w.Int64(int64(n)) }

// Int64 writes an integer.
func (w *Writer) Int64(n int64) {
	if w.Binary {
		w.item(':', n)
	} else {
		w.Buffer = redcon.AppendInt(w.Buffer, n)
	}
}

// fixed writes a reply whose text is known beforehand, and which as an item has n.
func (w *Writer) fixed(encoded string, n int64) {
	if w.Binary {
		w.item(encoded[0], n)
	} else {
		w.text(encoded)
	}
}

// Flag writes the integer 1 or 0, in both versions.
func (w *Writer) Flag(set bool) {
	if set {
		w.fixed(":1\r\n", 1)
	} else {
		w.fixed(":0\r\n", 0)
	}
}

// Bool writes a boolean.
func (w *Writer) Bool(value bool) {
	switch {
	case !w.RESP3:
		w.Flag(value)
	case value:
		w.fixed("#t\r\n", 1)
	default:
		w.fixed("#f\r\n", 0)
	}
}

// Bulk writes a string.
func (w *Writer) Bulk(text []byte) {
	switch {
	case !w.reserve(len(text) + bulkFrameBytes):
	case w.Binary:
		w.item('$', int64(len(text)))
		w.Buffer = pace.Append(w.Buffer, text)
	default:
		w.Buffer = append(pace.Append(appendPrefix(w.Buffer, '$', len(text)), text), '\r', '\n')
	}
}

// bulkFrameBytes is the most that goes around a string.
const bulkFrameBytes = number.MaxIntLen + 5

// BeginBulk starts a string of size bytes, which Raw then writes and EndBulk ends.
func (w *Writer) BeginBulk(size int) {
	if w.reserve(size + bulkFrameBytes) {
		w.prefix('$', size)
	}
}

// BulkHeader is BeginBulk for a string whose bytes the Writer never gets.
func (w *Writer) BulkHeader(size int) { w.prefix('$', size) }

// EndBulk ends what BeginBulk started.
func (w *Writer) EndBulk() {
	if !w.Binary {
		w.text("\r\n")
	}
}

// BulkString writes a string.
func (w *Writer) BulkString(text string) {
	switch {
	case !w.reserve(len(text) + bulkFrameBytes):
	case w.Binary:
		w.textItem('$', text)
	default:
		w.Buffer = redcon.AppendBulkString(w.Buffer, text)
	}
}

// BulkInt writes an integer as a string.
func (w *Writer) BulkInt(n int64) {
	var digits [number.MaxIntLen]byte
	w.Bulk(strconv.AppendInt(digits[:0], n, 10))
}

// BulkStrings writes an array of strings.
func (w *Writer) BulkStrings(texts ...string) {
	w.Array(len(texts))
	for _, text := range texts {
		w.BulkString(text)
	}
}

// Double writes a floating-point number.
func (w *Writer) Double(f float64) {
	var digits [number.MaxFloatLen]byte
	w.DoubleText(number.AppendFloat(digits[:0], f))
}

// DoubleText writes a floating-point number that is already formatted.
func (w *Writer) DoubleText(digits []byte) { w.numberText(',', digits) }

// BigNumber writes an integer of any size.
func (w *Writer) BigNumber(digits []byte) { w.numberText('(', digits) }

func (w *Writer) numberText(kind byte, digits []byte) {
	switch {
	case !w.RESP3:
		w.Bulk(digits)
	case w.Binary:
		w.item(kind, int64(len(digits)))
		w.Raw(digits)
	default:
		w.Buffer = append(append(append(w.Buffer, kind), digits...), '\r', '\n')
	}
}

// Verbatim writes text for people. format has three letters, such as "txt".
func (w *Writer) Verbatim(format, text string) {
	if !w.RESP3 {
		w.BulkString(text)
		return
	}
	w.prefix('=', len(format)+1+len(text))
	w.text(format + ":")
	w.text(text)
	w.EndBulk()
}

// Null writes the absence of a string.
func (w *Writer) Null() { w.null("$-1\r\n") }

// NullArray writes the absence of an array.
func (w *Writer) NullArray() { w.null("*-1\r\n") }

func (w *Writer) null(resp2 string) {
	if w.RESP3 {
		w.fixed("_\r\n", 0)
	} else {
		w.fixed(resp2, -1)
	}
}

// Array starts an array of n elements.
func (w *Writer) Array(n int) { w.prefix('*', n) }

// Map starts a map of n keys and their values.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Set starts a set of n elements.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push starts a message of n elements that is not the reply to a command.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

// Attributes starts n pairs that describe the next reply. RESP2 has none.
func (w *Writer) Attributes(n int) { w.prefix('|', n) }

// Pairs starts an array of n pairs, each begun by Pair. In RESP2 it is flat.
func (w *Writer) Pairs(n int) { w.aggregate('*', n, 2*n) }

// Pair starts one pair of Pairs.
func (w *Writer) Pair() {
	if w.RESP3 {
		w.Array(2)
	}
}

// KeyedPairs starts a map of n pairs, each begun by KeyedPair. In RESP2 it is an array of arrays.
func (w *Writer) KeyedPairs(n int) { w.aggregate('%', n, n) }

// KeyedPair starts one pair of KeyedPairs.
func (w *Writer) KeyedPair() {
	if !w.RESP3 {
		w.Array(2)
	}
}

// Titled starts a map of one value under a title. In RESP2 it is an array of the value alone.
func (w *Writer) Titled(title string) {
	if w.aggregate('%', 1, 1); w.RESP3 {
		w.Status(title)
	}
}

func (w *Writer) aggregate(kind byte, n, resp2Length int) {
	if w.RESP3 {
		w.prefix(kind, n)
	} else {
		w.Array(resp2Length)
	}
}

// A Mark is a place in a Writer's output.
type Mark int

// Mark returns the present end of the output.
func (w *Writer) Mark() Mark { return Mark(len(w.Buffer)) }

// Rewind discards what was written since a mark.
func (w *Writer) Rewind(to Mark) { w.Buffer = w.Buffer[:to] }

// StartAt puts the start of an aggregate before its elements, once their number
// is known: w.StartAt(mark, (*Writer).Array, n). Later marks become invalid.
func (w *Writer) StartAt(at Mark, start func(*Writer, int), n int) {
	end := len(w.Buffer)
	start(w, n)
	var room [itemHeadBytes + number.MaxIntLen]byte
	header := room[:copy(room[:], w.Buffer[end:])]
	w.Buffer = slices.Insert(w.Buffer[:end], int(at), header...)
}

// Command writes a command as a client sends it.
func (w *Writer) Command(args ...[]byte) {
	w.Array(len(args))
	for _, arg := range args {
		w.Bulk(arg)
	}
}
