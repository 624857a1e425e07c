package hash

import (
	"cmp"
	"encoding/binary"
	"sort"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A schedule lists the deadlines of a large hash in order. Beside each is not the field, but only
// its hash, which leads to it. Two fields may share both.
type schedule struct {
	store *chunk.Store
	tree  pagetree.Tree
}

// A due is a record of a schedule: the deadline with the high half of the hash, and then its low half.
type due struct {
	key  uint64
	rest uint16
}

const (
	dueBytes       = 8 + 2
	maxDuesPerPage = 100
)

func dueOf(deadline int64, hash uint32) due {
	return due{uint64(deadline)<<16 | uint64(hash>>16), uint16(hash)}
}

func dueAt(records []byte, index int) due {
	record := records[index*dueBytes:][:dueBytes]
	return due{binary.LittleEndian.Uint64(record), binary.LittleEndian.Uint16(record[8:])}
}

func (d due) deadline() int64 { return int64(d.key >> 16) }

func (d due) hash() uint32 { return uint32(d.key)<<16 | uint32(d.rest) }

func (d due) isAfter(other due) bool {
	return cmp.Or(cmp.Compare(d.key, other.key), cmp.Compare(d.rest, other.rest)) > 0
}

func createSchedule(store *chunk.Store, root []byte) schedule {
	first, _ := store.New(0)
	return schedule{store, pagetree.Create(store, root, first, 0, 0)}
}

// seek points c at the page of the last record that is not after d, and returns the index after that.
func (s schedule) seek(c *pagetree.Cursor, d due) int {
	s.tree.Search(c, d.key, d.key, func(page []byte) bool { return !dueAt(page, 0).isAfter(d) })
	records := s.store.Read(c.ID())
	return sort.Search(c.Count(), func(i int) bool { return dueAt(records, i).isAfter(d) })
}

func (s schedule) add(d due) {
	var c pagetree.Cursor
	index := s.seek(&c, d)
	record := c.Page().Splice(index*dueBytes, index*dueBytes, dueBytes)
	binary.LittleEndian.PutUint64(record, d.key)
	binary.LittleEndian.PutUint16(record[8:], d.rest)
	if c.AddCount(1); index == 0 {
		c.SetKey(d.key)
	}
	if c.Count() > maxDuesPerPage {
		moved := c.Count() / 2
		right := c.Page().Split((c.Count() - moved) * dueBytes)
		c.AddCount(-moved)
		c.InsertAfter(right, moved, dueAt(s.store.Read(right), 0).key)
	}
}

// remove removes a record that is there.
func (s schedule) remove(d due) {
	var c pagetree.Cursor
	index := s.seek(&c, d) - 1
	if c.Count() == 1 {
		c.Remove()
		return
	}
	c.Page().Splice(index*dueBytes, (index+1)*dueBytes, 0)
	if c.AddCount(-1); index == 0 {
		c.SetKey(dueAt(s.store.Read(c.ID()), 0).key)
	}
}

// first returns the earliest record. Its deadline is zero if there is none.
func (s schedule) first() due {
	if s.tree.Len() == 0 {
		return due{}
	}
	var c pagetree.Cursor
	s.tree.Seek(&c, 0)
	return dueAt(s.store.Read(c.ID()), 0)
}

// countUpTo returns the number of deadlines that are not after a time.
func (s schedule) countUpTo(when int64) int {
	var c pagetree.Cursor
	index := s.seek(&c, dueOf(min(when, MaxDeadline), 1<<32-1))
	return c.Rank() + index
}
