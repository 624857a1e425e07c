package list

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

const (
	codeList          rdbio.Code = 1
	codeListZiplist   rdbio.Code = 10
	codeListZiplists  rdbio.Code = 14
	codeListListpacks rdbio.Code = 18
)

// The kinds of node in codeListListpacks.
const (
	nodeElement  = 1
	nodeListpack = 2
)

// Form returns how RDB writes the value.
func (Type) Form(*keyspace.Value, bool) rdbio.Form {
	return rdbio.Form{Code: codeList, Version: rdbio.BaseVersion, Write: writeList}
}

// Readers returns a reader for each encoding in RDB.
func (Type) Readers() rdbio.Readers {
	return rdbio.Readers{
		codeList:          rdbio.FromContainer(rdbio.Plain(1), fillList),
		codeListZiplist:   rdbio.FromContainer(rdbio.Ziplist, fillList),
		codeListZiplists:  readZiplists,
		codeListListpacks: readListpacks,
	}
}

func writeList(e *rdbio.Encoder, v *keyspace.Value) {
	e.Count(Of(v).Len())
	for element := range Of(v).All() {
		e.String(element)
	}
}

func fillList(d *rdbio.Decoder, next rdbio.Sequence, v *keyspace.Value) {
	l, batch, texts := Of(v), make([][]byte, 0, pushBatch), d.Second[:0]
	for element, ok := next(&d.First); ok; element, ok = next(&d.First) {
		if len(element) <= treePageBytes {
			texts = append(texts, element...)
			element = texts[len(texts)-len(element):]
		}
		if batch = append(batch, element); len(batch) == pushBatch || len(element) > treePageBytes {
			l.Push(batch, true, d.Encoding)
			batch, texts = batch[:0], texts[:0]
		}
	}
	l.Push(batch, true, d.Encoding)
	d.Second = texts
}

func readZiplists(d *rdbio.Decoder, v *keyspace.Value) {
	for nodes := d.Length(); nodes > 0 && d.Err == nil; nodes-- {
		fillList(d, rdbio.Ziplist(d), v)
	}
}

func readListpacks(d *rdbio.Decoder, v *keyspace.Value) {
	for nodes := d.Length(); nodes > 0 && d.Err == nil; nodes-- {
		switch kind := d.Length(); kind {
		case nodeElement:
			Of(v).Insert(Of(v).Len(), d.String(&d.First), d.Encoding)
		case nodeListpack:
			fillList(d, rdbio.Listpack(d), v)
		default:
			d.Fail("%d is not a kind of list node", kind)
		}
	}
}
