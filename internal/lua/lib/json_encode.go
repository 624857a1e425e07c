package lib

import (
	"math"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// A jsonEncoder writes bytes as they are, where encoding/json would insist on UTF-8.
type jsonEncoder struct {
	vm.Buffer
	t        *thread
	settings *jsonSettings
}

func (c *jsonCodec) encode(t *thread) int {
	if t.Count() != 1 {
		t.BadArgument(1, "expected 1 argument")
	}
	e := jsonEncoder{t.NewBuffer(), t, c.settings}
	e.value(t.Arg(1), 1)
	return t.Return(e.Value())
}

func (e *jsonEncoder) refuse(v vm.Value, reason string) {
	e.t.Fail("Cannot serialise %s: %s", v.Kind(), reason)
}

func (e *jsonEncoder) value(v vm.Value, depth int) {
	switch e.t.Step(); v.Kind() {
	case value.String:
		e.text(e.t.Text(v))
	case value.Number:
		e.number(v.Float())
	case value.Boolean:
		e.AddString(Describe(v))
	case value.Table:
		if depth > min(e.settings[encodeDepth], maxNesting) {
			e.t.Fail("Cannot serialise, excessive nesting (%d)", depth)
		}
		if table := e.t.Table(v); !e.array(table, depth) {
			e.object(table, depth)
		}
	case value.NilKind, value.Userdata:
		e.AddString("null")
	default:
		e.refuse(v, "type not supported")
	}
}

func (e *jsonEncoder) number(n float64) {
	switch finite := !math.IsInf(n, 0) && !math.IsNaN(n); {
	case !finite && e.settings[encodeInvalid] == off:
		e.refuse(value.Float(n), "must not be NaN or Inf")
	case !finite && e.settings[encodeInvalid] == asNull:
		e.AddString("null")
	case math.IsNaN(n):
		e.AddString("nan")
	default:
		e.AddNumber(n, e.settings[encodePrecision])
	}
}

// The characters with a short escape, and the letters of those escapes.
const jsonEscaped, jsonEscapes = "\"\\/\b\f\n\r\t", `"\/bfnrt`

var needsEscape = func() (needs [256]bool) {
	for c := range needs {
		needs[c] = c < ' ' || c == '"' || c == '\\' || c == '/' || c == 0x7f
	}
	return needs
}()

func (e *jsonEncoder) text(text []byte) {
	e.t.Spend(len(text))
	e.AddByte('"')
	copied := 0
	for i, c := range text {
		if !needsEscape[c] {
			continue
		}
		e.Add(text[copied:i])
		if short := strings.IndexByte(jsonEscaped, c); short >= 0 {
			e.Add([]byte{'\\', jsonEscapes[short]})
		} else {
			e.Add([]byte{'\\', 'u', '0', '0', lowerHex[c>>4], lowerHex[c&15]})
		}
		copied = i + 1
	}
	e.Add(text[copied:])
	e.AddByte('"')
}

// array writes a table as one, unless it reports that it is to be an object.
func (e *jsonEncoder) array(table *vm.Table, depth int) bool {
	count, last, _ := listShape(e.t, table)
	if ratio := e.settings[sparseRatio]; ratio != 0 && last > float64(max(count*ratio, e.settings[sparseSafe])) {
		if e.settings[sparseAsObject] == off {
			e.refuse(table.Value(), "excessively sparse array")
		}
		return false
	}
	opening := byte('[')
	for i := range int(min(last, math.MaxInt32)) {
		e.AddByte(opening)
		e.value(table.GetInt(i+1), depth+1)
		opening = ','
	}
	if count > 0 {
		e.AddByte(']')
	}
	return count > 0
}

func (e *jsonEncoder) object(table *vm.Table, depth int) {
	e.AddByte('{')
	first := true
	for key, v := range table.All() {
		if !first {
			e.AddByte(',')
		}
		switch first = false; key.Kind() {
		case value.String:
			e.text(e.t.Text(key))
		case value.Number:
			e.AddByte('"')
			e.number(key.Float())
			e.AddByte('"')
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.AddByte(':')
		e.value(v, depth+1)
	}
	e.AddByte('}')
}
