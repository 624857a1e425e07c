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
	// Proxies is empty, or has the living proxy and then perhaps the second.
	Proxies []string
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
	// fixedTags are those of slots that stay on the first shard.
	fixedTags []string
	// anchoredTags are those of slots that stay on several.
	anchoredTags []string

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
	// proxied says that those clients use the living proxy. guests use the second one, if there is one.
	proxied bool
	guests  []step
	// spread puts its keys in several slots, which never move.
	spread bool
	// crossing puts them on several shards. onlookers are then its direct clients.
	crossing  bool
	onlookers []step
	// final, if set, reads it at the end of a round.
	final func(*client) history.Op
	// lasting keeps its key from round to round.
	lasting bool
}

type step func(*client)

// objects returns them afresh, as steps may keep state.
func (m *Mix) objects() []object {
	direct := []object{
		shared(busyRegister), busyRegister(), quietRegister(), quietRegister(), shared(counter), counter(), set(), set(),
		shared(lock), lock(), shared(func() object { return bank(history.MultiBank) }), bank(history.LuaBank),
		shared(func() object { return queue(history.Pop) }), queue(history.Move),
		lingeringRegister(), lingeringRegister(), lingeringRegister(), lingeringRegister(),
	}
	if len(m.target.Proxies) == 0 {
		return direct
	}
	if !m.Crosses() {
		return append(direct, proxiedObjects()...)
	}
	return slices.Concat(direct, proxiedObjects(), crossingObjects())
}

// Crosses reports whether it has workloads on several shards.
func (m *Mix) Crosses() bool { return m.target.Cluster && len(m.target.Proxies) > 0 }

// Routes returns those that its clients take.
func (m *Mix) Routes() []history.Route {
	return []history.Route{history.Direct, history.LivingProxy, history.SecondProxy}[:1+len(m.target.Proxies)]
}

func tagOf(index int) string { return fmt.Sprintf("{%d}", index) }

// Tags returns the hash tags of the slots that may move. Each object of one shard has a slot to itself, so that a
// held write to one does not hold the reads of another.
func (m *Mix) Tags() (tags []string) {
	for i, o := range m.objects() {
		if !o.spread && !o.crossing {
			tags = append(tags, tagOf(i))
		}
	}
	if m.Crosses() {
		return append(tags, rovingTags...)
	}
	return tags
}

// NewMix starts the clock of a run.
func NewMix(target Target, seed uint64) *Mix {
	m := &Mix{target: target, seed: seed, started: time.Now(), stop: func() {}}
	m.fixedTags, m.anchoredTags = fixedTags(m.Tags()), anchoredTags(m.Tags())
	return m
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
	for i, o := range m.objects() {
		for j, step := range slices.Concat(o.roaming, o.loyal) {
			c := m.newClient(ctx, i, o)
			c.loyal = j >= len(o.roaming)
			m.keepBusy(c, step)
		}
		for j := 0; j < len(o.guests) && len(m.target.Proxies) > 1; j++ {
			c := m.newClient(ctx, i, o)
			c.route = history.SecondProxy
			m.keepBusy(c, o.guests[j])
		}
		for _, step := range o.onlookers {
			c := m.newClient(ctx, i, o)
			c.route, c.loyal = history.Direct, true
			m.keepBusy(c, step)
		}
	}
}

func (m *Mix) keepBusy(c *client, step step) {
	m.running.Go(func() {
		defer c.close()
		for c.round.Err() == nil {
			step(c)
			c.pause()
		}
	})
}

func (m *Mix) newClient(ctx context.Context, index int, o object) *client {
	m.clients++
	c := &client{
		mix: m, id: m.clients, workload: o.workload, key: tagOf(index) + string(o.workload), round: ctx, spread: o.spread,
		random: rand.New(rand.NewPCG(m.seed, uint64(m.clients))), conns: map[string]*conn{},
	}
	if o.spread {
		c.key = m.fixedTags[0] + c.key
	}
	if o.crossing {
		c.places = m.placesOf(index)
	}
	if !o.lasting {
		c.key += fmt.Sprint("-", m.rounds)
	}
	if o.proxied {
		c.route = history.LivingProxy
	}
	return c
}

func (c *client) pause() {
	select {
	case <-c.round.Done():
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
	for i, o := range m.objects() {
		c := m.newClient(ctx, i, o)
		defer c.close()
		for tries := 0; o.final != nil && o.final(c).Outcome != history.Done; tries++ {
			if ctx.Err() != nil {
				return fmt.Errorf("%s cannot be read", c.key)
			}
			// The first try is often only redirected.
			if tries > 0 {
				c.pause()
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
