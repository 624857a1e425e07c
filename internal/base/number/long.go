package number

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
)

// The shape of x86's long double, with exponents as big.Float counts them.
const (
	longPrecision   = 64
	longMaxExponent = 16384
	longMinExponent = -16444
	longMaxTextLen  = 5*1024 - 1
	longDecimals    = 17
)

// A Long is a C long double as x86 has it. INCRBYFLOAT and HINCRBYFLOAT count
// in it, which is why 0.1 + 0.2 gives 0.3 there. The zero Long is 0.
type Long struct {
	// The number is mantissa × 2^exponent. The mantissa has its top bit set, unless the number is zero.
	mantissa uint64
	exponent int32
	negative bool
}

// infiniteExponent marks an infinity, and puts it past every other number.
const infiniteExponent = 1 << 20

// ParseLong reads a number or an infinity. It refuses NaN, spaces, and numbers
// out of range.
func ParseLong(text []byte) (Long, bool) {
	if x, ok := parseShortDecimal(text); ok {
		return x, true
	}
	return parseAnyLong(text)
}

func parseAnyLong(text []byte) (Long, bool) {
	if len(text) == 0 || len(text) > longMaxTextLen {
		return Long{}, false
	}
	value := new(big.Float).SetPrec(longPrecision)
	unsigned := bytes.ToLower(text)
	if text[0] == '+' || text[0] == '-' {
		unsigned = unsigned[1:]
	}
	if string(unsigned) == "inf" || string(unsigned) == "infinity" {
		return Long{1 << 63, infiniteExponent, text[0] == '-'}, true
	}
	base, foreign := 10, "_p"
	if bytes.HasPrefix(unsigned, []byte("0x")) {
		base, foreign = 0, "_"
	}
	if bytes.ContainsAny(unsigned, foreign) {
		return Long{}, false
	}
	if _, _, err := value.Parse(string(text), base); err != nil || value.IsInf() {
		return Long{}, false
	}
	exponent := value.MantExp(nil)
	underflowed := value.Sign() == 0 && base == 10 && hasNonZeroMantissa(text)
	if exponent > longMaxExponent || exponent < longMinExponent || underflowed {
		return Long{}, false
	}
	mantissa, _ := new(big.Float).SetMantExp(new(big.Float).Abs(value), longPrecision-exponent).Uint64()
	return Long{mantissa, int32(exponent - longPrecision), value.Signbit()}, true
}

// IsInf reports whether x is an infinity.
func (x Long) IsInf() bool { return x.exponent == infiniteExponent }

// Float64 returns the nearest float64.
func (x Long) Float64() float64 {
	f, _ := x.float().Float64()
	return f
}

// Add returns x + y, and whether that is a finite number.
func (x Long) Add(y Long) (Long, bool) {
	if x.IsInf() || y.IsInf() {
		return Long{}, false
	}
	if x.compareSizes(y) < 0 {
		x, y = y, x
	}
	if y.mantissa == 0 {
		x.negative = x.negative && (x.mantissa != 0 || y.negative)
		return x, true
	}
	// Both go into 128 bits, with room for a carry. The lowest bit stands for all that y loses.
	larger, smaller := wide{x.mantissa, 0}.right(1), wide{y.mantissa, 0}.right(1+uint(x.exponent-y.exponent))
	if smaller.left(1+uint(x.exponent-y.exponent)).high != y.mantissa {
		smaller.low |= 1
	}
	if x.negative != y.negative {
		if larger == smaller {
			return Long{}, true
		}
		smaller = wide{^smaller.high, ^smaller.low}.plus(wide{0, 1})
	}
	sum := rounded(larger.plus(smaller), int(x.exponent)-63, x.negative)
	return sum, sum.exponent <= longMaxExponent-longPrecision
}

// MaxLong returns the greatest finite Long.
func MaxLong() Long { return Long{mantissa: math.MaxUint64, exponent: longMaxExponent - longPrecision} }

// Neg returns -x.
func (x Long) Neg() Long { return Long{x.mantissa, x.exponent, !x.negative} }

// Compare returns -1, 0 or +1 as x is less than, equal to or greater than y.
func (x Long) Compare(y Long) int {
	if x.sign() != y.sign() {
		return cmp.Compare(x.sign(), y.sign())
	}
	return x.sign() * x.compareSizes(y)
}

func (x Long) sign() int {
	switch {
	case x.mantissa == 0:
		return 0
	case x.negative:
		return -1
	}
	return 1
}

func (x Long) compareSizes(y Long) int {
	if x.exponent == y.exponent || x.mantissa == 0 || y.mantissa == 0 {
		return cmp.Compare(x.mantissa, y.mantissa)
	}
	return cmp.Compare(x.exponent, y.exponent)
}

// Append appends x without an exponent, rounded to 17 decimals, and without
// trailing zeros.
func (x Long) Append(dst []byte) []byte {
	start := len(dst)
	if x.mantissa == 0 {
		return append(dst, '0')
	} else if x.exponent <= 0 && x.exponent > -128 {
		dst = x.appendModerate(dst)
	} else {
		dst = append(dst, x.float().Text('f', longDecimals)...)
	}
	text := bytes.TrimSuffix(bytes.TrimRight(dst[start:], "0"), []byte("."))
	if string(text) == "-0" {
		return append(dst[:start], '0')
	}
	return dst[:start+len(text)]
}

func (x Long) float() *big.Float {
	if x.IsInf() {
		return new(big.Float).SetInf(x.negative)
	}
	value := new(big.Float).SetUint64(x.mantissa)
	if value.SetMantExp(value, int(x.exponent)); x.negative {
		value.Neg(value)
	}
	return value
}
