package hll

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

func TestASketchBehavesLikePlainRegisters(t *testing.T) {
	valuetest.Run(t, keyspace.String, func(s *valuetest.Subject) {
		var model Registers
		sketch := Create(s.Value)
		s.Churn(func(bool) {
			// Crowded registers with few values make runs split and join.
			index, value := registerCount-1-s.IntN(4*s.Size), uint8(1+s.IntN(3))
			if s.Size > 100 && s.IntN(3000) == 0 {
				value = rankBits + 1
			}
			s.Value.Edit()
			s.Equal("raise", sketch.raise(index, value, 3000, new(mark)), value > model[index])
			model[index] = max(model[index], value)
		}, func(v *keyspace.Value) string {
			var got Registers
			s.Equal("Merge", got.Merge(Sketch{v}), nil)
			return string(got[:])
		}, func() string { return string(model[:]) })
	})
}

func TestTheEstimateIsCloseInBothEncodings(t *testing.T) {
	for _, maxSparseBytes := range []int{0, 3000} {
		if err := SelfTest(valuetest.New(t, keyspace.String, 0).Value, maxSparseBytes); err != nil {
			t.Error(err)
		}
	}
}

func FuzzSparseSketch(f *testing.F) {
	for _, codes := range []string{"\x7f\xff", "\x7f", "", "\x7f\xff\x80", "\x80\x7f\xfe"} {
		f.Add(codes)
	}
	f.Fuzz(func(t *testing.T, codes string) {
		s, text := valuetest.New(t, keyspace.String, 0), "HYLL\x01___________"+codes
		str.Set(s.Value, []byte(text))
		sketch, err := Open(s.Value)
		for i := 0; i < 20 && err == nil; i++ {
			_, err = sketch.Add([][]byte{fmt.Append(nil, i)}, 60)
		}
		if err != nil {
			s.Equal("the refused sketch", string(str.Bytes(s.Value)), text)
			return
		}
		var registers Registers
		s.Equal("Merge", registers.Merge(sketch), nil)
		s.Equal("whether it counts", registers.Estimate() > 0, true)
	})
}

func TestSeekingAgreesWithAWalkThroughTheRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var codes []byte
		var marks []mark
		longest, registers := 1+random.IntN(600), 0
		for range 1 + random.IntN(120) {
			next := [...]run{{0, 1 + random.IntN(longest)}, {0, 65 + random.IntN(64)}, {uint8(1 + random.IntN(32)), 1 + random.IntN(4)}}[random.IntN(3)]
			marks = append(marks, mark{len(codes), registers})
			codes, registers = next.append(codes), registers+next.length
		}
		for i, want := range marks {
			from := random.IntN(i + 1)
			if previous, found := seek(codes, want.index, marks[from]); found != want || previous != marks[max(i-1, 0)] {
				t.Fatalf("run %d of %x from run %d: found %v after %v, want %v", i, codes, from, found, previous, want)
			}
		}
		if _, found := seek(codes, registers, mark{}); found.at != -1 {
			t.Fatalf("found %v past the end of %x", found, codes)
		}
	}
}

func TestTheHistogramCountsEveryRegister(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, spread := range []int{0, 10, 300, 5000, 100_000} {
		var registers Registers
		var want histogram
		for range spread {
			registers[random.IntN(registerCount)] = uint8(random.IntN(registerMask+1) >> random.IntN(4))
		}
		for _, value := range registers {
			want[value]++
		}
		if got := registers.histogram(); got != want {
			t.Errorf("after %d changes: %v, want %v", spread, got, want)
		}
	}
}
