package lib

import (
	"math"
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
	"github.com/holdfast-kv/holdfast/internal/lua/vm"
)

var bitLibrary = library{
	"tobit":   func(t *thread) int { return returnBits(t, bitsOf(t, 1)) },
	"bnot":    func(t *thread) int { return returnBits(t, ^bitsOf(t, 1)) },
	"bswap":   func(t *thread) int { return returnBits(t, bits.ReverseBytes32(bitsOf(t, 1))) },
	"band":    foldBits(func(a, b uint32) uint32 { return a & b }),
	"bor":     foldBits(func(a, b uint32) uint32 { return a | b }),
	"bxor":    foldBits(func(a, b uint32) uint32 { return a ^ b }),
	"lshift":  shiftBits(func(a uint32, n int) uint32 { return a << n }),
	"rshift":  shiftBits(func(a uint32, n int) uint32 { return a >> n }),
	"arshift": shiftBits(func(a uint32, n int) uint32 { return uint32(int32(a) >> n) }),
	"rol":     shiftBits(bits.RotateLeft32),
	"ror":     shiftBits(func(a uint32, n int) uint32 { return bits.RotateLeft32(a, -n) }),
	"tohex":   toHex,
}

// bitsOf rounds to even and takes the result modulo 2^32: the sum has its units in the last bit.
func bitsOf(t *thread, n int) uint32 {
	number := t.NumberArg(n)
	if math.IsNaN(number) {
		return 0 // C's NaN has no low bits, and Go's has one.
	}
	return uint32(math.Float64bits(number + (1<<52 + 1<<51)))
}

func returnBits(t *thread, result uint32) int { return t.Return(value.Int(int(int32(result)))) }

func foldBits(combine func(a, b uint32) uint32) vm.Func {
	return func(t *thread) int {
		result := bitsOf(t, 1)
		for n := t.Count(); n > 1; n-- {
			result = combine(result, bitsOf(t, n))
		}
		return returnBits(t, result)
	}
}

func shiftBits(shift func(a uint32, n int) uint32) vm.Func {
	return func(t *thread) int { return returnBits(t, shift(bitsOf(t, 1), int(bitsOf(t, 2)%32))) }
}

const lowerHex, upperHex = "0123456789abcdef", "0123456789ABCDEF"

func toHex(t *thread) int {
	n, count, digits := bitsOf(t, 1), 8, lowerHex
	if t.Count() > 1 {
		count = int(int32(bitsOf(t, 2)))
	}
	if count < 0 {
		digits, count = upperHex, -count
	}
	result := t.NewBuffer()
	for i := min(count, 8) - 1; i >= 0; i-- {
		result.AddByte(digits[n>>(4*i)&15])
	}
	return t.Return(result.Value())
}
