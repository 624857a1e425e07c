package rdb

import (
	"errors"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

// The ways in which Restore fails, in the words of RESTORE.
var (
	ErrBadFooter = errors.New("DUMP payload version or checksum are wrong")
	ErrBadData   = errors.New("Bad data format")
)

// Dump appends a value's DUMP payload to dst.
func Dump(dst []byte, v *keyspace.Value) []byte { return DumpFor(dst, v, false) }

// DumpFor is Dump with the choice that Extras.ForValkey gives.
func DumpFor(dst []byte, v *keyspace.Value, valkey bool) []byte {
	return types.Of(v).Form(v, valkey).AppendPayload(dst, v)
}

// Restore reads a DUMP payload into v, which should be detached: after an error
// it holds a part of the value. Deadlines within the value are kept as they are.
func Restore(payload []byte, v *keyspace.Value, options Options) error {
	d, ok := rdbio.OpenPayload(payload)
	if !ok {
		return ErrBadFooter
	}
	defer rdbio.ClosePayload(d)
	d.Encoding, d.MayExpand = options.Encoding, options.MayExpand
	if d.Take(opForeign) {
		readForeign(d)
	}
	if readValue(d, rdbio.Code(d.Byte()), v); d.Err != nil || types.Of(v).IsEmpty(v) {
		return ErrBadData
	}
	return nil
}
