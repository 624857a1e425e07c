package hash

import (
	"cmp"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

const (
	codeHash         rdbio.Code = 4
	codeHashZipmap   rdbio.Code = 9
	codeHashZiplist  rdbio.Code = 13
	codeHashListpack rdbio.Code = 16
	// These three have deadlines on fields. The first is Valkey's, the others Redis's.
	codeHashValkey        rdbio.Code = 22
	codeHashTimed         rdbio.Code = 24
	codeHashTimedListpack rdbio.Code = 25
)

// Form returns how RDB writes the value.
func (Type) Form(v *keyspace.Value, forValkey bool) rdbio.Form {
	switch {
	case v.Alarm() == 0:
		return rdbio.Form{Code: codeHash, Version: rdbio.BaseVersion, Write: writeHash}
	case forValkey:
		return rdbio.Form{Code: codeHashValkey, Version: rdbio.ValkeyVersion, Write: writeValkeyHash}
	}
	return rdbio.Form{Code: codeHashTimed, Version: rdbio.FieldDeadlineVersion, Write: writeTimedHash}
}

// Readers returns a reader for each encoding in RDB.
func (Type) Readers() rdbio.Readers {
	return rdbio.Readers{
		codeHash:              rdbio.FromContainer(rdbio.Plain(2), fillHash),
		codeHashZipmap:        rdbio.FromContainer(rdbio.Zipmap, fillHash),
		codeHashZiplist:       rdbio.FromContainer(rdbio.Ziplist, fillHash),
		codeHashListpack:      rdbio.FromContainer(rdbio.Listpack, fillHash),
		codeHashValkey:        readValkeyHash,
		codeHashTimed:         readTimedHash,
		codeHashTimedListpack: readTimedListpack,
	}
}

func writeHash(e *rdbio.Encoder, v *keyspace.Value) {
	e.Count(Of(v).Len())
	for field, value := range Of(v).All() {
		e.String(field)
		e.String(value)
	}
}

// writeTimedHash writes the earliest deadline, and before each field its own as
// an offset from that, counted from one. Zero is no deadline.
func writeTimedHash(e *rdbio.Encoder, v *keyspace.Value) {
	h, earliest := Of(v), v.Alarm()
	e.Uint64(uint64(earliest))
	e.Count(h.Len())
	h.eachText(func(field, value []byte, deadline int64) bool {
		e.Length(uint64(max(deadline-earliest+1, 0)))
		e.String(field)
		e.String(value)
		return true
	})
}

func readTimedHash(d *rdbio.Decoder, v *keyspace.Value) {
	earliest := d.Uint(8)
	for count := d.Length(); count > 0 && d.Err == nil; count-- {
		deadline := d.Length()
		if deadline != 0 {
			deadline += earliest - 1
		}
		addField(d, v, d.String(&d.First), d.String(&d.Second), int64(deadline))
	}
}

func readTimedListpack(d *rdbio.Decoder, v *keyspace.Value) {
	d.Uint(8) // the earliest deadline
	next, text := rdbio.Listpack(d), new([]byte)
	for field, ok := next(&d.First); ok; field, ok = next(&d.First) {
		value := d.Required(next, &d.Second)
		deadline, isNumber := number.ParseInt(d.Required(next, text))
		if !isNumber {
			d.Fail("the deadline of field %.100q is not a number", field)
		}
		addField(d, v, field, value, deadline)
	}
}

// writeValkeyHash writes each field's deadline after its value, or -1 for none.
func writeValkeyHash(e *rdbio.Encoder, v *keyspace.Value) {
	e.Count(Of(v).Len())
	Of(v).eachText(func(field, value []byte, deadline int64) bool {
		e.String(field)
		e.String(value)
		e.Uint64(uint64(cmp.Or(deadline, -1)))
		return true
	})
}

func readValkeyHash(d *rdbio.Decoder, v *keyspace.Value) {
	if d.Version != rdbio.ValkeyVersion {
		d.Fail("this kind of hash comes from a release candidate of Redis 7.4")
	}
	for count := d.Length(); count > 0 && d.Err == nil; count-- {
		addField(d, v, d.String(&d.First), d.String(&d.Second), max(int64(d.Uint(8)), 0))
	}
}

func fillHash(d *rdbio.Decoder, next rdbio.Sequence, v *keyspace.Value) {
	batch := drafts.NewBatch()
	defer batch.Release()
	var value []byte
	field, ok := next(&d.First)
	for ; ok; field, ok = next(&d.First) {
		if value = d.Required(next, &d.Second); !batch.HasRoom(len(field) + len(value)) {
			break
		}
		place, added := batch.Put(batch.Keep(field))
		if *place = batch.Keep(value); !added {
			d.Fail("field %.100q comes twice", field)
		}
	}
	Of(v).store(batch, limitsOf(d.Encoding))
	for ok {
		addField(d, v, field, value, 0)
		if field, ok = next(&d.First); ok {
			value = d.Required(next, &d.Second)
		}
	}
}

func addField(d *rdbio.Decoder, v *keyspace.Value, field, value []byte, deadline int64) {
	switch {
	case deadline < 0:
		d.Fail("the deadline of field %.100q is negative", field)
	case deadline != 0 && deadline <= d.Now:
	case !Of(v).Put(field, page.CellOf(value), min(deadline, MaxDeadline), d.Encoding):
		d.Fail("field %.100q comes twice", field)
	}
}
