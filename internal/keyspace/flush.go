package keyspace

import (
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/chunk"
	"github.com/holdfast-kv/holdfast/internal/pace"
)

// maxInlineFreeChunks is the largest value that is freed under its stripe's lock.
const maxInlineFreeChunks = 64

// A sweeper frees large things in the background.
type sweeper struct {
	running sync.WaitGroup
	// turn keeps the background to one core.
	turn           sync.Mutex
	pending, freed atomic.Int64
}

func (s *sweeper) start(values int, free func(pause func())) <-chan struct{} {
	done := make(chan struct{})
	s.pending.Add(int64(values))
	s.running.Go(func() {
		s.turn.Lock()
		defer s.turn.Unlock()
		free(new(pace.Pacer).Pace)
		s.freed.Add(int64(values))
		s.pending.Add(-int64(values))
		close(done)
	})
	return done
}

func (s *sweeper) freeStore(store *chunk.Store) {
	if store.Len() <= maxInlineFreeChunks {
		store.Release()
		return
	}
	s.start(1, store.ReleaseInSteps)
}

func (s *sweeper) freeParts(parts []*part) <-chan struct{} {
	values := 0
	for _, p := range parts {
		values += p.keys
	}
	return s.start(values, func(pause func()) {
		for _, p := range parts {
			p.free(pause)
		}
	})
}

// BackgroundFrees returns how many values wait to be freed, and how many were.
// It needs no lock.
func (k *Keyspace) BackgroundFrees() (pending, freed int64) {
	return k.sweeper.pending.Load(), k.sweeper.freed.Load()
}

// Freeing reports whether memory is being freed in the background. It needs no lock.
func (k *Keyspace) Freeing() bool { return k.sweeper.pending.Load() > 0 }

// Flush empties the databases from first to last. The caller holds all stripes.
// The channel closes once the memory that no snapshot needs is free.
func (k *Keyspace) Flush(first, last int) <-chan struct{} {
	var garbage []*part
	for i := first * StripeCount; i < (last+1)*StripeCount; i++ {
		switch p := k.parts[i].Swap(nil); {
		case p == nil:
		case p.snapshot != nil:
			p.dropped = true
		default:
			garbage = append(garbage, p)
		}
	}
	return k.sweeper.freeParts(garbage)
}

// Swap exchanges two databases. The caller holds all stripes.
func (k *Keyspace) Swap(a, b int) {
	for i := range k.stripes {
		k.part(a, i).Store(k.part(b, i).Swap(k.part(a, i).Load()))
	}
}

// Blank returns an empty keyspace of the same shape and memory, to load data
// into. It needs no lock, and neither does the result while one goroutine has
// it. The result ends in Adopt or Discard, never in Close.
func (k *Keyspace) Blank() *Keyspace {
	blank := newKeyspace(k.Databases(), k.clustered, k.seed, k.heap, k.sweeper)
	blank.SetFirstAccess(k.firstAccess.Load())
	return blank
}

// Adopt replaces all data by that of a keyspace from Blank. The caller holds all stripes.
func (k *Keyspace) Adopt(loaded *Keyspace) {
	k.Discard()
	for i := range k.parts {
		k.parts[i].Store(loaded.parts[i].Swap(nil))
	}
}

// Discard empties every database. The caller holds all stripes.
func (k *Keyspace) Discard() { k.Flush(0, k.Databases()-1) }
