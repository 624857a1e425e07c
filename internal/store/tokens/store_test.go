package tokens_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/slots"
)

func noPause() {}

func reloaded(t testing.TB, v tokens.View, now int64) *tokens.Store {
	s := new(tokens.Store)
	for page := range tokens.Pages(v.Records(nil, now, noPause)) {
		records, err := tokens.ReadPage(page)
		for _, r := range records {
			if err == nil {
				err = s.Apply(r, now)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return s
}

type use struct {
	record   tokens.Record
	deadline int64
}

//test:sequential
func TestAStoreActsAsAMapWithDeadlines(t *testing.T) {
	const tokenCount, slotCount = 600, 8
	idOf := func(n int) tokens.ID { return tokens.IDOf(slots.Slot(n%slotCount), fmt.Append(nil, n)) }
	for seed := range uint64(6) {
		random, s, model, now := rand.New(rand.NewPCG(seed, 0)), new(tokens.Store), map[int]use{}, int64(1)
		check := func(s *tokens.Store, model map[int]use, n int) {
			var want tokens.Record
			if model[n].deadline > now {
				want = model[n].record
			}
			if got := s.Find(idOf(n), now); !bytes.Equal(got, want) {
				t.Fatalf("seed %d: at %d, token %d has %.60q, and not %.60q", seed, now, n, got, want)
			}
		}
		view, viewed := s.View(), map[int]use{}
		for step := range 6000 {
			switch n, choice := random.IntN(tokenCount), random.IntN(200); {
			case choice < 150:
				reply := bytes.Repeat([]byte{byte(step)}, random.IntN([]int{1, 10, 500, 500, 500, 500, 500, 100_000}[random.IntN(8)]))
				deadline := now - 5 + random.Int64N(300)
				r := tokens.AppendUse(nil, idOf(n), tokens.Digest{byte(step)}, slots.Slot(n%slotCount), deadline, reply)
				if _ = s.Apply(r, now); deadline > model[n].deadline {
					model[n] = use{r, deadline}
				}
			case choice < 185:
				now += random.Int64N(10)
			case choice < 195:
				s.Sweep(now, noPause)
			case choice < 197:
				_ = s.Apply(tokens.Drop(slots.SetOf(slots.Range{First: slots.Slot(n % slotCount), Last: slots.Slot(n % slotCount)})), now)
				for other := n % slotCount; other < tokenCount; other += slotCount {
					delete(model, other)
				}
			case choice < 199:
				old := reloaded(t, view, now)
				view = s.View()
				for n := range tokenCount {
					check(old, viewed, n)
					viewed[n] = model[n]
				}
			default:
				s.Adopt(reloaded(t, s.View(), now))
			}
			check(s, model, random.IntN(tokenCount))
		}
		s.Sweep(now+300, noPause)
		if count, size := s.Size(); count != 0 || size != 0 {
			t.Fatalf("seed %d: %d tokens of %d bytes outlive their deadlines", seed, count, size)
		}
	}
}

func TestAChunkStaysClosedWhenThoseAfterItAreFreed(t *testing.T) {
	s := new(tokens.Store)
	use := func(id byte, slot slots.Slot, deadline int64, size int) {
		_ = s.Apply(tokens.AppendUse(nil, tokens.ID{id}, tokens.Digest{}, slot, deadline, make([]byte, size)), 0)
	}
	use(1, 0, 100, 1)
	use(2, 0, 10, 100_000)
	_ = s.Apply(tokens.Drop(slots.SetOf(slots.Range{First: 1, Last: 1})), 0)
	s.Sweep(10, noPause)
	if use(3, 1, 100, 1); s.Find(tokens.ID{3}, 10) == nil {
		t.Error("a token is lost to an earlier drop of its slot")
	}
}

func fill(s *tokens.Store, first, count int, deadline int64) {
	var r tokens.Record
	for n := first; n < first+count; n++ {
		r = tokens.AppendUse(r[:0], tokens.IDOf(0, fmt.Append(nil, n)), tokens.Digest{}, 0, deadline, []byte(":1\r\n"))
		_ = s.Apply(r, 0)
	}
}

//test:sequential
func TestSizeCoversWhatTheTokensTakeOfTheHeap(t *testing.T) {
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	s, before := new(tokens.Store), live()
	check := func(when string) {
		count, size := s.Size()
		if taken := live() - before; taken > size+256<<10 {
			t.Errorf("%s, %d tokens count as %d bytes and take %d", when, count, size, taken)
		}
	}
	for round := range 8 {
		fill(s, round*60_000, 60_000, int64(round+4))
		s.Sweep(int64(round), noPause)
		check(fmt.Sprint("in round ", round))
	}
	s.Sweep(100, noPause)
	check("at the end")
	runtime.KeepAlive(s)
}

func TestAViewIsReadWhileTheStoreChanges(t *testing.T) {
	s := new(tokens.Store)
	fill(s, 0, 5000, 10)
	view := s.View()
	var changing sync.WaitGroup
	changing.Go(func() { fill(s, 5000, 5000, 20) })
	changing.Go(func() { s.Sweep(15, runtime.Gosched) })
	if count := len(slices.Collect(view.Records(nil, 0, runtime.Gosched))); count != 5000 {
		t.Errorf("the view has %d tokens", count)
	}
	changing.Wait()
}

func FuzzRecords(f *testing.F) {
	r := tokens.AppendUse(nil, tokens.ID{1}, tokens.Digest{2}, 3, 4, []byte("+OK\r\n"))
	f.Add([]byte(r))
	f.Add(append([]byte{byte(len(r))}, r...))
	f.Add([]byte(tokens.Drop(slots.SetOf(slots.Range{Last: 9}))))
	f.Fuzz(func(t *testing.T, text []byte) {
		s := new(tokens.Store)
		records, _ := tokens.ReadPage(text)
		for _, r := range records {
			if err := s.Apply(r, 0); err != nil {
				t.Fatal(err)
			}
		}
		if err := s.Apply(text, 0); err == nil && !tokens.IsRecord(text) {
			t.Fatal("it took what is no record")
		}
		again := reloaded(t, s.View(), 0)
		for r := range s.View().Records(nil, 0, noPause) {
			if id := tokens.ID(r[1:17]); !bytes.Equal(s.Find(id, 0), again.Find(id, 0)) {
				t.Fatalf("%q changes in a snapshot", r)
			}
		}
	})
}
