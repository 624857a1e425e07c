package str

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

const codeString rdbio.Code = 0

// Form returns how RDB writes the value.
func (Type) Form(*keyspace.Value, bool) rdbio.Form {
	return rdbio.Form{Code: codeString, Version: rdbio.BaseVersion, Write: writeString}
}

// Readers returns a reader for each encoding in RDB.
func (Type) Readers() rdbio.Readers {
	return rdbio.Readers{
		codeString: readString,
	}
}

func writeString(e *rdbio.Encoder, v *keyspace.Value) {
	if text, ok := Short(v); ok {
		e.String(text)
		return
	}
	e.LongString(Len(v), Runs(v, 0, Len(v)))
}

func readString(d *rdbio.Decoder, v *keyspace.Value) {
	d.LongString(func(run []byte, offset int) { appendRun(v, run, offset) })
}

// appendRun does not store the zeros at the end of a piece, so that a sparse bitmap stays small.
func appendRun(v *keyspace.Value, run []byte, offset int) {
	Grow(v, offset+len(run))
	for len(run) > 0 {
		size := min(len(run), PieceBytes-offset%PieceBytes)
		if text := bytes.TrimRight(run[:size], "\x00"); len(text) > 0 {
			WriteAt(v, text, offset)
		}
		run, offset = run[size:], offset+size
	}
}
