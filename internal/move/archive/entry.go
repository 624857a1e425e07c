package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/move/destination"
)

const (
	// headerGuessBytes holds most headers, so that one request is enough.
	headerGuessBytes = 4 << 10
	recentHeaders    = 1024
	// entriesAhead is how many small objects are asked for at once.
	entriesAhead = 16
)

// ErrOvertaken says that another archiver has written to the archive.
var ErrOvertaken = errors.New("another archiver has written to the archive")

// A header begins an entry, as one seal. The seals of its sections follow, in their order.
type header struct {
	Seq     Seq       `json:"seq"`
	Written time.Time `json:"written"`
	Changes []Change  `json:"changes"`
	// Skips says that some entries before it count for nothing. Only the catalog that follows it says which.
	Skips bool `json:"skips,omitempty"`
}

// An Entry is ready to be written, as often as it takes.
type Entry struct {
	header  *header
	content []byte
}

// NewEntry returns the next one.
func (a *Archive) NewEntry(changes []Change) *Entry {
	return a.entryOf(&header{Seq: a.Catalog().Seq + 1, Changes: changes})
}

func (a *Archive) entryOf(h *header) *Entry {
	h.Written = time.Now().UTC()
	text, _ := json.Marshal(h) // It has no type that could fail.
	pieces := [][]byte{a.sealer.seal(nil, entryName(h.Seq), text)}
	for _, change := range h.Changes {
		if s := change.Section; s != nil {
			pieces, s.sealed = append(pieces, s.sealed), nil
		}
	}
	return &Entry{h, slices.Concat(pieces...)}
}

// Write adds an entry to the archive and to its catalog. After ErrOvertaken the Archive needs a Refresh.
func (a *Archive) Write(ctx context.Context, e *Entry) error {
	err := a.claim(ctx, e)
	if err == nil {
		a.catalog.Store(a.Catalog().after(e.header))
	}
	return err
}

func (a *Archive) claim(ctx context.Context, e *Entry) error {
	name := entryName(e.header.Seq)
	err := a.store.Create(ctx, name, e.content)
	if errors.Is(err, fs.ErrExist) {
		// It is this very entry if a reply was lost.
		var head []byte
		if head, err = a.read(ctx, name, 0, int64(sealHeadBytes)); IsDamage(err) || err == nil && !bytes.Equal(head, e.content[:sealHeadBytes]) {
			return ErrOvertaken
		}
	}
	return err
}

// CheckLead is for a writer that has been silent. Another may have gone on for so long that the next entry is free again.
func (a *Archive) CheckLead(ctx context.Context) error {
	for _, err := range a.store.List(ctx, catalogFolder, catalogName(a.Catalog().Seq)) {
		return cmp.Or(err, ErrOvertaken)
	}
	return nil
}

func (a *Archive) header(ctx context.Context, seq Seq) (*header, error) {
	cached := &a.recent[seq%recentHeaders]
	if h := cached.Load(); h != nil && h.Seq == seq {
		return h, nil
	}
	name := entryName(seq)
	head, err := a.read(ctx, name, 0, headerGuessBytes)
	if length, _ := sealLength(head); err == nil && length > int64(len(head)) {
		head, err = a.read(ctx, name, 0, length)
	}
	if err != nil {
		return nil, err
	}
	h, _, err := a.parseHeader(seq, head)
	if err == nil {
		cached.Store(h)
	}
	return h, err
}

// parseHeader also returns how long the whole entry should be.
func (a *Archive) parseHeader(seq Seq, content []byte) (h *header, length int64, err error) {
	name := entryName(seq)
	var text []byte
	if length, err = sealLength(content); err == nil {
		text, err = a.sealer.open(name, content[:min(length, int64(len(content)))], nil)
	}
	if err != nil {
		return nil, 0, a.damaged(name, "%v", err)
	}
	if json.Unmarshal(text, &h) != nil || h == nil || h.Seq != seq || slices.ContainsFunc(h.Changes, Change.malformed) {
		return nil, 0, a.damaged(name, "does not hold an entry")
	}
	for _, change := range h.Changes {
		if s := change.Section; s != nil {
			s.seq, s.start, length = seq, length, length+s.SealedBytes
		}
	}
	return h, length, nil
}

func (c Change) malformed() bool {
	invalid := func(h HoldingAt) bool { return !h.Valid() }
	return c.Section != nil && (c.Section.SealedBytes < 0 || slices.ContainsFunc(c.Section.Holdings, invalid)) ||
		c.Begun != nil && slices.ContainsFunc(c.Begun.Holdings, invalid)
}

// checkEntry reads all of one.
func (a *Archive) checkEntry(ctx context.Context, seq Seq) error {
	content, err := a.read(ctx, entryName(seq), 0, destination.ToEnd)
	if err != nil {
		return err
	}
	h, length, err := a.parseHeader(seq, content)
	if err != nil {
		return err
	} else if length != int64(len(content)) {
		return a.damaged(entryName(seq), "has %d bytes, and should have %d", len(content), length)
	}
	for _, change := range h.Changes {
		if s := change.Section; s != nil && s.SealedBytes > 0 {
			if _, err := a.sealer.check(s.name(), content[s.start:s.start+s.SealedBytes]); err != nil {
				return a.damaged(entryName(seq), "%v", err)
			}
		}
	}
	return nil
}

// Refresh reads the entries that the catalog lacks. Damage among them is no error, and is in the catalog.
func (a *Archive) Refresh(ctx context.Context) error {
	c := a.Catalog()
	if c.Seq > 0 && c.Damage == nil {
		if err := a.catchUp(ctx, c); err != nil || a.Catalog().Damage == nil {
			return err
		}
	}
	// The entry that seems lost may only have outlived its use.
	stored, err := a.storedCatalog(ctx)
	if err != nil {
		return err
	}
	if c = a.Catalog(); stored.Seq > c.Seq {
		c = stored
	}
	return a.catchUp(ctx, c)
}

func (a *Archive) catchUp(ctx context.Context, from *Catalog) error {
	c := new(*from)
	c.Damage, c.last = nil, c.Seq
	for name, err := range a.store.List(ctx, logFolder, entryName(c.Seq)) {
		if seq, isEntry := seqOf(name); err != nil {
			return err
		} else if isEntry {
			c.last = max(c.last, seq)
		}
	}
	first := c.Seq + 1
	for h, err := range inOrder(ctx, int(c.last-c.Seq), entriesAhead, func(ctx context.Context, i int) (*header, error) { return a.header(ctx, first+Seq(i)) }) {
		if err == nil && h.Skips {
			err = a.damaged(catalogName(h.Seq), isMissing)
		}
		if IsDamage(err) {
			c.Damage = err
			break
		} else if err != nil {
			return err
		}
		c = c.after(h)
	}
	a.catalog.Store(c)
	return nil
}

// storedCatalog returns the newest that can be read, or an empty one. The entries after it make up for the others.
func (a *Archive) storedCatalog(ctx context.Context) (*Catalog, error) {
	stored, err := a.storedCatalogs(ctx)
	for _, seq := range slices.Backward(stored) {
		if c, err := a.readCatalog(ctx, seq); !IsDamage(err) {
			return c, err
		}
	}
	return new(Catalog), err
}

func (a *Archive) readCatalog(ctx context.Context, seq Seq) (*Catalog, error) {
	c := new(Catalog)
	err := a.fetchJSON(ctx, catalogName(seq), c)
	if err == nil && (c.Seq != seq || slices.ContainsFunc(c.Chains, func(chain *Chain) bool { return chain == nil || Change{Begun: chain}.malformed() })) {
		err = a.damaged(catalogName(seq), "does not hold a catalog")
	}
	return c, err
}

func (a *Archive) storedCatalogs(ctx context.Context) (stored []Seq, err error) {
	for name, err := range a.store.List(ctx, catalogFolder, "") {
		if seq, ok := seqOf(name); err != nil {
			return nil, err
		} else if ok {
			stored = append(stored, seq)
		}
	}
	return stored, nil
}

// StoreCatalog stores one, and deletes all before the one before it.
func (a *Archive) StoreCatalog(ctx context.Context, c *Catalog) error {
	if err := a.storeJSON(ctx, catalogName(c.Seq), c); err != nil {
		return err
	}
	stored, err := a.storedCatalogs(ctx)
	for _, seq := range stored[:max(len(stored)-2, 0)] {
		err = errors.Join(err, a.store.Delete(ctx, catalogName(seq)))
	}
	return err
}

// SkipDamage lets a writer go on after an entry that cannot be read. The chains then go on from before that.
func (a *Archive) SkipDamage(ctx context.Context) error {
	c := new(*a.Catalog())
	c.Skipped = append(slices.Clip(c.Skipped), Skip{c.Seq + 1, c.last})
	// The entry comes first, so that no other writer goes on from what is skipped.
	e := a.entryOf(&header{Seq: c.last + 1, Skips: true})
	if err := a.claim(ctx, e); err != nil {
		return err
	}
	c = c.after(e.header)
	c.Damage = nil
	if err := a.StoreCatalog(ctx, c); err != nil {
		return fmt.Errorf("cannot pass over damage: %w", err)
	}
	a.catalog.Store(c)
	return nil
}
