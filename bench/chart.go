package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"regexp"
	"strconv"
)

// chartedRow matches a row that has a ratio and a target for it.
var chartedRow = regexp.MustCompile(`^\| ([^|]+) \| ([≥≤]) ([\d.]+) \| \*\*([\d.]+)\*\* \(([\d.]+) to ([\d.]+)\)`)

// uncharted matches the rows that are too many to draw, and those that compare Holdfast with itself.
var uncharted = regexp.MustCompile(`^\| (Footprint:|Proxy|Archived:|` + applyRow.name + `)`)

// A bar is one row of the chart.
type bar struct {
	name                     string
	lowerIsBetter            bool
	target, ratio, low, high float64
}

func (b bar) met() bool { return b.ratio == b.target || b.ratio < b.target == b.lowerIsBetter }

func parseBars(lines []string) (bars []bar) {
	for _, line := range lines {
		if cells := chartedRow.FindStringSubmatch(line); cells != nil && !uncharted.MatchString(line) {
			b := bar{name: cells[1], lowerIsBetter: cells[2] == "≤"}
			for i, figure := range []*float64{&b.target, &b.ratio, &b.low, &b.high} {
				*figure, _ = strconv.ParseFloat(cells[3+i], 64) // The pattern admits only numbers.
			}
			bars = append(bars, b)
		}
	}
	return bars
}

// The chart's layout, in pixels. Its scale is logarithmic, so that half and double look alike.
const (
	chartWidth, rowHeight = 820, 20
	labelEdge, levelAt    = 350, 540
	pixelsPerDoubling     = 150
)

func xOf(ratio float64) float64 {
	return min(max(levelAt+pixelsPerDoubling*math.Log2(ratio), labelEdge+10), chartWidth-55)
}

func drawChart(lines []string) []byte {
	var body bytes.Buffer
	y, bars := 0, parseBars(lines)
	for _, lowerIsBetter := range []bool{false, true} {
		title := "Speed, as a ratio to Valkey: right is faster"
		if lowerIsBetter {
			title = "Memory and cost, as a ratio to Valkey: left is smaller"
		}
		y += 3 * rowHeight / 2
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y, title)
		top := y + rowHeight/2
		for _, b := range bars {
			if b.lowerIsBetter == lowerIsBetter {
				y += rowHeight
				b.draw(&body, y)
			}
		}
		y += rowHeight
		for _, ratio := range []float64{0.5, 0.75, 1, 1.5, 2, 3} {
			fmt.Fprintf(&body, `<path d="M%.0f %dV%d" stroke="#0002"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#666">%g</text>`+"\n",
				xOf(ratio), top, y-12, y, ratio)
		}
	}
	y += 3 * rowHeight / 2
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
%s<text x="10" y="%d" fill="#666">A bar is the median, its line the spread, and ▼ the target. Blue meets the target, and orange does not.</text>
</svg>
`, chartWidth, y+10, body.Bytes(), y)
}

func (b bar) draw(out *bytes.Buffer, y int) {
	color := "#e08a1e"
	if b.met() {
		color = "#3b7dd8"
	}
	fmt.Fprintf(out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelEdge, y, html.EscapeString(b.name))
	fmt.Fprintf(out, `<rect x="%.0f" y="%d" width="%.0f" height="12" fill="%s"/>`,
		min(xOf(b.ratio), levelAt), y-10, max(math.Abs(xOf(b.ratio)-levelAt), 2), color)
	fmt.Fprintf(out, `<path d="M%.0f %dH%.0f" stroke="#222"/>`, xOf(b.low), y-4, xOf(b.high))
	fmt.Fprintf(out, `<path d="M%.0f %dl-4 -6h8z"/>`, xOf(b.target), y-7)
	fmt.Fprintf(out, `<text x="%d" y="%d" text-anchor="end" fill="%s" font-weight="bold">%.2f</text>`+"\n", chartWidth-10, y, color, b.ratio)
}
