package keyspace

import (
	"math/bits"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
	"github.com/holdfast-kv/holdfast/slots"
)

// StripeCount is the number of locks that keys are spread over.
const StripeCount = 64

// Stripes is a set of stripes, one bit each.
type Stripes uint64

// AllStripes covers every key.
const AllStripes = ^Stripes(0)

// StripeOf returns the stripe that guards a slot.
func StripeOf(slot slots.Slot) Stripes { return 1 << (slot % StripeCount) }

func (s Stripes) first() int { return bits.TrailingZeros64(uint64(s)) % StripeCount }

type stripe struct {
	// mu guards the stripe's parts and all that they hold. Stripes are locked in
	// ascending order, before any other lock of the data path.
	mu sync.Mutex
	// reservedUntil is set while the stripe's holder has let go of mu. See Reserve.
	reservedUntil <-chan struct{}
	arena         *offheap.Arena
	_             [40]byte // A stripe fills a cache line.
}

// Lock takes a set of stripes.
func (k *Keyspace) Lock(set Stripes) {
	for until := k.LockUnlessReserved(set); until != nil; until = k.LockUnlessReserved(set) {
		<-until
	}
}

// LockUnlessReserved takes a set of stripes and returns nil. If one is reserved, or
// becomes so during the wait, it takes none and returns the reservation's channel.
func (k *Keyspace) LockUnlessReserved(set Stripes) <-chan struct{} {
	for rest := set; rest != 0; rest &= rest - 1 {
		stripe := &k.stripes[rest.first()]
		stripe.mu.Lock()
		if until := stripe.reservedUntil; until != nil {
			stripe.mu.Unlock()
			k.Unlock(set &^ rest)
			return until
		}
	}
	return nil
}

// TryLock takes a set of stripes if all are free, and otherwise none.
func (k *Keyspace) TryLock(set Stripes) bool {
	for rest := set; rest != 0; rest &= rest - 1 {
		if !k.stripes[rest.first()].tryLock() {
			k.Unlock(set &^ rest)
			return false
		}
	}
	return true
}

// maxSpins takes a few microseconds, which is less than sleeping and waking do.
const maxSpins = 4000

// SpinLock is TryLock that waits a moment for a single stripe. A mutex does so too, but not
// while its core has another goroutine to run, such as a reader of the log.
func (k *Keyspace) SpinLock(set Stripes) bool {
	for spins := 0; spins < maxSpins && set&(set-1) == 0; spins++ {
		if k.stripes[set.first()].tryLock() {
			return true
		}
	}
	return false
}

func (s *stripe) tryLock() bool {
	if !s.mu.TryLock() {
		return false
	}
	if s.reservedUntil != nil {
		s.mu.Unlock()
		return false
	}
	return true
}

// Unlock releases a set of stripes.
func (k *Keyspace) Unlock(set Stripes) {
	for ; set != 0; set &= set - 1 {
		k.stripes[set.first()].mu.Unlock()
	}
}

// Reserve tells all who wait for some stripes that the caller, who holds them, may do so
// for long. Nothing but an unlock wakes a goroutine that sleeps on a mutex, so it swaps the
// mutexes for a mark. The caller ends that with Reclaim, and then closes until.
func (k *Keyspace) Reserve(set Stripes, until <-chan struct{}) {
	for ; set != 0; set &= set - 1 {
		stripe := &k.stripes[set.first()]
		stripe.reservedUntil = until
		stripe.mu.Unlock()
	}
}

// Reclaim makes reserved stripes locked ones again. The order of the locks does not
// matter here, because whoever finds the mark lets go at once.
func (k *Keyspace) Reclaim(set Stripes) {
	for ; set != 0; set &= set - 1 {
		stripe := &k.stripes[set.first()]
		stripe.mu.Lock()
		stripe.reservedUntil = nil
	}
}
