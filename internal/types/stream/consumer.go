package stream

import (
	"iter"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A consumer's chunk holds its two times, the root of the table of its pending
// IDs, and its name.
const (
	activeAt          = 8
	consumerPendingAt = activeAt + 8
	consumerNameAt    = consumerPendingAt + pagetree.RootBytes
)

// NeverActive is the active time of a consumer that has received nothing.
const NeverActive = -1

// A Consumer is a handle on a member of a group. The zero Consumer is nobody.
type Consumer struct {
	group Group
	id    chunk.ID
}

func (g Group) consumers() table {
	return table{store: g.stream.store, holder: g.id, rootAt: consumersAt, recordBytes: namedRecordBytes, nameAt: consumerNameAt}
}

// Consumer returns the consumer with a name, and whether it is there.
func (g Group) Consumer(name []byte) (Consumer, bool) {
	id := g.consumers().named(name)
	return Consumer{g, id}, id != 0
}

// ConsumerCount returns the number of consumers.
func (g Group) ConsumerCount() int { return g.consumers().len() }

// Consumers yields the consumers in the order of their names.
func (g Group) Consumers() iter.Seq[Consumer] {
	return func(yield func(Consumer) bool) {
		g.consumers().chunks()(func(id chunk.ID) bool { return yield(Consumer{g, id}) })
	}
}

// AddConsumer adds a consumer with a new name.
func (g Group) AddConsumer(name []byte, now int64) Consumer {
	g.stream.edit()
	c := Consumer{g, g.consumers().addNamed(name)}
	c.pending().create()
	c.SetSeen(now)
	c.SetActive(NeverActive)
	return c
}

// Destroy removes the consumer and its pending entries.
func (c Consumer) Destroy() {
	c.group.stream.edit()
	for pending := range c.PendingFrom(ID{}) {
		c.group.dequeue(pending)
		c.group.pending().remove(key{ID: pending.ID})
	}
	c.group.consumers().remove(nameKey(c.Name()))
	c.free()
}

func (c Consumer) free() {
	c.pending().tree().Free()
	c.group.stream.store.Free(c.id)
}

// Exists reports whether c is somebody.
func (c Consumer) Exists() bool { return c.id != 0 }

func (c Consumer) fields() []byte { return c.group.stream.store.Read(c.id) }

func (c Consumer) edit() []byte {
	c.group.stream.edit()
	return c.group.stream.store.Write(c.id)
}

// Name returns the consumer's name.
func (c Consumer) Name() []byte { return c.fields()[consumerNameAt:] }

// Seen returns when the consumer last tried to read or claim, in Unix milliseconds.
func (c Consumer) Seen() int64 { return intAt(c.fields()) }

// SetSeen sets what Seen returns.
func (c Consumer) SetSeen(when int64) { putInt(c.edit(), when) }

// Active returns when the consumer last received an entry, or NeverActive.
func (c Consumer) Active() int64 { return intAt(c.fields()[activeAt:]) }

// SetActive sets what Active returns.
func (c Consumer) SetActive(when int64) { putInt(c.edit()[activeAt:], when) }
