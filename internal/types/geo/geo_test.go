package geo

import (
	"math"
	"math/rand/v2"
	"testing"
)

// near returns a valid point within so many degrees of another.
func near(random *rand.Rand, p Point, degrees float64) Point {
	longitude := p.Longitude + degrees*(2*random.Float64()-1)
	if random.IntN(4) > 0 {
		longitude = math.Remainder(longitude, 360)
	}
	latitude := p.Latitude + degrees*(2*random.Float64()-1)
	return Point{max(-maxLongitude, min(longitude, maxLongitude)), max(-maxLatitude, min(latitude, maxLatitude))}
}

func TestAScoreStandsForAPointWithinAMetre(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 10_000 {
		if p := near(random, Point{}, 200); Distance(p, At(p.Score())) > 1 {
			t.Fatalf("%v came back as %v", p, At(p.Score()))
		}
	}
}

func TestEveryPointOfAnAreaIsInExactlyOneRange(t *testing.T) {
	random, inside := rand.New(rand.NewPCG(2, 0)), 0
	for range 10_000 {
		metres := math.Pow(10, 8*random.Float64())
		a := Area{near(random, Point{}, 200), random.IntN(2) == 0, metres, 2 * metres * random.Float64(), 2 * metres * random.Float64(), nil}
		if random.IntN(3) == 0 {
			vertices := make([]Point, 3+random.IntN(4))
			for i := range vertices {
				vertices[i] = near(random, a.Center, metres/2e4)
			}
			a = Polygon(vertices)
		}
		ranges := a.Ranges()
		for range 50 {
			score, holders := near(random, a.Center, metres/1e5*math.Pow(12, random.Float64())).Score(), 0
			if _, contained := a.Contains(At(score)); !contained {
				continue
			}
			for _, r := range ranges {
				if r.Min <= score && score < r.Max {
					holders++
				}
			}
			if inside++; holders != 1 || !a.Sieve().Passes(At(score)) {
				t.Fatalf("%v of %+v is in %d ranges, or does not pass the sieve", At(score), a, holders)
			}
		}
	}
	if inside < 50_000 {
		t.Errorf("only %d points were in their areas", inside)
	}
}
