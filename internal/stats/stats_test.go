package stats

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAPercentileIsWithinAnEighthOfTheTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		durations := rapid.SliceOfN(rapid.Int64Range(8, maxLatency), 1, 50).Draw(t, "durations")
		var h Histogram
		for _, duration := range durations {
			h.record(time.Duration(duration))
		}
		slices.Sort(durations)
		for percent, want := range map[float64]int64{0: durations[0], 50: durations[(len(durations)-1)/2], 100: slices.Max(durations)} {
			if got := int64(h.Percentile(percent)); got <= want || got > want+want/8 {
				t.Fatalf("percentile %v is %d, and in truth %d", percent, got, want)
			}
		}
	})
}

func TestInventedErrorCodesAreBoundedAndCrowdOutNoRealOne(t *testing.T) {
	var registry Registry
	batch := registry.NewBatch(1)
	for i := range 1000 {
		batch.RecordError(fmt.Sprint("CODE", i, " text"), true)
	}
	batch.RecordError("WRONGTYPE text", false)
	if counts := registry.Totals().ByError; counts[overflowCode] != 1000-maxErrorCodes || counts["WRONGTYPE"] != 1 || len(counts) != maxErrorCodes+2 {
		t.Errorf("the counts are %v", counts)
	}
}
