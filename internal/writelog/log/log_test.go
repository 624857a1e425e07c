package log

import (
	"bytes"
	"errors"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func enabled(backlogBytes int64) *Log {
	l := New(backlogBytes)
	l.Enable()
	return l
}

func drain(t rapid.TB, r *Reader) []byte {
	var all []byte
	for {
		next, err := r.Next()
		if err != nil {
			t.Fatal(err)
		}
		if len(next) == 0 {
			return all
		}
		all = append(all, next...)
	}
}

func TestDisabledLogRecordsNothing(t *testing.T) {
	l := New(1024)
	if end := l.Append(0, 0, []byte("x")); end != 0 || l.Enabled() {
		t.Fatalf("end %d, enabled %v", end, l.Enabled())
	}
	if _, err := l.NewReader(0, 0); !errors.Is(err, ErrNotInBacklog) {
		t.Fatal(err)
	}
}

func TestSelectIsInsertedWhenTheDatabaseChanges(t *testing.T) {
	l := enabled(1024)
	r, _ := l.NewReader(0, 0)
	l.Append(AnyDB, AnyDB, []byte("a"))
	l.Append(0, 0, []byte("b"))
	l.Append(AnyDB, AnyDB, []byte("c"))
	l.Append(0, 3, []byte("d"))
	l.Append(3, 3, []byte("e"))
	l.Append(12, 12, []byte("f"))
	want := "a*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\nbcde*2\r\n$6\r\nSELECT\r\n$2\r\n12\r\nf"
	if got := string(drain(t, r)); got != want {
		t.Fatalf("got %q", got)
	}
}

func TestReadersSeeWhatWasAppended(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		backlog := rapid.Int64Range(0, 3*blockBytes).Draw(t, "backlog")
		l := enabled(backlog)
		var model []byte
		var readers []*Reader
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				size := rapid.SampledFrom([]int{1, 100, blockBytes / 2, blockBytes, 2*blockBytes + 1}).Draw(t, "size")
				entry := bytes.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, size)
				model = append(model, entry...)
				l.Append(AnyDB, AnyDB, entry)
			},
			"open": func(t *rapid.T) {
				from := rapid.Int64Range(max(0, int64(len(model))-backlog), int64(len(model))).Draw(t, "from")
				r, err := l.NewReader(Offset(from), 0)
				if err != nil {
					t.Fatalf("offset %d of %d: %v", from, len(model), err)
				}
				readers = append(readers, r)
			},
			"read": func(t *rapid.T) {
				if len(readers) == 0 {
					t.Skip()
				}
				r := readers[rapid.IntRange(0, len(readers)-1).Draw(t, "reader")]
				if from := r.Offset(); !bytes.Equal(drain(t, r), model[from:]) {
					t.Fatalf("wrong bytes from offset %d", from)
				}
			},
			"close": func(t *rapid.T) {
				if len(readers) == 0 {
					t.Skip()
				}
				readers[0].Close()
				readers = readers[1:]
			},
		})
	})
}

func TestSlowReaderFailsAndKeepsItsLastBytes(t *testing.T) {
	l := enabled(0)
	r, _ := l.NewReader(0, 2*blockBytes)
	l.Append(AnyDB, AnyDB, []byte("first"))
	lent, _ := r.Next()
	for range 10 {
		l.Append(AnyDB, AnyDB, make([]byte, blockBytes))
	}
	if string(lent) != "first" {
		t.Fatalf("bytes on loan were overwritten: %q", lent)
	}
	if _, err := r.Next(); !errors.Is(err, ErrTooFarBehind) {
		t.Fatal(err)
	}
	if kept := l.End() - l.Start(); kept > 3*blockBytes {
		t.Fatalf("the log keeps %d bytes", kept)
	}
}

func TestEntryLargerThanTheLimitReachesAReader(t *testing.T) {
	l := enabled(0)
	r, _ := l.NewReader(0, blockBytes)
	l.Append(AnyDB, AnyDB, make([]byte, 10*blockBytes))
	if got := len(drain(t, r)); got != 10*blockBytes {
		t.Fatalf("read %d bytes", got)
	}
}

func TestWakeReachesAWaitingReader(t *testing.T) {
	const writers, entries = 4, 2000
	l := enabled(0)
	r, _ := l.NewReader(0, 0)
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for range entries {
				l.Append(AnyDB, AnyDB, []byte("entry"))
				l.Wake()
			}
		})
	}
	for read := 0; read < writers*entries*len("entry"); {
		r.Wait()
		read += len(drain(t, r))
	}
	group.Go(r.Wait)
	l.Reset(7, 0)
	group.Wait()
	if _, err := r.Next(); !errors.Is(err, ErrReset) || l.End() != 7 {
		t.Fatalf("after a reset: %v at %d", err, l.End())
	}
}

func TestAppendDoesNotAllocate(t *testing.T) {
	l := enabled(4 * blockBytes)
	entry := make([]byte, 100)
	fill := func() {
		for db := range 10000 {
			l.Append(db%16, db%16, entry)
			l.Wake()
		}
	}
	fill()
	if allocations := testing.AllocsPerRun(5, fill); allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func TestLargeEntriesCountAgainstAReaderOnlyBeyondTheBurst(t *testing.T) {
	const limit = 1 << 20
	for _, c := range []struct {
		burst, large, small int
		fails               bool
	}{
		{0, 1, limit / 2, false},
		{0, 1, 2 * limit, true},
		{0, 2, limit / 2, true},
		{3 * minLargeBytes, 3, limit / 2, false},
		{3 * minLargeBytes, 3, 2 * limit, true},
		{3 * minLargeBytes, 4, limit / 2, true},
	} {
		l := New(0)
		l.Enable()
		l.SetBurst(int64(c.burst))
		reader, _ := l.NewReader(0, limit)
		for range c.large {
			l.Append(AnyDB, AnyDB, make([]byte, minLargeBytes))
		}
		for range c.small / 1024 {
			l.Append(AnyDB, AnyDB, make([]byte, 1024))
		}
		if err := reader.Err(); (err != nil) != c.fails {
			t.Errorf("%+v: the reader's error is %v", c, err)
		}
	}
}

func TestALargeEntryReachesReadersBetweenItsNeighbours(t *testing.T) {
	for _, before := range []int{0, 1, blockBytes} {
		l := New(2 * minLargeBytes)
		l.Enable()
		early, _ := l.NewReader(0, 0)
		var want []byte
		for i, size := range []int{before, minLargeBytes + before, 100} {
			entry := bytes.Repeat([]byte{byte(i)}, size)
			want = append(want, entry...)
			l.Append(AnyDB, AnyDB, entry)
		}
		late, _ := l.NewReader(0, 0)
		for _, reader := range []*Reader{early, late} {
			var got []byte
			for next, _ := reader.Next(); len(next) > 0; next, _ = reader.Next() {
				got = append(got, next...)
			}
			if !bytes.Equal(got, want) {
				t.Errorf("after %d bytes, a reader got %d that differ from the %d appended", before, len(got), len(want))
			}
		}
	}
}
