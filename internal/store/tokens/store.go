// Package tokens remembers the tokens of HOLDFAST ONCE, each with its command's reply, until their
// deadlines. It reads no clock, and knows nothing of commands.
//
// Records lie in chunks in the order in which they came, and never change. Neither those nor the
// index hold a pointer, so the garbage collector has nothing to look at.
package tokens

import (
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// chunkBytes is the size of a chunk, unless it is made for one larger record.
	chunkBytes = 64 << 10
	// indexedBytes is about the most that a token takes of the index.
	indexedBytes = 64
)

// A position is a chunk's number times chunkBytes, and an offset. Later records have higher ones.
type position uint64

type chunk struct {
	start position
	// room has records up to used. Those before swept are out of the index.
	room        []byte
	used, swept int
}

// An indexPart is small enough to be copied at once, since a map never shrinks by itself.
type indexPart struct {
	positions map[ID]position
	peak      int
}

// floors has, for each slot, the position below which its records are dropped. It never changes.
type floors [slots.Count]position

func (f *floors) admit(r Record, at position) bool { return f == nil || at >= f[r.Slot()] }

type contents struct {
	index    [256]indexPart
	byNumber map[position]*chunk
	// chunks is only appended to, or else replaced, so that a View need not copy it.
	chunks []*chunk
	floors *floors
	// next is the start of the next chunk.
	next position
}

// A Store is safe for any goroutines. The zero Store is empty.
type Store struct {
	count, roomBytes atomic.Int64

	mu sync.Mutex // guards contents; a leaf
	contents
}

// Size returns the number of tokens and their memory, with those that are yet to be swept.
func (s *Store) Size() (count, bytes int64) {
	count = s.count.Load()
	return count, s.roomBytes.Load() + count*indexedBytes
}

// Find returns the record of a token that is in use at a time, or nil. It stays valid.
func (s *Store) Find(id ID, now int64) Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.find(id); r != nil && r.deadline() > now {
		return r
	}
	return nil
}

func (s *Store) find(id ID) Record {
	at, known := s.index[id[0]].positions[id]
	if !known {
		return nil
	}
	if r, _ := cutFramed(s.byNumber[at/chunkBytes].room[at%chunkBytes:]); s.floors.admit(r, at) {
		return r
	}
	return nil
}

// Apply takes a record at a time. Of two uses of a token, the one that lasts longer counts.
func (s *Store) Apply(r Record, now int64) error {
	var dropped slots.Set
	switch {
	case r.IsUse():
		if r.deadline() > now {
			s.add(r)
		}
	case len(r) > 0 && r[0] == dropRecord && dropped.UnmarshalText(r[1:]) == nil:
		s.drop(&dropped)
	default:
		return errMalformed
	}
	return nil
}

func (s *Store) add(r Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := r.id()
	if earlier := s.find(id); earlier != nil && earlier.deadline() >= r.deadline() {
		return
	}
	c, part := s.chunkFor(binary.MaxVarintLen32+len(r)), &s.index[id[0]]
	if part.positions == nil {
		part.positions = map[ID]position{}
	}
	before := len(part.positions)
	part.positions[id] = c.start + position(c.used)
	part.peak = max(part.peak, len(part.positions))
	s.count.Add(int64(len(part.positions) - before))
	c.used = len(appendFramed(c.room[:c.used], r))
}

func (s *Store) chunkFor(size int) *chunk {
	if len(s.chunks) > 0 {
		// Only the newest takes more, or positions would fall.
		if last := s.chunks[len(s.chunks)-1]; last.start+chunkBytes == s.next && last.used+size <= chunkBytes && last.swept < last.used {
			return last
		}
	}
	c := &chunk{start: s.next, room: make([]byte, max(size, chunkBytes))}
	if s.byNumber == nil {
		s.byNumber = map[position]*chunk{}
	}
	s.byNumber[c.start/chunkBytes], s.chunks, s.next = c, append(s.chunks, c), s.next+chunkBytes
	s.roomBytes.Add(int64(len(c.room)))
	return c
}

func (s *Store) drop(set *slots.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.chunks) == 0 {
		return
	}
	raised, last := new(floors), s.chunks[len(s.chunks)-1]
	if s.floors != nil {
		*raised = *s.floors
	}
	for slot := range set.All() {
		raised[slot] = last.start + position(min(last.used, chunkBytes))
	}
	s.floors = raised
}

// Sweep frees the tokens that are over at a time, a chunk at a step. One whose chunk has an earlier
// token that is still in use waits for that. pause runs between steps that have done work.
func (s *Store) Sweep(now int64, pause func()) {
	emptied := false
	for _, c := range s.View().chunks {
		worked, empty := s.sweepChunk(c, now)
		if emptied = emptied || empty; worked {
			pause()
		}
	}
	if !emptied {
		return
	}
	s.mu.Lock()
	s.chunks = slices.DeleteFunc(slices.Clone(s.chunks), func(c *chunk) bool { return c.swept == c.used })
	s.mu.Unlock()
	for i := range len(s.index) {
		s.shrink(i)
		pause()
	}
}

func (s *Store) sweepChunk(c *chunk, now int64) (worked, empty bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byNumber[c.start/chunkBytes] != c {
		return false, false // Adopt has come between.
	}
	for c.swept < c.used {
		r, size := cutFramed(c.room[c.swept:])
		id, at := r.id(), c.start+position(c.swept)
		if r.deadline() > now && s.floors.admit(r, at) {
			return worked, false
		}
		if indexed, known := s.index[id[0]].positions[id]; known && indexed == at {
			delete(s.index[id[0]].positions, id)
			s.count.Add(-1)
		}
		c.swept, worked = c.swept+size, true
	}
	delete(s.byNumber, c.start/chunkBytes)
	s.roomBytes.Add(-int64(len(c.room)))
	return worked, true
}

func (s *Store) shrink(i int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if part := &s.index[i]; len(part.positions) < part.peak/2 {
		smaller := make(map[ID]position, len(part.positions))
		maps.Copy(smaller, part.positions)
		*part = indexPart{smaller, len(smaller)}
	}
}

// Adopt replaces all tokens by those of a store that nothing else uses.
func (s *Store) Adopt(other *Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contents = other.contents
	s.count.Store(other.count.Load())
	s.roomBytes.Store(other.roomBytes.Load())
}
