package keyspace

import (
	"github.com/holdfast-kv/holdfast/internal/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// maxSampledBuckets bounds one call of Sample where few keys have a deadline.
const maxSampledBuckets = 4096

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
	for examined, wraps := 0, 0; len(refs) < count && examined < maxSampledBuckets && wraps < 2; {
		t, from := &p.tables[p.sampleCursor.table()], p.sampleCursor.position()
		buckets := min(count-len(refs)+examined/4+1, splitBuckets)
		next := from.end(t.segment(from.hash()))
		if (!timedOnly || t.segment(from.hash()).earliest != never) && !k.Sheltered(slotAt(stripe, int(t.index))) {
			next = t.visit(p, from, buckets, func(ref offheap.Ref) {
				ref.Prefetch()
				refs = append(refs, ref)
			})
		}
		examined += buckets
		if p.sampleCursor = p.sampleCursor.at(next); p.sampleCursor.table() == len(p.tables) {
			p.sampleCursor = 0
			wraps++
		}
		if timedOnly {
			refs = withDeadline(refs)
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

func withDeadline(refs []offheap.Ref) []offheap.Ref {
	kept := refs[:0]
	for _, ref := range refs {
		if header(*ref.Word()).has(hasDeadline) {
			kept = append(kept, ref)
		}
	}
	return kept
}
