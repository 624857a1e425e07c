package hll

import (
	"fmt"
	"math"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// SelfTest counts known elements in an empty string. It checks, through both
// encodings, that the registers are right and the estimate is close.
func SelfTest(v *keyspace.Value, maxSparseBytes int) error {
	const elements, standardError = 100_000, 0.0081
	var want Registers
	s, checkAt := Create(v), 1
	for count := 1; count <= elements; count++ {
		index, value := place(strconv.AppendInt(nil, int64(count), 10))
		want[index] = max(want[index], value)
		if s.raise(index, value, maxSparseBytes, new(mark)); count < checkAt {
			continue
		}
		var got Registers
		if err := got.Merge(s); err != nil || got != want {
			return fmt.Errorf("the registers are wrong after %d elements", count)
		}
		if estimate := got.Estimate(); math.Abs(float64(estimate)/float64(count)-1) > 4*standardError {
			return fmt.Errorf("%d elements were counted as %d", count, estimate)
		}
		checkAt *= 10
	}
	return nil
}
