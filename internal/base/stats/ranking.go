package stats

import (
	"cmp"
	"container/heap"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
)

const (
	rankingShards = 16
	// shardContenders is how many keys each shard follows at once.
	shardContenders = 128
	// maxRankedNameBytes is how much of a key's name is kept.
	maxRankedNameBytes = 1024
)

// A Ranking finds the heaviest keys among any number, in at most a few megabytes. It is the
// Space-Saving algorithm: a new key takes the place of the lightest, and starts with its weight.
// So no key is lost that has more than one part in shardContenders of its shard's weight.
type Ranking struct {
	seed   maphash.Seed
	shards [rankingShards]rankingShard
}

// A rankingShard is a heap of contenders, the lightest first.
type rankingShard struct {
	mu         sync.Mutex // guards the rest; a leaf
	contenders []*contender
	byHash     map[uint64]*contender
	total      int64
}

type contender struct {
	hash      uint64
	name      []byte
	nameBytes int
	// inherited is the part of weight that other keys may have brought.
	weight, inherited int64
	place             int
}

// A Ranked is a key, and a weight that it is sure to have had.
type Ranked struct {
	Name   string
	Weight int64
}

// NewRanking returns an empty ranking.
func NewRanking() *Ranking {
	r := &Ranking{seed: maphash.MakeSeed()}
	for i := range r.shards {
		r.shards[i].byHash = map[uint64]*contender{}
	}
	return r
}

// Add adds to a key's weight.
func (r *Ranking) Add(name []byte, weight int64) {
	hash := maphash.Bytes(r.seed, name)
	s := &r.shards[hash%rankingShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.byHash[hash]
	if c == nil {
		c = s.vacate()
		c.hash, c.nameBytes, c.inherited = hash, len(name), c.weight
		c.name = append(c.name[:0], name[:min(len(name), maxRankedNameBytes)]...)
		s.byHash[hash] = c
	}
	c.weight += weight
	s.total += weight
	heap.Fix(s, c.place)
}

func (s *rankingShard) vacate() *contender {
	if len(s.contenders) < shardContenders {
		c := new(contender)
		heap.Push(s, c)
		return c
	}
	delete(s.byHash, s.contenders[0].hash)
	return s.contenders[0]
}

// Heaviest returns up to count keys, the heaviest first, and the weight of all that were added.
func (r *Ranking) Heaviest(count int) (keys []Ranked, total int64) {
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for _, c := range s.contenders {
			keys = append(keys, Ranked{Shortened(c.name, c.nameBytes), c.weight - c.inherited})
		}
		total += s.total
		s.mu.Unlock()
	}
	slices.SortFunc(keys, func(a, b Ranked) int { return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Name, b.Name)) })
	return keys[:min(count, len(keys))], total
}

// Shortened shows the start of a text of wholeBytes, as the slow log does.
func Shortened(start []byte, wholeBytes int) string {
	if len(start) == wholeBytes {
		return string(start)
	}
	return fmt.Sprintf("%s... (%d more bytes)", start, wholeBytes-len(start))
}

func (s *rankingShard) Len() int           { return len(s.contenders) }
func (s *rankingShard) Less(i, j int) bool { return s.contenders[i].weight < s.contenders[j].weight }
func (s *rankingShard) Pop() any           { panic("stats: a contender is replaced, never removed") }

func (s *rankingShard) Swap(i, j int) {
	s.contenders[i], s.contenders[j] = s.contenders[j], s.contenders[i]
	s.contenders[i].place, s.contenders[j].place = i, j
}

func (s *rankingShard) Push(added any) {
	c := added.(*contender)
	c.place, s.contenders = len(s.contenders), append(s.contenders, c)
}
