package command

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/types/geo"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

// A geoQuery is the arguments of GEOSEARCH, GEORADIUS and their variants.
type geoQuery struct {
	isRadiusCommand bool
	floats          floatSyntax
	source          zset.Set
	area            geo.Area
	// unit is in metres.
	unit                                              float64
	fromMember, fromPoint, byRadius, byBox, byPolygon bool

	// order is +1 for the nearest first, -1 for the farthest, and zero for any order.
	order int
	count int64
	any   bool

	withDistance, withHash, withPoint bool
	stores, storesDistance            bool
	destination                       []byte
}

func (q *geoQuery) details() (count int) {
	for _, wanted := range [...]bool{q.withDistance, q.withHash, q.withPoint} {
		if wanted {
			count++
		}
	}
	return count
}

func (q *geoQuery) parse(c *Call, form geoForm) (err error) {
	q.floats = floatsOf(c)
	o := parse.Options(c.Args[form.source+1:])
	switch {
	case form == radiusByPoint:
		err = q.parseCenter(&o)
	case form == radiusByMember && q.source.Len() == 0:
		// Without the key, Redis does not look at the member, radius and unit.
		o, q.fromMember, q.byRadius = c.Args[form.options:], true, true
	case form == radiusByMember:
		err = q.parseMember(&o)
	default:
		q.stores, q.destination = c.Spec.Flags.Has(write), c.Args[1]
	}
	if q.isRadiusCommand && !q.byRadius && err == nil {
		err = q.parseRadius(&o)
	}
	for o.More() && err == nil {
		err = q.parseOption(&o, c.Spec.Flags.Has(write))
	}
	if err != nil {
		return err
	}
	return q.check(c.Args[0])
}

func (q *geoQuery) parseOption(o *parse.Options, mayStore bool) (err error) {
	switch {
	case o.Flag("WITHDIST"):
		q.withDistance = true
	case o.Flag("WITHHASH"):
		q.withHash = true
	case o.Flag("WITHCOORD"):
		q.withPoint = true
	case o.Flag("ANY"):
		q.any = true
	case o.Flag("ASC"):
		q.order = +1
	case o.Flag("DESC"):
		q.order = -1
	case o.With("COUNT", 1):
		if q.count, err = parse.Int(o.Next()); err == nil && q.count <= 0 {
			err = resp.Error("ERR COUNT must be > 0")
		}
	case !q.isRadiusCommand:
		err = q.parseSearchOption(o)
	case mayStore && o.With("STORE", 1):
		q.stores, q.storesDistance, q.destination = true, false, o.Next()
	case mayStore && o.With("STOREDIST", 1):
		q.stores, q.storesDistance, q.destination = true, true, o.Next()
	default:
		err = parse.ErrSyntax
	}
	return err
}

func (q *geoQuery) parseSearchOption(o *parse.Options) error {
	switch {
	case q.stores && o.Flag("STOREDIST"):
		q.storesDistance = true
		return nil
	case !q.fromPoint && !q.fromMember && !q.byRadius && !q.byBox && o.With("BYPOLYGON", 2):
		return q.parsePolygon(o)
	case q.byPolygon:
	case !q.fromPoint && o.With("FROMMEMBER", 1):
		return q.parseMember(o)
	case !q.fromMember && o.With("FROMLONLAT", 2):
		return q.parseCenter(o)
	case !q.byBox && o.With("BYRADIUS", 2):
		return q.parseRadius(o)
	case !q.byRadius && o.With("BYBOX", 3):
		return q.parseBox(o)
	}
	return parse.ErrSyntax
}

func (q *geoQuery) parseCenter(o *parse.Options) (err error) {
	q.fromPoint = true
	q.area.Center, err = parsePoint(q.floats, o.Next(), o.Next())
	return err
}

func (q *geoQuery) parseMember(o *parse.Options) error {
	member := o.Next()
	score, found := q.source.Score(member)
	if q.fromMember, q.area.Center = true, geo.At(score); !found && q.source.Len() > 0 {
		return resp.Errorf("ERR member %s does not exist", member)
	}
	return nil
}

func (q *geoQuery) parseRadius(o *parse.Options) (err error) {
	switch radius, ok := q.floats.parse(o.Next()); {
	case !ok:
		err = resp.Error("ERR need numeric radius")
	case radius < 0:
		err = resp.Error("ERR radius cannot be negative")
	default:
		q.unit, err = parseUnit(o.Next())
		q.byRadius, q.area.Radius = true, radius*q.unit
	}
	return err
}

func (q *geoQuery) parseBox(o *parse.Options) (err error) {
	width, hasWidth := q.floats.parse(o.Next())
	switch height, hasHeight := q.floats.parse(o.Next()); {
	case !hasWidth:
		err = resp.Error("ERR need numeric width")
	case !hasHeight:
		err = resp.Error("ERR need numeric height")
	case width < 0 || height < 0:
		err = resp.Error("ERR height or width cannot be negative")
	default:
		q.unit, err = parseUnit(o.Next())
		q.byBox, q.area.IsBox, q.area.Width, q.area.Height = true, true, width*q.unit, height*q.unit
	}
	return err
}

func (q *geoQuery) parsePolygon(o *parse.Options) error {
	count, err := parse.IntIn(o.Next(), math.MinInt32, math.MaxInt32, resp.Error("ERR invalid number of vertices"))
	if err != nil {
		return err
	}
	if count < 3 || int(count) > len(*o)/2 {
		return resp.Error("ERR GEOSEARCH BYPOLYGON must have at least 3 vertices")
	}
	vertices := make([]geo.Point, count)
	for i := range vertices {
		if vertices[i], err = parsePoint(q.floats, o.Next(), o.Next()); err != nil {
			return err
		}
	}
	q.byPolygon, q.area, q.unit = true, geo.Polygon(vertices), 1
	return nil
}

func (q *geoQuery) check(command []byte) error {
	const noDetails = " is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
	switch {
	case q.stores && q.details() > 0 && q.isRadiusCommand:
		return resp.Error("ERR STORE option in GEORADIUS" + noDetails)
	case q.stores && q.details() > 0:
		return resp.Error("ERR GEOSEARCHSTORE" + noDetails)
	case !q.fromMember && !q.fromPoint && !q.byPolygon:
		return resp.Errorf("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for %s", command)
	case !q.byRadius && !q.byBox && !q.byPolygon:
		return resp.Errorf("ERR exactly one of BYRADIUS, BYBOX and BYPOLYGON can be specified for %s", command)
	case q.any && q.count == 0:
		return resp.Error("ERR the ANY argument requires COUNT argument")
	}
	return nil
}
