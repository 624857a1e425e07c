package stream

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// Each layout of a stream adds to the one before.
const (
	codeStream rdbio.Code = 15
	// codeStreamCounted adds what a group's lag is worked out from.
	codeStreamCounted rdbio.Code = 19
	// codeStreamActive adds the consumers' active times.
	codeStreamActive rdbio.Code = 21
	// codeStreamIdempotent adds what XADD IDMP remembers.
	codeStreamIdempotent rdbio.Code = 26
	// codeStreamReleased adds the pending entries that XNACK left without an owner.
	codeStreamReleased rdbio.Code = 27
)

// Form returns how RDB writes the value.
func (Type) Form(*keyspace.Value, bool) rdbio.Form {
	return rdbio.Form{Code: codeStreamCounted, Version: rdbio.BaseVersion, Write: writeStream}
}

// Readers returns a reader for each encoding in RDB.
func (Type) Readers() rdbio.Readers {
	return rdbio.Readers{
		codeStream:           streamReader(codeStream),
		codeStreamCounted:    streamReader(codeStreamCounted),
		codeStreamActive:     streamReader(codeStreamActive),
		codeStreamIdempotent: streamReader(codeStreamIdempotent),
		codeStreamReleased:   streamReader(codeStreamReleased),
	}
}

func writeStream(e *rdbio.Encoder, v *keyspace.Value) {
	s := Of(v)
	writeStreamNodes(e, s)
	writeOutline(e, s.Outline())
	e.Count(s.GroupCount())
	for group := range s.Groups() {
		writeGroup(e, group)
	}
	writeAuxFields(e, s)
}

func writeOutline(e *rdbio.Encoder, o Outline) {
	e.Length(uint64(o.Len))
	writeID(e, o.LastID)
	writeID(e, o.FirstID)
	writeID(e, o.MaxDeleted)
	e.Length(uint64(o.EntriesAdded))
}

func writeID(e *rdbio.Encoder, id ID) {
	e.Length(id.Millis)
	e.Length(id.Sequence)
}

func writeRawID(e *rdbio.Encoder, id ID) {
	var raw [IDBytes]byte
	id.Put(raw[:])
	e.Raw(raw[:])
}

func readID(d *rdbio.Decoder) ID { return ID{Millis: d.Length(), Sequence: d.Length()} }

func readRawID(d *rdbio.Decoder) ID {
	var raw [IDBytes]byte
	d.Raw(raw[:0], len(raw))
	return IDAt(raw[:])
}

func streamReader(layout rdbio.Code) rdbio.Reader {
	return func(d *rdbio.Decoder, v *keyspace.Value) {
		s := Create(v)
		readStreamNodes(d, s)
		d.Length() // Old servers wrote a wrong length, and the entries tell it.
		history := History{LastID: readID(d), EntriesAdded: int64(s.Len())}
		if layout >= codeStreamCounted {
			readID(d) // They also tell the first ID.
			history.MaxDeleted, history.EntriesAdded = readID(d), int64(d.Length())
		}
		if s.SetHistory(history); history.LastID.Less(s.Last().ID) {
			d.Fail("a stream has entries after its last ID, %v", history.LastID)
		}
		for groups := d.Length(); groups > 0 && d.Err == nil; groups-- {
			readGroup(d, s, layout)
		}
		if layout == codeStreamCounted {
			readAuxFields(d, s)
		}
		if layout >= codeStreamIdempotent {
			readLedger(d, s, true)
		}
	}
}
