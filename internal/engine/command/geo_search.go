package command

import (
	"cmp"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/geo"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

const (
	geoArea = "<<FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius M|KM|FT|MI | BYBOX width height M|KM|FT|MI> | " +
		"BYPOLYGON numvertices longitude latitude longitude latitude longitude latitude [longitude latitude ...]>"
	geoSelection = " [ASC|DESC] [COUNT count [ANY]]"
	geoDetails   = geoSelection + " [WITHCOORD] [WITHDIST] [WITHHASH]"
	geoStore     = " [STORE key | STOREDIST key]"
	geoDiffers   = "It also finds places on the 180th meridian and at the highest latitude, which Redis can miss."
	geoPolygons  = " In a polygon that spans half the globe, it finds places that Valkey misses."
	geoRounding  = geoDiffers + " A stored distance may differ from Redis's in its last digits."
)

var geoSearchFamily = Family{Group: "geo", Category: acl.Geo, Commands: []Spec{
	{Name: "geosearch", Arity: -7, Flags: readOnly, Keys: firstKey(reads), Run: geoForm{source: 1, options: 2}.run,
		Syntax: "key " + geoArea + geoDetails, Summary: "Finds the places in a circle, a box or a polygon.", Differs: geoDiffers + geoPolygons},
	{Name: "geosearchstore", Arity: -8, Flags: write | denyOOM, Keys: keys(keyAt(1, overwrites), keyAt(2, reads)),
		Run:    searchAndStore.run,
		Weigh:  searchAndStore.weigh,
		Syntax: "destination key " + geoArea + geoSelection + " [STOREDIST]", Summary: "Stores the places in a circle, a box or a polygon.", Differs: geoRounding + geoPolygons},
	{Name: "georadius", Arity: -6, Flags: write | denyOOM, Keys: radiusByPoint.keySpecs(), FindKeys: radiusByPoint.findKeys, Run: radiusByPoint.run,
		Weigh:  radiusByPoint.weigh,
		Syntax: "key longitude latitude radius M|KM|FT|MI" + geoDetails + geoStore, Summary: "Finds or stores the places around a point.", Differs: geoRounding},
	{Name: "georadius_ro", Arity: -6, Flags: readOnly, Keys: firstKey(reads), Run: radiusByPoint.run,
		Syntax: "key longitude latitude radius M|KM|FT|MI" + geoDetails, Summary: "Finds the places around a point.", Differs: geoDiffers},
	{Name: "georadiusbymember", Arity: -5, Flags: write | denyOOM, Keys: radiusByMember.keySpecs(), FindKeys: radiusByMember.findKeys,
		Run:    radiusByMember.run,
		Weigh:  radiusByMember.weigh,
		Syntax: "key member radius M|KM|FT|MI" + geoDetails + geoStore, Summary: "Finds or stores the places around another.", Differs: geoRounding},
	{Name: "georadiusbymember_ro", Arity: -5, Flags: readOnly, Keys: firstKey(reads), Run: radiusByMember.run,
		Syntax: "key member radius M|KM|FT|MI" + geoDetails, Summary: "Finds the places around another.", Differs: geoDiffers},
}}

// A geoForm says where a search command has its key, and where its options start.
type geoForm struct{ source, options int }

var (
	radiusByPoint  = geoForm{source: 1, options: 6}
	radiusByMember = geoForm{source: 1, options: 5}
	searchAndStore = geoForm{source: 2, options: 3}
)

func (f geoForm) keySpecs() []dispatch.KeySpec {
	return keys(keyAt(1, reads),
		dispatch.KeySpec{Flags: overwrites, Index: f.options, Keyword: "STORE"},
		dispatch.KeySpec{Flags: overwrites, Index: f.options, Keyword: "STOREDIST"})
}

// findKeys finds the source and the last destination, which is the one that counts.
func (f geoForm) findKeys(args [][]byte, found []dispatch.KeyArg) []dispatch.KeyArg {
	found = append(found, dispatch.KeyArg{Index: 1, Flags: reads})
	sources := len(found)
	for o := parse.Options(args[f.options:]); o.More(); o.Next() {
		if o.With("STORE", 1) || o.With("STOREDIST", 1) {
			found = append(found[:sources], dispatch.KeyArg{Index: len(args) - len(o), Flags: overwrites})
		}
	}
	return found
}

func (f geoForm) run(c *Call) (err error) {
	q := geoQuery{isRadiusCommand: f == radiusByPoint || f == radiusByMember}
	if q.source, err = getSortedSet(c, c.Args[f.source]); err != nil {
		return err
	}
	if err := q.parse(c, f); err != nil {
		return err
	}
	if places := q.search(); q.stores {
		q.store(c, places)
	} else {
		q.reply(c.Reply, places)
	}
	return nil
}

// A place is a member that a search found.
type place struct {
	member          page.Cell
	score, distance float64
}

func (q *geoQuery) search() []place {
	places := q.collect()
	if q.order == 0 && q.count > 0 && !q.any {
		q.order = +1
	}
	count := len(places)
	if q.count > 0 {
		count = min(count, int(q.count))
	}
	if q.order != 0 {
		sortFirst(places, count, func(a, b place) int { return q.order * cmp.Compare(a.distance, b.distance) })
	}
	return places[:count]
}

func (q *geoQuery) collect() (places []place) {
	sieve := q.area.Sieve()
	for _, r := range q.area.Ranges() {
		for member, score := range q.source.Cells(q.source.CountBelowScore(r.Min, false), q.source.Len(), false) {
			if score >= r.Max {
				break
			}
			if point := geo.At(score); !sieve.Passes(point) {
				continue
			} else if metres, inside := q.area.Contains(point); inside {
				if places = append(places, place{member, score, metres / q.unit}); q.any && len(places) == int(q.count) {
					return places
				}
			}
		}
	}
	return places
}

func (q *geoQuery) reply(reply *resp.Writer, places []place) {
	reply.Array(len(places))
	details := q.details()
	for _, p := range places {
		if details > 0 {
			reply.Array(1 + details)
		}
		replyCell(reply, p.member)
		if q.withDistance {
			replyDistance(reply, p.distance)
		}
		if q.withHash {
			reply.Int64(int64(p.score))
		}
		if q.withPoint {
			replyPoint(reply, geo.At(p.score))
		}
	}
}

// store logs the result and not the search, whose arithmetic may round otherwise on a replica.
func (q *geoQuery) store(c *Call, places []place) {
	result, event := zset.Of(c.NewValue(keyspace.SortedSet)), "geosearchstore"
	if q.isRadiusCommand {
		event = "georadiusstore"
	}
	members := zset.NewDraft(len(places))
	defer members.Release()
	for _, p := range places {
		if q.storesDistance {
			p.score = p.distance
		}
		members.Append(p.member, p.score)
	}
	zset.Sort(members)
	result.Fill(members, thresholds(c))
	logStoredSortedSet(c, q.destination, result)
	storeResult(c, q.destination, result, config.EventSortedSet, event)
}
