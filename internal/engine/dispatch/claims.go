package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// claims keep other commands off the stripes of a write until the clients that were blocked on
// its keys have had their turns. The writer cannot just keep its locks for that, because a
// blocked command may need more stripes, out of order.
type claims struct {
	// all is the union of sets. A writer's claim joins it while the writer holds those stripes.
	all atomic.Uint64
	// precedence belongs to the one command that has been sent back so often that it claims
	// its own stripes. It comes before them.
	precedence sync.Mutex

	mu   sync.Mutex // guards the rest; a leaf
	sets []keyspace.Stripes
	// released is signalled when a set goes. Its lock is mu.
	released sync.Cond
}

// maxSetbacks is how often a command makes way for claims before it takes precedence.
const maxSetbacks = 3

func (k *claims) cover(stripes keyspace.Stripes) bool {
	return keyspace.Stripes(k.all.Load())&stripes != 0
}

func (k *claims) add(set keyspace.Stripes) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.sets = append(k.sets, set)
	k.all.Or(uint64(set))
}

// release undoes one add. An empty set was never added.
func (k *claims) release(set keyspace.Stripes) {
	if set == 0 {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	at := slices.Index(k.sets, set)
	k.sets = slices.Delete(k.sets, at, at+1)
	k.all.Store(uint64(k.besides(0)))
	k.released.Broadcast()
}

// besides returns the union of the sets, less one that is the caller's own.
func (k *claims) besides(own keyspace.Stripes) (union keyspace.Stripes) {
	for _, set := range k.sets {
		if set == own {
			own = 0
		} else {
			union |= set
		}
	}
	return union
}

// makeWay takes stripes with lock once nobody else claims them. The caller holds none.
func (k *claims) makeWay(stripes keyspace.Stripes, lock func() error, unlock func(keyspace.Stripes)) error {
	var own keyspace.Stripes
	for setbacks := 1; ; setbacks++ {
		if setbacks == maxSetbacks {
			k.precedence.Lock()
			defer k.precedence.Unlock()
			own = stripes
			k.add(own)
			defer k.release(own)
		}
		k.mu.Lock()
		for k.besides(own)&stripes != 0 {
			k.released.Wait()
		}
		k.mu.Unlock()
		if err := lock(); err != nil {
			return err
		}
		k.mu.Lock()
		free := k.besides(own)&stripes == 0
		k.mu.Unlock()
		if free {
			return nil
		}
		unlock(stripes)
	}
}
