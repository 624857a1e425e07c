package vector

import (
	"bytes"
	"hash/crc64"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

// eachLength gives random inputs of lengths around several blocks, at any alignment.
func eachLength(check func(length int, random func(length int) []byte)) {
	source := rand.NewChaCha8([32]byte{1})
	random := func(length int) []byte {
		offset := int(source.Uint64() % blockBytes)
		data := make([]byte, offset+length)
		_, _ = source.Read(data)
		return data[offset:]
	}
	for length := range 5 * blockBytes {
		check(length, random)
	}
	check(100_003, random)
}

// On arm64, this shows that the other tests reach the assembly.
func TestEveryArm64HasVectors(t *testing.T) {
	if runtime.GOARCH == "arm64" && !hasVectors {
		t.Error("NEON was not found")
	}
	t.Logf("vectors: %v, carry-less product: %v", hasVectors, hasCarrylessProduct)
}

func TestOnesCountAgreesWithItsTwin(t *testing.T) {
	eachLength(func(length int, random func(int) []byte) {
		for _, data := range [][]byte{random(length), bytes.Repeat([]byte{0xFF}, length)} {
			want := 0
			for _, b := range data {
				want += bits.OnesCount8(b)
			}
			if got, plain := OnesCount(data), onesCountPlain(data); got != want || plain != want {
				t.Fatalf("%d bytes: %d and plainly %d, want %d", length, got, plain, want)
			}
		}
	})
}

func TestOperationsAgreeWithTheirTwinAndStayInBounds(t *testing.T) {
	models := map[Operation]func(a, b byte) byte{
		And: func(a, b byte) byte { return a & b }, Or: func(a, b byte) byte { return a | b },
		Xor: func(a, b byte) byte { return a ^ b }, AndNot: func(a, b byte) byte { return a &^ b },
	}
	eachLength(func(length int, random func(int) []byte) {
		for op, model := range models {
			a, b := random(length+blockBytes), random(length)
			want, plain := slices.Clone(a), slices.Clone(a)
			for i := range b {
				want[i] = model(a[i], b[i])
			}
			op.applyPlain(plain[:length], a, b)
			if op.Apply(a[:length], a, b); !bytes.Equal(a, want) || !bytes.Equal(plain, want) {
				t.Fatalf("operation %d is wrong on %d bytes", op, length)
			}
		}
	})
}

func TestSixBitValuesAgreeWithTheirTwinsAndStayInBounds(t *testing.T) {
	eachLength(func(length int, random func(int) []byte) {
		length &^= 7
		packed, values, unpacked := random(length/4*3), random(length+blockBytes), make([]byte, length)
		for bit := range 6 * length {
			unpacked[bit/6] |= packed[bit/8] >> (bit % 8) & 1 << (bit % 6)
		}
		for i := range values {
			values[i] %= 64
		}
		want, plain := slices.Clone(values), slices.Clone(values)
		for i, value := range unpacked {
			want[i] = max(want[i], value)
		}
		raisePlain(plain[:length], packed)
		if RaiseToPacked(values[:length], packed); !bytes.Equal(values, want) || !bytes.Equal(plain, want) {
			t.Fatalf("raising %d values went wrong", length)
		}

		got := random(len(packed) + blockBytes)
		want, plain = slices.Concat(packed, got[len(packed):]), slices.Clone(got)
		packPlain(unpacked, plain)
		if Pack(unpacked, got); !bytes.Equal(got, want) || !bytes.Equal(plain, want) {
			t.Fatalf("packing %d values went wrong", length)
		}
	})
}

func TestCRC64AgreesWithItsTwinAndTheStandardLibrary(t *testing.T) {
	for _, polynomial := range []uint64{crc64.ECMA, 0x95AC9329AC4BC9B5} {
		c, table, sum := NewCRC64(polynomial), crc64.MakeTable(polynomial), uint64(0)
		eachLength(func(length int, random func(int) []byte) {
			data := random(length)
			want := ^crc64.Update(^sum, table, data)
			if got, plain := c.Update(sum, data), c.updatePlain(sum, data); got != want || plain != want {
				t.Fatalf("%d bytes: %x and plainly %x, want %x", length, got, plain, want)
			}
			sum = want
		})
	}
}
