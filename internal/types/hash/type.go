package hash

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/digest"
	"github.com/holdfast-kv/holdfast/internal/types/codec/recipe"
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
)

// Type is the entry for hashes in the table of package types, which describes its methods.
type Type struct{}

// Name returns what TYPE does.
func (Type) Name() string { return "hash" }

// Encoding returns what OBJECT ENCODING does.
func (Type) Encoding(v *keyspace.Value) string { return Of(v).Encoding() }

// IsEmpty reports whether the last field is gone.
func (Type) IsEmpty(v *keyspace.Value) bool { return Of(v).Len() == 0 }

// Warm starts loading some fields.
func (Type) Warm(v *keyspace.Value, fields [][]byte) { dict.Keys(v).Warm(fields, 1) }

// Digest adds each field with its value and deadline.
func (Type) Digest(sum *digest.Sum, v *keyspace.Value) {
	Of(v).eachText(func(field, value []byte, deadline int64) bool {
		sum.Add(deadline, field, value)
		return true
	})
}

// IsLarge reports whether the value has chunks, or deadlines, for which servers have no common form in DUMP.
func (Type) IsLarge(v *keyspace.Value) bool { return v.Chunks() != nil || v.Alarm() != 0 }

// Rebuild sets the fields, and then their deadlines.
func (Type) Rebuild(r *recipe.Writer, v *keyspace.Value) {
	h := Of(v)
	for field, value := range h.All() {
		r.Piece.Bulk(field)
		if r.Piece.Bulk(value); !r.Added("HSET", 2) {
			break
		}
	}
	if r.EndPiece("HSET"); v.Alarm() == 0 {
		return
	}
	h.eachText(func(field, _ []byte, deadline int64) bool {
		if deadline == 0 {
			return true
		}
		w := r.Begin("HPEXPIREAT", 4)
		w.BulkInt(deadline)
		w.BulkString("FIELDS")
		w.BulkInt(1)
		w.Bulk(field)
		return r.End()
	})
}

// ExpireFirst removes the field with the earliest deadline, and returns it.
func (Type) ExpireFirst(v *keyspace.Value) []byte {
	field := Of(v).NextToExpire(nil)
	Of(v).Delete(field)
	return field
}

// Expiry returns how expired fields are logged and announced.
func (Type) Expiry() (command string, class config.Events, event string) {
	return "HDEL", config.EventHash, "hexpired"
}
