package archive

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

func rangesOf(text string) []slots.Range {
	var set slots.Set
	_ = set.UnmarshalText([]byte(text))
	return set.Ranges()
}

func owning(at timeline.Time, version topology.Version, owned string) HoldingAt {
	return HoldingAt{at, timeline.Holding{Version: version, Owned: rangesOf(owned)}}
}

func chainOf(shard topology.ShardID, end timeline.Time, holdings ...HoldingAt) *Chain {
	since := holdings[0].At
	return &Chain{ID: ChainID(shard), Shard: shard, Since: since, End: Place{At: end}, Holdings: holdings, Bases: []Base{{Mark: Mark{At: since}}}}
}

func TestEachSlotComesFromTheChainThatHasItsLatestWrites(t *testing.T) {
	leaving, arrived := owning(20, 2, "0-16383"), owning(30, 2, "")
	leaving.Leaving, leaving.Heir, arrived.Arrived = rangesOf("0-9"), 2, rangesOf("0-9")
	migrating, importing := owning(20, 3, "0-16383"), owning(15, 2, "")
	migrating.Migrating, importing.Importing = topology.OpenSlots{{Slot: 7, Peer: 2}}, topology.OpenSlots{{Slot: 7, Peer: 1}}
	all, none := owning(10, 1, "0-16383"), owning(10, 1, "")
	for name, story := range map[string]struct {
		chains []*Chain
		want   map[timeline.Time]string
	}{
		"a move whose source hears first": {
			[]*Chain{chainOf(1, 99, all, leaving, owning(40, 3, "10-16383")), chainOf(2, 99, none, arrived, owning(50, 3, "0-9"))},
			map[timeline.Time]string{10: "missing 0-16383", 30: "1:0-16383", 31: "1:10-16383 2:0-9", 45: "1:10-16383 2:0-9", 100: "missing 0-16383"},
		},
		"a move that is given up": {
			[]*Chain{chainOf(1, 99, all, leaving, owning(40, 3, "0-16383")), chainOf(2, 99, none, arrived, owning(50, 3, ""))},
			map[timeline.Time]string{35: "1:0-16383", 45: "1:0-16383"},
		},
		"a move whose target is not archived yet": {
			[]*Chain{chainOf(1, 99, all, leaving), chainOf(2, 25, none)},
			map[timeline.Time]string{25: "1:0-16383", 26: "1:0-16383 missing 0-9"},
		},
		"a source that ends before it hears": {
			[]*Chain{chainOf(1, 32, owning(10, 1, "0-9"), leaving), chainOf(2, 99, owning(10, 1, "10-16383"), arrived, owning(50, 3, "0-16383"))},
			map[timeline.Time]string{51: "2:0-16383"},
		},
		"a slot that moves key by key": {
			[]*Chain{chainOf(1, 99, all, migrating, owning(40, 4, "0-6,8-16383")), chainOf(2, 60, none, importing, owning(50, 4, "7"))},
			map[timeline.Time]string{25: "1:0-16383 2:+7", 45: "1:0-6,8-16383 2:+7", 55: "1:0-6,8-16383 2:7", 65: "1:0-6,8-16383 missing 7"},
		},
		"a slot without keys, which moves between two stamps": {
			[]*Chain{chainOf(1, 99, all, owning(40, 4, "0-6,8-16383")), chainOf(2, 99, none, owning(50, 4, "7"))},
			map[timeline.Time]string{40: "1:0-16383", 41: "1:0-6,8-16383", 50: "1:0-6,8-16383", 51: "1:0-6,8-16383 2:7"},
		},
		"slots that were on a shard without a chain": {
			[]*Chain{chainOf(1, 99, all, leaving, owning(40, 3, "10-16383"), owning(60, 4, "0-16383")), chainOf(2, 99, none)},
			map[timeline.Time]string{45: "1:10-16383 missing 0-9"},
		},
		"an open slot that a removed shard once had": {
			[]*Chain{chainOf(1, 99, all, migrating, owning(40, 4, "0-6,8-16383")), chainOf(2, 99, none, importing, owning(50, 4, "7")), chainOf(3, 9, owning(5, 1, "7"))},
			map[timeline.Time]string{45: "1:0-6,8-16383 2:+7"},
		},
		"an importer that is down": {
			[]*Chain{chainOf(1, 99, all, migrating), chainOf(2, 22, none, importing)},
			map[timeline.Time]string{25: "1:0-16383 missing 7"},
		},
	} {
		for at, want := range story.want {
			shares, missing := (&Catalog{Chains: story.chains}).Shares(at, Whole)
			var words []string
			for _, share := range shares {
				if share.Imported.Len() > 0 {
					words = append(words, fmt.Sprintf("%d:%v+%v", share.Shard, share.Owned, share.Imported))
				} else if share.Owned.Len() > 0 {
					words = append(words, fmt.Sprintf("%d:%v", share.Shard, share.Owned))
				}
			}
			if missing.Len() > 0 {
				words = append(words, "missing "+missing.String())
			}
			if got := strings.Join(words, " "); got != want {
				t.Errorf("%s, at %d: %s, want %s", name, at, got, want)
			}
		}
	}
}

func TestALaterChainOutranksOneWhoseClockRanAhead(t *testing.T) {
	ahead, later := chainOf(1, 1000, owning(10, 1, "0-16383")), chainOf(1, 60, owning(40, 1, "0-16383"))
	later.ID, later.Bases[0].At = 2, 50
	c := &Catalog{Chains: []*Chain{ahead, later}}
	if got := fmt.Sprintf("%d %d", c.Windows(AllSlots()), c.Latest(Never, AllSlots(), Whole)); got != "[{11 40} {51 60}] 60" {
		t.Error(got)
	}
	// It was the later one's clock that was wrong.
	ahead.End.At, later.Floor, later.End.At = 55, 55, 54
	if c.dropBefore(55); fmt.Sprintf("%d %d", c.Windows(AllSlots()), len(c.Chains)) != "[{11 55}] 2" {
		t.Error(c.Windows(AllSlots()), len(c.Chains))
	}
}
