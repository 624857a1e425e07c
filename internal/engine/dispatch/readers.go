package dispatch

import (
	"maps"
	"slices"
)

// A readerTable holds, by key name, the ids of the clients that may have cached the key. Most
// keys have one reader, and then no set of their own. The zero table is ready for use.
type readerTable struct {
	first  map[string]int64
	others map[string]map[int64]struct{}
}

func (t *readerTable) add(name []byte, id int64) (newKey, newReader bool) {
	first, known := t.first[string(name)]
	if !known {
		if t.first == nil {
			t.first, t.others = map[string]int64{}, map[string]map[int64]struct{}{}
		}
		t.first[string(name)] = id
		return true, true
	}
	others := t.others[string(name)]
	if _, known := others[id]; known || first == id {
		return false, false
	}
	if others == nil {
		others = map[int64]struct{}{}
		t.others[string(name)] = others
	}
	others[id] = struct{}{}
	return false, true
}

// take removes a key, and returns its readers.
func (t *readerTable) take(name []byte) []int64 {
	first, known := t.first[string(name)]
	if !known {
		return nil
	}
	readers := slices.AppendSeq([]int64{first}, maps.Keys(t.others[string(name)]))
	delete(t.first, string(name))
	delete(t.others, string(name))
	return readers
}
