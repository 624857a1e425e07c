package slots

import (
	"fmt"
	"strconv"
	"strings"
)

// A Range is the slots from First to Last, both included.
type Range struct {
	First, Last Slot
}

// ParseRange reads "7" or "0-5460".
func ParseRange(text string) (Range, error) {
	firstText, lastText, isSpan := strings.Cut(text, "-")
	if !isSpan {
		lastText = firstText
	}
	first, err := Parse(firstText)
	if err != nil {
		return Range{}, err
	}
	last, err := Parse(lastText)
	if err != nil {
		return Range{}, err
	}
	if first > last {
		return Range{}, fmt.Errorf("slot range %q ends before it starts", text)
	}
	return Range{first, last}, nil
}

// Split divides all slots into n ranges whose lengths differ by one at most.
// n is from 1 to Count.
func Split(n int) []Range {
	boundary := func(i int) Slot { return Slot((i*Count + n/2) / n) }
	ranges := make([]Range, n)
	for i := range ranges {
		ranges[i] = Range{boundary(i), boundary(i+1) - 1}
	}
	return ranges
}

// Len returns the number of slots in r.
func (r Range) Len() int { return int(r.Last) - int(r.First) + 1 }

// Has reports whether slot is in r.
func (r Range) Has(slot Slot) bool { return r.First <= slot && slot <= r.Last }

// String returns r as CLUSTER NODES prints it.
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}
