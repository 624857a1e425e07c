package backup

import (
	"errors"
	"fmt"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

func setOf(text string) (set slots.Set) {
	_ = set.UnmarshalText([]byte(text))
	return set
}

func TestEachSlotGoesToOneSnapshotOrTheTryIsMadeAgain(t *testing.T) {
	group := &topology.Group{Version: 10, Shards: []topology.Shard{
		{ID: 1, Slots: setOf("0-99").Ranges()}, {ID: 2, Slots: setOf("100-199").Ranges()}, {ID: 3, Slots: setOf("200-16000").Ranges()},
	}}
	at := func(version topology.Version, claim string) backupHeader {
		return backupHeader{Version: version, Slots: setOf(claim)}
	}
	for name, c := range map[string]struct {
		first, second backupHeader
		want          string
	}{
		"at rest":                     {at(10, "0-99"), at(10, "100-199"), "0-99 100-199"},
		"moved before both points":    {at(11, "0-49"), at(12, "50-199"), "0-49 50-199"},
		"the source has yet to learn": {at(9, "0-149"), at(10, "100-199"), "0-99 100-199"},
		"the target has yet to learn": {at(10, "0-99"), at(9, "150-199"), "again"},
		"in both":                     {at(10, "0-99"), at(11, "50-199"), "again"},
		"in neither":                  {at(11, "0-49"), at(10, "100-199"), "again"},
		"another job":                 {at(10, "0-99"), backupHeader{Version: 11, Slots: setOf("100-199"), Job: 1}, "again"},
		"opened":                      {at(10, "0-99"), backupHeader{Version: 11, Slots: setOf("100-199"), Open: setOf("7")}, "again"},
	} {
		p := &plan{View: View{Group: group}, sources: []*source{
			{shard: &group.Shards[0], download: &download{header: c.first}}, {shard: &group.Shards[1], download: &download{header: c.second}},
		}}
		got := "again"
		if err := p.divideSlots(); !errors.Is(err, errRace) {
			got = fmt.Sprint(p.sources[0].part.Slots, p.sources[1].part.Slots)
			if m := p.manifest(); !m.namesEachSlotOnce() || len(m.Missing) != 2 || m.Missing[0].Shard != 3 || m.Missing[1].Slots != setOf("16001-16383") {
				t.Errorf("%s: the manifest is %+v", name, m)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(`{"format": 1, "shards": [{"file": "a", "slots": "0-9"}], "missing": [{"shard": 2, "slots": "10-16383"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseManifest("manifest.json", []byte(text))
		if err != nil {
			return
		}
		saved := 0
		for _, part := range m.Parts {
			saved += part.Slots.Len()
		}
		if lacks := m.Lacks(allSlots()); (lacks == nil) != (saved == slots.Count) {
			t.Fatalf("it has %d slots, and the verdict %v", saved, lacks)
		}
	})
}
