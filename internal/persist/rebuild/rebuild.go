// Package rebuild turns a value into the commands that recreate it on another server. A small
// value is one command, and a large one comes in the pieces that its type gives. It does no I/O.
package rebuild

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/recipe"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

// An Encoder passes commands to Emit, one at a time, in RESP. The bytes are valid during
// the call.
type Encoder struct {
	Emit func(command []byte) error

	recipe recipe.Writer
	dump   []byte
}

// Encode emits the commands that make a key hold v, whatever it held. A deadline of zero
// is none.
func (e *Encoder) Encode(key []byte, deadline int64, v *keyspace.Value) error {
	e.recipe.Start(key, e.Emit)
	switch {
	case types.Of(v).IsLarge(v):
		e.inPieces(v, deadline)
	case v.Kind() == keyspace.String:
		e.set(str.Bytes(v), deadline)
	default:
		e.restore(v, deadline)
	}
	return e.recipe.Err()
}

// EncodeWhole is Encode in one command, however large the value is.
func (e *Encoder) EncodeWhole(key []byte, deadline int64, v *keyspace.Value) error {
	e.recipe.Start(key, e.Emit)
	e.restore(v, deadline)
	return e.recipe.Err()
}

func (e *Encoder) inPieces(v *keyspace.Value, deadline int64) {
	e.recipe.Words("DEL")
	types.Of(v).Rebuild(&e.recipe, v)
	if deadline != 0 {
		e.recipe.Words("PEXPIREAT", recipe.Decimal(deadline))
	}
}

func (e *Encoder) set(text []byte, deadline int64) {
	if deadline == 0 {
		e.recipe.Begin("SET", 1).Bulk(text)
	} else {
		w := e.recipe.Begin("SET", 3)
		w.Bulk(text)
		w.BulkString("PXAT")
		w.BulkInt(deadline)
	}
	e.recipe.End()
}

func (e *Encoder) restore(v *keyspace.Value, deadline int64) {
	e.dump = rdb.Dump(resp.Recycle(e.dump), v)
	w := e.recipe.Begin("RESTORE", 4)
	w.BulkInt(deadline)
	w.Bulk(e.dump)
	w.BulkString("REPLACE")
	w.BulkString("ABSTTL")
	e.recipe.End()
}
