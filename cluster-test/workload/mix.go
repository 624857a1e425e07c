package workload

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// meanPause keeps the load light, and histories short enough to check.
const meanPause = 40 * time.Millisecond

// A Target is the group that a Mix uses.
type Target struct {
	Name             string
	Cluster          bool
	Nodes, Sentinels []string
	// Patience is how long most clients wait for a reply.
	Patience time.Duration
	// Login returns no user and no TLS for a group that needs none.
	Login func() (user, password string, _ *tls.Config)
}

// A Mix runs every workload at once, in rounds. Each round has fresh keys, but for the sets.
type Mix struct {
	target  Target
	seed    uint64
	started time.Time

	rounds, clients int
	stop            context.CancelFunc
	running         sync.WaitGroup

	// mu guards ops, which are the round's.
	mu  sync.Mutex
	ops []history.Op
}

// An object is a key, or some in one slot, and the clients that use it.
type object struct {
	workload history.Workload
	// roaming and loyal hold each client's step.
	roaming, loyal []step
	// final reads it at the end of a round.
	final func(*client) history.Op
	// lasting keeps its key from round to round.
	lasting bool
}

type step func(*client)

// objects returns them afresh, as steps may keep state.
func objects() []object {
	return []object{
		busyRegister(), busyRegister(), quietRegister(), quietRegister(), counter(), counter(), set(), set(),
		lock(), lock(), bank(history.MultiBank), bank(history.LuaBank), queue(history.Pop), queue(history.Move),
		lingeringRegister(), lingeringRegister(), lingeringRegister(), lingeringRegister(),
	}
}

// Tags returns the hash tags of all keys. Each object has a slot to itself, so that a
// held write to one does not hold the reads of another.
func Tags() (tags []string) {
	for i := range objects() {
		tags = append(tags, fmt.Sprintf("{%d}", i))
	}
	return tags
}

// NewMix starts the clock of a run.
func NewMix(target Target, seed uint64) *Mix {
	return &Mix{target: target, seed: seed, started: time.Now(), stop: func() {}}
}

// Started is when the clock of the operations was at 0.
func (m *Mix) Started() time.Time { return m.started }

// Now reads that clock.
func (m *Mix) Now() time.Duration { return time.Since(m.started) }

// Begin starts a round.
func (m *Mix) Begin() {
	m.rounds, m.ops = m.rounds+1, nil
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	for i, o := range objects() {
		for j, step := range slices.Concat(o.roaming, o.loyal) {
			c := m.newClient(i, o)
			c.loyal = j >= len(o.roaming)
			m.running.Go(func() {
				defer c.close()
				for ctx.Err() == nil {
					step(c)
					c.pause(ctx)
				}
			})
		}
	}
}

func (m *Mix) newClient(index int, o object) *client {
	m.clients++
	key := Tags()[index] + string(o.workload)
	if !o.lasting {
		key += fmt.Sprint("-", m.rounds)
	}
	return &client{
		mix: m, id: m.clients, workload: o.workload, key: key,
		random: rand.New(rand.NewPCG(m.seed, uint64(m.clients))), conns: map[string]*conn{},
	}
}

func (c *client) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(c.random.Int64N(int64(2 * meanPause)))):
	}
}

// Stop waits for the requests under way.
func (m *Mix) Stop() {
	m.stop()
	m.running.Wait()
}

// Finish stops the round, and then reads each object until that succeeds or ctx ends.
func (m *Mix) Finish(ctx context.Context) error {
	m.Stop()
	for i, o := range objects() {
		c := m.newClient(i, o)
		defer c.close()
		for tries := 0; o.final(c).Outcome != history.Done; tries++ {
			if ctx.Err() != nil {
				return fmt.Errorf("%s cannot be read", c.key)
			}
			// The first try is often only redirected.
			if tries > 0 {
				c.pause(ctx)
			}
		}
	}
	return nil
}

// Ops returns the round's operations so far.
func (m *Mix) Ops() []history.Op {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clip(m.ops)
}

func (m *Mix) record(op history.Op) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ops = append(m.ops, op)
}
