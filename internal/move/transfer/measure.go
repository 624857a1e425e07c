package transfer

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

// A Measure describes the keys that a restore would write.
type Measure struct {
	Sizes
	Keys   int64
	LastDB int
	// Slots are those that have any.
	Slots slots.Set
}

// MeasureImage reads an Image that has been verified, and keeps none of it.
func MeasureImage(ctx context.Context, image Image, options RestoreOptions) (*Measure, error) {
	total, mu, now := new(Measure), new(sync.Mutex), time.Now().UnixMilli()
	_, err := image.Read(ctx, func(ctx context.Context, _ slots.Set) (Taker, error) {
		return &scale{ctx: ctx, options: &options, now: now, total: total, mu: mu}, nil
	})
	return total, err
}

// A scale is the Taker that measures a piece.
type scale struct {
	Measure
	ctx     context.Context
	options *RestoreOptions
	now     int64
	mu      *sync.Mutex // guards total
	total   *Measure
}

func (s *scale) Take(key rdb.Key, slot slots.Slot) error {
	if s.options.Has(key.Name, slot) && !s.options.leavesOut(key.Deadline, s.now) {
		s.Sizes[slot] += key.Bytes()
		s.Slots.Add(slot)
		s.Keys, s.LastDB = s.Keys+1, max(s.LastDB, key.DB)
	}
	return s.ctx.Err()
}

func (s *scale) Finish() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot := range s.Slots.All() {
		s.total.Sizes[slot] += s.Sizes[slot]
	}
	s.total.Keys, s.total.LastDB, s.total.Slots = s.total.Keys+s.Keys, max(s.total.LastDB, s.LastDB), s.total.Slots.Union(s.Slots)
	return nil
}

func (*scale) Close() {}

// Of returns more than the keys can take in a node that has some slots.
func (f Facts) Of(set slots.Set, in Group) int64 {
	if f.Sizes != nil {
		return f.Sizes.Of(set, in)
	} else if in.Cluster {
		return f.MostBytes + min(f.Keys, int64(set.Len()))*slotBytes
	}
	return f.MostBytes
}
