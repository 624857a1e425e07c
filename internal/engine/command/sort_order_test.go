package command

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortingTheFirstItemsAgreesWithSortingAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		items := make([]int, random.IntN(300))
		for i := range items {
			items[i] = random.IntN(200)
		}
		want, count := slices.Sorted(slices.Values(items)), random.IntN(len(items)+1)>>random.IntN(6)
		sortFirst(items, count, cmp.Compare)
		if slices.Sort(items[count:]); !slices.Equal(items, want) {
			t.Fatalf("the first %d are %v, want %v", count, items[:count], want[:count])
		}
	}
}

func TestASortRoomKeepsTextsOfAnySize(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 3 {
		room := sortRooms.Get().(*sortRoom)
		var texts [][]byte
		for i := range 300 {
			texts = append(texts, bytes.Repeat([]byte{byte(i)}, random.IntN(2*sortBlockBytes)>>random.IntN(20)))
			room.add(texts[i])
		}
		for i, item := range room.items {
			if got := room.text(item.element); got == nil || !bytes.Equal(got, texts[i]) {
				t.Fatalf("text %d of %d bytes came back with %d", i, len(texts[i]), len(got))
			}
		}
		room.release()
	}
}
