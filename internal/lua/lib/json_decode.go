package lib

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// A jsonToken is a kind of token, or what is wrong with one. Those up to nullToken have a value.
type jsonToken uint8

const (
	stringToken jsonToken = iota
	numberToken
	booleanToken
	nullToken
	objectBegin
	objectEnd
	arrayBegin
	arrayEnd
	colon
	comma
	endToken
	badToken
	badNumber
	badString
	badEscape
	badUnicode
)

// tokenNames are those of cjson's errors.
var tokenNames = [...]string{
	"T_STRING", "T_NUMBER", "T_BOOLEAN", "T_NULL", "T_OBJ_BEGIN", "T_OBJ_END", "T_ARR_BEGIN", "T_ARR_END", "T_COLON", "T_COMMA", "T_END",
	"invalid token", "invalid number", "unexpected end of string", "invalid escape code", "invalid unicode escape code",
}

var punctuation = [256]jsonToken{'{': objectBegin, '}': objectEnd, '[': arrayBegin, ']': arrayEnd, ':': colon, ',': comma}

// A jsonDecoder returns its errors, and does not raise them, because scripts use it to find out whether a text is JSON.
type jsonDecoder struct {
	*thread
	settings *jsonSettings
	text     []byte
	next     int
	// failure is the first error, or Nil.
	failure vm.Value

	// The rest describes the last token.
	kind   jsonToken
	scalar vm.Value
	start  int
}

func (c *jsonCodec) decode(t *thread) int {
	if t.Count() != 1 {
		t.BadArgument(1, "expected 1 argument")
	}
	text := t.TextArg(1)
	if t.Spend(len(text)); len(text) >= 2 && (text[0] == 0 || text[1] == 0) {
		t.Fail("JSON parser does not support UTF-16 or UTF-32")
	}
	d := jsonDecoder{thread: t, settings: c.settings, text: value.BeforeZero(text)}
	d.scan()
	if result := d.value(1); d.expect(endToken, "the end") {
		return t.Return(result)
	}
	return t.Throw(d.failure)
}

// expect reports whether all is well so far, and the last token is of a kind.
func (d *jsonDecoder) expect(kind jsonToken, wanted string) bool {
	if d.kind != kind && d.failure == value.Nil {
		d.failure = d.Message(1, "Expected ", wanted, " but found ", tokenNames[d.kind], " at character ", strconv.Itoa(d.start+1))
	}
	return d.failure == value.Nil
}

// value reads the value that starts with the last token, and the token after it.
func (d *jsonDecoder) value(depth int) (result vm.Value) {
	switch {
	case d.kind <= nullToken:
		result = d.scalar
	case d.kind != arrayBegin && !d.expect(objectBegin, "value"):
	case depth > min(d.settings[decodeDepth], maxNesting):
		d.failure = d.Message(1, "Found too many nested data structures (", strconv.Itoa(depth), ") at character ", strconv.Itoa(d.next))
	case d.kind == arrayBegin:
		result = d.array(depth)
	default:
		result = d.object(depth)
	}
	if d.failure == value.Nil {
		d.scan()
	}
	return result
}

// firstRoom spares a table that is not empty its first steps of growth.
const firstRoom = 4

func (d *jsonDecoder) array(depth int) vm.Value {
	if d.scan(); d.kind == arrayEnd {
		return d.NewTable(0, 0).Value()
	}
	for table, i := d.NewTable(firstRoom, 0), 1; ; i++ {
		if d.SetInt(table, i, d.value(depth+1)); d.kind == arrayEnd || !d.expect(comma, "comma or array end") {
			return table.Value()
		}
		d.scan()
	}
}

func (d *jsonDecoder) object(depth int) vm.Value {
	if d.scan(); d.kind == objectEnd {
		return d.NewTable(0, 0).Value()
	}
	table := d.NewTable(0, firstRoom)
	for d.expect(stringToken, "object key string") {
		key := d.scalar
		if d.scan(); !d.expect(colon, "colon") {
			break
		}
		d.scan()
		if d.Set(table, key, d.value(depth+1)); d.kind == objectEnd || !d.expect(comma, "comma or object end") {
			break
		}
		d.scan()
	}
	return table.Value()
}

func isJSONSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\n' || c == '\r') }

func (d *jsonDecoder) scan() {
	for d.Step(); d.next < len(d.text) && isJSONSpace(d.text[d.next]); {
		d.next++
	}
	if d.start = d.next; d.next == len(d.text) {
		d.kind = endToken
		return
	}
	switch rest := d.text[d.next:]; {
	case punctuation[rest[0]] != 0:
		d.kind, d.next = punctuation[rest[0]], d.next+1
	case rest[0] == '"':
		d.scanString()
	case d.scanWord("true", booleanToken, value.True), d.scanWord("false", booleanToken, value.False), d.scanWord("null", nullToken, value.Null):
	default:
		d.scanNumber(rest)
	}
}

func (d *jsonDecoder) scanWord(word string, kind jsonToken, v vm.Value) bool {
	if rest := d.text[d.next:]; len(rest) < len(word) || string(rest[:len(word)]) != word {
		return false
	}
	d.kind, d.scalar, d.next = kind, v, d.next+len(word)
	return true
}

// isBeyondJSON reports whether a text starts as those numbers do that C has and JSON lacks.
func isBeyondJSON(text []byte) bool {
	switch text[0] {
	case '-':
		text = text[1:]
	case '+':
		return true
	}
	if len(text) >= 2 && text[0] == '0' {
		return text[1]|0x20 == 'x' || value.IsDigit(text[1])
	}
	return len(text) >= 3 && value.IsLetter(text[0]) && (bytes.EqualFold(text[:3], []byte("inf")) || bytes.EqualFold(text[:3], []byte("nan")))
}

func (d *jsonDecoder) scanNumber(rest []byte) {
	beyond, strict := isBeyondJSON(rest), d.settings[decodeInvalid] == off
	switch n, size := value.ScanNumber(rest); {
	case rest[0] != '-' && !value.IsDigit(rest[0]) && (!beyond || strict):
		d.kind = badToken
	case size == 0 || beyond && strict:
		d.kind = badNumber
	default:
		d.kind, d.scalar, d.next = numberToken, value.Float(n), d.next+size
	}
}

func (d *jsonDecoder) scanString() {
	unescaped, escaped := d.NewBuffer(), false
	for d.next++; ; escaped = true {
		rest, plain := d.text[d.next:], 0
		for plain < len(rest) && rest[plain] != '"' && rest[plain] != '\\' {
			plain++
		}
		d.next += plain + 1
		switch {
		case plain == len(rest):
			d.kind, d.start = badString, len(d.text)
		case rest[plain] == '"' && !escaped:
			d.kind, d.scalar = stringToken, d.Bytes(rest[:plain])
		case rest[plain] == '"':
			unescaped.Add(rest[:plain])
			d.kind, d.scalar = stringToken, unescaped.Value()
		default:
			unescaped.Add(rest[:plain])
			if d.kind = d.scanEscape(unescaped); d.kind == stringToken {
				continue
			}
			d.start = d.next - 1
		}
		unescaped.Cut(0)
		return
	}
}

// scanEscape reads what follows a backslash. It returns stringToken, or what is wrong.
func (d *jsonDecoder) scanEscape(unescaped vm.Buffer) jsonToken {
	rest := d.text[d.next-1:]
	if len(rest) < 2 || rest[1] != 'u' {
		if len(rest) < 2 || strings.IndexByte(jsonEscapes, rest[1]) < 0 {
			return badEscape
		}
		unescaped.AddByte(jsonEscaped[strings.IndexByte(jsonEscapes, rest[1])])
		d.next++
		return stringToken
	}
	code, size := codeUnit(rest), len(`\u0000`)
	if utf16.IsSurrogate(code) {
		if code = utf16.DecodeRune(code, codeUnit(rest[size:])); code == utf8.RuneError {
			code = -1
		}
		size *= 2
	}
	if code < 0 {
		return badUnicode
	}
	var room [utf8.UTFMax]byte
	unescaped.Add(utf8.AppendRune(room[:0], code))
	d.next += size - 1
	return stringToken
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(text []byte) rune {
	if len(text) >= 6 && text[0] == '\\' && text[1] == 'u' {
		if unit, err := strconv.ParseUint(string(text[2:6]), 16, 16); err == nil {
			return rune(unit)
		}
	}
	return -1
}
