package keyspace

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/chunk"
	"github.com/holdfast-kv/holdfast/internal/offheap"
)

const (
	// copyBudgetBytes is how much writers may copy ahead of a snapshot's reader
	// before they wait for it.
	copyBudgetBytes = 64 << 20
	// readerPatience is how long writers wait before they give the snapshot up.
	readerPatience = 2 * time.Second
	// bucketsPerStep bounds what the reader copies under one hold of a stripe.
	bucketsPerStep = 128
)

// ErrSnapshotAbandoned says that a snapshot's reader was too slow for the writes.
var ErrSnapshotAbandoned = errors.New("the snapshot was given up: its reader stalled while writes filled its memory budget")

// A Snapshot is the data as it was at one moment, read while writes go on.
//
// Starting one flips the parity of every table, which marks all entries as
// needed. Whoever reaches a marked entry first, the reader or a writer, copies
// it and clears the mark. Large values are frozen, and copied by chunk.
type Snapshot struct {
	keyspace *Keyspace
	counts   []Counts
	// unread is the parts that the reader has not finished; at is its place in the first.
	unread []stripePart
	at     cursor

	// mu guards the fields below. It comes after the stripes.
	mu        sync.Mutex
	copies    copies
	abandoned bool
	// drained closes when the reader next takes the copies.
	drained chan struct{}
}

type stripePart struct {
	*part
	stripe Stripes
}

// copies is a run of entries, and what goes with each.
type copies struct {
	entries []byte
	items   []copied
}

type copied struct {
	db, size int
	chunks   *chunk.Store
}

// Snapshot starts a snapshot once no other runs. It calls atPoint while it holds
// all stripes; the caller holds none, and must close the snapshot.
func (k *Keyspace) Snapshot(ctx context.Context, atPoint func()) (*Snapshot, error) {
	select {
	case k.snapshotTurn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s := &Snapshot{keyspace: k}
	k.Lock(AllStripes)
	defer k.Unlock(AllStripes)
	for db := range k.Databases() {
		s.counts = append(s.counts, k.Count(db, AllStripes))
		for i := range k.stripes {
			p := k.stripes[i].parts[db]
			if p == nil || p.keys == 0 {
				continue
			}
			p.snapshot, p.snapshotDB = s, db
			for j := range p.tables {
				p.tables[j].parity = !p.tables[j].parity
			}
			s.unread = append(s.unread, stripePart{p, 1 << i})
		}
	}
	atPoint()
	return s, nil
}

// Counts describes each database at the snapshot's moment.
func (s *Snapshot) Counts() []Counts { return s.counts }

// Each calls visit once for every key, expired or not, with no lock held. The
// databases come mostly, but not strictly, in order. The value is read-only and
// valid during the call. Each may be called once.
func (s *Snapshot) Each(visit func(db int, v *Value) error) error {
	var batch copies
	for more := true; more; {
		more = s.step()
		if !s.exchange(&batch) {
			return ErrSnapshotAbandoned
		}
		err := batch.each(s.keyspace.stripes[0].arena, visit)
		batch.release()
		if err != nil {
			return err
		}
	}
	return nil
}

// Close ends the snapshot. One that was not read to its end still has to clear
// its marks, which takes a pass over the keys.
func (s *Snapshot) Close() {
	s.abandon()
	for more := true; more; {
		more = s.step()
	}
	<-s.keyspace.snapshotTurn
}

// step preserves the next few entries, and reports whether any are left.
func (s *Snapshot) step() bool {
	if len(s.unread) == 0 {
		return false
	}
	p := s.unread[0]
	s.keyspace.Lock(p.stripe)
	defer s.keyspace.Unlock(p.stripe)
	refs := make([]offheap.Ref, 0, 2*bucketsPerStep)
	t := &p.tables[s.at.table()]
	s.at = s.at.at(t.visit(p.part, s.at.position(), bucketsPerStep, func(ref offheap.Ref) {
		ref.Prefetch()
		refs = append(refs, ref)
	}))
	for _, ref := range refs {
		s.preserve(p.part, t, ref)
	}
	if s.at.table() == len(p.tables) {
		s.unread, s.at, p.snapshot = s.unread[1:], 0, nil
		if p.dropped {
			p.sweeper.freeParts([]*part{p.part})
		}
	}
	return len(s.unread) > 0
}

// preserve copies an entry if the snapshot still needs it. The caller holds its stripe.
func (s *Snapshot) preserve(p *part, t *table, ref offheap.Ref) {
	var v Value
	v.attach(p, t, ref, 0)
	if v.header().has(parityBit) == t.parity {
		return
	}
	v.setHeader(v.header() ^ parityBit)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.abandoned {
		return
	}
	item := copied{db: p.snapshotDB, size: len(v.entry)}
	if store := v.Chunks(); store != nil {
		item.chunks = store.Freeze()
	}
	s.copies.entries = append(s.copies.entries, v.entry...)
	s.copies.items = append(s.copies.items, item)
	if len(s.copies.entries) > copyBudgetBytes && s.drained == nil {
		s.drained = make(chan struct{})
		s.keyspace.crowded.Store(s)
	}
}

// exchange swaps an empty batch for the copies, unless the snapshot was given up.
func (s *Snapshot) exchange(batch *copies) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	*batch, s.copies = s.copies, *batch
	s.admitWriters()
	return !s.abandoned
}

func (s *Snapshot) abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = true
	s.copies.release()
	s.copies = copies{}
	s.admitWriters()
}

func (s *Snapshot) admitWriters() {
	if s.drained != nil {
		s.keyspace.crowded.Store(nil)
		close(s.drained)
		s.drained = nil
	}
}

// WaitForRoom holds a writer back while a snapshot's copies exceed their budget.
// The caller holds no stripe.
func (k *Keyspace) WaitForRoom() {
	if s := k.crowded.Load(); s != nil {
		s.waitForReader()
	}
}

func (s *Snapshot) waitForReader() {
	s.mu.Lock()
	drained := s.drained
	s.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(readerPatience):
		s.abandon()
	}
}

func (c *copies) each(arena *offheap.Arena, visit func(db int, v *Value) error) error {
	entries, v := c.entries, &Value{arena: arena}
	for _, item := range c.items {
		v.entry, v.detachedChunks, entries = entries[:item.size:item.size], item.chunks, entries[item.size:]
		_, v.keyEnd = keyBounds(v.entry)
		if err := visit(item.db, v); err != nil {
			return err
		}
	}
	return nil
}

func (c *copies) release() {
	for _, item := range c.items {
		if item.chunks != nil {
			item.chunks.Release()
		}
	}
	clear(c.items)
	c.entries, c.items = c.entries[:0], c.items[:0]
}
