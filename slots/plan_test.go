package slots

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func one(Slot) int64 { return 1 }

// after returns what each owner has once the gains have moved.
func after(owners, gains []Set) []Set {
	var moved Set
	for _, gain := range gains {
		moved = moved.Union(gain)
	}
	next := make([]Set, len(owners))
	for i := range owners {
		next[i] = owners[i].Subtract(moved).Union(gains[i])
	}
	return next
}

func TestBalanceBySlotsIsEvenCompleteAndStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cuts := append(rapid.SliceOfN(rapid.IntRange(0, Count), 1, 7).Draw(t, "cuts"), 0, Count)
		slices.Sort(cuts)
		var owners []Set
		for i := 1; i < len(cuts); i++ {
			owners = append(owners, SetOf(Range{Last: Count - 1}).First(cuts[i]).Subtract(SetOf(Range{Last: Count - 1}).First(cuts[i-1])))
		}
		homeless, owners := owners[0], owners[1:]
		next := after(owners, Balance(owners, homeless, one))
		var all Set
		var sizes []int
		for _, owned := range next {
			if all.Intersect(owned).Len() > 0 {
				t.Fatal("a slot has two owners")
			}
			all, sizes = all.Union(owned), append(sizes, owned.Len())
		}
		if all.Len() != Count || slices.Max(sizes)-slices.Min(sizes) > 1 {
			t.Fatalf("the owners have %v slots", sizes)
		}
		if again := Balance(next, Set{}, one); !slices.Equal(again, make([]Set, len(next))) {
			t.Fatalf("a second plan moves %v", again)
		}
	})
}

func TestBalanceMovesOnlyWhatANewOwnerNeeds(t *testing.T) {
	owners := make([]Set, 4)
	for i, share := range Split(3) {
		owners[i] = SetOf(share)
	}
	gains := Balance(owners, Set{}, one)
	if gains[3].Len() != 4096 || len(gains[3].Ranges()) != 3 || !slices.Equal(gains[:3], make([]Set, 3)) {
		t.Errorf("got %v", gains)
	}
}

func TestBalanceLeavesAHeavySlotAlone(t *testing.T) {
	owners := []Set{SetOf(Range{0, 99}), SetOf(Range{100, 199})}
	gains := Balance(owners, Set{}, func(slot Slot) int64 {
		if slot == 0 {
			return 1000
		}
		return 1
	})
	if gains[0].Len() > 0 || gains[1].String() != "1-99" {
		t.Errorf("got %v", gains)
	}
}
