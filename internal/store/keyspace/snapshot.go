package keyspace

import (
	"context"
	"errors"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// bucketsPerStep bounds what the reader copies under one hold of a stripe.
const bucketsPerStep = 128

// A Snapshot is the data as it was at one moment, read while writes go on.
//
// Starting one flips the parity of every table, which marks all entries as
// needed. Whoever reaches a marked entry first, the reader or a writer, copies
// it and clears the mark. Large values are frozen, and copied by chunk.
type Snapshot struct {
	keyspace *Keyspace
	counts   []Counts
	// unread is the parts that the reader has not finished; at is its place in the first table.
	unread []stripePart
	at     position

	copies copies
}

type stripePart struct {
	*part
	stripe Stripes
	// unread holds the indexes of the tables that are still to be read.
	unread []uint8
}

var errTorn = errors.New("the data holds half of a script that was abandoned")

// MarkTorn refuses every snapshot that has not started, for data that holds half of a change
// which will never be finished. The caller still holds the stripes of that change.
func (k *Keyspace) MarkTorn() { k.torn.Store(true) }

// Snapshot starts a snapshot once no other runs. It calls atPoint while it holds
// all stripes; the caller holds none, and must close the snapshot.
func (k *Keyspace) Snapshot(ctx context.Context, atPoint func()) (*Snapshot, error) {
	return k.SnapshotSlots(ctx, nil, atPoint)
}

// SnapshotSlots is Snapshot for some slots of a clustered keyspace. Nil is all. Its
// Counts are those of all slots.
func (k *Keyspace) SnapshotSlots(ctx context.Context, set *slots.Set, atPoint func()) (*Snapshot, error) {
	return k.SnapshotWhen(ctx, set, nil, atPoint)
}

// SnapshotWhen is SnapshotSlots that waits for ready, unless that is nil, once its turn has come.
// It holds no stripe meanwhile, and its moment follows at once.
func (k *Keyspace) SnapshotWhen(ctx context.Context, set *slots.Set, ready func() error, atPoint func()) (*Snapshot, error) {
	select {
	case k.snapshotTurn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if ready != nil {
		if err := ready(); err != nil {
			<-k.snapshotTurn
			return nil, err
		}
	}
	s := &Snapshot{keyspace: k, copies: copies{crowded: &k.crowded}}
	k.Lock(AllStripes)
	defer k.Unlock(AllStripes)
	if k.torn.Load() {
		<-k.snapshotTurn
		return nil, errTorn
	}
	for db := range k.Databases() {
		s.counts = append(s.counts, k.count(db, AllStripes, nil))
		for i := range k.stripes {
			p := k.part(db, i).Load()
			if p == nil || p.keys == 0 {
				continue
			}
			var tables []uint8
			for j := range p.tables {
				if t := &p.tables[j]; (set == nil || set.Has(slotAt(i, j))) && t.keys > 0 {
					t.parity, tables = !t.parity, append(tables, t.index)
				}
			}
			if tables != nil {
				p.snapshot, p.snapshotDB = s, db
				s.unread = append(s.unread, stripePart{p, 1 << i, tables})
			}
		}
	}
	k.copying.Store(&s.copies)
	atPoint()
	return s, nil
}

// Counts describes each database at the snapshot's moment.
func (s *Snapshot) Counts() []Counts { return s.counts }

// Each calls visit once for every key, expired or not, with no lock held. The
// databases come mostly, but not strictly, in order. The value is read-only and
// valid during the call. Each may be called once.
func (s *Snapshot) Each(visit func(db int, v *Value) error) error {
	var b *block
	for {
		var err error
		switch b, err = s.copies.next(b); {
		case err != nil:
			return err
		case b != nil:
			err = s.copies.read(b, s.keyspace.stripes[0].arena, visit)
		case len(s.unread) == 0:
			return nil
		default:
			s.step()
		}
		if err != nil {
			return err
		}
	}
}

// Close ends the snapshot. One that was not read to its end still has to clear
// its marks, which takes a pass over the keys.
func (s *Snapshot) Close() {
	s.copies.abandon()
	for more := true; more; {
		more = s.step()
	}
	s.keyspace.copying.Store(nil)
	<-s.keyspace.snapshotTurn
}

// step preserves the next few entries, and reports whether any are left.
func (s *Snapshot) step() bool {
	if len(s.unread) == 0 {
		return false
	}
	p := &s.unread[0]
	s.keyspace.Lock(p.stripe)
	defer s.keyspace.Unlock(p.stripe)
	refs := make([]offheap.Ref, 0, 2*bucketsPerStep)
	t := &p.tables[p.unread[0]]
	s.at = t.visit(p.part, s.at, bucketsPerStep, func(ref offheap.Ref) {
		ref.Prefetch()
		refs = append(refs, ref)
	})
	for _, ref := range refs {
		s.preserve(p.part, t, ref)
	}
	if s.at == endPosition {
		s.at, p.unread = 0, p.unread[1:]
	}
	if len(p.unread) == 0 {
		s.finishPart()
	}
	return len(s.unread) > 0
}

// finishPart lets go of the first unread part, and takes on the tables that it has lost.
func (s *Snapshot) finishPart() {
	p := s.unread[0]
	s.unread = s.unread[1:]
	for _, severed := range p.severed {
		var tables []uint8
		for i := range severed.tables {
			tables = append(tables, uint8(i))
		}
		if tables != nil {
			s.unread = append(s.unread, stripePart{severed, p.stripe, tables})
		}
	}
	p.snapshot, p.severed = nil, nil
	if p.dropped {
		p.sweeper.freeParts([]*part{p.part})
	}
}

// preserve copies an entry if the snapshot still needs it. The caller holds its stripe.
func (s *Snapshot) preserve(p *part, t *table, ref offheap.Ref) {
	var v Value
	v.attach(p, t, ref, 0)
	if v.header().has(parityBit) == t.parity {
		return
	}
	v.setHeader(v.header() ^ parityBit)
	s.copies.add(p.snapshotDB, &v)
}
