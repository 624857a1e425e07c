package keyspace

import (
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxSampleSteps bounds one call of Sample that finds little.
const maxSampleSteps = 4096

// Sample visits about count keys in one stripe of a database, going on from where
// it last stopped. Unlike random draws, that comes to every key once in each
// round. With timedOnly, it visits only keys with a deadline. It skips sheltered
// slots. visit only reads.
func (k *Keyspace) Sample(db, stripe, count int, timedOnly bool, visit func(*Value)) {
	p := k.part(db, stripe).Load()
	if p == nil {
		return
	}
	refs := make([]offheap.Ref, 0, 64)
	for steps, wraps := 0, 0; len(refs) < count && steps < maxSampleSteps && wraps < 2; steps++ {
		t, from := &p.tables[p.sampleCursor.table()], p.sampleCursor.position()
		s := t.segment(from.hash())
		next := from.end(s)
		switch {
		case s.count == 0 || k.Sheltered(slotAt(stripe, int(t.index))):
		case timedOnly:
			refs, next = s.appendTimed(refs, from)
		default:
			next = t.visit(p, from, min(count-len(refs)+1, splitBuckets), func(ref offheap.Ref) {
				ref.Prefetch()
				refs = append(refs, ref)
			})
		}
		if p.sampleCursor = p.sampleCursor.at(next); p.sampleCursor.table() == len(p.tables) {
			p.sampleCursor = 0
			wraps++
		}
	}
	v := &p.sampled
	for _, ref := range refs {
		v.attach(p, &p.tables[0], ref, 0)
		if k.clustered && v.header().has(hasChunks) {
			v.table = p.table(slots.Of(v.Key()))
		}
		visit(v)
	}
}

// Random points v at a random key, if there is one. The caller holds all stripes.
func (k *Keyspace) Random(db int, v *Value) bool {
	shelter := k.shelter.Load()
	keys := k.count(db, AllStripes, shelter).Keys
	if keys == 0 {
		return false
	}
	rank := rand.IntN(keys)
	for i := range k.stripes {
		p := k.part(db, i).Load()
		if p == nil {
			continue
		}
		if keys, _ := shelter.visible(p, i); rank >= keys {
			rank -= keys
			continue
		}
		for j := range p.tables {
			if shelter.hides(slotAt(i, j)) {
				continue
			}
			t := &p.tables[j]
			if rank -= int(t.keys); rank < 0 {
				v.view(p, t, t.random())
				return true
			}
		}
	}
	panic("keyspace: the counts of keys disagree")
}

// random returns an entry of a table that is not empty.
func (t *table) random() offheap.Ref {
	for {
		s := t.segment(rand.Uint64())
		if bucket := s.buckets()[rand.IntN(s.layout().capacity())]; bucket != 0 {
			return refIn(bucket)
		}
	}
}
