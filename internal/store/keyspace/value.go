package keyspace

import (
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// A Value is a handle on a key's value: a payload of up to MaxPayloadBytes,
// and for a large value a store of chunks.
//
// The handle is valid while its stripe is held, and until its key is changed
// through another handle. Slices from Key and Payload are valid until the next
// call that changes the value; that includes AddChunks, DropChunks, SetDeadline
// and SetAlarm. Call Edit before changing the payload or a chunk in place.
//
// A detached value belongs to no keyspace and needs no lock. Its payload is on
// the Go heap, and Remove frees its chunks.
type Value struct {
	entry  []byte
	keyEnd int
	arena  *offheap.Arena

	// These place an attached value. part is nil for a detached one.
	part  *part
	table *table
	ref   offheap.Ref
	hash  uint64

	detachedChunks *chunk.Store

	// Digits is room for the texts of a name and a value that are stored as integers.
	Digits struct{ Name, Value [number.MaxIntLen]byte }
}

// NewValue returns an empty, detached value. It needs no lock.
func (k *Keyspace) NewValue(kind Kind) *Value {
	v := &Value{entry: make([]byte, headerBytes, 64), keyEnd: headerBytes, arena: k.stripes[0].arena}
	v.setHeader(newHeader(kind, 0, 0))
	return v
}

func (v *Value) attach(p *part, t *table, ref offheap.Ref, hash uint64) {
	v.entry, v.keyEnd = entryAt(ref)
	v.arena, v.part, v.table, v.ref, v.hash = p.arena, p, t, ref, hash
}

// view points v at an entry whose hash is not at hand.
func (v *Value) view(p *part, t *table, ref offheap.Ref) {
	v.attach(p, t, ref, maphash.Bytes(p.seed, keyAt(ref)))
}

func (v *Value) header() header { return headerOf(v.entry) }

func (v *Value) setHeader(h header) { binary.LittleEndian.PutUint64(v.entry, uint64(h)) }

func (v *Value) field(flag header) []byte { return v.entry[v.keyEnd+v.header().fieldBytes(flag):] }

// Freeze returns a detached, read-only view of a value with chunks, as it is now. The caller
// ends it by releasing the view's chunks.
func (v *Value) Freeze() *Value {
	return &Value{entry: slices.Clone(v.entry), keyEnd: v.keyEnd, arena: v.arena, detachedChunks: v.Chunks().Freeze(nil)}
}

// Same reports whether two handles are on the same key's value.
func (v *Value) Same(other *Value) bool { return v.part != nil && v.ref == other.ref }

// Removed reports whether Remove was called on this handle.
func (v *Value) Removed() bool { return v.entry == nil }

// Kind returns the value's type.
func (v *Value) Kind() Kind { return Kind(v.header() & kindMask) }

// Key returns the name of the value's key.
func (v *Value) Key() []byte {
	start, end := keyBounds(v.entry)
	return v.entry[start:end:end]
}

// Payload returns the bytes stored beside the key.
func (v *Value) Payload() []byte { return v.field(parityBit) }

// Bytes returns the memory that the key and its value occupy.
func (v *Value) Bytes() int {
	size := offheap.Capacity(len(v.entry)) + 8
	if store := v.Chunks(); store != nil {
		size += store.Bytes()
	}
	return size
}

// BytesAs is Bytes for a value without a key, once it has one.
func (v *Value) BytesAs(keySize int, timed bool) int {
	entry := v.header().with(hasDeadline, timed).entrySize(keySize)
	return v.Bytes() - offheap.Capacity(len(v.entry)) + offheap.Capacity(entry)
}

// Access returns the stamp of the value's last use.
func (v *Value) Access() uint32 { return uint32(v.header()>>accessShift) & AccessMask }

// SetAccess stamps the value with the bits of AccessMask.
func (v *Value) SetAccess(stamp uint32) {
	old := v.header()
	// Not writing keeps the cache line clean while a key is read often.
	if h := old&^(AccessMask<<accessShift) | header(stamp&AccessMask)<<accessShift; h != old {
		v.setHeader(h)
	}
}

// Edit prepares the value for changes in place, by copying it for a running
// snapshot. The methods of Value that change it do so themselves.
func (v *Value) Edit() {
	if v.part != nil && v.part.snapshot != nil {
		v.part.snapshot.preserve(v.part, v.table, v.ref)
	}
}

// Resize changes the payload's length and returns it. It keeps the bytes that
// fit; new ones have any contents.
func (v *Value) Resize(size int) []byte {
	v.Edit()
	h := v.header()
	v.setSize(len(v.entry) + size - h.payloadSize())
	v.setHeader(h.withPayloadSize(size))
	return v.entry[len(v.entry)-size:]
}

// Reset discards the contents and the alarm, keeps the deadline, and returns a
// payload of size bytes with any contents.
func (v *Value) Reset(kind Kind, size int) []byte {
	v.Edit()
	if h := v.header(); h&(kindMask|hasChunks|hasAlarm) == header(kind) && h.payloadSize() == size {
		return v.entry[len(v.entry)-size:]
	}
	if v.header().has(hasChunks | hasAlarm) {
		v.DropChunks()
		v.SetAlarm(0)
	}
	v.setHeader(v.header()&^kindMask | header(kind))
	return v.Resize(size)
}

// Take replaces the contents and the alarm by those of another value, which
// loses its chunks and is then only fit for Remove.
func (v *Value) Take(from *Value) { v.assign(from, from.unlinkChunks()) }

// Copy replaces the contents and the alarm by a copy of another value's.
func (v *Value) Copy(from *Value) {
	store := from.Chunks()
	if store != nil {
		store = store.Clone()
	}
	v.assign(from, store)
}

func (v *Value) assign(from *Value, store *chunk.Store) {
	copy(v.Reset(from.Kind(), len(from.Payload())), from.Payload())
	v.SetAlarm(from.Alarm())
	if store != nil {
		v.linkChunks(store)
	}
}

// Remove deletes the value, and its key if it has one. A large value is freed in
// the background.
func (v *Value) Remove() {
	v.Edit()
	if v.header().has(hasChunks) {
		v.Resize(0)
		v.DropChunks()
	}
	if p := v.part; p != nil {
		p.countTime(v.table, hasDeadline, v.Deadline(), -1)
		p.countTime(v.table, hasAlarm, v.Alarm(), -1)
		p.keys--
		v.table.remove(p, v.hash, v.ref)
		v.arena.Free(v.ref, len(v.entry))
	}
	*v = Value{}
}

// Chunks returns the value's chunks, or nil while it is small.
func (v *Value) Chunks() *chunk.Store {
	switch {
	case !v.header().has(hasChunks):
		return nil
	case v.part == nil:
		return v.detachedChunks
	}
	return v.part.ledgers[v.table.index].stores[binary.LittleEndian.Uint32(v.field(hasChunks))]
}

// AddChunks gives a value without chunks an empty store, and returns it.
func (v *Value) AddChunks() *chunk.Store {
	store := chunk.NewStore(v.arena)
	v.linkChunks(store)
	return store
}

// DropChunks frees the value's chunks, if it has any.
func (v *Value) DropChunks() {
	store := v.unlinkChunks()
	switch {
	case store == nil:
	case v.part == nil:
		store.Release()
	default:
		v.part.sweeper.freeStore(store)
	}
}

func (v *Value) linkChunks(store *chunk.Store) {
	v.setField(hasChunks, true)
	if v.part == nil {
		v.detachedChunks = store
		return
	}
	binary.LittleEndian.PutUint32(v.field(hasChunks), v.part.ledger(v.table).addStore(store))
}

func (v *Value) unlinkChunks() *chunk.Store {
	v.Edit()
	store := v.Chunks()
	if store != nil && v.part != nil {
		v.part.ledger(v.table).removeStore(binary.LittleEndian.Uint32(v.field(hasChunks)))
	}
	v.detachedChunks = nil
	v.setField(hasChunks, false)
	return store
}

// Deadline returns when the key expires, in Unix milliseconds, or zero for never.
func (v *Value) Deadline() int64 { return v.time(hasDeadline) }

// SetDeadline sets when the key expires. Zero is never.
func (v *Value) SetDeadline(when int64) { v.changeTime(hasDeadline, when) }

// Alarm returns when a part of the value expires, in Unix milliseconds, or zero for never.
func (v *Value) Alarm() int64 { return v.time(hasAlarm) }

// SetAlarm sets when a part of the value next expires. Zero is never.
func (v *Value) SetAlarm(when int64) { v.changeTime(hasAlarm, when) }

func (v *Value) time(field header) int64 {
	if !v.header().has(field) {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(v.field(field)))
}

func (v *Value) changeTime(field header, when int64) {
	old := v.time(field)
	if old == when {
		return
	}
	v.setField(field, when != 0)
	if v.part != nil {
		v.part.countTime(v.table, field, old, -1)
	}
	v.setTime(field, when)
}

// setTime fills in a field that is there unless when is zero, and tells the table.
func (v *Value) setTime(field header, when int64) {
	if when != 0 {
		binary.LittleEndian.PutUint64(v.field(field), uint64(when))
	}
	if v.part == nil {
		return
	}
	v.part.countTime(v.table, field, when, +1)
	s := v.table.segment(v.hash)
	bucket := &s.buckets()[s.indexOf(v.hash, v.ref)]
	*bucket &^= timedBit
	if v.header().has(hasDeadline | hasAlarm) {
		*bucket |= timedBit
		s.markRegion(*bucket)
	}
	if when != 0 {
		s.earliest = min(s.earliest, when)
	}
}

// setField makes room for an optional field, or closes it up.
func (v *Value) setField(field header, present bool) {
	v.Edit()
	h := v.header()
	if h.has(field) == present {
		return
	}
	at, width := v.keyEnd+h.fieldBytes(field), field.fieldBytes(parityBit)
	if present {
		v.setSize(len(v.entry) + width)
		copy(v.entry[at+width:], v.entry[at:])
	} else {
		copy(v.entry[at:], v.entry[at+width:])
		v.setSize(len(v.entry) - width)
	}
	v.setHeader(h.with(field, present))
}

func (v *Value) setSize(size int) {
	switch {
	case size == len(v.entry):
	case v.part == nil:
		v.entry = slices.Grow(v.entry, max(size-len(v.entry), 0))[:size]
	default:
		moved := v.arena.Realloc(v.ref, len(v.entry), size)
		if moved != v.ref {
			s := v.table.segment(v.hash)
			bucket := &s.buckets()[s.indexOf(v.hash, v.ref)]
			*bucket = *bucket&^addressMask | uint64(moved>>3)
		}
		v.ref, v.entry = moved, moved.Bytes(size)
	}
}
