package bookmarks

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/holdfast-kv/holdfast/slots"
)

func TestRecordsAndSnapshotsRebuildAStore(t *testing.T) {
	random, model := rand.New(rand.NewPCG(1, 1)), map[string]Bookmark{}
	master, replica := new(Store), &Store{Holds: new(atomic.Int32)}
	log := func(record []byte) {
		if err := replica.Apply(record); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 500 {
		b := Bookmark{
			Name: fmt.Sprint("stream\n", random.IntN(3)), Stamp: random.Uint64(), Note: []byte{'\n', byte(i)}, HeldUntil: random.Int64N(2),
			Slots: new(slots.SetOf(slots.Range{Last: slots.Slot(random.IntN(2))})), Forgotten: random.IntN(5) == 0,
		}
		if log(master.Put(b)); b.Forgotten {
			delete(model, b.Name)
		} else {
			model[b.Name] = b
		}
		spoils, holds := random.IntN(9) == 0, int32(0)
		master.Edit(func(b *Bookmark) bool { b.Spoil("test"); return spoils }, log)
		for name, b := range model {
			if spoils {
				b.Spoil("test")
			}
			if model[name], holds = b, max(holds, int32(b.HeldUntil)); !reflect.DeepEqual(b, replica.Find(name)) {
				t.Fatalf("got %+v, want %+v", replica.Find(name), b)
			}
		}
		loaded, err := Load(master.Snapshot())
		if err != nil || len(loaded.All()) != len(model) || !bytes.Equal(loaded.Snapshot(), replica.Snapshot()) || replica.Holds.Load() != holds {
			t.Fatalf("step %d: %v, with %d holds, and\n%s", i, err, replica.Holds.Load(), replica.Snapshot())
		}
	}
}

func TestAStoreTakesOnlySoManyBookmarks(t *testing.T) {
	s := new(Store)
	for i := 0; !s.Full(); i++ {
		s.Put(Bookmark{Name: fmt.Sprint(i)})
	}
	if err := s.Apply([]byte(`p{"name":"more"}`)); !errors.Is(err, ErrTooMany) || len(s.All()) != MaxCount {
		t.Fatal(err, len(s.All()))
	}
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(`p{"name":"a","stamp":1,"offset":7,"slots":"0-9"}`))
	f.Fuzz(func(t *testing.T, saved []byte) {
		if s, err := Load(saved); err == nil {
			if again, err := Load(s.Snapshot()); err != nil || !bytes.Equal(again.Snapshot(), s.Snapshot()) {
				t.Fatalf("%q does not load again: %v", s.Snapshot(), err)
			}
		}
	})
}
