package rdbio

import (
	"bytes"
	"math"
	"strconv"
	"testing"
)

func TestNumbersReadBackAsTheirText(t *testing.T) {
	numbers := []int64{math.MinInt64, math.MaxInt64}
	for bit := range 63 {
		numbers = append(numbers, 1<<bit-1, 1<<bit, -1<<bit, -1<<bit-1)
	}
	var e Encoder
	e.Listpack.Begin()
	for _, n := range numbers {
		e.Int(n)
		e.Listpack.Int(n)
	}
	e.String(e.Listpack.End())
	d := Decoder{window: e.Bytes()}
	for _, n := range numbers {
		if text := d.String(&d.First); string(text) != strconv.FormatInt(n, 10) {
			t.Errorf("%d came back as %q", n, text)
		}
	}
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

func TestShortStringsAndNumbersReachTheSinkAsTheyCome(t *testing.T) {
	for _, write := range []func(*Encoder){func(e *Encoder) { e.Int(math.MinInt64) }, func(e *Encoder) { e.String([]byte("short")) }} {
		e := NewEncoder(new(bytes.Buffer), nil)
		for range flushBytes {
			if write(e); len(e.pending) > flushBytes+paceBytes {
				t.Fatalf("%d bytes wait", len(e.pending))
			}
		}
	}
}
