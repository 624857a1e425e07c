package admin

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestFixedDecimalsAreThoseOfStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []float64{0, -1.5, 0.125, 0.995, 2.675, 999.9999999, 1e300, math.Inf(1), math.NaN()}
	for range 5000 {
		numbers = append(numbers, float64(random.IntN(100_000))/1000, math.Pow(10, 18*random.Float64()-5))
	}
	for _, f := range numbers {
		for _, decimals := range []int{2, 3, 6} {
			if got, want := string(appendFixed(nil, f, decimals)), strconv.FormatFloat(f, 'f', decimals, 64); got != want {
				t.Fatalf("%v gave %s, want %s", f, got, want)
			}
		}
	}
}
