package soak

import (
	"slices"
	"strings"
	"testing"
)

const (
	// A run is cut into periods. The first warms up, and the second sets the level to keep.
	periods    = 4
	minSamples = 10 * periods
)

// A resource may rise by a share of its level and by some units, and still be flat.
type resource struct {
	name, metric       string
	unit, share, slack float64
}

var resources = []resource{
	{name: "resident MB", metric: "process_resident_memory_bytes", unit: 1e6, share: 0.05, slack: 2},
	{name: "Go heap MB", metric: "go_memstats_heap_alloc_bytes", unit: 1e6, share: 0.05, slack: 1},
	{name: "goroutines", metric: "go_goroutines", unit: 1, slack: 5},
	{name: "file descriptors", metric: "process_open_fds", unit: 1, slack: 5},
}

func (r resource) flat(levels [periods]float64) bool {
	return levels[1] > 0 && levels[periods-1] <= levels[1]*(1+r.share)+r.slack*r.unit
}

func (r resource) inUnits(levels [periods]float64) [periods]float64 {
	for i := range levels {
		levels[i] /= r.unit
	}
	return levels
}

// A history holds the scrapes of one process.
type history []map[string]float64

func (h *history) add(scrape map[string]float64) {
	if scrape == nil {
		return
	}
	kept := map[string]float64{}
	for name, value := range scrape {
		if !strings.Contains(name, "{") {
			kept[strings.Clone(name)] = value
		}
	}
	*h = append(*h, kept)
}

// levels returns each period's tenth percentile. A leak raises that, while garbage, a
// snapshot or a turn as master only add peaks.
func (h history) levels(metric string) (levels [periods]float64) {
	for i := range levels {
		var values []float64
		for _, scrape := range h[i*len(h)/periods : (i+1)*len(h)/periods] {
			values = append(values, scrape[metric])
		}
		slices.Sort(values)
		levels[i] = values[len(values)/10]
	}
	return levels
}

func TestTheVerdictTellsALeakFromWarmingUpAndFromPeaks(t *testing.T) {
	goroutines := resources[2]
	for name, c := range map[string]struct {
		at   func(sample int) int
		flat bool
	}{
		"warming up":        {func(i int) int { return 40 + min(i, 100) }, true},
		"late peaks":        {func(i int) int { return 40 + i%2*i }, true},
		"a slow leak":       {func(i int) int { return 40 + i/30 }, false},
		"a leak with peaks": {func(i int) int { return 40 + i/30 + i%2*500 }, false},
		"no measurement":    {func(int) int { return 0 }, false},
	} {
		var h history
		for i := range 400 {
			h.add(map[string]float64{goroutines.metric: float64(c.at(i))})
		}
		if levels := h.levels(goroutines.metric); goroutines.flat(levels) != c.flat {
			t.Errorf("%s: with the levels %v, flat is %v", name, levels, !c.flat)
		}
	}
}
