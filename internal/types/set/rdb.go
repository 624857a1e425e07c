package set

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

const (
	codeSet         rdbio.Code = 2
	codeSetIntset   rdbio.Code = 11
	codeSetListpack rdbio.Code = 20
)

// Form returns how RDB writes the value.
func (Type) Form(*keyspace.Value, bool) rdbio.Form {
	return rdbio.Form{Code: codeSet, Version: rdbio.BaseVersion, Write: writeSet}
}

// Readers returns a reader for each encoding in RDB.
func (Type) Readers() rdbio.Readers {
	return rdbio.Readers{
		codeSet:         rdbio.FromContainer(rdbio.Plain(1), fillSet),
		codeSetIntset:   rdbio.FromContainer(rdbio.Intset, fillSet),
		codeSetListpack: rdbio.FromContainer(rdbio.Listpack, fillSet),
	}
}

func writeSet(e *rdbio.Encoder, v *keyspace.Value) {
	e.Count(Of(v).Len())
	for member := range Of(v).All() {
		e.String(member)
	}
}

func fillSet(d *rdbio.Decoder, next rdbio.Sequence, v *keyspace.Value) {
	batch := drafts.NewBatch()
	defer batch.Release()
	member, ok := next(&d.First)
	for ; ok && batch.HasRoom(len(member)); member, ok = next(&d.First) {
		if _, added := batch.Put(batch.Keep(member)); !added {
			d.Fail("member %.100q comes twice", member)
		}
	}
	for Of(v).Fill(batch, d.Encoding); ok; member, ok = next(&d.First) {
		if !Of(v).Add(member, d.Encoding) {
			d.Fail("member %.100q comes twice", member)
		}
	}
}
