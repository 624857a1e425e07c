package rebuild

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/recipe"
	"github.com/holdfast-kv/holdfast/internal/types/str"
	"github.com/holdfast-kv/holdfast/slots"
)

// keysPerBatch is about as many keys as gain from one round of prefetching.
const keysPerBatch = 64

// A Batcher is an Encoder for keys that come slot by slot. It joins short strings of one
// slot in an MSET, which costs their receiver less than a SET each.
type Batcher struct {
	Encoder
	slot           slots.Slot
	pairs, command resp.Writer
	keys           int
}

// Add encodes a key of a snapshot, now or by the next Flush.
func (b *Batcher) Add(v *keyspace.Value) error { return b.AddAs(v.Key(), v.Deadline(), v) }

// AddAs is Add for a value that has no key of its own.
func (b *Batcher) AddAs(key []byte, deadline int64, v *keyspace.Value) error {
	if v.Kind() != keyspace.String || v.Chunks() != nil || deadline != 0 {
		return b.Encode(key, deadline, v)
	}
	if slot := slots.Of(key); slot != b.slot || b.keys == keysPerBatch || len(b.pairs.Buffer) >= recipe.PieceBytes {
		if err := b.Flush(); err != nil {
			return err
		}
		b.slot = slot
	}
	b.pairs.Bulk(key)
	b.pairs.Bulk(str.Bytes(v))
	b.keys++
	return nil
}

// Flush emits the keys that Add has kept back.
func (b *Batcher) Flush() error {
	if b.keys == 0 {
		return nil
	}
	w := &b.command
	w.Buffer = w.Buffer[:0]
	w.Array(1 + 2*b.keys)
	w.BulkString("MSET")
	w.Raw(b.pairs.Buffer)
	b.pairs.Buffer, b.keys = b.pairs.Buffer[:0], 0
	return b.Emit(w.Buffer)
}
