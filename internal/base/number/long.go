package number

import (
	"bytes"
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
	value *big.Float
}

// ParseLong reads a number or an infinity. It refuses NaN, spaces, and numbers
// out of range.
func ParseLong(text []byte) (Long, bool) {
	if len(text) == 0 || len(text) > longMaxTextLen {
		return Long{}, false
	}
	value := new(big.Float).SetPrec(longPrecision)
	unsigned := bytes.ToLower(text)
	if text[0] == '+' || text[0] == '-' {
		unsigned = unsigned[1:]
	}
	if string(unsigned) == "inf" || string(unsigned) == "infinity" {
		return Long{value.SetInf(text[0] == '-')}, true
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
	return Long{value}, true
}

// IsInf reports whether x is an infinity.
func (x Long) IsInf() bool { return x.float().IsInf() }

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
	sum := new(big.Float).SetPrec(longPrecision).Add(x.float(), y.float())
	return Long{sum}, sum.MantExp(nil) <= longMaxExponent
}

// MaxLong returns the greatest finite Long.
func MaxLong() Long {
	allOnes := new(big.Float).SetPrec(longPrecision).SetUint64(math.MaxUint64)
	return Long{allOnes.SetMantExp(allOnes, longMaxExponent-longPrecision)}
}

// Neg returns -x.
func (x Long) Neg() Long { return Long{new(big.Float).Neg(x.float())} }

// Compare returns -1, 0 or +1 as x is less than, equal to or greater than y.
func (x Long) Compare(y Long) int { return x.float().Cmp(y.float()) }

// Append appends x without an exponent, rounded to 17 decimals, and without
// trailing zeros.
func (x Long) Append(dst []byte) []byte {
	text := x.float().Append(nil, 'f', longDecimals)
	text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	if string(text) == "-0" {
		text = text[1:]
	}
	return append(dst, text...)
}

func (x Long) float() *big.Float {
	if x.value == nil {
		return new(big.Float)
	}
	return x.value
}
