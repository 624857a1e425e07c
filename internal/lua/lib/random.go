package lib

import (
	"math"
	"math/rand/v2"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// Random is the generator that a node's scripts share. Its zero value starts anywhere.
type Random struct{ state atomic.Uint64 }

// started is set in a state that is not the zero value.
const started = 1 << 63

// advance is POSIX's lrand48, so that a seed gives the numbers that it gives in Redis.
func advance(state uint64) uint64 { return (state*0x5deece66d + 0xb) & (1<<48 - 1) }

func (r *Random) next() uint64 {
	for {
		old := r.state.Load()
		state := advance(old)
		if old == 0 {
			state = advance(rand.Uint64())
		}
		if r.state.CompareAndSwap(old, state|started) {
			return state
		}
	}
}

// A generator has a state of its own once its script has given a seed, which scripts beside it must not disturb.
type generator struct {
	shared *Random
	seeded bool
	state  uint64
}

func (g *generator) seed(t *thread) int {
	g.seeded, g.state = true, uint64(uint32(t.IntArg(1)))<<16|0x330e
	return 0
}

func (g *generator) draw(t *thread) int {
	if g.seeded {
		g.state = advance(g.state)
	} else {
		g.state = g.shared.next()
	}
	fraction := float64(g.state>>17%math.MaxInt32) / math.MaxInt32
	low := 1
	switch t.Count() {
	case 0:
		return t.Return(value.Float(fraction))
	case 1:
	case 2:
		low = t.IntArg(1)
	default:
		t.Fail("wrong number of arguments")
	}
	high := t.IntArg(t.Count())
	if low > high {
		t.BadArgument(t.Count(), "interval is empty")
	}
	return t.Return(value.Float(math.Floor(fraction*(float64(high)-float64(low)+1)) + float64(low)))
}
