package number

import (
	"math/bits"
	"strconv"
)

// The numbers that applications count with fit 128 bits, and need no math/big.
const (
	maxShortDigits = 37
	// maxShortScale is the highest power of five in 64 bits.
	maxShortScale = 27
)

// A wide is an integer of 128 bits.
type wide struct{ high, low uint64 }

func (w wide) plus(other wide) wide {
	low, carry := bits.Add64(w.low, other.low, 0)
	return wide{w.high + other.high + carry, low}
}

func (w wide) times(n uint64) wide {
	high, low := bits.Mul64(w.low, n)
	return wide{w.high*n + high, low}
}

func (w wide) right(n uint) wide {
	if n >= 64 {
		return wide{0, w.high >> (n - 64)}
	}
	return wide{w.high >> n, w.low>>n | w.high<<(64-n)}
}

func (w wide) left(n uint) wide {
	if n >= 64 {
		return wide{w.low << (n - 64), 0}
	}
	return wide{w.high<<n | w.low>>(64-n), w.low << n}
}

func (w wide) leadingZeros() int {
	if w.high == 0 {
		return 64 + bits.LeadingZeros64(w.low)
	}
	return bits.LeadingZeros64(w.high)
}

// roundsUp reports whether the low word, as a fraction, rounds the high one up. A tie goes to the even one.
func (w wide) roundsUp() bool { return w.low > 1<<63 || w.low == 1<<63 && w.high&1 == 1 }

// rounded returns the Long nearest to n × 2^exponent. n is not zero.
func rounded(n wide, exponent int, negative bool) Long {
	zeros := n.leadingZeros()
	n = n.left(uint(zeros))
	x := Long{n.high, int32(exponent - zeros + 64), negative}
	if n.roundsUp() {
		if x.mantissa++; x.mantissa == 0 {
			x.mantissa, x.exponent = 1<<63, x.exponent+1
		}
	}
	return x
}

var powersOfFive = func() (powers [maxShortScale + 1]uint64) {
	for i, power := 0, uint64(1); i < len(powers); i, power = i+1, power*5 {
		powers[i] = power
	}
	return powers
}()

// parseShortDecimal gives up on any text but a decimal number of moderate length and size.
func parseShortDecimal(text []byte) (x Long, ok bool) {
	if x.negative = len(text) > 0 && text[0] == '-'; x.negative {
		text = text[1:]
	}
	var digits wide
	count, point := 0, -1
	for ; len(text) > 0 && count <= maxShortDigits; text = text[1:] {
		if digit := text[0] - '0'; digit <= 9 {
			digits, count = digits.times(10).plus(wide{0, uint64(digit)}), count+1
		} else if text[0] == '.' && point < 0 {
			point = count
		} else {
			break
		}
	}
	var scale int64
	if len(text) > 0 {
		if scale, ok = ParseInt(text[1:]); !ok || text[0]|0x20 != 'e' || len(text) > len("e-99") {
			return x, false
		}
	}
	if point >= 0 {
		scale -= int64(count - point)
	}
	switch {
	case count == 0 || count > maxShortDigits || max(scale, -scale) > maxShortScale || scale > 0 && digits.high != 0:
		return x, false
	case digits == wide{}:
		return x, true
	case scale >= 0:
		return rounded(digits.times(powersOfFive[scale]), int(scale), x.negative), true
	}
	return quotient(digits, powersOfFive[-scale], int(scale), x.negative), true
}

// quotient returns the Long nearest to n / divisor × 2^exponent. n is below 2^127, and not zero.
func quotient(n wide, divisor uint64, exponent int, negative bool) Long {
	shift, divisorShift := n.leadingZeros(), bits.LeadingZeros64(divisor)
	divisor <<= divisorShift
	if n.left(uint(shift)).high >= divisor {
		shift--
	}
	n = n.left(uint(shift))
	high, rest := bits.Div64(n.high, n.low, divisor)
	low, rest := bits.Div64(rest, 0, divisor)
	return rounded(wide{high, low | min(rest, 1)}, exponent-shift+divisorShift-64, negative)
}

// appendModerate appends a number whose exponent is from -127 to 0, with all of its longDecimals.
func (x Long) appendModerate(dst []byte) []byte {
	const unit = 100_000_000_000_000_000
	shift := uint(-x.exponent)
	whole := x.mantissa >> shift
	scaled := wide{0, x.mantissa - whole<<shift}.times(unit)
	decimals, lost := scaled.right(shift).low, scaled.left(128-shift)
	if (wide{decimals, lost.high | min(lost.low, 1)}).roundsUp() {
		if decimals++; decimals == unit {
			whole, decimals = whole+1, 0
		}
	}
	if x.negative {
		dst = append(dst, '-')
	}
	dst = strconv.AppendUint(dst, whole, 10)
	// The unit keeps the leading zeros, and its 1 makes room for the point.
	point := len(dst)
	dst = strconv.AppendUint(dst, unit+decimals, 10)
	dst[point] = '.'
	return dst
}
