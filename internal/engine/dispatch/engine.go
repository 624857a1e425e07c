package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// An Engine runs the commands of one node.
type Engine struct {
	Settings *config.Live[config.Node]
	Data     *keyspace.Keyspace
	Log      *log.Log
	Logger   *slog.Logger
	Hub      pubsub.Hub
	Stats    stats.Registry
	SlowLog  stats.CommandLog
	Meters   Meters
	Spikes   stats.Spikes
	// Users is set by LoadUsers.
	Users     *acl.Users
	AccessLog acl.Log

	Blocker Blocker
	Watches Watches
	Tracker Tracker
	Expiry  Expiry
	Scripts Scripts
	// Receipts changes under any stripe, together with the log.
	Receipts session.Ledger
	// Tokens are those of HOLDFAST ONCE, and change in the same way.
	Tokens      tokens.Store
	TokenCounts TokenCounts
	// Bookmarks say how far imports and standbys have come, and change in the same way.
	Bookmarks bookmarks.Store
	// Stamper puts the time in the log while the State has a Tenure.
	Stamper timeline.Stamper

	// Table and Hooks are filled in before Start. So is Converted, in a cluster that was a single shard.
	Table     Table
	Hooks     Hooks
	Converted bool

	state     atomic.Pointer[State]
	pause     atomic.Pointer[pause]
	clockSkew atomic.Int64
	// clockAhead is the sum of all AdvanceClock.
	clockAhead atomic.Int64
	// latestMillisecond is the time of the last readClock.
	latestMillisecond atomic.Int64
	// contested is set when a client has had to wait for a stripe.
	contested atomic.Bool
	// changed wakes its waiters when state or pause is replaced.
	changed wakeup.Broadcast
	// uses is set while CountUses runs.
	uses atomic.Pointer[Uses]

	lastWrites   [keyspace.StripeCount]lastWrites
	monitors     monitors
	evictor      evictor
	compactor    compactor
	clientMemory server.Pool
	custody      custody
	slotReaders  slotReaders
	tokenWaiters keyTable[*waiter]
	// lastShared is the end of the last ChangedShared. It is written under all stripes.
	lastShared server.Hold
	// changes is nil until a proxy has read keys of several shards.
	changes atomic.Pointer[changeCounts]
	// marks are from its time as a replica. watchBar has the slots that are about to move, or is nil.
	marks    session.Marks
	watchBar atomic.Pointer[slots.Set]
	offers   [keyspace.StripeCount]offer

	clientsMu sync.Mutex // guards clients; a leaf
	clients   map[int64]*Client

	// alive ends with Kill.
	alive context.Context
	kill  context.CancelFunc

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Hooks connect the engine to what it does not know.
type Hooks struct {
	// Published passes a client's PUBLISH to the other nodes of a cluster, once hold
	// has passed. It runs under stripes, must not block, and must copy what it keeps.
	Published func(channel, message []byte, hold server.Hold)
	// CloseMasterLink and CloseReplicaLinks serve CLIENT KILL, and return how many they
	// closed. Most links are no client connections.
	CloseMasterLink, CloseReplicaLinks func() int
	// Flushed, if set, is told of a client's FLUSHALL or FLUSHDB. It runs under stripes, and must not block.
	Flushed func(what string)
	// SlotsDropped, if set, is told before HOLDFAST DROPSLOTS joins the log. It runs under all stripes.
	SlotsDropped func()
	// Warm starts loading some elements of a value with chunks. It only reads.
	Warm func(v *keyspace.Value, elements [][]byte)
	// Alarm expires the parts of a value whose alarm has come, reports and logs
	// that as a handler would, and moves the alarm on or removes the value.
	Alarm func(c *Call, v *keyspace.Value)
	// Sketch emits commands that create a key with as much of its value as a view asks for.
	Sketch func(v *keyspace.Value, view View, emit func(command []byte) error) error
	// Source returns the script that has a SHA-1, if it is cached.
	Source func(sha []byte) (source string, known bool)
	// Tick runs ten times a second, with no lock held.
	Tick func()
}

// New returns the engine of a standalone master with no data and no commands.
func New(settings *config.Live[config.Node], writeLog *log.Log, logger *slog.Logger) *Engine {
	databases := settings.Get().Databases
	if settings.Get().ClusterEnabled {
		databases = settings.Get().ClusterDatabases
	}
	e := &Engine{
		Settings: settings, Log: writeLog, Logger: logger, clients: map[int64]*Client{},
		Data: keyspace.New(databases, settings.Get().ClusterEnabled),
	}
	if settings.Get().DisableHugePages {
		e.Data.Heap().AvoidHugePages()
	}
	e.Blocker.data, e.Tracker.engine, e.Expiry.engine, e.Scripts.settings = e.Data, e, e, settings
	e.Scripts.Wide = new(WideScripts)
	e.Blocker.claims.released.L = &e.Blocker.claims.mu
	e.alive, e.kill = context.WithCancel(context.Background())
	e.SetState(State{})
	e.Meters.follow(settings)
	e.Expiry.followImportMode(settings)
	e.Bookmarks.Holds = &e.Expiry.loaders
	e.evictor.client = e.newClient(fromEngine, 0, nil)
	e.keepMemory()
	return e
}

const tickInterval = 100 * time.Millisecond

// Start begins the background work: active expiry, and returning memory.
func (e *Engine) Start() {
	ctx, stop := context.WithCancel(context.Background())
	e.stop = stop
	e.every(ctx, expiryInterval, e.Expiry.newSweep().cycle)
	e.every(ctx, tickInterval, func() {
		e.Tracker.trim()
		e.Hooks.Tick()
	})
	e.every(ctx, tickInterval, e.keepMemory)
	e.every(ctx, tickInterval, e.TickStamps)
	e.every(ctx, time.Second, e.Data.Heap().Trim)
	e.every(ctx, time.Second, e.sweepTokens)
	e.every(ctx, time.Second, e.lapseBookmarks)
}

func (e *Engine) every(ctx context.Context, interval time.Duration, work func()) {
	e.running.Go(func() { wakeup.Every(ctx, interval, work) })
}

// killPatience lets an ordinary script finish in an engine that is killed.
const killPatience = 100 * time.Millisecond

// Kill ends the commands that could run on for ever, for a node that must die while its
// process lives: scripts, whatever busy-reply-threshold says, and Sleep.
func (e *Engine) Kill() {
	e.Scripts.order.Store(&abandonOrder{patience: killPatience, stopNow: func() {}})
	e.kill()
}

// Sleep returns after d, or once the engine is killed.
func (e *Engine) Sleep(d time.Duration) { wakeup.Sleep(e.alive, d) }

// Close stops the background work and frees the data. All connections, appliers
// and snapshots must have ended.
func (e *Engine) Close() {
	if e.stop != nil {
		e.stop()
	}
	e.running.Wait()
	e.Data.Close()
}

// Open returns the handler of a new connection.
func (e *Engine) Open(conn *server.Conn) server.Handler {
	client := e.welcome(conn)
	e.clientsMu.Lock()
	defer e.clientsMu.Unlock()
	e.clients[conn.ID()] = client
	return client
}

func (e *Engine) welcome(conn *server.Conn) *Client {
	client := e.newClient(fromConnection, conn.Loop(), &conn.Reply)
	client.Conn, client.Subscriber = conn, e.Hub.NewSubscriber(conn)
	client.profile.User, client.authenticated = e.Users.Default(), e.Users.Open()
	if user := e.Users.Certified(conn.CertifiedNames()); user != nil {
		client.profile.User, client.authenticated = user, true
	}
	return client
}

// Clients returns the clients whose connections are open, oldest first.
func (e *Engine) Clients() []*Client {
	clients := e.ClientsInAnyOrder()
	slices.SortFunc(clients, func(a, b *Client) int { return cmp.Compare(a.Conn.ID(), b.Conn.ID()) })
	return clients
}

// ClientsInAnyOrder spares the sorting, for work that is repeated.
func (e *Engine) ClientsInAnyOrder() []*Client {
	e.clientsMu.Lock()
	clients := slices.AppendSeq(make([]*Client, 0, len(e.clients)), maps.Values(e.clients))
	e.clientsMu.Unlock()
	return slices.DeleteFunc(clients, func(c *Client) bool { return c.Conn.Closed() })
}

// Client returns the client with an id, or nil.
func (e *Engine) Client(id int64) *Client {
	e.clientsMu.Lock()
	defer e.clientsMu.Unlock()
	return e.clients[id]
}

// Adopt replaces all data by a keyspace from Data.Blank, and calls atPoint before
// any command sees it. The caller holds no stripe.
func (e *Engine) Adopt(loaded *keyspace.Keyspace, atPoint func()) {
	e.background(keyspace.AllStripes, func(c *Call) {
		e.Data.Adopt(loaded)
		c.replaced(0, e.Data.Databases()-1)
		atPoint()
		e.setVacant(false)
	})
}
