package slots

import "slices"

// First returns the n lowest slots of s, or all if it has fewer.
func (s Set) First(n int) (first Set) {
	for slot := range s.All() {
		if n--; n < 0 {
			break
		}
		first.Add(slot)
	}
	return first
}

// Balance evens out the weight of the slots among their owners, moving few. The
// slots of homeless, whose owner is leaving, all move. It returns the slots that
// each owner gains. Weights must not be negative, and there must be an owner.
func Balance(owners []Set, homeless Set, weight func(Slot) int64) []Set {
	b := balance{weight: weight, loads: make([]int64, len(owners)), gains: make([]Set, len(owners))}
	total := b.sum(homeless)
	for i, owned := range owners {
		b.loads[i] = b.sum(owned)
		total += b.loads[i]
	}
	b.fair = (total + int64(len(owners)) - 1) / int64(len(owners))
	for slot := range homeless.All() {
		b.give(b.taker(slot), slot)
	}
	// The second pass, down to the rounded-down share, fills an owner that the first left short.
	for _, share := range []int64{b.fair, total / int64(len(owners))} {
		for i, owned := range owners {
			b.shed(i, owned, share)
		}
	}
	return b.gains
}

type balance struct {
	weight func(Slot) int64
	loads  []int64
	gains  []Set
	moved  Set
	// fair is the mean load, rounded up.
	fair int64
	// filling is the owner that took the last slot.
	filling int
}

func (b *balance) sum(set Set) (total int64) {
	for slot := range set.All() {
		total += b.weight(slot)
	}
	return total
}

// taker stays with one owner until that is nearly full, so that ranges stay whole.
func (b *balance) taker(slot Slot) int {
	if b.loads[b.filling]+b.weight(slot) >= b.fair {
		if lightest := slices.Min(b.loads); lightest < b.loads[b.filling] {
			b.filling = slices.Index(b.loads, lightest)
		}
	}
	return b.filling
}

func (b *balance) give(taker int, slot Slot) {
	b.gains[taker].Add(slot)
	b.moved.Add(slot)
	b.loads[taker] += b.weight(slot)
}

// shed moves slots off an owner above its share, each only if that narrows a gap.
func (b *balance) shed(giver int, owned Set, share int64) {
	for slot := range owned.Subtract(b.moved).All() {
		if b.loads[giver] <= share {
			return
		}
		if taker, weight := b.taker(slot), b.weight(slot); b.loads[taker]+weight < b.loads[giver] {
			b.give(taker, slot)
			b.loads[giver] -= weight
		}
	}
}
