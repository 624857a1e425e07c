// Package bookmarks keeps how far a shard has applied each stream of another server's writes.
// Every change is a record for the log. The package reads no clock and does no I/O.
package bookmarks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/slots"
)

// The limits. An import has a stream for each master of its source.
const (
	MaxCount     = 1024
	MaxNameBytes = 128
	MaxNoteBytes = 16 << 10
)

// letter starts the records of bookmarks among the log's memos.
const letter = 'p'

// ErrTooMany refuses one bookmark more than MaxCount.
var ErrTooMany = fmt.Errorf("the shard has %d bookmarks already", MaxCount)

// A Position is a place in a stream.
type Position struct {
	// Offset is where the last whole entry ends.
	Offset int64 `json:"offset"`
	// Step, unless zero, counts the commands that have run of the next entry, which ends at Within.
	Within int64 `json:"within,omitempty"`
	Step   int   `json:"step,omitempty"`
}

// Reach returns the end of the last entry of which anything has run.
func (p Position) Reach() int64 {
	if p.Step > 0 {
		return p.Within
	}
	return p.Offset
}

// Compare orders the positions of one stream.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Reach(), other.Reach()), cmp.Compare(cmp.Or(p.Step, math.MaxInt), cmp.Or(other.Step, math.MaxInt)))
}

// A Bookmark says that the keys of some slots are as a stream had them at a position.
type Bookmark struct {
	Name string `json:"name"`
	// Stamp is new with each batch. Series is shared by the bookmarks that go back to one full copy.
	Stamp  uint64 `json:"stamp"`
	Series uint64 `json:"series"`
	Position
	// Note is the sender's own.
	Note []byte `json:"note,omitempty"`
	// Slots is nil only in a record, where it leaves them as they were.
	Slots *slots.Set `json:"slots,omitempty"`
	// HeldUntil, unless zero, keeps the shard's keys from expiry and eviction. A master spoils the
	// bookmark once that time, in Unix milliseconds, has passed.
	HeldUntil int64 `json:"held_until,omitempty"`
	// Spoiled says why the stream cannot go on from here.
	Spoiled string `json:"spoiled,omitempty"`
	// Shared says that others than streams have written to the shard since it has had this bookmark.
	Shared bool `json:"shared,omitempty"`
	// Forgotten is for the record that removes a bookmark.
	Forgotten bool `json:"forgotten,omitempty"`
}

// Spoil keeps the first reason.
func (b *Bookmark) Spoil(reason string) { b.Spoiled, b.HeldUntil = cmp.Or(b.Spoiled, reason), 0 }

// Check returns why a store cannot take the bookmark, or nil.
func (b *Bookmark) Check() error {
	if b.Name == "" || len(b.Name) > MaxNameBytes || len(b.Note) > MaxNoteBytes {
		return fmt.Errorf("a bookmark needs a name of 1 to %d bytes, and a note of at most %d", MaxNameBytes, MaxNoteBytes)
	}
	return nil
}

func (b *Bookmark) record() []byte {
	text, _ := json.Marshal(b) // It has nothing that could fail.
	return append([]byte{letter}, text...)
}

// IsRecord reports whether a memo is a bookmark's.
func IsRecord(memo []byte) bool { return len(memo) > 0 && memo[0] == letter }

// A Store has a shard's bookmarks. The zero Store is empty.
type Store struct {
	// Holds, if set, has 1 added for as long as any bookmark has HeldUntil.
	Holds *atomic.Int32

	// unshared says that some bookmark is not Shared.
	unshared atomic.Bool

	mu      sync.Mutex // guards the rest; after the stripes, and before the log's lock
	byName  map[string]Bookmark
	holding int32
}

// Find returns the bookmark with a name, or the zero one.
func (s *Store) Find(name string) Bookmark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

// All returns the bookmarks in the order of their names.
func (s *Store) All() []Bookmark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.byName), func(a, b Bookmark) int { return cmp.Compare(a.Name, b.Name) })
}

// Full reports whether a new name would be one too many.
func (s *Store) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byName) >= MaxCount
}

// AnyUnshared takes no lock.
func (s *Store) AnyUnshared() bool { return s.unshared.Load() }

// Put stores a bookmark, and returns its record.
func (s *Store) Put(b Bookmark) (record []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.byName[b.Name].Slots
	if s.put(b); old != nil && b.Slots != nil && *old == *b.Slots {
		b.Slots = nil
	}
	return b.record()
}

// Edit offers each bookmark to change. For those that it has changed, it calls log before anyone can act on that.
func (s *Store) Edit(change func(*Bookmark) bool, log func(record []byte)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.byName {
		if change(&b) {
			b.Slots = nil
			log(b.record())
			s.put(b)
		}
	}
}

// Apply takes a record from a log.
func (s *Store) Apply(record []byte) error {
	var b Bookmark
	if !IsRecord(record) {
		return errors.New("a record is not a bookmark's")
	} else if err := cmp.Or(json.Unmarshal(record[1:], &b), b.Check()); err != nil {
		return fmt.Errorf("a bookmark's record is damaged: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.byName[b.Name]; !known && !b.Forgotten && len(s.byName) >= MaxCount {
		return ErrTooMany
	}
	s.put(b)
	return nil
}

func (s *Store) put(b Bookmark) {
	if s.byName == nil {
		s.byName = map[string]Bookmark{}
	}
	b.Slots = cmp.Or(b.Slots, s.byName[b.Name].Slots)
	if b.Slots == nil {
		b.Slots = new(slots.Set)
	}
	if s.byName[b.Name] = b; b.Forgotten {
		delete(s.byName, b.Name)
	}
	s.publish()
}

func (s *Store) publish() {
	holding, unshared := int32(0), false
	for _, b := range s.byName {
		if unshared = unshared || !b.Shared; b.HeldUntil != 0 {
			holding = 1
		}
	}
	if s.unshared.Store(unshared); s.Holds != nil {
		s.Holds.Add(holding - s.holding)
	}
	s.holding = holding
}

// Snapshot returns the records that rebuild the store, a line to each.
func (s *Store) Snapshot() (saved []byte) {
	for _, b := range s.All() {
		saved = append(append(saved, b.record()...), '\n')
	}
	return saved
}

// Load reads what Snapshot has returned.
func Load(saved []byte) (*Store, error) {
	s := new(Store)
	for record := range bytes.Lines(saved) {
		if err := s.Apply(record); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Adopt takes the bookmarks of a store that is of no more use, in place of its own.
func (s *Store) Adopt(other *Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName = other.byName
	s.publish()
}
