package command

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/types/geo"
)

var geoFamily = Family{Group: "geo", Category: acl.Geo, Commands: []Spec{
	{Name: "geoadd", Arity: -5, Flags: write | denyOOM, Keys: firstKey(updates), Run: geoadd, Element: dispatch.LastArgument,
		Syntax: "key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]", Summary: "Adds places to a sorted set."},
	{Name: "geopos", Arity: -2, Flags: readOnly, Keys: firstKey(reads), Run: geopos,
		Syntax: "key [member ...]", Summary: "Returns the longitudes and latitudes of places."},
	{Name: "geohash", Arity: -2, Flags: readOnly, Keys: firstKey(reads), Run: geohash,
		Syntax: "key [member ...]", Summary: "Returns the geohashes of places."},
	{Name: "geodist", Arity: -4, Flags: readOnly, Keys: firstKey(reads), Run: geodist,
		Syntax: "key member1 member2 [M|KM|FT|MI]", Summary: "Returns the distance between two places."},
}}

func parsePoint(floats floatSyntax, longitude, latitude []byte) (p geo.Point, err error) {
	var hasLongitude, hasLatitude bool
	p.Longitude, hasLongitude = floats.parse(longitude)
	if p.Latitude, hasLatitude = floats.parse(latitude); !hasLongitude || !hasLatitude {
		return p, parse.ErrNotFloat
	}
	if !p.IsValid() {
		// C prints "inf" where Go prints "+Inf".
		err = resp.Error("ERR invalid longitude,latitude pair " + strings.ToLower(strings.ReplaceAll(fmt.Sprintf("%f,%f", p.Longitude, p.Latitude), "+", "")))
	}
	return p, err
}

// parseUnit returns the metres in a unit.
func parseUnit(arg []byte) (float64, error) {
	switch {
	case parse.Is(arg, "M"):
		return 1, nil
	case parse.Is(arg, "KM"):
		return 1000, nil
	case parse.Is(arg, "FT"):
		return 0.3048, nil
	case parse.Is(arg, "MI"):
		return 1609.34, nil
	}
	return 0, resp.Error("ERR unsupported unit provided. please use M, KM, FT, MI")
}

func replyPoint(reply *resp.Writer, p geo.Point) {
	reply.Array(2)
	for _, degrees := range [...]float64{p.Longitude, p.Latitude} {
		digits := strconv.AppendFloat(make([]byte, 0, 24), degrees, 'f', 17, 64)
		reply.DoubleText(bytes.TrimSuffix(bytes.TrimRight(digits, "0"), []byte(".")))
	}
}

func replyDistance(reply *resp.Writer, distance float64) {
	reply.Bulk(strconv.AppendFloat(make([]byte, 0, 24), distance, 'f', 4, 64))
}

// geoadd is ZADD with a point in place of each score.
func geoadd(c *Call) error {
	var onlyNew, onlyExisting bool
	o := parse.Options(c.Args[2:])
	for {
		if o.Flag("NX") {
			onlyNew = true
		} else if o.Flag("XX") {
			onlyExisting = true
		} else if !o.Flag("CH") {
			break
		}
	}
	if len(o)%3 != 0 || onlyNew && onlyExisting {
		return parse.ErrSyntax
	}
	sent := c.Args
	args := slices.Clone(sent[:len(sent)-len(o)])
	for o.More() {
		p, err := parsePoint(floatsOf(c), o.Next(), o.Next())
		if err != nil {
			return err
		}
		args = append(args, c.IntArg(int64(p.Score())), o.Next())
	}
	c.Args = args
	defer func() { c.Args = sent }()
	return zadd(c)
}

// replyPlaces writes something of each member that the command names, or else missing.
func replyPlaces(c *Call, write func(geo.Point), missing func()) error {
	s, err := getSortedSet(c, c.Args[1])
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		if score, found := s.Score(member); found {
			write(geo.At(score))
		} else {
			missing()
		}
	}
	return err
}

func geopos(c *Call) error {
	return replyPlaces(c, func(p geo.Point) { replyPoint(c.Reply, p) }, c.Reply.NullArray)
}

func geohash(c *Call) error {
	return replyPlaces(c, func(p geo.Point) {
		letters := p.Geohash()
		c.Reply.Bulk(letters[:])
	}, c.Reply.Null)
}

func geodist(c *Call) (err error) {
	unit := 1.0
	if len(c.Args) > 5 {
		return parse.ErrSyntax
	} else if len(c.Args) == 5 {
		if unit, err = parseUnit(c.Args[4]); err != nil {
			return err
		}
	}
	s, err := getSortedSet(c, c.Args[1])
	from, hasFrom := s.Score(c.Args[2])
	if to, hasTo := s.Score(c.Args[3]); hasFrom && hasTo {
		replyDistance(c.Reply, geo.Distance(geo.At(from), geo.At(to))/unit)
	} else {
		c.Reply.Null()
	}
	return err
}
