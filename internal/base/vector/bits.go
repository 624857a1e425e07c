package vector

import (
	"encoding/binary"
	"math/bits"
)

// OnesCount returns the number of set bits.
func OnesCount(data []byte) (count int) {
	n := whole(len(data), hasVectors)
	if n > 0 {
		count = onesCountBlocks(data[:n])
	}
	return count + onesCountPlain(data[n:])
}

func onesCountPlain(data []byte) (count int) {
	for ; len(data) >= 8; data = data[8:] {
		count += bits.OnesCount64(binary.LittleEndian.Uint64(data))
	}
	for _, b := range data {
		count += bits.OnesCount8(b)
	}
	return count
}

// An Operation combines two bits.
type Operation int

// AndNot gives the bits of the first operand that the second lacks.
const (
	And Operation = iota
	Or
	Xor
	AndNot
)

// Apply fills dst from as many bytes of a and b. Either may be dst itself.
func (op Operation) Apply(dst, a, b []byte) {
	a, b = a[:len(dst)], b[:len(dst)]
	n := whole(len(dst), hasVectors)
	switch {
	case n == 0:
	case op == And:
		andBlocks(dst[:n], a, b)
	case op == Or:
		orBlocks(dst[:n], a, b)
	case op == Xor:
		xorBlocks(dst[:n], a, b)
	default:
		andNotBlocks(dst[:n], a, b)
	}
	op.applyPlain(dst[n:], a[n:], b[n:])
}

func (op Operation) applyPlain(dst, a, b []byte) {
	at := 0
	for ; at+8 <= len(dst); at += 8 {
		binary.LittleEndian.PutUint64(dst[at:], op.of(binary.LittleEndian.Uint64(a[at:]), binary.LittleEndian.Uint64(b[at:])))
	}
	for ; at < len(dst); at++ {
		dst[at] = byte(op.of(uint64(a[at]), uint64(b[at])))
	}
}

func (op Operation) of(a, b uint64) uint64 {
	switch op {
	case And:
		return a & b
	case Or:
		return a | b
	case Xor:
		return a ^ b
	}
	return a &^ b
}
