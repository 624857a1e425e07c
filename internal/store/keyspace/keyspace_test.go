package keyspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A record is what the model knows of a key.
type record struct {
	Payload, Chunk  string
	Deadline, Alarm int64
}

func recordOf(v *Value) record {
	r := record{Payload: string(v.Payload()), Deadline: v.Deadline(), Alarm: v.Alarm()}
	if store := v.Chunks(); store != nil {
		r.Chunk = string(store.Read(1))
	}
	return r
}

// A subject is a keyspace of two databases beside its model.
type subject struct {
	*testing.T
	data   *Keyspace
	model  [2]map[string]record
	random *rand.Rand
	names  []string
}

// forEachShape runs a test on a plain keyspace and on a clustered one, and checks for leaks.
func forEachShape(t *testing.T, test func(*subject)) {
	for _, clustered := range []bool{false, true} {
		t.Run(fmt.Sprint("clustered=", clustered), func(t *testing.T) {
			s := &subject{t, New(2, clustered), [2]map[string]record{{}, {}}, rand.New(rand.NewPCG(1, 2)), nil}
			defer s.data.Close()
			test(s)
			s.data.Discard()
			s.data.sweeper.running.Wait()
			if used := s.data.heap.Usage().UsedBytes; used != 0 {
				t.Errorf("%d bytes leaked", used)
			}
		})
	}
}

// name returns one of many keys that share a table, so that its segments split and merge.
func (s *subject) name() string {
	for {
		if len(s.names) == 6000 {
			return s.names[s.random.IntN(len(s.names))]
		}
		name := fmt.Sprint("{tag}", s.random.Uint32())
		if s.data.clustered || s.data.Locate([]byte(name)).Slot()%StripeCount == 0 {
			s.names = append(s.names, name)
		}
	}
}

// churn makes random changes, of which the given share are removals.
func (s *subject) churn(steps int, removals float64) {
	for range steps {
		db, name := s.random.IntN(8)/7, s.name()
		key := s.data.Locate([]byte(name))
		var v Value
		found := s.data.Find(db, key, &v)
		want, exists := s.model[db][name]
		if found != exists || found && recordOf(&v) != want {
			s.Fatalf("key %s: found is %v, want %v with %+v", name, found, exists, want)
		}
		if s.random.Float64() < removals {
			if found {
				v.Remove()
				delete(s.model[db], name)
			}
			continue
		}
		if !found {
			want.Deadline = s.random.Int64N(2) * 500
			s.data.Insert(db, key, Hash, 0, want.Deadline, &v)
		}
		s.model[db][name] = s.change(&v, want)
	}
}

func (s *subject) change(v *Value, r record) record {
	text := strings.Repeat(string(rune('a'+s.random.IntN(26))), 1+s.random.IntN(40))
	switch s.random.IntN(6) {
	case 0:
		r.Deadline = s.random.Int64N(3) * s.random.Int64N(1000)
		v.SetDeadline(r.Deadline)
	case 1:
		r.Alarm = s.random.Int64N(3) * s.random.Int64N(1000)
		v.SetAlarm(r.Alarm)
	case 2:
		copy(v.Resize(len(r.Payload) + len(text))[len(r.Payload):], text)
		r.Payload += text
	case 3:
		copy(v.Reset(String, len(text)), text)
		r = record{Payload: text, Deadline: r.Deadline}
	case 4:
		v.Edit()
		if v.Chunks() == nil {
			v.AddChunks().New(0)
		}
		copy(v.Chunks().Resize(1, len(text)), text)
		r.Chunk = text
	case 5:
		detached := s.data.NewValue(Set)
		detached.Copy(v)
		v.Take(detached)
		detached.Remove()
	}
	return r
}

func (s *subject) expect(got, want map[string]record) {
	s.Helper()
	if !maps.Equal(got, want) {
		s.Fatal(cmp.Diff(want, got))
	}
}

func (s *subject) expectModel() {
	s.Helper()
	for db, want := range s.model {
		got := map[string]record{}
		s.data.Scan(db, 0, len(want)+1, func(v *Value) { got[string(v.Key())] = recordOf(v) })
		s.expect(got, want)
		counts := Counts{Keys: len(want), deadlineSum: s.data.Count(db, AllStripes).deadlineSum}
		for _, r := range want {
			counts.WithDeadline += int(min(r.Deadline, 1))
			counts.WithAlarm += int(min(r.Alarm, 1))
		}
		if got := s.data.Count(db, AllStripes); got != counts {
			s.Fatalf("database %d counts %+v, want %+v", db, got, counts)
		}
	}
}

//test:sequential
func TestKeysMatchAModelAsTablesGrowAndShrink(t *testing.T) {
	forEachShape(t, func(s *subject) {
		for _, removals := range []float64{0.1, 0.5, 0.99, 0.2} {
			s.churn(10_000, removals)
			for compaction := s.data.Compact(0); compaction != nil && compaction.Step(); {
				s.churn(10, removals)
			}
			s.expectModel()
		}
	})
}

//test:sequential
func TestAScanVisitsLastingKeysOnceWhileSegmentsSplitAndMerge(t *testing.T) {
	forEachShape(t, func(s *subject) {
		const lasting = 300
		for i := range lasting {
			s.data.Insert(0, s.data.Locate(fmt.Appendf(nil, "{tag}lasting%d", i)), String, 0, 0, &Value{})
		}
		seen := map[string]int{}
		for at, step := uint64(0), 0; step == 0 || at != 0; step++ {
			s.churn(2000, float64(step/6%2))
			at = s.data.Scan(0, at, 100, func(v *Value) {
				if name := string(v.Key()); strings.Contains(name, "lasting") {
					seen[name]++
				}
			})
			if at >= 1<<53 {
				s.Fatalf("cursor %d is not exact as a double", at)
			}
		}
		for i := range lasting {
			if visits := seen[fmt.Sprint("{tag}lasting", i)]; visits != 1 {
				s.Fatalf("key %d was visited %d times", i, visits)
			}
		}
	})
}

//test:sequential
func TestTheCursorsOfAHugeSlotLeaveTheirLastBitsFree(t *testing.T) {
	forEachShape(t, func(s *subject) {
		const keys = 100_000
		for i := range keys {
			s.data.Insert(0, s.data.Locate(fmt.Appendf(nil, "{tag}%d", i)), String, 0, 0, &Value{})
		}
		seen, visits := map[string]bool{}, 0
		for at, step := uint64(0), 0; step == 0 || at != 0; step++ {
			if at = s.data.Scan(0, at, 1, func(v *Value) { seen[string(v.Key())], visits = true, visits+1 }); at%(1<<FreeCursorBits) != 0 {
				s.Fatalf("the cursor is %#x", at)
			}
		}
		if len(seen) != keys || visits != keys {
			s.Fatalf("%d visits found %d keys", visits, len(seen))
		}
	})
}

//test:sequential
func TestARoundVisitsEveryDueKey(t *testing.T) {
	forEachShape(t, func(s *subject) {
		for _, now := range []int64{300, 700, 2000} {
			s.churn(8000, 0.1)
			due := func(when int64) bool { return when != 0 && when <= now }
			maps.DeleteFunc(s.model[0], func(_ string, r record) bool { return due(r.Deadline) || due(r.Alarm) })
			for stripe := range StripeCount {
				// A merge can put keys behind the cursor, for the next round.
				for rounds := 0; rounds < 8; {
					if _, done := s.data.VisitDue(0, stripe, now, (*Value).Remove); done {
						rounds++
					}
				}
			}
			s.expectModel()
		}
	})
}

func TestASnapshotShowsOneMomentWhileEverythingChanges(t *testing.T) {
	forEachShape(t, func(s *subject) {
		stop := errors.New("stop")
		for round := range 4 {
			s.churn(8000, 0.1)
			want := [2]map[string]record{maps.Clone(s.model[0]), maps.Clone(s.model[1])}
			snapshot, err := s.data.Snapshot(context.Background(), func() {})
			if err != nil {
				s.Fatal(err)
			}
			got, visits := [2]map[string]record{{}, {}}, 0
			err = snapshot.Each(func(db int, v *Value) error {
				s.churn(3, 0.4)
				got[db][string(v.Key())] = recordOf(v)
				if visits++; visits != 500 {
					return nil
				}
				switch round {
				case 0:
					return stop
				case 1:
					s.data.Swap(0, 1)
					s.model[0], s.model[1] = s.model[1], s.model[0]
				case 2:
					s.data.Flush(0, 0)
					clear(s.model[0])
				}
				return nil
			})
			snapshot.Close()
			s.expectModel()
			if errors.Is(err, stop) {
				continue
			}
			if err != nil || visits != len(want[0])+len(want[1]) {
				s.Fatalf("%d visits ended with %v", visits, err)
			}
			s.expect(got[0], want[0])
			s.expect(got[1], want[1])
		}
	})
}

// crowd starts a snapshot of more than its budget, in small values or in large ones.
// overwrite replaces them all as a writer would.
func crowd(t *testing.T, chunked bool) (snapshot *Snapshot, overwrite func()) {
	const size = 60_000
	data := New(1, false)
	t.Cleanup(data.Close)
	overwrite = func() {
		for i := range copyBudgetBytes/size + 100 {
			key := data.Locate(fmt.Append(nil, i))
			data.WaitForRoom()
			data.Lock(StripeOf(key.Slot()))
			var v Value
			if !data.Find(0, key, &v) {
				data.Insert(0, key, String, 0, 0, &v)
			}
			if v.Reset(String, size); chunked {
				v.Resize(0)
				v.AddChunks().New(size)
			}
			data.Unlock(StripeOf(key.Slot()))
		}
	}
	overwrite()
	snapshot, err := data.Snapshot(context.Background(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(snapshot.Close)
	return snapshot, overwrite
}

func TestWritersGiveUpASnapshotWhoseReaderStalls(t *testing.T) {
	for _, chunked := range []bool{false, true} {
		t.Run(fmt.Sprint("chunked=", chunked), func(t *testing.T) {
			t.Parallel()
			snapshot, overwrite := crowd(t, chunked)
			overwrite()
			if err := snapshot.Each(func(int, *Value) error { return nil }); !errors.Is(err, ErrSnapshotAbandoned) {
				t.Fatalf("reading ended with %v", err)
			}
		})
	}
}

func TestWritersKeepPaceWithAReaderThatIsBusyWithOneValue(t *testing.T) {
	snapshot, overwrite := crowd(t, false)
	var writer sync.Once
	err := snapshot.Each(func(int, *Value) error {
		writer.Do(func() {
			var done atomic.Bool
			go func() {
				overwrite()
				done.Store(true)
			}()
			for !done.Load() {
				snapshot.Sent(1000)
				runtime.Gosched()
			}
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestKeysOfAnyLengthAreFound(t *testing.T) {
	forEachShape(t, func(s *subject) {
		for _, size := range []int{0, 1, longKey - 1, longKey, longKey + 1, 1 << 20} {
			name := strings.Repeat("k", size)
			var v Value
			s.data.Insert(0, s.data.Locate([]byte(name)), String, 1, 7, &v)
			v.Payload()[0] = 'v'
			s.model[0][name] = record{Payload: "v", Deadline: 7}
		}
		s.expectModel()
		drawn := map[int]bool{}
		for len(drawn) < len(s.model[0]) {
			var v Value
			if !s.data.Random(0, &v) {
				s.Fatal("no random key")
			}
			drawn[len(v.Key())] = true
		}
	})
}

func TestCompactionReturnsThePagesAroundScatteredSurvivors(t *testing.T) {
	forEachShape(t, func(s *subject) {
		const keys = 20_000
		text := strings.Repeat("v", 500)
		var v Value
		for i := range keys {
			s.data.Insert(0, s.data.Locate(fmt.Append(nil, i)), Hash, len(text), 0, &v)
			copy(v.Payload(), text)
			_, memory := v.AddChunks().New(len(text))
			copy(memory, text)
		}
		for i := range keys {
			if s.data.Find(0, s.data.Locate(fmt.Append(nil, i)), &v); i%20 != 0 {
				v.Remove()
			} else {
				s.model[0][fmt.Sprint(i)] = record{Payload: text, Chunk: text}
			}
		}
		s.data.heap.Trim()
		before := s.data.heap.Usage().HeldBytes
		for compaction := s.data.Compact(0); compaction.Step(); {
		}
		s.data.heap.Trim()
		// Each arena may keep a part-filled slab of each size in use.
		if usage := s.data.heap.Usage(); usage.HeldBytes > usage.UsedBytes+before/2 {
			s.Errorf("%d bytes were held, and now %+v", before, usage)
		}
		s.expectModel()
	})
}

//test:sequential
func TestSamplingComesToEveryKey(t *testing.T) {
	forEachShape(t, func(s *subject) {
		s.churn(5000, 0)
		for _, timedOnly := range []bool{false, true} {
			unseen := maps.Clone(s.model[0])
			maps.DeleteFunc(unseen, func(_ string, r record) bool { return timedOnly && r.Deadline == 0 })
			for range len(unseen)/10 + 2 {
				for stripe := range StripeCount {
					s.data.Sample(0, stripe, 10, timedOnly, func(v *Value) {
						if delete(unseen, string(v.Key())); timedOnly && v.Deadline() == 0 {
							s.Fatalf("%s has no deadline", v.Key())
						}
					})
				}
			}
			if len(unseen) > 0 {
				s.Errorf("%d keys were never sampled", len(unseen))
			}
		}
	})
}

//test:sequential
func TestSamplingFindsAFewDeadlinesThroughSplitsAndMerges(t *testing.T) {
	const keys, timedEvery = 200_000, 1000
	data := New(1, false)
	defer data.Close()
	key := func(i int) Key { return data.Locate(fmt.Append(nil, i)) }
	expectSampled := func(want int) {
		t.Helper()
		seen := map[string]bool{}
		for stripe := range StripeCount {
			data.Sample(0, stripe, data.Count(0, 1<<stripe).WithDeadline, true, func(v *Value) { seen[string(v.Key())] = true })
		}
		if len(seen) != want {
			t.Errorf("one round found %d of the %d keys with a deadline", len(seen), want)
		}
	}
	var v Value
	for i := range keys {
		if data.Insert(0, key(i), String, 0, 0, &v); i%timedEvery < 2 {
			v.SetDeadline(1)
		}
	}
	expectSampled(2 * keys / timedEvery)
	for i := range keys {
		if data.Find(0, key(i), &v); i%timedEvery > 0 {
			v.Remove()
		}
	}
	expectSampled(keys / timedEvery)
}
