package backup

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file deals with files that have keys in the same slots, as do those of servers that clients shard by themselves.

// piecesOf takes the slots in which each file has keys.
func piecesOf(files []*file, used []slots.Set) (pieces []piece) {
	for i, next := range files {
		joined := piece{slots: used[i]}
		pieces = slices.DeleteFunc(pieces, func(other piece) bool {
			common := other.slots.Intersect(used[i])
			if common.Len() > 0 {
				joined = piece{joined.slots.Union(other.slots), append(joined.files, other.files...), joined.shared.Union(other.shared).Union(common)}
			}
			return common.Len() > 0
		})
		joined.files = append(joined.files, next)
		pieces = append(pieces, joined)
	}
	return pieces
}

// checkEachKeyOnce refuses a key that is in two files, since nothing says which value is right.
func (p piece) checkEachKeyOnce(ctx context.Context) error {
	if len(p.files) == 1 {
		return nil
	}
	// Two hashes stand for a key, whatever the length of its name.
	seeds, firstIn := [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, map[[2]uint64]*file{}
	for i, current := range p.files {
		if _, err := current.each(ctx, func(key rdb.Key, slot slots.Slot) error {
			if !p.shared.Has(slot) {
				return nil
			}
			id := [2]uint64{maphash.Bytes(seeds[0], key.Name), maphash.Bytes(seeds[1], key.Name) + uint64(key.DB)}
			if first := firstIn[id]; first != nil && first != current {
				return fmt.Errorf("%s and %s both have the key %.100q\nGive one file for each shard, or restore them one after another with --merge",
					first.path(), current.path(), key.Name)
			} else if i+1 < len(p.files) {
				firstIn[id] = current
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
