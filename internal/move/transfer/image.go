package transfer

import (
	"context"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

// An Image is the keys of some slots, as they were at one moment: a backup, RDB files, or a point in an archive.
type Image interface {
	// Verify reads all that Read will, and fails on an object that is damaged or missing.
	Verify(ctx context.Context) (Facts, error)
	// Read comes after Verify, any number of times. It gives each key once, whatever its deadline. It
	// opens a Taker for each of its pieces, several of which it may read side by side. No two pieces
	// have a slot in common, and they are the same each time. It returns the error of a Taker, or wraps it.
	Read(ctx context.Context, open func(context.Context, slots.Set) (Taker, error)) (libraries [][]byte, err error)
}

// Facts are what an Image knows without Read.
type Facts struct {
	// Keys is about how many it has.
	Keys int64
	// LastDB is no lower than the highest database that has keys.
	LastDB int
	// MostBytes is more than its keys take in a node.
	MostBytes int64
	// Sizes, unless it is nil, divides that among the slots.
	Sizes *Sizes
}

// A Taker takes the keys of one piece of an Image, from one goroutine.
type Taker interface {
	// Take must not keep the key.
	Take(key rdb.Key, slot slots.Slot) error
	// Finish comes after the last key, and Close in any case.
	Finish() error
	Close()
}
