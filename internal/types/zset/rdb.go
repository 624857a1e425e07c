package zset

import (
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

const (
	codeZSetText     rdbio.Code = 3
	codeZSet         rdbio.Code = 5
	codeZSetZiplist  rdbio.Code = 12
	codeZSetListpack rdbio.Code = 17
)

// Form returns how RDB writes the value.
func (Type) Form(*keyspace.Value, bool) rdbio.Form {
	return rdbio.Form{Code: codeZSet, Version: rdbio.BaseVersion, Write: writeZSet}
}

// Readers returns a reader for each encoding in RDB.
func (Type) Readers() rdbio.Readers {
	return rdbio.Readers{
		codeZSet:         readZSet,
		codeZSetText:     readZSetText,
		codeZSetZiplist:  rdbio.FromContainer(rdbio.Ziplist, fillZSet),
		codeZSetListpack: rdbio.FromContainer(rdbio.Listpack, fillZSet),
	}
}

func writeZSet(e *rdbio.Encoder, v *keyspace.Value) {
	e.Count(Of(v).Len())
	for member, score := range Of(v).All() {
		e.String(member)
		e.Uint64(math.Float64bits(score))
	}
}

func readZSet(d *rdbio.Decoder, v *keyspace.Value) {
	l := newLoader(d, v)
	defer l.store()
	for count := d.Length(); count > 0 && d.Err == nil; count-- {
		l.add(d.String(&d.First), math.Float64frombits(d.Uint(8)))
	}
}

// readZSetText reads scores as text, after a length byte whose three highest
// values stand for NaN and the infinities.
func readZSetText(d *rdbio.Decoder, v *keyspace.Value) {
	l := newLoader(d, v)
	defer l.store()
	for count := d.Length(); count > 0 && d.Err == nil; count-- {
		member := d.String(&d.First)
		if size := d.Byte(); size < 253 {
			l.add(member, parseScore(d.Raw(d.Second[:0], int(size))))
		} else {
			l.add(member, [...]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[size-253])
		}
	}
}

func fillZSet(d *rdbio.Decoder, next rdbio.Sequence, v *keyspace.Value) {
	l := newLoader(d, v)
	defer l.store()
	for member, ok := next(&d.First); ok; member, ok = next(&d.First) {
		l.add(member, parseScore(d.Required(next, &d.Second)))
	}
}

func parseScore(text []byte) float64 {
	if score, ok := number.ParseFloat(text); ok {
		return score
	}
	return math.NaN()
}

// A loader gathers the first elements of a set in a batch, and adds any others one by one.
type loader struct {
	d   *rdbio.Decoder
	set Set
	// batch is nil once it is stored.
	batch *Draft
}

func newLoader(d *rdbio.Decoder, v *keyspace.Value) loader {
	return loader{d, Of(v), drafts.NewBatch()}
}

func (l *loader) add(member []byte, score float64) {
	added := true
	switch {
	case math.IsNaN(score):
		l.d.Fail("the score of member %.100q is not a number", member)
	case l.batch != nil && l.batch.HasRoom(len(member)):
		var place *float64
		place, added = l.batch.Put(l.batch.Keep(member))
		*place = score
	default:
		l.store()
		added = l.set.Set(member, score, l.d.Encoding)
	}
	if !added {
		l.d.Fail("member %.100q comes twice", member)
	}
}

func (l *loader) store() {
	if l.batch != nil {
		Sort(l.batch)
		l.set.Fill(l.batch, l.d.Encoding)
		l.batch.Release()
		l.batch = nil
	}
}
