package dispatch

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// A keyTable lists, for the keys of one stripe, who is interested in each, in
// order of arrival. Entries are added under the stripe's lock, so a command that
// holds it misses none.
type keyTable[T any] struct {
	size atomic.Int32

	mu    sync.Mutex // guards spare, lists and every list in it; it comes after the stripes
	lists map[dbKey]*list.List
	// spare is an empty list, or nil.
	spare *list.List
}

type dbKey struct {
	db   int
	name string
}

// A listing is one entry of a keyTable.
type listing[T any] struct {
	table   *keyTable[T]
	key     dbKey
	element *list.Element
}

func (t *keyTable[T]) empty() bool { return t.size.Load() == 0 }

func (t *keyTable[T]) add(key dbKey, item T) listing[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lists == nil {
		t.lists = map[dbKey]*list.List{}
	}
	items := t.lists[key]
	if items == nil {
		if items, t.spare = t.spare, nil; items == nil {
			items = list.New()
		}
		t.lists[key] = items
		t.size.Add(1)
	}
	return listing[T]{t, key, items.PushBack(item)}
}

func (l listing[T]) remove() {
	t := l.table
	t.mu.Lock()
	defer t.mu.Unlock()
	items := t.lists[l.key]
	if items.Remove(l.element); items.Len() == 0 {
		delete(t.lists, l.key)
		t.spare = items
		t.size.Add(-1)
	}
}

// each visits the items of a key until visit returns false. visit takes no lock.
func (t *keyTable[T]) each(db int, name []byte, visit func(T) bool) {
	t.eachAfter(nil, db, name, visit)
}

// eachAfter is each that skips up to an element, if that is still in the middle of the list.
func (t *keyTable[T]) eachAfter(after *list.Element, db int, name []byte, visit func(T) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	items := t.lists[dbKey{db, string(name)}]
	if items == nil {
		return
	}
	element := items.Front()
	if after != nil && after.Next() != nil {
		element = after.Next()
	}
	for element != nil && visit(element.Value.(T)) {
		element = element.Next()
	}
}

// keys returns the keys of the databases from first to last.
func (t *keyTable[T]) keys(first, last int) []dbKey {
	if t.empty() {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var keys []dbKey
	for key := range t.lists {
		if key.db >= first && key.db <= last {
			keys = append(keys, key)
		}
	}
	return keys
}
