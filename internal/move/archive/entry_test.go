package archive

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

func TestOnlyOneWriterGetsAnEntryAndItMayWriteThatAgain(t *testing.T) {
	first := newArchive(t)
	other, err := Open(t.Context(), first.store, "")
	must(t, err)
	entry := first.NewEntry(nil)
	must(t, first.store.Create(t.Context(), entryName(1), entry.content))
	if err := other.Write(t.Context(), other.NewEntry([]Change{{Horizon: 1}})); !errors.Is(err, ErrOvertaken) {
		t.Error("the second writer got ", err)
	}
	must(t, first.Write(t.Context(), entry))

	// The first goes on for so long that the entry which the other wants is gone.
	must(t, first.Write(t.Context(), first.NewEntry(nil)))
	must(t, errors.Join(first.StoreCatalog(t.Context(), first.Catalog()), first.Sweep(t.Context(), first.Catalog(), 0)))
	if err := errors.Join(other.CheckLead(t.Context()), first.CheckLead(t.Context())); err == nil || err.Error() != ErrOvertaken.Error() {
		t.Error("the checks gave ", err)
	}
}

func TestARecorderTakesOnlyTheLogThatContinuesItsChain(t *testing.T) {
	a, from := newArchive(t), Place{At: 5, Epoch: 2, Offset: 100}
	stamps := func(stamps ...timeline.Stamp) (log []byte) {
		for _, stamp := range stamps {
			log = stamp.Append(log)
		}
		return log
	}
	last := timeline.Stamp{At: 5, Epoch: 2}
	for name, story := range map[string]struct {
		log  []byte
		want error
	}{
		"a new master":           {stamps(last, timeline.Stamp{At: 6, Epoch: 3}), nil},
		"another history":        {stamps(timeline.Stamp{At: 5, Epoch: 3}), ErrDiverged},
		"no stamp at the offset": {append([]byte("\n"), stamps(last)...), ErrDiverged},
		"another shard":          {(&timeline.Holding{Shard: 2}).Append(stamps(last)), ErrDiverged},
		"writes without stamps":  {stamps(last, timeline.Stamp{At: 6, Epoch: 2, Fresh: true}), errUntimed},
		"time runs backwards":    {stamps(last, timeline.Stamp{At: 4, Epoch: 3}), errUntimed},
	} {
		if err := record(a.NewRecorder(1, from, slots.Set{}), story.log); !errors.Is(err, story.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzALogIsRecordedAndScannedWithoutAPanic(f *testing.F) {
	f.Add([]byte("*1\r\n$5\r\nMULTI\r\n*3\r\n$6\r\nSWAPDB\r\n$1\r\n0\r\n$1\r\n1\r\n*1\r\n$4\r\nEXEC\r\n"))
	f.Add(log.AppendMemo((&timeline.Holding{Shard: 1, Owned: []slots.Range{{Last: 5}}}).Append(nil), []byte("D12345678\x01\x02\x03\x04"), false))
	a := newArchive(f)
	f.Fuzz(func(_ *testing.T, input []byte) {
		whole := timeline.Stamp{At: 9}.Append(append(timeline.Stamp{At: 1}.Append(nil), input...))
		recorder := a.NewRecorder(1, Place{}, slots.Set{})
		_ = record(recorder, whole)
		recorder.Cut(1)
		_ = (&scanner{to: Never, write: func(w Write) error { return nil }}).takeAll(whole)
	})
}

func FuzzAnEntryIsReadOrRefused(f *testing.F) {
	begun, _ := json.Marshal(header{Seq: 1, Changes: []Change{
		{Begun: chainOf(1, 9, owning(1, 1, "0-16383"))}, {Section: &Section{Chain: 1, End: Place{At: 20}}}, {Horizon: 5}, {BadEntry: 1},
	}})
	f.Add(begun)
	a := newArchive(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		if _, _, err := a.parseHeader(1, input); !IsDamage(err) {
			t.Fatal("it has no seal, and gave ", err)
		}
		if h, _, err := a.parseHeader(1, a.sealer.seal(nil, entryName(1), input)); err == nil {
			c := new(Catalog).after(h)
			c.Windows(AllSlots())
			c.Latest(Never, AllSlots(), Whole)
		}
	})
}
