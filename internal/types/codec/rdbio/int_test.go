package rdbio

import (
	"bytes"
	"math"
	"testing"
)

func TestAListpacksNumbersAreReadBack(t *testing.T) {
	numbers := []int64{math.MinInt64, math.MaxInt64}
	for bit := range 63 {
		numbers = append(numbers, 1<<bit-1, 1<<bit, -1<<bit, -1<<bit-1)
	}
	var e Encoder
	e.Listpack.Begin()
	for _, n := range numbers {
		e.Listpack.Int(n)
	}
	e.String(e.Listpack.End())
	d := Decoder{window: e.Bytes()}
	packed := OpenListpack(&d)
	for _, n := range numbers {
		if text, got, ok := packed.Next(); text != nil || got != n || !ok {
			t.Errorf("%d came out of a listpack as %q, %d, %v", n, text, got, ok)
		}
	}
	if _, _, more := packed.Next(); more || d.Err != nil {
		t.Errorf("at the end: more is %v, and the error %v", more, d.Err)
	}
}

func TestShortStringsReachTheSinkAsTheyCome(t *testing.T) {
	e := NewEncoder(new(bytes.Buffer), nil)
	for range flushBytes {
		if e.String([]byte("short")); len(e.pending) > flushBytes+paceBytes {
			t.Fatalf("%d bytes wait", len(e.pending))
		}
	}
}
