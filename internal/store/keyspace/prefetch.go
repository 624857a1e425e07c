package keyspace

import (
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

const (
	// typicalEntryBytes covers a header, a key and a short value.
	typicalEntryBytes = 96
	// typicalProbeBytes covers the buckets in which most searches end.
	typicalProbeBytes = 64
	maxPrefetchProbes = 24
	// PrefetchGroup is about how many cache misses the processor can have under way.
	PrefetchGroup = 16
)

// A Lead is where a key's bucket was a moment ago. It is found without the stripe, so it
// may be out of date. That wastes a prefetch and no more: slabs stay mapped until Close.
type Lead struct {
	layout layout
	hash   uint64
}

// PrefetchBuckets starts loading some keys' places in their tables, and appends their leads. It needs no lock.
func (k *Keyspace) PrefetchBuckets(db int, keys []Key, leads []Lead) []Lead {
	var homes [PrefetchGroup]offheap.Ref
	for len(keys) > 0 {
		group := keys[:min(len(keys), PrefetchGroup)]
		for i := range group {
			key, l := &group[i], layout(0)
			if p := k.part(db, key.stripe()).Load(); p != nil {
				l = p.table(key.Slot()).segment(key.hash).layout()
			}
			homes[i], leads = l.ref()+offheap.Ref(8*l.home(l.tag(key.hash))), append(leads, Lead{l, key.hash})
		}
		offheap.PrefetchEach(homes[:len(group)], typicalProbeBytes)
		keys = keys[len(group):]
	}
	return leads
}

// PrefetchEntries starts loading the entries of up to PrefetchGroup keys. It pays off some
// time after PrefetchBuckets, and likewise needs no lock.
func PrefetchEntries(leads []Lead) {
	var room [PrefetchGroup]offheap.Ref
	entries := room[:0]
	for _, lead := range leads {
		l := lead.layout
		buckets, tag := l.buckets(), l.tag(lead.hash)
		for i := l.home(tag); i < min(l.home(tag)+maxPrefetchProbes, len(buckets)); i++ {
			if bucket := atomic.LoadUint64(&buckets[i]); bucket == 0 {
				break
			} else if bucket>>tagShift == tag {
				entries = append(entries, refIn(bucket))
				break
			}
		}
	}
	offheap.PrefetchEach(entries, typicalEntryBytes)
}

// PrefetchLock starts taking a key's lock from the core that had it last.
func (k *Keyspace) PrefetchLock(key Key) { offheap.PrefetchForWrite(&k.stripes[key.stripe()]) }
