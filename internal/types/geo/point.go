// Package geo maps places on Earth to the scores of a sorted set, as Redis does,
// and finds the scores that an area can have.
package geo

import "math"

// The limits of a Point, which are those of the Web Mercator projection.
const (
	maxLongitude = 180
	maxLatitude  = 85.05112878

	// A score interleaves the column and row of a grid of 2^finestLevel cells each way.
	finestLevel = 26
	// earthRadius, in metres, is the one that Redis uses.
	earthRadius = 6372797.560856
)

// A Point is a place, in degrees.
type Point struct{ Longitude, Latitude float64 }

// IsValid reports whether the point can have a score.
func (p Point) IsValid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// A cell is a column and a row of a grid. Points on the grid's eastern or
// northern edge lie in cells just beyond it.
type cell struct{ x, y uint32 }

func (p Point) cell(latitudeLimit float64) cell {
	index := func(degrees, limit float64) uint32 {
		return uint32((degrees + limit) / (2 * limit) * (1 << finestLevel))
	}
	return cell{index(p.Longitude, maxLongitude), index(p.Latitude, latitudeLimit)}
}

// edge returns where a column or row of a grid starts.
func edge(index float64, level int, limit float64) float64 {
	// The conversion forbids a fused multiply-add, so that all processors agree.
	return float64(index/float64(int64(1)<<level)*(2*limit)) - limit
}

func (c cell) bits() uint64 { return spread(c.x)<<1 | spread(c.y) }

// spread moves bit i to bit 2i, and gather moves it back.
func spread(index uint32) uint64 {
	bits := uint64(index)
	bits = (bits | bits<<16) & 0x0000FFFF0000FFFF
	bits = (bits | bits<<8) & 0x00FF00FF00FF00FF
	bits = (bits | bits<<4) & 0x0F0F0F0F0F0F0F0F
	bits = (bits | bits<<2) & 0x3333333333333333
	return (bits | bits<<1) & 0x5555555555555555
}

func gather(bits uint64) uint32 {
	bits &= 0x5555555555555555
	bits = (bits | bits>>1) & 0x3333333333333333
	bits = (bits | bits>>2) & 0x0F0F0F0F0F0F0F0F
	bits = (bits | bits>>4) & 0x00FF00FF00FF00FF
	bits = (bits | bits>>8) & 0x0000FFFF0000FFFF
	return uint32(bits | bits>>16)
}

// Score returns the score of a valid point.
func (p Point) Score() float64 { return float64(p.cell(maxLatitude).bits()) }

// At returns the middle of the cell that a score stands for.
func At(score float64) Point {
	middle := func(index uint32, limit float64) float64 {
		degrees := (edge(float64(index), finestLevel, limit) + edge(float64(index)+1, finestLevel, limit)) / 2
		return min(degrees, limit)
	}
	bits := uint64(int64(score))
	return Point{middle(gather(bits>>1), maxLongitude), middle(gather(bits), maxLatitude)}
}

// Geohash returns the point's standard geohash. A score holds only ten letters
// of it, so the eleventh is always zero.
func (p Point) Geohash() (letters [11]byte) {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	bits := p.cell(90).bits()
	for i := range 10 {
		letters[i] = alphabet[bits>>(2*finestLevel-5*(i+1))&31]
	}
	letters[10] = alphabet[0]
	return letters
}

func radians(degrees float64) float64 { return degrees * (math.Pi / 180) }

// Distance returns the metres between two points, along a great circle.
func Distance(a, b Point) float64 {
	latitudeA, latitudeB := radians(a.Latitude), radians(b.Latitude)
	across := math.Sin((radians(b.Longitude) - radians(a.Longitude)) / 2)
	if across == 0 {
		return earthRadius * math.Abs(latitudeB-latitudeA)
	}
	along := math.Sin((latitudeB - latitudeA) / 2)
	haversine := along*along + math.Cos(latitudeA)*math.Cos(latitudeB)*across*across
	return 2 * earthRadius * math.Asin(math.Sqrt(min(haversine, 1)))
}
