package sweep

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The targets, as multiples of the peer's CPU time.
const (
	rowTarget  = 1.25
	meanTarget = 0.8
)

// A result has a figure for each round. Holdfast's times come first.
type result struct {
	benchCase
	nanoseconds [2][]float64
	ratios      []float64
}

func (r *result) ratio() float64 { return median(r.ratios) }

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A Report holds the results of a sweep.
type Report []*result

func (r Report) where(keep func(*result) bool) Report {
	return slices.DeleteFunc(slices.Clone(r), func(row *result) bool { return !keep(row) })
}

func (r Report) above(ratio float64) Report {
	return r.where(func(row *result) bool { return row.ratio() > ratio })
}

// All returns every row as Markdown, the worst first, and then the summary.
func (r Report) All() string {
	commands, lua := r.split()
	return commands.table("Request") + lua.table("Lua request") + commands.summary()
}

// Losses returns the summary, the rows that take more time than the target allows, and Lua's rows.
func (r Report) Losses() string {
	commands, lua := r.split()
	return commands.summary() + commands.above(rowTarget).table("Request") + lua.table("Lua request")
}

func (r Report) split() (commands, lua Report) {
	return r.where(func(row *result) bool { return !row.lua }), r.where(func(row *result) bool { return row.lua })
}

func (r Report) summary() string {
	if len(r) == 0 {
		return ""
	}
	var logarithms float64
	for _, row := range r {
		logarithms += math.Log(row.ratio())
	}
	return fmt.Sprintf("\n| Rounds | Cases | Geometric mean of the CPU ratios (target ≤ %v) | Cases above 1 | Cases above %v (target 0) |\n|---|---|---|---|---|\n| %d | %d | **%.2f** | %d | %d |\n",
		meanTarget, rowTarget, len(r[0].ratios), len(r), math.Exp(logarithms/float64(len(r))), len(r.above(1)), len(r.above(rowTarget)))
}

func (r Report) table(title string) string {
	if len(r) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n| %s | Data | CPU ratio (spread) | Server CPU, ns a request |\n|---|---|---|---|\n", title)
	for _, row := range slices.SortedStableFunc(slices.Values(r), func(a, b *result) int { return cmp.Compare(b.ratio(), a.ratio()) }) {
		data := row.data()
		if row.venue == BesideRedis {
			data += ", against Redis"
		}
		fmt.Fprintf(&text, "| `%s` | %s | **%.2f** (%.2f to %.2f) | %.0f / %.0f |\n", row.request, data,
			row.ratio(), slices.Min(row.ratios), slices.Max(row.ratios), median(row.nanoseconds[0]), median(row.nanoseconds[1]))
	}
	return text.String()
}
