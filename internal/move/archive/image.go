package archive

import (
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/ceiling"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// An Image is the keys of some slots at one time. It implements transfer.Image.
type Image struct {
	*Archive
	At timeline.Time
	// Shared and Libraries are set by Verify.
	Shared    topology.Shared
	Libraries [][]byte
	// MemoryBytes is about the most that Read takes for the keys which the logs have changed.
	MemoryBytes int64

	catalog *Catalog
	wanted  slots.Set
	// open slots are moving key by key.
	open    slots.Set
	sources []*source
}

// A source is one chain's part in an Image.
type source struct {
	*Share
	base    *Base
	stretch Stretch
	late    []Write
	survey  *survey
}

// Image takes a time at which the catalog Covers the slots.
func (a *Archive) Image(c *Catalog, at timeline.Time, wanted slots.Set) *Image {
	im := &Image{Archive: a, At: at, MemoryBytes: ceiling.Find().Bytes / 3, catalog: c, wanted: wanted}
	shares, _ := c.Shares(at, Whole)
	for _, share := range shares {
		share.Owned, share.Imported = share.Owned.Intersect(wanted), share.Imported.Intersect(wanted)
		if im.open = im.open.Union(share.Imported); share.Owned.Len()+share.Imported.Len() > 0 {
			im.sources = append(im.sources, &source{Share: share, base: share.baseBefore(at)})
		}
	}
	return im
}

// sideBySide is how many sources are read at once.
func sideBySide() int { return min(runtime.GOMAXPROCS(0)+1, 8) }

// Verify implements transfer.Image. Its error may be an Unsettled.
func (im *Image) Verify(ctx context.Context) (facts transfer.Facts, err error) {
	late, err := im.LateParts(ctx, im.catalog, im.At, im.wanted)
	if err != nil {
		return facts, err
	}
	reading, running := errgroup.WithContext(ctx)
	reading.SetLimit(sideBySide())
	for _, s := range im.sources {
		s.late = late[s.ID].Writes
		reading.Go(func() (err error) {
			if err = im.checkChunks(running, s.base); err == nil {
				s.stretch, err = im.Stretch(running, im.catalog, s.Chain, s.base.At, im.At)
			}
			if err == nil {
				s.survey, err = im.survey(running, s)
			}
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return facts, err
	}
	for _, s := range im.sources {
		facts.Keys, facts.LastDB = facts.Keys+s.base.Keys, max(facts.LastDB, s.base.LastDB, s.stretch.LastDB, s.survey.lastDB)
		facts.MostBytes += 2*s.base.MemoryBytes + 4*s.stretch.Bytes
	}
	if im.wanted.Len() == slots.Count {
		im.Shared, im.Libraries, err = im.SharedAt(ctx, im.catalog, im.At)
	}
	return facts, err
}

// Read implements transfer.Image.
func (im *Image) Read(ctx context.Context, open func(context.Context, slots.Set) (transfer.Taker, error)) ([][]byte, error) {
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(sideBySide())
	room := &room{limitBytes: im.MemoryBytes}
	readPiece := func(piece slots.Set, read func(take func(rdb.Key, slots.Slot) error) error) {
		if piece.Len() == 0 {
			return
		}
		reading.Go(func() error {
			taker, err := open(ctx, piece)
			if err != nil {
				return err
			}
			defer taker.Close()
			if err := read(taker.Take); err != nil {
				return err
			}
			return taker.Finish()
		})
	}
	for _, s := range im.sources {
		settled := s.Owned.Subtract(im.open)
		readPiece(settled, func(take func(rdb.Key, slots.Slot) error) error { return im.replay(ctx, s, settled, room, take) })
	}
	readPiece(im.open, func(take func(rdb.Key, slots.Slot) error) error { return im.replayOpen(ctx, room, take) })
	return im.Libraries, reading.Wait()
}

// replayOpen gives the keys of the slots that are moving key by key. Where both sides have one, the owner's is the true one.
func (im *Image) replayOpen(ctx context.Context, room *room, take func(rdb.Key, slots.Slot) error) error {
	type dbKey struct {
		db   int
		name string
	}
	taken := map[dbKey]bool{}
	takeOnce := func(key rdb.Key, slot slots.Slot) error {
		id := dbKey{key.DB, string(key.Name)}
		if taken[id] {
			return nil
		}
		taken[id] = true
		return take(key, slot)
	}
	for i, s := range slices.Concat(im.sources, im.sources) {
		side := s.Owned.Intersect(im.open)
		if i >= len(im.sources) {
			side = s.Imported
		}
		if side.Len() > 0 {
			if err := im.replay(ctx, s, side, room, takeOnce); err != nil {
				return err
			}
		}
	}
	return nil
}

// writes visits a source's log from its base up to the image's time, and then its late parts.
func (im *Image) writes(ctx context.Context, s *source, visit func(Write) error) error {
	err := im.Writes(ctx, s.stretch, visit)
	for _, w := range s.late {
		if err == nil {
			err = visit(w)
		}
	}
	return err
}
