package keyspace

import (
	"context"

	"github.com/holdfast-kv/holdfast/internal/offheap"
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
	// unread is the parts that the reader has not finished; at is its place in the first.
	unread []stripePart
	at     cursor

	copies copies
}

type stripePart struct {
	*part
	stripe Stripes
}

// Snapshot starts a snapshot once no other runs. It calls atPoint while it holds
// all stripes; the caller holds none, and must close the snapshot.
func (k *Keyspace) Snapshot(ctx context.Context, atPoint func()) (*Snapshot, error) {
	select {
	case k.snapshotTurn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s := &Snapshot{keyspace: k, copies: copies{crowded: &k.crowded}}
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
	s.copies.add(p.snapshotDB, &v)
}
