package rdbio

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

// mixedText has stretches of noise, which make up so many percent of it, between repeats.
func mixedText(length, noisePercent int) []byte {
	source := rand.NewChaCha8([32]byte{byte(noisePercent)})
	random, text := rand.New(source), make([]byte, 0, length+100)
	for len(text) < length {
		end := len(text) + 1 + random.IntN(100)
		if len(text) == 0 || random.IntN(100) < noisePercent {
			_, _ = source.Read(text[len(text):end])
		} else {
			distance := 1 + random.IntN(min(len(text), maxDistance>>random.IntN(8)))
			copy(text[len(text):end], text[len(text)-distance:end])
		}
		text = text[:end]
	}
	return text[:length]
}

func writeLong(sink io.Writer, text []byte) {
	e := NewEncoder(sink, nil)
	e.Compress()
	e.LongString(len(text), slices.Chunk(text, 32<<10))
	e.flush()
}

func decoderOf(written []byte) *Decoder {
	d := NewDecoder(bufio.NewReader(bytes.NewReader(written)))
	return &d
}

func readLong(written []byte) (text []byte, err error) {
	d := decoderOf(written)
	d.LongString(func(run []byte, offset int) { text = append(text[:offset], run...) })
	return text, d.Err
}

func TestALongStringComesBackInRunsOrWhole(t *testing.T) {
	for _, length := range []int{100 << 10, 3 * shortenedBytes} {
		for _, noisePercent := range []int{0, 50, 100} {
			text := mixedText(length, noisePercent)
			var written bytes.Buffer
			writeLong(&written, text)
			if shortened := written.Len() < length; shortened != (noisePercent < 100) {
				t.Errorf("%d bytes with %d%% of noise were written in %d", length, noisePercent, written.Len())
			}
			inRuns, err := readLong(written.Bytes())
			whole := decoderOf(written.Bytes()).String(new([]byte))
			if err != nil || !bytes.Equal(inRuns, text) || !bytes.Equal(whole, text) {
				t.Errorf("%d bytes with %d%% of noise came back as %d and %d: %v", length, noisePercent, len(inRuns), len(whole), err)
			}
		}
	}
}

func TestALongStringIsNeverCopiedWhole(t *testing.T) {
	text := mixedText(24<<20, 50)
	written := bytes.NewBuffer(make([]byte, 0, len(text)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	writeLong(written, text)
	read := 0
	decoderOf(written.Bytes()).LongString(func(run []byte, _ int) { read += len(run) })
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; read != len(text) || taken > uint64(len(text)/2) {
		t.Errorf("it took %d bytes to write %d, and to read %d", taken, len(text), read)
	}
}

func FuzzAStringReadsTheSameInRuns(f *testing.F) {
	for _, text := range [][]byte{[]byte("plain"), bytes.Repeat([]byte("abc"), 500), mixedText(20<<10, 20)} {
		var written bytes.Buffer
		writeLong(&written, text)
		f.Add(written.Bytes())
		f.Add(written.Bytes()[:written.Len()-1])
	}
	f.Add([]byte{stringLZF, 4, 2, 0, 'a', 1 << 5, 0})
	f.Add([]byte{stringLZF, 3, 1, 0, 'a', 0})
	f.Fuzz(func(t *testing.T, written []byte) {
		d := decoderOf(written)
		whole := d.String(new([]byte))
		if inRuns, err := readLong(written); (err == nil) != (d.Err == nil) || err == nil && !bytes.Equal(inRuns, whole) {
			t.Errorf("whole it is %q, %v, and in runs %q, %v", whole, d.Err, inRuns, err)
		}
	})
}
