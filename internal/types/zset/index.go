package zset

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/buckets"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// An index holds a link for each member. Members may share a hash, so a link
// only says where to look.
type index struct {
	store *chunk.Store
	table buckets.Table
}

// A link is a member's hash and its page.
type link uint64

const linkBytes = 8

func newLink(hash uint32, id chunk.ID) link { return link(hash) | link(id)<<32 }

func linkAt(links []byte) link { return link(binary.LittleEndian.Uint64(links)) }

func (l link) hash() uint32   { return uint32(l) }
func (l link) page() chunk.ID { return chunk.ID(l >> 32) }
func (l link) put(dst []byte) { binary.LittleEndian.PutUint64(dst, uint64(l)) }

// offsetIn returns where the link is in a bucket that has it.
func (l link) offsetIn(bucket []byte) int {
	at, _ := buckets.Bounds(bucket, buckets.PartOf(l.hash()))
	for linkAt(bucket[at:]) != l {
		at += linkBytes
	}
	return at
}

// linksFor returns the links among which those with a hash are.
func (x index) linksFor(hash uint32) []byte {
	bucket := x.table.Read(hash)
	start, end := buckets.Bounds(bucket, buckets.PartOf(hash))
	return bucket[start:end]
}

func linkLayout(links []byte) (size int, hash uint32) { return linkBytes, linkAt(links).hash() }

func (x index) find(slot *Slot) {
	for links := x.linksFor(slot.hash); !slot.Exists; links = links[linkBytes:] {
		if links = withHash(links, slot.hash); links == nil {
			return
		}
		slot.page = linkAt(links).page()
		x.store.Prefetch(slot.page)
		slot.findIn(x.store, x.store.Read(slot.page))
	}
}

func (x index) warm(members [][]byte) {
	pages := make([]chunk.ID, 0, chunk.PrefetchCount)
	hashes := page.AppendHashes(make([]uint32, 0, chunk.PrefetchCount), members)
	x.table.Warm(hashes, true)
	for _, hash := range hashes {
		if links := withHash(x.linksFor(hash), hash); len(links) > 0 {
			pages = append(pages, linkAt(links).page())
		}
	}
	x.store.PrefetchAll(pages, chunk.PrefetchBytes)
}

// warmPage starts loading the links to a page.
func (x index) warmPage(records []byte) {
	hashes := make([]uint32, 0, maxPageWeight/recordWeight)
	for at := 0; at < len(records); at = shape.End(records, at) {
		hashes = append(hashes, shape.Hash(records, at))
	}
	x.table.Warm(hashes, true)
}

// withHash skips to the first link with a hash.
func withHash(links []byte, hash uint32) []byte {
	for at := 0; at+linkBytes <= len(links); at += linkBytes {
		if binary.LittleEndian.Uint32(links[at:at+4]) == hash {
			return links[at:]
		}
	}
	return nil
}

func (x index) add(hash uint32, id chunk.ID) {
	bucket := x.table.Of(hash)
	_, end := buckets.Bounds(bucket.Records(), buckets.PartOf(hash))
	newLink(hash, id).put(buckets.Splice(bucket, buckets.PartOf(hash), end, end, linkBytes))
	x.table.Changed(1, linkBytes, linkLayout)
}

func (x index) move(hash uint32, from, to chunk.ID) {
	links := x.table.Of(hash).Edit()
	newLink(hash, to).put(links[newLink(hash, from).offsetIn(links):])
}

func (x index) remove(hash uint32, id chunk.ID) {
	bucket := x.table.Of(hash)
	at := newLink(hash, id).offsetIn(bucket.Records())
	buckets.Splice(bucket, buckets.PartOf(hash), at, at+linkBytes, 0)
	x.table.Changed(-1, -linkBytes, linkLayout)
}

func (x index) scan(cursor uint64, visit func(member page.Cell, score float64)) uint64 {
	bucket, next := x.table.Scan(cursor)
	links := bucket.Records()[buckets.HeaderBytes:]
	for at := 0; at < len(links); at += linkBytes {
		// Equal links, which are rare, stand for their page's members with that hash in turn.
		l, earlier := linkAt(links[at:]), 0
		for other := l.offsetIn(bucket.Records()) - buckets.HeaderBytes; other < at; other += linkBytes {
			if linkAt(links[other:]) == l {
				earlier++
			}
		}
		visit(x.element(l, earlier))
	}
	return next
}

// element returns what a link leads to, after passing over so many others with its hash.
func (x index) element(l link, passed int) (member page.Cell, score float64) {
	records := x.store.Read(l.page())
	for at := 0; ; at = shape.End(records, at) {
		if shape.Hash(records, at) == l.hash() {
			if passed--; passed < 0 {
				score, _ = scoreAt(records, at)
				return shape.Key(x.store, records, at), score
			}
		}
	}
}
