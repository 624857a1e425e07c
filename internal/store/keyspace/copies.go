package keyspace

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

const (
	// copyBudgetBytes is how far writers may copy ahead of a snapshot's reader
	// before they wait for it.
	copyBudgetBytes = 32 << 20
	// maxChargeBytes is the most that one large value counts against the budget.
	// Deleting a huge one takes no new memory, and must not stop all writers.
	maxChargeBytes = copyBudgetBytes / 4
	// readerPatience is how long writers wait for a reader that makes no progress
	// before they give the snapshot up.
	readerPatience = 2 * time.Second
	// blockBytes bounds what one writer allocates under its stripe.
	blockBytes = 256 << 10
)

// ErrSnapshotAbandoned says that a snapshot's reader was too slow for the writes.
var ErrSnapshotAbandoned = errors.New("the snapshot was given up: its reader stalled while writes filled its memory budget")

// copies holds the entries that were set aside for a snapshot and not yet read.
type copies struct {
	// debtBytes rises with each copy and falls as the reader gets on, never below zero.
	debtBytes atomic.Int64
	// progress counts the times that the reader has got on.
	progress atomic.Int64
	// sentBytes is what the reader has reported during its present value.
	sentBytes int
	// crowded is the keyspace's, and points here while writers must wait.
	crowded *atomic.Pointer[copies]

	// mu guards the fields below. It comes after the stripes.
	mu        sync.Mutex
	blocks    []*block
	spare     []*block
	abandoned bool
}

// A block is a run of entries, and what goes with each.
type block struct {
	entries []byte
	items   []copied
}

type copied struct {
	db, size int
	// large is nil for a value without chunks.
	large *frozen
}

// frozen is a large value as it was, and what keeping that has cost.
type frozen struct {
	chunks       *chunk.Store
	chargedBytes atomic.Int64
}

// add copies a value. The caller holds its stripe.
func (c *copies) add(db int, v *Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.abandoned {
		return
	}
	item := copied{db: db, size: len(v.entry)}
	if store := v.Chunks(); store != nil {
		large := new(frozen)
		large.chunks = store.Freeze(func(keptBytes int) {
			if large.chargedBytes.Load() < maxChargeBytes {
				large.chargedBytes.Add(int64(keptBytes))
				c.charge(keptBytes)
			}
		})
		item.large = large
	}
	if last := len(c.blocks) - 1; last < 0 || len(c.blocks[last].entries)+item.size > blockBytes {
		if len(c.spare) == 0 {
			c.spare = append(c.spare, &block{entries: make([]byte, 0, blockBytes)})
		}
		c.blocks, c.spare = append(c.blocks, c.spare[len(c.spare)-1]), c.spare[:len(c.spare)-1]
	}
	b := c.blocks[len(c.blocks)-1]
	b.entries, b.items = append(b.entries, v.entry...), append(b.items, item)
	c.charge(item.size)
}

func (c *copies) charge(bytes int) {
	if c.debtBytes.Add(int64(bytes)) > copyBudgetBytes {
		c.crowded.Store(c)
	}
}

func (c *copies) credit(bytes int) {
	c.progress.Add(1)
	if debt := c.debtBytes.Add(-int64(bytes)); debt < 0 {
		c.debtBytes.Add(-debt)
	}
}

// next trades the block that the reader has finished, if any, for the oldest one, if any.
func (c *copies) next(finished *block) (*block, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if finished != nil {
		c.spare = append(c.spare, finished)
	}
	if c.abandoned {
		return nil, ErrSnapshotAbandoned
	}
	if len(c.blocks) == 0 {
		c.debtBytes.Store(0)
		return nil, nil
	}
	oldest := c.blocks[0]
	c.blocks = append(c.blocks[:0], c.blocks[1:]...)
	return oldest, nil
}

// read visits the values of a block, and empties it.
func (c *copies) read(b *block, arena *offheap.Arena, visit func(db int, v *Value) error) error {
	defer b.release()
	entries, v, readBytes := b.entries, &Value{arena: arena}, 0
	for i, item := range b.items {
		v.entry, v.detachedChunks, entries = entries[:item.size:item.size], nil, entries[item.size:]
		_, v.keyEnd = keyBounds(v.entry)
		if c.sentBytes = 0; item.large != nil {
			v.detachedChunks = item.large.chunks
		}
		if err := visit(item.db, v); err != nil {
			return err
		}
		if readBytes += item.size; item.large != nil {
			item.large.chunks.Release()
			b.items[i].large = nil
			c.credit(max(int(item.large.chargedBytes.Load())-c.sentBytes, 0))
		} else if c.sentBytes > 0 {
			// It was small values that filled the reader's buffer, and they count below.
			readBytes -= c.sentBytes
		}
	}
	c.credit(max(readBytes, 0))
	return nil
}

func (b *block) release() {
	for _, item := range b.items {
		if item.large != nil {
			item.large.chunks.Release()
		}
	}
	clear(b.items)
	b.entries, b.items = b.entries[:0], b.items[:0]
}

// abandon drops the copies, and makes no more.
func (c *copies) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.blocks {
		b.release()
	}
	c.abandoned, c.blocks, c.spare = true, nil, nil
	c.debtBytes.Store(0)
}

// Sent tells the snapshot, from within Each, that its reader has passed on so many
// bytes. Writers may then copy as much, so one huge value does not hold them up.
func (s *Snapshot) Sent(bytes int) {
	s.copies.sentBytes += bytes
	s.copies.credit(bytes)
}

// SnapshotInHurry reports whether writers will soon have to wait for the reader of the running
// snapshot, if there is one. It needs no lock.
func (k *Keyspace) SnapshotInHurry() bool {
	c := k.copying.Load()
	return c != nil && c.debtBytes.Load() > copyBudgetBytes/2
}

// Crowded reports whether writers may be waiting for a snapshot's reader. It needs no lock.
func (k *Keyspace) Crowded() bool { return k.crowded.Load() != nil }

// WaitForRoom holds a writer back while a snapshot's copies exceed their budget.
// The caller holds no stripe.
func (k *Keyspace) WaitForRoom() {
	if c := k.crowded.Load(); c != nil {
		c.waitForReader()
	}
}

func (c *copies) waitForReader() {
	progress, since := c.progress.Load(), time.Now()
	for ; c.debtBytes.Load() > copyBudgetBytes; time.Sleep(100 * time.Microsecond) {
		if now := c.progress.Load(); now != progress {
			progress, since = now, time.Now()
		} else if time.Since(since) > readerPatience {
			c.abandon()
		}
	}
	c.crowded.CompareAndSwap(c, nil)
}
