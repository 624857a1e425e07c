package number

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
)

func checkShortDecimal(t *testing.T, text string) Long {
	want, valid := parseAnyLong([]byte(text))
	if got, ok := parseShortDecimal([]byte(text)); ok && (!valid || got.Compare(want) != 0 || got.negative != want.negative) {
		t.Fatalf("%q was read as %+v, want %+v, %v", text, got, want, valid)
	}
	return want
}

func FuzzShortDecimalsReadAsAnyOthers(f *testing.F) {
	for _, text := range []string{"", "-", ".", "-0.0", "5.", ".5e1", "1e", "1e-0", "1..2", "1E27", "18446744073709551617", "9223372036854775808.5", "1e5.2"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkShortDecimal(t, text) })
}

func TestLongsCountAsBigFloatsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func(most int) (text string) {
		alphabet := [...]string{"0123456789", "09", "0005"}[random.IntN(3)]
		for range random.IntN(most + 1) {
			text += string(alphabet[random.IntN(len(alphabet))])
		}
		return text
	}
	draw := func() Long {
		if random.IntN(2) == 0 {
			// Mantissas with few bits set, or few clear, come to ties and carries.
			bits := uint64(1) << random.IntN(64)
			bits |= 1 << random.IntN(64)
			return Long{[...]uint64{bits, -bits, random.Uint64(), 0}[random.IntN(4)] | 1<<63, int32(10 - random.IntN(150)), random.IntN(2) == 0}
		}
		exponent := [...]string{"", "", fmt.Sprint("e", random.IntN(70)-35)}[random.IntN(3)]
		return checkShortDecimal(t, "-"[:random.IntN(2)]+"0"+digits(20)+"."+digits(20)+exponent)
	}
	for range 20_000 {
		x, y := draw(), draw()
		if random.IntN(20) == 0 {
			y = x.Neg()
		}
		want := new(big.Float).SetPrec(longPrecision).Add(x.float(), y.float())
		sum, _ := x.Add(y)
		if sum.float().Cmp(want) != 0 || sum.negative != want.Signbit() || x.Compare(y) != x.float().Cmp(y.float()) {
			t.Fatalf("%+v and %+v: sum %+v, want %v; order %d", x, y, sum, want, x.Compare(y))
		}
		text := strings.TrimSuffix(strings.TrimRight(want.Text('f', longDecimals), "0"), ".")
		if got := string(sum.Append([]byte("0"))); got != "0"+text && (text != "-0" || got != "00") {
			t.Fatalf("%+v prints as %s, want %s", sum, got[1:], text)
		}
	}
}
