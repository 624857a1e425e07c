package bitmap

import (
	"math/big"
	"slices"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

func bitsOf(v *keyspace.Value) (all []byte) {
	for _, b := range str.Bytes(v) {
		for i := range 8 {
			all = append(all, b>>(7-i)&1)
		}
	}
	return all
}

func TestABitmapBehavesLikeASliceOfBits(t *testing.T) {
	valuetest.Run(t, keyspace.String, func(s *valuetest.Subject) {
		var model []byte
		for range 200 {
			f, n := Field{Offset: s.IntN(s.Size*s.Size/25 + 9), Width: 1 + s.IntN(64), Signed: true}, [...]int64{-1, int64(s.Uint64())}[s.IntN(2)]
			if s.IntN(4) == 0 && s.Size > 1000 {
				f.Offset = 8*str.PieceBytes - s.IntN(70)
			}
			f.Set(s.Value, n)
			model = append(model, make([]byte, max(8*f.End()-len(model), 0))...)
			for i := range f.Width {
				model[f.Offset+i] = byte(n >> (f.Width - 1 - i) & 1)
			}
			s.Equal("Get", f.Get(s.Value), n<<(64-f.Width)>>(64-f.Width))

			first, bit := [...]int{f.Offset, s.IntN(len(model))}[s.IntN(2)], byte(s.IntN(2))
			last := first + s.IntN(len(model)-first)>>s.IntN(16)
			want := slices.Index(model[first:last+1], bit)
			if want >= 0 {
				want += first
			}
			s.Equal("Find", Find(s.Value, bit == 1, first, last), want)
			count := 0
			for _, b := range model[first : last+1] {
				count += int(b)
			}
			s.Equal("Count", Count(s.Value, first, last), count)
		}
		s.Equal("the bits", slices.Equal(bitsOf(s.Value), model), true)
	})
}

func TestCombiningIsBitByBitAndKeepsZerosUnstored(t *testing.T) {
	const length = 20*str.PieceBytes + 3
	long, short := valuetest.New(t, keyspace.String, 0).Value, valuetest.New(t, keyspace.String, 0).Value
	str.WriteAt(long, []byte{0b0011}, 0)
	str.WriteAt(long, []byte{0xF0}, length-1)
	str.Set(short, []byte{0b0101})
	for op, want := range map[Operation][3]byte{And: {0b0001, 0, 0}, Or: {0b0111, 0, 0xF0}, Xor: {0b0110, 0, 0xF0}, Not: {0xFC, 0xFF, 0x0F},
		OnlyFirst: {0b0010, 0, 0xF0}, OnlyRest: {0b0100, 0, 0}, FirstAndRest: {0b0001, 0, 0}, ExactlyOne: {0b0110, 0, 0xF0}} {
		s, sources := valuetest.New(t, keyspace.String, 0), []*keyspace.Value{long, short}
		if op == Not {
			sources = sources[:1]
		}
		Combine(s.Value, op, sources)
		got := str.Bytes(s.Value)
		s.Equal("the length", len(got), length)
		s.Equal("the bytes", [3]byte{got[0], got[length/2], got[length-1]}, want)
		s.Equal("whether it is small", s.Value.Bytes() < 2*str.PieceBytes, op != Not)
	}
}

func TestCombiningAgreesWithCountingTheSourcesOfEachBit(t *testing.T) {
	valuetest.Run(t, keyspace.String, func(s *valuetest.Subject) {
		var sources []*keyspace.Value
		var texts [][]byte
		for range 2 + s.IntN(3) {
			source, noise := valuetest.New(t, keyspace.String, 0).Value, make([]byte, s.IntN(10*s.Size))
			for i := range noise {
				noise[i] = byte(s.Uint64())
			}
			str.WriteAt(source, noise, s.IntN(20*s.Size))
			sources, texts = append(sources, source), append(texts, str.Bytes(source))
		}
		length := len(slices.MaxFunc(texts, func(a, b []byte) int { return len(a) - len(b) }))
		want := map[Operation][]byte{}
		for at := range length {
			var first, others, odd, twice byte
			all := byte(0xFF)
			for i, text := range texts {
				var b byte
				if at < len(text) {
					b = text[at]
				}
				if all, odd, twice = all&b, odd^b, twice|(first|others)&b; i == 0 {
					first = b
				} else {
					others |= b
				}
			}
			for op, b := range [...]byte{And: all, Or: first | others, Xor: odd, OnlyFirst: first &^ others, OnlyRest: others &^ first,
				FirstAndRest: first & others, ExactlyOne: (first | others) &^ twice} {
				want[Operation(op)] = append(want[Operation(op)], b)
			}
		}
		delete(want, Not)
		for op, bytes := range want {
			result := valuetest.New(t, keyspace.String, 0).Value
			Combine(result, op, sources)
			s.Equal("the result", slices.Equal(str.Bytes(result), bytes), true)
		}
	})
}

func TestASumOverflowsAsExactArithmeticSays(t *testing.T) {
	s := valuetest.New(t, keyspace.String, 1)
	for range 20_000 {
		f := Field{Width: 1 + s.IntN(63), Signed: s.IntN(2) == 0}
		if f.Signed {
			f.Width += s.IntN(2)
		}
		old, increment := f.extend(s.Uint64()), int64(s.Uint64())>>s.IntN(64)
		lowest, highest := f.bounds()
		exact := new(big.Int).Add(big.NewInt(old), big.NewInt(increment))
		want := exact.Int64()
		if exact.Cmp(big.NewInt(lowest)) < 0 {
			want = lowest
		} else if exact.Cmp(big.NewInt(highest)) > 0 {
			want = highest
		}
		saturated, _ := f.Add(old, increment, Saturate)
		_, fits := f.Add(old, increment, Fail)
		s.Equal("Saturate", saturated, want)
		s.Equal("Fail", fits, exact.Cmp(big.NewInt(want)) == 0)
	}
}
