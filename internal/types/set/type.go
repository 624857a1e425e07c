package set

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/digest"
	"github.com/holdfast-kv/holdfast/internal/types/codec/recipe"
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
)

// Type is the entry for sets in the table of package types, which describes its methods.
type Type struct{}

// Name returns what TYPE does.
func (Type) Name() string { return "set" }

// Encoding returns what OBJECT ENCODING does.
func (Type) Encoding(v *keyspace.Value) string { return Of(v).Encoding() }

// IsEmpty reports whether the last member is gone.
func (Type) IsEmpty(v *keyspace.Value) bool { return Of(v).Len() == 0 }

// Warm starts loading some members.
func (Type) Warm(v *keyspace.Value, members [][]byte) { dict.Keys(v).Warm(members, 1) }

// Digest adds each member.
func (Type) Digest(sum *digest.Sum, v *keyspace.Value) {
	for member := range Of(v).All() {
		sum.Add(0, member)
	}
}

// IsLarge reports whether the value has chunks.
func (Type) IsLarge(v *keyspace.Value) bool { return v.Chunks() != nil }

// Rebuild adds the members.
func (Type) Rebuild(r *recipe.Writer, v *keyspace.Value) {
	r.Elements("SADD", Of(v).All())
}
