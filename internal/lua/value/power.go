package value

import "math"

// Power is the operator ^. Go's math.Pow rounds at each of its multiplications, so its error
// grows with the exponent. For a whole one, this carries twice the digits and rounds once.
func Power(base, exponent float64) float64 {
	if n := int(exponent); base == 2 && float64(n) == exponent && n >= 0 && n < 64 {
		return float64(uint64(1) << n)
	}
	rough := math.Pow(base, exponent)
	n := math.Abs(exponent)
	if size := math.Abs(rough); n != math.Floor(n) || n < 2 || n > 1<<30 || !(size > 1e-290 && size < 1e290) {
		return rough
	}
	result, square := wide{1, 0}, wide{base, 0}
	for bits := int(n); ; square = square.times(square) {
		if bits&1 != 0 {
			result = result.times(square)
		}
		if bits >>= 1; bits == 0 {
			break
		}
	}
	if exponent > 0 {
		return result.high
	}
	inverse := 1 / result.high
	return math.FMA(inverse, math.FMA(-inverse, result.high, 1)-inverse*result.low, inverse)
}

// A wide is a number with about 106 bits: the sum of its nearest float and the rest.
type wide struct{ high, low float64 }

func (a wide) times(b wide) wide {
	product := float64(a.high * b.high)
	rest := math.FMA(a.high, b.high, -product) + (a.high*b.low + a.low*b.high)
	high := product + rest
	return wide{high, rest - (high - product)}
}
