package geo

import (
	"math"
	"slices"
)

// An Area is a circle or a box around a valid point, or a Polygon. Its sizes are in metres.
type Area struct {
	Center                Point
	IsBox                 bool
	Radius, Width, Height float64
	outline               *outline
}

// Contains reports whether a point is in the area, and if so how far from the center.
func (a Area) Contains(p Point) (distance float64, inside bool) {
	if a.outline != nil {
		if !a.outline.encloses(p) {
			return 0, false
		}
		return Distance(a.Center, p), true
	}
	corner := Point{a.Center.Longitude, p.Latitude}
	if a.IsBox && (Distance(corner, a.Center) > a.Height/2 || Distance(p, corner) > a.Width/2) {
		return 0, false
	}
	distance = Distance(a.Center, p)
	return distance, a.IsBox || distance <= a.Radius
}

// A Sieve rules out most points that are not in an area, without trigonometry.
type Sieve struct{ low, high Point }

// Sieve returns that of the area.
func (a Area) Sieve() Sieve {
	s := Sieve{Point{-maxLongitude, -maxLatitude}, Point{maxLongitude, maxLatitude}}
	if a.outline == nil {
		low, high := a.bounds()
		s.low.Latitude, s.high.Latitude = low.Latitude, high.Latitude
		// Longitudes are left out where they wrap, or are so far apart that rounding could matter.
		if low.Longitude > -maxLongitude && high.Longitude < maxLongitude && high.Longitude-low.Longitude < 90 {
			s.low.Longitude, s.high.Longitude = low.Longitude, high.Longitude
		}
	}
	return s
}

// Passes is true of each valid point in the area.
func (s Sieve) Passes(p Point) bool {
	return s.low.Latitude <= p.Latitude && p.Latitude <= s.high.Latitude && s.low.Longitude <= p.Longitude && p.Longitude <= s.high.Longitude
}

// A Range is the scores from Min up to Max.
type Range struct{ Min, Max float64 }

// Ranges returns disjoint ranges that hold the score of every point in the area.
// They are those of up to nine cells, in the order in which Redis searches them,
// since that is the order of a reply that is not sorted.
func (a Area) Ranges() (ranges []Range) {
	ranges = make([]Range, 0, 9)
	low, high := a.bounds()
	g := a.gridAt(a.firstLevel())
	for g.level > 1 && !g.covers(low, high) {
		g = a.gridAt(g.level - 1)
	}
	for _, step := range [...][2]int{{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}} {
		from, to := g.corner(step[0], step[1]), g.corner(step[0]+1, step[1]+1)
		if to.Longitude >= low.Longitude && from.Longitude <= high.Longitude && to.Latitude >= low.Latitude && from.Latitude <= high.Latitude {
			ranges = g.appendRanges(ranges, g.x+step[0], g.y+step[1])
		}
	}
	return ranges
}

// bounds returns the corners of a box around the area. Longitudes do not wrap.
func (a Area) bounds() (low, high Point) {
	if a.outline != nil {
		return a.outline.low, a.outline.high
	}
	across, along := a.Radius, a.Radius
	if a.IsBox {
		across, along = a.Width/2, a.Height/2
	}
	// The slack is for rounding, and is far less than the finest cell.
	const slack = 1e-9
	height, width := along/earthRadius/radians(1)+slack, float64(maxLongitude)
	farthest := min(math.Abs(a.Center.Latitude)+height, maxLatitude)
	if sine := math.Sin(min(across/earthRadius, math.Pi)/2) / math.Cos(radians(farthest)); sine < 1 {
		width = 2*math.Asin(sine)/radians(1) + slack
	}
	return Point{a.Center.Longitude - width, max(a.Center.Latitude-height, -maxLatitude)},
		Point{a.Center.Longitude + width, min(a.Center.Latitude+height, maxLatitude)}
}

// firstLevel guesses the finest grid whose cells are as large as the area.
func (a Area) firstLevel() int {
	const halfEquator = 20037726.37
	reach := a.Radius
	if a.IsBox {
		reach = math.Hypot(a.Width/2, a.Height/2)
	} else if a.outline != nil {
		reach = a.outline.reach(a.Center)
	}
	level := math.Ceil(math.Log2(halfEquator/math.Abs(reach))) - 1
	for _, narrowing := range [...]float64{66, 80} {
		if math.Abs(a.Center.Latitude) > narrowing {
			level--
		}
	}
	return int(max(1, min(level, finestLevel)))
}

// A grid has 2^level cells each way, of which the one at x and y holds the center.
type grid struct{ level, x, y int }

func (a Area) gridAt(level int) grid {
	// The center of a polygon around a pole lies beyond the grid.
	finest := Point{max(a.Center.Longitude, -maxLongitude), max(-maxLatitude, min(a.Center.Latitude, maxLatitude))}.cell(maxLatitude)
	coarse := func(index uint32) int { return int(min(index, 1<<finestLevel-1) >> (finestLevel - level)) }
	return grid{level, coarse(finest.x), coarse(finest.y)}
}

// corner returns the south-western corner of the cell so far from the center's.
func (g grid) corner(east, north int) Point {
	return Point{edge(float64(g.x+east), g.level, maxLongitude), edge(float64(g.y+north), g.level, maxLatitude)}
}

func (g grid) covers(low, high Point) bool {
	from, to := g.corner(-1, -1), g.corner(2, 2)
	return from.Longitude < low.Longitude && from.Latitude < low.Latitude && to.Longitude > high.Longitude && to.Latitude > high.Latitude
}

// appendRanges adds a cell's range unless it is there, and at the grid's edge those beyond it.
func (g grid) appendRanges(ranges []Range, x, y int) []Range {
	size, shift := 1<<g.level, 2*(finestLevel-g.level)
	if y < 0 || y >= size {
		return ranges
	}
	withBeyond := func(index int) int { return index + (index+1)>>g.level }
	x = (x + size) % size
	for column := x; column <= withBeyond(x); column++ {
		for row := y; row <= withBeyond(y); row++ {
			bits := cell{uint32(column), uint32(row)}.bits()
			if r := (Range{float64(bits << shift), float64((bits + 1) << shift)}); !slices.Contains(ranges, r) {
				ranges = append(ranges, r)
			}
		}
	}
	return ranges
}
