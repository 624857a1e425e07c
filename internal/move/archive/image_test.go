package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/move/destination"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

const second = timeline.Time(1e6)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newArchive(t testing.TB) *Archive {
	store, err := destination.Open(t.TempDir())
	must(t, err)
	a, err := Begin(t.Context(), store, "", &topology.Group{ID: "id", Name: "group"})
	must(t, err)
	return a
}

func record(r *Recorder, log []byte) error {
	for stream := logstream.New(bytes.NewReader(log), 512, logstream.AnyLength); ; {
		raw, commands, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = r.Take(raw, commands)
		}
		if err != nil {
			return err
		}
	}
}

// A plainShard applies every command to all of its data, and archives those that succeed.
type plainShard struct {
	t        *testing.T
	archive  *Archive
	engine   *dispatch.Engine
	applier  *dispatch.Applier
	recorder *Recorder
	log      []byte
	now      timeline.Time
	// held is what it had at each stamp.
	held map[timeline.Time]keys
}

type keys map[string]string

func (k keys) add(db int, name []byte, deadline int64, v *keyspace.Value) {
	k[fmt.Sprint(db, " ", string(name))] += fmt.Sprintf("%d %x", deadline, rdb.Dump(nil, v))
}

func newPlainShard(t *testing.T) *plainShard {
	s := &plainShard{t: t, archive: newArchive(t), engine: admin.NewBareReplica(4, nil), now: second, held: map[timeline.Time]keys{}}
	t.Cleanup(s.engine.Close)
	s.applier, s.recorder = s.engine.NewApplier(0), s.archive.NewRecorder(1, Place{}, slots.Set{})
	s.log = (&timeline.Holding{Shard: 1, Owned: AllSlots().Ranges()}).Append(timeline.Stamp{At: s.now, Epoch: 1}.Append(nil))
	s.write(Change{Begun: &Chain{ID: 1, Shard: 1, Since: s.now, Bases: []Base{{Mark: Mark{At: s.now}, Checked: true}}}})
	return s
}

func (s *plainShard) write(changes ...Change) {
	must(s.t, s.archive.Write(s.t.Context(), s.archive.NewEntry(changes)))
}

func (s *plainShard) run(line string) {
	var w resp.Writer
	w.BulkStrings(strings.Fields(line)...)
	if s.applier.Apply([]resp.Command{{Args: bytes.Fields([]byte(line))}}) == nil {
		s.log = append(s.log, w.Buffer...)
	}
}

func (s *plainShard) inSnapshot(use func(*keyspace.Snapshot) error) {
	snapshot, err := s.engine.Data.Snapshot(s.t.Context(), func() {})
	must(s.t, err)
	defer snapshot.Close()
	must(s.t, use(snapshot))
}

func (s *plainShard) stamp() {
	s.now += second / 3
	s.log, s.held[s.now] = timeline.Stamp{At: s.now, Epoch: 1}.Append(s.log), keys{}
	s.inSnapshot(func(snapshot *keyspace.Snapshot) error {
		return snapshot.Each(func(db int, v *keyspace.Value) error {
			s.held[s.now].add(db, v.Key(), v.Deadline(), v)
			return nil
		})
	})
}

func (s *plainShard) cut() {
	must(s.t, record(s.recorder, s.log))
	s.log = nil
	s.write(Change{Section: s.recorder.Cut(1)})
}

func (s *plainShard) snapshot() {
	var file bytes.Buffer
	s.inSnapshot(func(snapshot *keyspace.Snapshot) error { return rdb.Save(&file, snapshot, rdb.Extras{}) })
	base := Base{Mark: Mark{s.now, s.archive.Catalog().Seq + 1}, LastDB: 3, Checked: true}
	must(s.t, s.archive.StoreSnapshot(s.t.Context(), &base, &file))
	s.write(Change{Chain: 1, Base: &base})
}

func randomCommand(r *rand.Rand) string {
	many, few := func() string { return fmt.Sprint("key", r.IntN(400)) }, func() string { return fmt.Sprint("key", r.IntN(12)) }
	text := strings.Repeat(fmt.Sprint(r.IntN(10)), 200)
	if r.IntN(60) == 0 {
		first := r.IntN(slots.Count - 4000)
		return []string{
			"FLUSHDB", fmt.Sprint("SWAPDB ", r.IntN(4), " ", r.IntN(4)), fmt.Sprint("SWAPDB ", r.IntN(4), " ", r.IntN(4)),
			fmt.Sprint("HOLDFAST DROPSLOTS ", first, "-", first+3000), fmt.Sprint("HOLDFAST DROPSLOTS ", first, "-", first+3000, " SELECTED"),
		}[r.IntN(5)]
	}
	return []string{
		"SET " + many() + " " + text, "APPEND " + many() + " " + text[:5], "MSET " + many() + " " + text + " " + many() + " " + text, "DEL " + many() + " " + many(),
		"RPUSH " + few() + " " + text[:3], "LMOVE " + few() + " " + few() + " LEFT RIGHT", "RENAME " + few() + " " + few(), "MSETNX " + few() + " a " + few() + " b",
		fmt.Sprint("COPY ", few(), " ", few(), " DB ", r.IntN(4), " REPLACE"), fmt.Sprint("MOVE ", many(), " ", r.IntN(4)), fmt.Sprint("SELECT ", r.IntN(4)),
		"PEXPIREAT " + many() + " 5", "PERSIST " + many(),
	}[r.IntN(13)]
}

// A gatherer takes the keys of all pieces.
type gatherer struct {
	mu   sync.Mutex
	keys keys
}

func (g *gatherer) Take(key rdb.Key, _ slots.Slot) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.keys.add(key.DB, key.Name, key.Deadline, key.Value)
	return nil
}

func (*gatherer) Finish() error { return nil }
func (*gatherer) Close()        {}

func readImage(t *testing.T, image *Image) keys {
	g := &gatherer{keys: keys{}}
	_, err := image.Verify(t.Context())
	if err == nil {
		_, err = image.Read(t.Context(), func(context.Context, slots.Set) (transfer.Taker, error) { return g, nil })
	}
	must(t, err)
	return g.keys
}

//test:sequential
func TestAnImageHoldsWhatAPlainReplayDoesInAnyMemory(t *testing.T) {
	for seed := range uint64(4) {
		r, s := rand.New(rand.NewPCG(seed, 0)), newPlainShard(t)
		for step := range 30 {
			for range 60 {
				s.run(randomCommand(r))
			}
			if s.stamp(); step%10 == 6 {
				s.snapshot()
			} else if step%3 == 2 {
				s.cut()
			}
		}
		if seed%2 == 1 {
			s.write(Change{Horizon: s.now - 4*second})
			must(t, errors.Join(s.archive.StoreCatalog(t.Context(), s.archive.Catalog()), s.archive.Sweep(t.Context(), s.archive.Catalog(), s.archive.Catalog().Seq)))
		}
		reader, err := Open(t.Context(), s.archive.store, "")
		must(t, err)
		must(t, reader.Refresh(t.Context()))
		for at, want := range s.held {
			wanted := slots.SetOf(slots.Range{Last: slots.Slot(min(slots.Count-1, r.IntN(2*slots.Count)))})
			if covered := reader.Catalog().Covers(at, wanted, Whole); !covered && (seed%2 == 0 || at >= s.now-4*second) {
				t.Fatalf("seed %d: %v is not covered", seed, at)
			} else if !covered {
				continue
			}
			maps.DeleteFunc(want, func(key, _ string) bool { return !wanted.Has(slots.Of([]byte(key[2:]))) })
			image := reader.Image(reader.Catalog(), at, wanted)
			if r.IntN(4) == 0 {
				image.MemoryBytes = smallRoom
			}
			if diff := cmp.Diff(want, readImage(t, image)); diff != "" {
				t.Fatalf("seed %d, at %v (-want +got):\n%.2000s", seed, at, diff)
			}
		}
	}
}

// smallRoom takes a part of the keys that randomCommand writes.
const smallRoom = 60 << 10

func TestKeysThatDoNotFitAreReplayedInPortionsUnlessTheyAreEntangled(t *testing.T) {
	for command, fits := range map[string]bool{"SET key%d %s": true, "MSETNX key%[1]d %s other%[1]d 1": false} {
		s := newPlainShard(t)
		for n := range 500 {
			s.run(fmt.Sprintf(command, n, strings.Repeat("x", 1000)))
		}
		s.stamp()
		s.cut()
		image := s.archive.Image(s.archive.Catalog(), s.now, AllSlots())
		image.MemoryBytes = 4 * smallRoom
		_, err := image.Verify(t.Context())
		must(t, err)
		measure, err := transfer.MeasureImage(t.Context(), image, transfer.RestoreOptions{Selection: transfer.Everything()})
		if fits && (err != nil || measure.Keys != 500) || !fits && (err == nil || !strings.Contains(err.Error(), "more memory")) {
			t.Errorf("%s: %v", command, err)
		}
	}
}
