package lib

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

// A directive is one conversion of C's printf.
type directive struct {
	result vm.Buffer
	flags  []byte
	// precision is -1 if there is none.
	width, precision int
	verb             byte
}

func format(t *thread) int {
	template := t.TextArg(1)
	t.Spend(len(template))
	for d, arg := (directive{result: t.NewBuffer()}), 2; ; {
		plain, rest, found := bytes.Cut(template, []byte("%"))
		if d.result.Add(plain); !found {
			return t.Return(d.result.Value())
		}
		if len(rest) > 0 && rest[0] == '%' {
			d.result.AddByte('%')
			template = rest[1:]
			continue
		}
		if arg > t.Count() {
			t.BadArgument(arg, "no value")
		}
		template = d.parse(t, rest)
		d.write(t, arg)
		arg++
	}
}

func isFlag(c byte) bool { return c == '-' || c == '+' || c == ' ' || c == '#' || c == '0' }

func (d *directive) parse(t *thread, text []byte) (rest []byte) {
	for rest = text; len(rest) > 0 && isFlag(rest[0]); {
		rest = rest[1:]
	}
	if d.flags = text[:len(text)-len(rest)]; len(d.flags) > 5 {
		t.Fail("invalid format (repeated flags)")
	}
	twoDigits := func() (n int) {
		for i := 0; i < 2 && len(rest) > 0 && value.IsDigit(rest[0]); i++ {
			n, rest = 10*n+int(rest[0]-'0'), rest[1:]
		}
		return n
	}
	d.width, d.precision = twoDigits(), -1
	if len(rest) > 0 && rest[0] == '.' {
		rest = rest[1:]
		d.precision = twoDigits()
	}
	if len(rest) == 0 {
		t.Fail("invalid option '%%' to 'format'")
	}
	if d.verb = rest[0]; value.IsDigit(d.verb) {
		t.Fail("invalid format (width or precision too long)")
	}
	return rest[1:]
}

func (d *directive) has(flag byte) bool {
	return len(d.flags) > 0 && bytes.IndexByte(d.flags, flag) >= 0
}

func (d *directive) write(t *thread, arg int) {
	switch d.verb {
	case 'd', 'i':
		n := t.IntArg(arg)
		d.writeInteger(d.sign(n < 0), uint64(max(n, -n)), 10)
	case 'u':
		d.writeInteger("", toUnsigned(t.NumberArg(arg)), 10)
	case 'o':
		d.writeInteger("", toUnsigned(t.NumberArg(arg)), 8)
	case 'x', 'X':
		n, prefix := toUnsigned(t.NumberArg(arg)), ""
		if d.has('#') && n != 0 {
			prefix = "0" + string(d.verb)
		}
		d.writeInteger(prefix, n, 16)
	case 'e', 'E', 'f', 'g', 'G':
		d.writeFloat(t.NumberArg(arg))
	case 'c':
		start := len(d.result.Bytes())
		d.pad("", 0, []byte{byte(t.IntArg(arg))}, false)
		d.result.Cut(start + len(value.BeforeZero(d.result.Bytes()[start:])))
	case 's':
		// Lua copies a long string, and gives the others to C.
		text := t.TextArg(arg)
		if d.precision >= 0 {
			text = value.BeforeZero(text[:min(len(text), d.precision)])
		} else if len(text) < 100 {
			text = value.BeforeZero(text)
		}
		d.pad("", 0, text, false)
	case 'q':
		writeQuoted(t, d.result, t.TextArg(arg))
	default:
		t.Fail("invalid option '%%%s' to 'format'", value.BeforeZero([]byte{d.verb}))
	}
}

// toUnsigned converts as C does on x86.
func toUnsigned(n float64) uint64 {
	if n >= 1<<63 {
		return uint64(value.Truncate(n-1<<63)) ^ 1<<63
	}
	return uint64(value.Truncate(n))
}

func (d *directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has('+'):
		return "+"
	case d.has(' '):
		return " "
	}
	return ""
}

// pad writes a prefix, so many zeros and a body, within the width.
func (d *directive) pad(prefix string, zeros int, body []byte, mayUseZeros bool) {
	var before, after int
	switch missing := max(d.width-len(prefix)-zeros-len(body), 0); {
	case d.has('-'):
		after = missing
	case d.has('0') && mayUseZeros:
		zeros += missing
	default:
		before = missing
	}
	d.repeat(' ', before)
	d.result.AddString(prefix)
	d.repeat('0', zeros)
	d.result.Add(body)
	d.repeat(' ', after)
}

func (d *directive) repeat(c byte, count int) {
	for range count {
		d.result.AddByte(c)
	}
}

func (d *directive) writeInteger(prefix string, n uint64, base int) {
	var room [24]byte
	digits := strconv.AppendUint(room[:0], n, base)
	if d.precision == 0 && n == 0 {
		digits = nil
	}
	zeros := max(d.precision-len(digits), 0)
	if d.verb == 'o' && d.has('#') && (n != 0 || digits == nil) {
		zeros = max(zeros, 1)
	}
	if d.verb == 'X' {
		changeCase(digits, 'a')
	}
	d.pad(prefix, zeros, digits, d.precision < 0)
}

func (d *directive) writeFloat(n float64) {
	precision, finite := d.precision, !math.IsInf(n, 0) && !math.IsNaN(n)
	if precision < 0 {
		precision = 6
	} else if precision == 0 && d.verb|0x20 == 'g' {
		precision = 1
	}
	var room [64]byte
	var digits []byte
	switch verb := d.verb | 0x20; {
	case !finite:
		digits = value.AppendNumber(room[:0], math.Abs(n), precision)
	case d.has('#'):
		digits = fmt.Appendf(nil, "%#.*"+string(verb), precision, math.Abs(n))
	default:
		digits = strconv.AppendFloat(room[:0], math.Abs(n), verb, precision, 64)
	}
	if d.verb < 'a' {
		changeCase(digits, 'a')
	}
	d.pad(d.sign(math.Signbit(n)), 0, digits, finite)
}

func writeQuoted(t *thread, result vm.Buffer, text []byte) {
	result.AddByte('"')
	for _, c := range text {
		switch t.Spend(slotBytes); c {
		case '"', '\\', '\n':
			result.AddByte('\\')
			result.AddByte(c)
		case '\r':
			result.AddString(`\r`)
		case 0:
			result.AddString(`\000`)
		default:
			result.AddByte(c)
		}
	}
	result.AddByte('"')
}
