package value_test

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

func FuzzParseNumber(f *testing.F) {
	for _, text := range []string{"12.375", "-.5e-3", "0x1.8p1", "0x", "1e", "123456789012345678", "+Infinity", " 1\x00x", "0.000000000000001"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := value.ParseNumber([]byte(text))
		if !value.Float(got).IsNumber() {
			t.Errorf("%q gives a value that is no number", text)
		}
		if want, err := strconv.ParseFloat(text, 64); err == nil && !strings.Contains(text, "_") && (!ok || got != want && !math.IsNaN(want)) {
			t.Errorf("%q gives %v, %v, want %v", text, got, ok, want)
		}
	})
}

func TestAWholePowerIsRoundedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, exponent := float64(rapid.IntRange(1, 99_999).Draw(t, "base"))/100, rapid.IntRange(-60, 60).Draw(t, "exponent")
		exact, factor := big.NewRat(1, 1), new(big.Rat).SetFloat64(base)
		if exponent < 0 {
			factor.Inv(factor)
		}
		for range max(exponent, -exponent) {
			exact.Mul(exact, factor)
		}
		if want, _ := exact.Float64(); value.Power(base, float64(exponent)) != want {
			t.Fatalf("got %v, want %v", value.Power(base, float64(exponent)), want)
		}
	})
}
