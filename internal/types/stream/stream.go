// Package stream is the stream type, with its consumer groups.
//
// Entries lie in pages under a tree, in the order of their IDs. Groups, consumers
// and pending entries lie in ordered tables, as do the messages that XADD IDMP
// remembers. All are chunks of the one value, and
// each is found in logarithmic time.
package stream

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// The payload holds the History, the chunk with the root of the groups' table
// and that of the Ledger (each zero until it is needed), and the root of the entries' tree.
const (
	lastIDAt       = 0
	maxDeletedAt   = lastIDAt + IDBytes
	entriesAddedAt = maxDeletedAt + IDBytes
	groupsAt       = entriesAddedAt + 8
	ledgerAt       = groupsAt + 4
	entriesAt      = ledgerAt + 4
	payloadBytes   = entriesAt + pagetree.RootBytes
)

// A Stream is a handle on a value. It returns texts in place: they are valid until
// the next change, and must not be passed to one. The zero Stream is empty, and
// cannot be changed.
type Stream struct {
	value *keyspace.Value
	store *chunk.Store
}

// Of returns the stream in v, which may be nil.
func Of(v *keyspace.Value) Stream {
	if v == nil {
		return Stream{}
	}
	return Stream{v, v.Chunks()}
}

// Create makes an empty stream of a value that has no contents yet.
func Create(v *keyspace.Value) Stream {
	store := v.AddChunks()
	payload := v.Resize(payloadBytes)
	clear(payload)
	createTree(store, payload[entriesAt:])
	return Stream{v, store}
}

func createTree(store *chunk.Store, root []byte) {
	first, _ := store.New(0)
	pagetree.Create(store, root, first, 0, 0)
}

// Exists reports whether s is more than the zero Stream.
func (s Stream) Exists() bool { return s.value != nil }

func (s Stream) edit() []byte {
	s.value.Edit()
	return s.value.Payload()
}

func (s Stream) entries() pagetree.Tree { return pagetree.Open(s.store, s.value.Payload()[entriesAt:]) }

// Len returns the number of entries.
func (s Stream) Len() int {
	if s.value == nil {
		return 0
	}
	return s.entries().Len()
}

// A History is what a stream remembers of entries that may be gone.
type History struct {
	// LastID is at least the ID of every entry.
	LastID ID
	// MaxDeleted is the highest ID that Delete removed. Trimming does not count.
	MaxDeleted   ID
	EntriesAdded int64
}

// History returns the stream's history.
func (s Stream) History() History {
	if s.value == nil {
		return History{}
	}
	payload := s.value.Payload()
	return History{IDAt(payload[lastIDAt:]), IDAt(payload[maxDeletedAt:]), intAt(payload[entriesAddedAt:])}
}

// SetHistory replaces the stream's history.
func (s Stream) SetHistory(h History) {
	payload := s.edit()
	h.LastID.Put(payload[lastIDAt:])
	h.MaxDeleted.Put(payload[maxDeletedAt:])
	putInt(payload[entriesAddedAt:], h.EntriesAdded)
}

func intAt(src []byte) int64 { return int64(binary.LittleEndian.Uint64(src)) }

func putInt(dst []byte, n int64) { binary.LittleEndian.PutUint64(dst, uint64(n)) }

func addToInt(field []byte, n int64) (sum int64) {
	putInt(field, intAt(field)+n)
	return intAt(field)
}

// newHolder returns a new chunk of zeros.
func newHolder(store *chunk.Store, size int) chunk.ID {
	id, room := store.New(size)
	clear(room)
	return id
}

func chunkAt(src []byte) chunk.ID { return chunk.ID(binary.LittleEndian.Uint32(src)) }

func putChunk(dst []byte, id chunk.ID) { binary.LittleEndian.PutUint32(dst, uint32(id)) }
