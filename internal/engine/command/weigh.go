package command

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/bloom"
	"github.com/holdfast-kv/holdfast/internal/types/layout/draft"
	"github.com/holdfast-kv/holdfast/internal/types/list"
	"github.com/holdfast-kv/holdfast/internal/types/set"
	"github.com/holdfast-kv/holdfast/internal/types/str"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

// This file weighs the commands whose result can be far larger than their arguments. Where
// those are wrong the weight is nothing, and the handler says why.

type weight = dispatch.Weight

const (
	// memberBytes is what a member of a set may gain in a larger set or a sorted one.
	memberBytes = 32
	// sortItemBytes covers a sortItem or a place, and the slice that is outgrown as they are gathered.
	sortItemBytes = 128
	// loggedPlaceBytes is a score and the framing of a place in the log.
	loggedPlaceBytes = 40
	// loggedElementBytes is the framing of a list's element there, and what an integer gains as text.
	loggedElementBytes = 20
	// loggedCopies is for a result that goes through the effects' buffer into the log.
	loggedCopies = 3
)

// A bulk is the size of a source.
type bulk struct{ bytes, elements int }

func (b bulk) Len() int { return b.elements }

// part returns the bytes of so many average elements.
func (b bulk) part(elements int) int {
	if elements >= b.elements {
		return b.bytes
	}
	return (b.bytes/b.elements + 1) * elements
}

func bulkOf(c *Call, name []byte) bulk {
	defer c.Forget()
	v := c.Peek(name)
	if planned := c.Planned(name); v == nil || planned > 0 {
		return bulk{bytes: planned}
	}
	b := bulk{bytes: v.Bytes()}
	switch v.Kind() {
	case keyspace.Set:
		b.elements = set.Of(v).Len()
		b.bytes += memberBytes * b.elements
	case keyspace.SortedSet:
		b.elements = zset.Of(v).Len()
	case keyspace.List:
		b.elements = list.Of(v).Len()
	default: // Of any other type only COPY makes a result, and that needs the bytes alone.
	}
	return b
}

func firstBytes(sources []bulk) int { return sources[0].bytes }

func unionBytes(sources []bulk) (bytes int) {
	for _, source := range sources {
		bytes += source.bytes
	}
	return bytes
}

func intersectionBytes(sources []bulk) int {
	return slices.MinFunc(sources, func(a, b bulk) int { return a.bytes - b.bytes }).bytes
}

// subtractedBytes is the union that subtractSets may build.
func subtractedBytes(sources []bulk) int {
	if cheaperToWalk(sources[0], sources[1:]) {
		return unionBytes(sources[1:])
	}
	return 0
}

func differenceBytes(sources []bulk) int { return firstBytes(sources) + subtractedBytes(sources) }

func weighSources(c *Call, result func([]bulk) int, names [][]byte) weight {
	sources := make([]bulk, len(names))
	for i, name := range names {
		sources[i] = bulkOf(c, name)
	}
	data := result(sources)
	for i := range sources {
		sources[i].bytes = draft.ElementBytes * sources[i].elements
	}
	if c.Spec.Flags.Has(write) {
		return withLoggedResult(c, weight{Key: c.Args[1], Data: data, Scratch: result(sources)})
	}
	return weight{Data: max(data, result(sources))}
}

// weighSets is for sources from an argument on.
func weighSets(result func([]bulk) int, first int) func(*Call) weight {
	return func(c *Call) weight { return weighSources(c, result, c.Args[first:]) }
}

// weighCounted is for sources that follow their number.
func weighCounted(result func([]bulk) int, at int) func(*Call) weight {
	return func(c *Call) weight {
		names := c.Args[at+1:]
		if n, err := parse.Int(c.Args[at]); err == nil && n > 0 && n <= int64(len(names)) {
			return weighSources(c, result, names[:n])
		}
		return weight{}
	}
}

// weighAggregate is weighCounted for ZUNIONSTORE and ZINTERSTORE, which log a result of AGGREGATE COUNT.
func weighAggregate(result func([]bulk) int) func(*Call) weight {
	stored := weighCounted(result, 2)
	return func(c *Call) weight {
		w := stored(c)
		if c.Logging() && slices.ContainsFunc(c.Args[4:], func(arg []byte) bool { return parse.Is(arg, "COUNT") }) {
			w.Scratch += loggedCopies * 2 * w.Data // A short member doubles with its score and framing.
		}
		return w
	}
}

func weighCopy(c *Call) weight {
	source := bulkOf(c, c.Args[1])
	if v := c.Peek(c.Args[1]); v != nil && v.Kind() == keyspace.Set {
		source.bytes -= memberBytes * source.elements
	}
	return withLoggedResult(c, weight{Key: c.Args[2], Data: source.bytes})
}

func weighBitop(c *Call) weight {
	stored, longest := 0, 0
	for _, name := range c.Args[3:] {
		bytes, length := c.Planned(name), c.Planned(name)
		if v := c.Peek(name); v != nil && v.Kind() == keyspace.String {
			bytes, length = max(bytes, v.Bytes()), max(length, str.Len(v))
		}
		stored, longest = stored+bytes, max(longest, length)
		c.Forget()
	}
	// The zeros of a sparse source take no memory, unless they become ones.
	if parse.Is(c.Args[1], "NOT") {
		stored = longest
	}
	w := weight{Key: c.Args[2], Data: min(stored, longest)}
	if op, err := parseBitOperation(c.Args[1], len(c.Args)-3); err == nil && (logsBitopResult(c, op) || c.LogsApart(w.Key)) {
		w.Scratch = loggedCopies * w.Data
	}
	return w
}

func weighRangeStore(c *Call) weight {
	q := rangeQuery{open: true, stores: true}
	_, start, end, err := q.find(c, c.Args[2:])
	if err != nil {
		return weight{}
	}
	members := max(end-start, 0)
	return withLoggedResult(c, weight{Key: c.Args[1], Data: bulkOf(c, c.Args[2]).part(members), Scratch: draft.ElementBytes * members})
}

// weigh counts the places in the cells that a search reads.
func (f geoForm) weigh(c *Call) weight {
	q := geoQuery{isRadiusCommand: f == radiusByPoint || f == radiusByMember}
	var err error
	if q.source, err = getSortedSet(c, c.Args[f.source]); err != nil || q.source.Len() == 0 || q.parse(c, f) != nil || !q.stores {
		return weight{}
	}
	read := 0
	for _, r := range q.area.Ranges() {
		read += q.source.CountBelowScore(r.Max, false) - q.source.CountBelowScore(r.Min, false)
	}
	kept := read
	if q.count > 0 {
		kept = min(read, int(q.count))
	}
	if q.any {
		read = kept
	}
	w := weight{Key: q.destination, Data: bulkOf(c, c.Args[f.source]).part(kept), Scratch: sortItemBytes*read + draft.ElementBytes*kept}
	if c.Logging() {
		w.Scratch += loggedCopies * (w.Data + loggedPlaceBytes*kept)
	}
	return w
}

// weighBitfield counts the pieces of a sparse string that many operations may fill.
func weighBitfield(c *Call) weight {
	const fewArgs = 64
	if len(c.Args) < fewArgs {
		return weight{}
	}
	operations, length, err := parseFieldOperations(c, nil)
	if err != nil || length == 0 {
		return weight{}
	}
	if v := c.Peek(c.Args[1]); v != nil && v.Kind() == keyspace.String {
		length = max(length, str.Len(v)) - v.Bytes()
	}
	planned := c.Planned(c.Args[1])
	return weight{Key: c.Args[1], Data: max(planned, min(length, planned+len(operations)*str.PieceBytes))}
}

func weighSort(c *Call) (w weight) {
	var r sortRequest
	if r.parse(c) != nil {
		return w
	}
	source := bulkOf(c, c.Args[1])
	start, end := r.page(source.elements)
	read := source.elements
	if v := c.Peek(c.Args[1]); r.unsorted && v != nil && v.Kind() != keyspace.Set {
		read = end - start
	}
	w.Scratch = source.part(read) + sortItemBytes*read
	if r.stores {
		w.Key, w.Data = r.destination, source.part(end-start)*max(len(r.gets), 1)
		if r.logsResult(c) {
			w.Scratch += loggedCopies * (w.Data + loggedElementBytes*(end-start)*max(len(r.gets), 1))
		}
	}
	return w
}

func weighMultiAdd(c *Call) weight { return weighItems(c, defaultFilter(), len(c.Args)-2) }

func weighInsertion(c *Call) weight {
	request, err := parseInsertion(c)
	if err != nil {
		return weight{}
	}
	return weighItems(c, request.plan, len(request.items))
}

func weighItems(c *Call, plan bloom.Plan, items int) weight {
	var f bloom.Filter
	if v := c.Peek(c.Args[1]); v != nil && v.Kind() == keyspace.Bloom {
		f = bloom.Of(v)
	}
	// In a transaction, this weight replaces that of the filter's earlier items.
	planned := c.Planned(c.Args[1])
	growth, unwritten := f.Growth(plan, items, maxFilterBytes(c))
	return weight{Key: c.Args[1], Data: max(planned, min(planned+growth, unwritten))}
}
