// Package forward is a proxy's end of its links. It reads clients' commands, says what each needs,
// and carries out what a session.Router decides. It runs no command itself.
package forward

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

const (
	// maxLanes bounds the links to each master.
	maxLanes = 8
	// tickInterval is how soon a command that was refused for now is tried again.
	tickInterval = 10 * time.Millisecond
	// idPrefixes keeps a CLIENT ID below 2^53, which JavaScript's numbers hold.
	idPrefixes = 1 << 21
)

// Config is what a Forwarder needs from its process.
type Config struct {
	Settings func() *config.Proxy
	Dialer   control.Dialer
	Logger   *slog.Logger
}

// A Forwarder serves the clients of one proxy.
type Forwarder struct {
	Config
	lanes   []*lane
	catalog atomic.Pointer[catalog]
	scripts scriptCache
	pool    server.Pool
	// scratches has those that are free.
	scratches chan scratch

	precedence session.Precedence
	// clock carries the masters' stamps from one to another.
	clock timeline.Clock
	// hurried receives a token when the lanes are to tick early.
	hurried chan struct{}

	group atomic.Pointer[topology.Group]
	// open says that a master has been heard, and that it lets anybody in.
	open       atomic.Bool
	linked     chan struct{}
	noteLinked func()
	problem    atomic.Pointer[string]

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex // guards the fields below; a leaf
	// idPrefix tells this proxy's ids from those of others, and of a node's own clients.
	idPrefix session.ID
	lastID   uint32
	clients  map[session.ID]*client
}

// New returns a forwarder that waits for a topology.
func New(c Config) *Forwarder {
	f := &Forwarder{
		Config: c, linked: make(chan struct{}), hurried: make(chan struct{}, 1),
		clients: map[session.ID]*client{}, idPrefix: session.ID(1+rand.Int64N(idPrefixes-1)) << 32,
	}
	f.noteLinked = sync.OnceFunc(func() { close(f.linked) })
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.catalog.Store(newCatalog(nil, config.Default[config.Node]().Databases))
	f.scratches = make(chan scratch, maxScratches)
	for range maxScratches {
		f.scratches <- scratch{}
	}
	for range min(runtime.GOMAXPROCS(0), maxLanes) {
		f.lanes = append(f.lanes, newLane(f))
	}
	f.running.Go(f.keepTime)
	return f
}

func (f *Forwarder) keepTime() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-ticker.C:
		case <-f.hurried:
		}
		f.eachLane((*lane).tick)
	}
}

func (f *Forwarder) eachLane(work func(*lane)) {
	for _, l := range f.lanes {
		l.mu.Lock()
		work(l)
		l.unlock()
	}
}

// Learn takes a newer topology.
func (f *Forwarder) Learn(group *topology.Group) {
	group = group.Indexed()
	f.group.Store(group)
	f.eachLane(func(l *lane) { l.router.Learn(group) })
}

// Open returns the handler of a new connection.
func (f *Forwarder) Open(conn *server.Conn) server.Handler {
	c := &client{forwarder: f, conn: conn, lane: f.lanes[int(conn.Loop())%len(f.lanes)], changed: make(chan struct{}, 1)}
	c.session.Driver = c
	c.session.Peer, _ = json.Marshal(conn.Peer()) // It has no type that could fail.
	f.register(c)
	c.lane.mu.Lock()
	defer c.lane.unlock()
	c.lane.router.Open(&c.session)
	return c
}

func (f *Forwarder) register(c *client) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for c.id == 0 || f.clients[c.id] != nil {
		f.lastID++
		c.id = f.idPrefix | session.ID(f.lastID)
	}
	c.session.ID, f.clients[c.id] = c.id, c
}

func (f *Forwarder) forget(c *client) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.clients, c.id)
}

func (f *Forwarder) holders() []server.Holder {
	f.mu.Lock()
	defer f.mu.Unlock()
	holders := make([]server.Holder, 0, len(f.clients))
	for _, c := range f.clients {
		if !c.conn.Closed() {
			holders = append(holders, server.Holder{Conn: c.conn, Bytes: c.heldBytes.Load() + c.stagedBytes.Load()})
		}
	}
	return holders
}

// Guarded reports whether a master has said that the group's default user has a password.
func (f *Forwarder) Guarded() bool {
	select {
	case <-f.linked:
		return !f.open.Load()
	default:
		return false
	}
}

// Linked closes once any master has answered.
func (f *Forwarder) Linked() <-chan struct{} { return f.linked }

// Drain closes each client once it has the reply to every command that has run. It returns when none is left, or ctx ends.
func (f *Forwarder) Drain(ctx context.Context) {
	// A connection outlives its session until the client has its output.
	var open []server.Holder
	for ; ctx.Err() == nil; wakeup.Sleep(ctx, tickInterval) {
		open = slices.DeleteFunc(open, func(h server.Holder) bool { return h.Conn.Closed() })
		if len(open) == 0 {
			open = f.holders()
		}
		if f.eachLane(func(l *lane) { l.router.Dismiss() }); len(open) == 0 {
			return
		}
	}
}

// Close ends all sessions and links.
func (f *Forwarder) Close() {
	f.stop()
	// A lane starts no goroutine once it has seen that.
	f.eachLane(func(*lane) {})
	f.running.Wait()
	for len(f.scratches) > 0 {
		(<-f.scratches).close()
	}
}

// Stats describe a proxy.
type Stats struct {
	// Shards counts those of the topology, and LinkedShards those whose master answers.
	Shards, LinkedShards int
	// Held counts the clients whose commands wait for a master.
	Held int64
	// The rest are totals. Recovered counts the replies that came from receipts.
	Commands, Recovered, Resent, TimedOut                       int64
	ClosedInDoubt, ClosedSubscribers, LinksLost, EvictedClients int64
	// Crossed counts the commands, transactions and pipelines that went to several shards as one.
	Crossed int64
	// Problem says why a shard has no link, if that is known.
	Problem string
}

// Stats returns the present ones.
func (f *Forwarder) Stats() Stats {
	s := Stats{EvictedClients: f.pool.Closed(), LinkedShards: -1}
	f.eachLane(func(l *lane) {
		shards, linked := l.router.Links()
		if s.Shards = shards; s.LinkedShards < 0 || linked < s.LinkedShards {
			s.LinkedShards = linked
		}
		counts := &l.router.Counts
		s.Held += int64(l.router.Held())
		s.Commands, s.Recovered, s.Resent = s.Commands+counts.Commands, s.Recovered+counts.Recovered, s.Resent+counts.Resent
		s.Crossed += counts.Crossed
		s.TimedOut, s.LinksLost = s.TimedOut+counts.TimedOut, s.LinksLost+counts.LinksLost
		s.ClosedInDoubt, s.ClosedSubscribers = s.ClosedInDoubt+counts.InDoubt, s.ClosedSubscribers+counts.MissedMessages
	})
	if group := f.group.Load(); group != nil && group.Level < topology.LevelSessions {
		s.Problem = fmt.Sprintf("the group is at feature level %d, and a proxy needs %d: upgrade all its nodes and sentinels", group.Level, topology.LevelSessions)
	} else if problem := f.problem.Load(); problem != nil && s.LinkedShards < s.Shards {
		s.Problem = *problem
	}
	return s
}
