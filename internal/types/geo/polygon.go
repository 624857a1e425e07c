package geo

import "math"

// Polygon returns the area within some valid points. Its sides are straight on a map
// of longitudes and latitudes, and so never cross the 180th meridian. Its center is
// the mean of the points in space.
func Polygon(vertices []Point) Area {
	var x, y, z float64
	outline := &outline{vertices: vertices, low: vertices[0], high: vertices[0]}
	for _, p := range vertices {
		longitude, latitude := radians(p.Longitude), radians(p.Latitude)
		x += math.Cos(latitude) * math.Cos(longitude)
		y += math.Cos(latitude) * math.Sin(longitude)
		z += math.Sin(latitude)
		outline.low = Point{min(outline.low.Longitude, p.Longitude), min(outline.low.Latitude, p.Latitude)}
		outline.high = Point{max(outline.high.Longitude, p.Longitude), max(outline.high.Latitude, p.Latitude)}
	}
	return Area{Center: Point{math.Atan2(y, x) / radians(1), math.Atan2(z, math.Hypot(x, y)) / radians(1)}, outline: outline}
}

// An outline is a polygon's vertices, and the corners of a box around them.
type outline struct {
	vertices  []Point
	low, high Point
}

// encloses counts the sides to the east of a point, which is inside if they are odd.
func (o *outline) encloses(p Point) bool {
	if p.Latitude < o.low.Latitude || p.Latitude > o.high.Latitude || p.Longitude < o.low.Longitude || p.Longitude > o.high.Longitude {
		return false
	}
	sides, previous := 0, o.vertices[len(o.vertices)-1]
	for _, vertex := range o.vertices {
		if min(vertex.Latitude, previous.Latitude) <= p.Latitude && p.Latitude < max(vertex.Latitude, previous.Latitude) {
			share := (p.Latitude - vertex.Latitude) / (previous.Latitude - vertex.Latitude)
			if vertex.Longitude+share*(previous.Longitude-vertex.Longitude) > p.Longitude {
				sides++
			}
		}
		previous = vertex
	}
	return sides%2 == 1
}

// reach returns the metres from a point to the farthest corner of the box.
func (o *outline) reach(from Point) float64 {
	return max(Distance(from, o.low), Distance(from, o.high),
		Distance(from, Point{o.low.Longitude, o.high.Latitude}), Distance(from, Point{o.high.Longitude, o.low.Latitude}))
}
