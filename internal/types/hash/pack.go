package hash

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
	"github.com/holdfast-kv/holdfast/internal/types/layout/draft"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// fewFields is the most that are quicker to compare with each other than to hash.
const fewFields = 24

func sourceOf(pairs [][]byte) dict.Source {
	return func(i int) (field, value page.Cell) {
		return page.CellOf(pairs[2*i]), page.CellOf(pairs[2*i+1])
	}
}

// PackedBytes returns the payload that Pack needs for alternating fields and values.
// It reports false unless they are few, repeat no field and fit the packed form.
func PackedBytes(pairs [][]byte, encoding *config.Encoding) (size int, ok bool) {
	if len(pairs)/2 > fewFields {
		return 0, false
	}
	for i := 0; i < len(pairs); i += 2 {
		for earlier := 0; earlier < i; earlier += 2 {
			if bytes.Equal(pairs[earlier], pairs[i]) {
				return 0, false
			}
		}
	}
	return dict.Pairs(nil).PackedBytes(len(pairs)/2, sourceOf(pairs), limitsOf(encoding))
}

// Pack fills a new value of the size that PackedBytes gave. Unlike setting the
// fields one by one, that never moves the value.
func Pack(v *keyspace.Value, pairs [][]byte) { dict.Pairs(v).Pack(len(pairs)/2, sourceOf(pairs)) }

// SetAll is Set for alternating fields and values, and returns how many fields are new.
func (h Hash) SetAll(pairs [][]byte, encoding *config.Encoding) (added int) {
	if len(pairs)/2 > fewFields && len(h.value.Payload()) == 0 {
		return h.fill(pairs, limitsOf(encoding))
	}
	// As in Valkey, the number of arguments decides, whether or not they are new.
	if len(pairs)/2 > encoding.HashMaxListpackEntries && h.value.Chunks() == nil {
		dict.Pairs(h.value).Unpack()
	}
	warms := len(pairs) > 2 && h.value.Chunks() != nil && h.value.Chunks().IsHuge()
	for i := 0; i < len(pairs); i += 2 {
		if warms && i%(2*chunk.PrefetchCount) == 0 {
			h.dict().Warm(pairs[i:min(len(pairs), i+2*chunk.PrefetchCount)], 2)
		}
		if h.Set(pairs[i], pairs[i+1], encoding) {
			added++
		}
	}
	return added
}

var drafts draft.Pool[page.Cell]

// NewDraft returns a draft for up to capacity fields with their values, which the caller releases.
func NewDraft(capacity int) *draft.Draft[page.Cell] { return drafts.New(capacity) }

func (h Hash) fill(pairs [][]byte, limits page.Limits) int {
	fields := NewDraft(len(pairs) / 2)
	defer fields.Release()
	for i := 0; i < len(pairs); i += 2 {
		value, _ := fields.Put(page.CellOf(pairs[i]))
		if *value = page.CellOf(pairs[i+1]); len(pairs[i+1]) > limits.TextBytes || len(pairs)/2 > limits.Entries {
			limits.Entries = 0
		}
	}
	h.store(fields, limits)
	return len(fields.Elements)
}

// store gives an empty hash the fields of a draft.
func (h Hash) store(d *draft.Draft[page.Cell], limits page.Limits) {
	if fields := d.Elements; len(fields) > 0 {
		h.dict().Fill(len(fields), func(i int) (field, value page.Cell) { return fields[i].Name, fields[i].Value },
			func(i int) uint32 { return fields[i].Hash() }, limits)
	}
}
