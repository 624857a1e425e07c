package slots

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestKeysLandInTheSlotsOfRedisCluster(t *testing.T) {
	for key, want := range map[string]Slot{"": 0, "123456789": 0x31c3, "foo": 12182, "somekey": 11058, "foo{hash_tag}": 2515} {
		if got := Of([]byte(key)); got != want {
			t.Errorf("Of(%q) = %d, want %d", key, got, want)
		}
	}
}

func TestOnlyTheFirstNonEmptyTagIsHashed(t *testing.T) {
	for key, want := range map[string]string{
		"{a}b": "a", "a{b}{c}": "b", "a{}{c}": "a{}{c}", "a{{b}}": "{b", "a{b": "a{b", "}a{": "}a{",
	} {
		if got := hashTag([]byte(key)); string(got) != want {
			t.Errorf("hashTag(%q) = %q, want %q", key, got, want)
		}
	}
}

func TestTheChecksumEqualsTheBitwiseDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.SliceOfN(rapid.Byte(), 9, 70).Draw(t, "data")
		var want uint16
		for _, b := range data {
			want ^= uint16(b) << 8
			for range 8 {
				want = want<<1 ^ 0x1021*(want>>15)
			}
		}
		if got := crc16(data); got != want {
			t.Fatalf("got %#x, want %#x", got, want)
		}
	})
}

func TestOfDoesNotAllocate(t *testing.T) {
	key := []byte("key:{tag}:000001")
	if n := testing.AllocsPerRun(10, func() { Of(key) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestSplitCoversEverySlotEvenly(t *testing.T) {
	if got, want := Split(3), []Range{{0, 5460}, {5461, 10922}, {10923, 16383}}; !slices.Equal(got, want) {
		t.Errorf("Split(3) = %v, want %v", got, want)
	}
	for _, n := range []int{1, 7, 500, Count} {
		next := 0
		for _, r := range Split(n) {
			if int(r.First) != next || r.Len() < Count/n || r.Len() > Count/n+1 {
				t.Fatalf("Split(%d) has %v after slot %d", n, r, next-1)
			}
			next += r.Len()
		}
		if next != Count {
			t.Errorf("Split(%d) covers %d slots", n, next)
		}
	}
}

func TestASetBehavesLikeAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		model := map[Slot]bool{}
		for _, n := range rapid.SliceOf(rapid.IntRange(0, Count-1)).Draw(t, "toggles") {
			if slot := Slot(n); set.Has(slot) {
				set.Remove(slot)
				delete(model, slot)
			} else {
				set.Add(slot)
				model[slot] = true
			}
		}
		if got, want := slices.Collect(set.All()), slices.Sorted(maps.Keys(model)); !slices.Equal(got, want) || set.Len() != len(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		text, _ := json.Marshal(set)
		var back Set
		if err := json.Unmarshal(text, &back); err != nil || back != set {
			t.Fatalf("%s read back as %v, %v", text, back, err)
		}
	})
}

func TestSetAlgebra(t *testing.T) {
	a, b := SetOf(Range{0, 100}), SetOf(Range{50, 99}, Range{16383, 16383})
	for want, got := range map[string]Set{"0-100,16383": a.Union(b), "50-99": a.Intersect(b), "0-49,100": a.Subtract(b)} {
		if got.String() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestBadRangesAreRefused(t *testing.T) {
	for _, text := range []string{"", "-1", "16384", "5-4", "1-2-3", "a"} {
		if r, err := ParseRange(text); err == nil {
			t.Errorf("ParseRange(%q) = %v", text, r)
		}
	}
}

func TestRangesGoInAndComeOutAsSingleSlotsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var byRange, bySlot, back Set
		for _, first := range rapid.SliceOf(rapid.IntRange(0, Count-1)).Draw(t, "firsts") {
			r := Range{Slot(first), Slot(min(first+rapid.IntRange(0, 200).Draw(t, "more"), Count-1))}
			byRange.AddRange(r)
			for slot := r.First; slot <= r.Last; slot++ {
				bySlot.Add(slot)
			}
		}
		ranges := bySlot.Ranges()
		for i, r := range ranges {
			if back.AddRange(r); i > 0 && r.First <= ranges[i-1].Last+1 {
				t.Fatalf("%v are not the fewest ranges in order", ranges)
			}
		}
		if byRange != bySlot || back != bySlot {
			t.Fatalf("got %v and %v, want %v", byRange, back, bySlot)
		}
	})
}
