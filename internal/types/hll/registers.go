package hll

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/base/vector"
)

// These have one bit in each byte of a word.
const lowBits, topBits = 0x0101010101010101, 0x8080808080808080

// Registers is a sketch unpacked, or the union of several.
type Registers [registerCount]uint8

// Merge raises the registers to those of a sketch.
func (r *Registers) Merge(s Sketch) error {
	switch body := s.body(); {
	case !s.IsSparse():
		vector.RaiseToPacked(r[:], body)
	case isWhole(body):
		r.mergeSparse(body)
	default:
		return errCorrupt
	}
	return nil
}

// A histogram counts the registers that have each value.
type histogram [registerMask + 1]int32

// Estimate returns about how many distinct elements were counted.
func (r *Registers) Estimate() int64 {
	counts := r.histogram()
	return counts.estimate()
}

// Estimate is that of the sketch's registers.
func (s Sketch) Estimate() (int64, error) {
	if !s.IsSparse() {
		return s.estimateDense(), nil
	}
	counts, whole := sparseHistogram(s.body())
	if !whole {
		return 0, errCorrupt
	}
	return counts.estimate(), nil
}

func (s Sketch) estimateDense() int64 {
	var registers Registers
	vector.RaiseToPacked(registers[:], s.body())
	return registers.Estimate()
}

// estimate is the improved estimator of Ertl's "New cardinality estimation algorithms for HyperLogLog sketches".
func (h *histogram) estimate() int64 {
	const m = registerCount
	sum := m * tau(1-float64(h[rankBits+1])/m)
	for value := rankBits; value > 0; value-- {
		sum = (sum + float64(h[value])) / 2
	}
	sum += m * sigma(float64(h[0])/m)
	const largest = math.MaxInt64 - 1023
	return int64(min(math.Round(0.5/math.Ln2*m*m/sum), largest))
}

// histogram counts each value in a pass of its own, which the standard library makes with
// vectors. Each value is half as common as the one before, so the rare ones share one pass.
func (r *Registers) histogram() (counts histogram) {
	const few = 256
	left, value := registerCount, 0
	for ; left > few; value++ {
		count := bytes.Count(r[:], []byte{byte(value)})
		counts[value], left = int32(count), left-count
	}
	// Adding this to a word sets the top bit of each register that is yet to be counted.
	lift := uint64(0x80-value) * lowBits
	for rest := r[:]; left > 0 && len(rest) >= 32; rest = rest[32:] {
		word := func(at int) uint64 { return binary.LittleEndian.Uint64(rest[at:]) + lift }
		found := (word(0)&topBits)>>7 | (word(8)&topBits)>>6 | (word(16)&topBits)>>5 | (word(24)&topBits)>>4
		for ; found != 0; found &= found - 1 {
			bit := bits.TrailingZeros64(found)
			counts[rest[bit%8*8+bit/8]]++
			left--
		}
	}
	return counts
}

// sigma corrects for the share of registers that are zero.
func sigma(share float64) float64 {
	if share == 1 {
		return math.Inf(1)
	}
	sum := share
	for weight, before := 1.0, -1.0; sum != before; weight *= 2 {
		share *= share
		before, sum = sum, sum+share*weight
	}
	return sum
}

// tau corrects for the registers that are full, given the share of the others.
func tau(share float64) float64 {
	if share == 0 || share == 1 {
		return 0
	}
	sum := 1 - share
	for weight, before := 0.5, -1.0; sum != before; weight /= 2 {
		share = math.Sqrt(share)
		before, sum = sum, sum-(1-share)*(1-share)*weight
	}
	return sum / 3
}
