// Package replication moves a node's write log to its replicas with PSYNC, and runs
// the commit protocol over those links. It owns the replication ids, both ends of
// each link, heartbeats, and the drivers of package commit. It is told its role: it
// knows nothing of topologies, clients or how data is stored.
//
// The package serves Holdfast's own node; its types come from internal packages.
package replication

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A DataSet is the data that the log describes.
type DataSet interface {
	// Save writes a snapshot in RDB format. Before it writes anything it calls
	// atPoint, at the moment that the snapshot shows, while no write is running.
	// Apply may be called again as soon as atPoint has returned.
	Save(ctx context.Context, w io.Writer, atPoint func() Point) error
	// SaveInHurry reports whether writers will soon have to wait for the Save that is running.
	SaveInHurry() bool
	// Load reads a snapshot and, only if it is whole, replaces the data with it. It
	// returns the DB of the snapshot's Point. Its error may wrap ErrNoRoom or Unfit.
	Load(r io.Reader) (db int, err error)
	// Vacant reports that Load has dropped the data for a snapshot that is not loaded yet.
	Vacant() bool
	// CheckRoom returns an error that wraps ErrNoRoom if the data may not grow.
	CheckRoom() error
	// Expect says where the commands of the next Apply lie in the log.
	Expect(start, end log.Offset)
	// Apply runs a master's commands, starting in db, and returns the database that
	// they leave selected. It appends nothing to the log. Transactions are whole.
	// After an error the data no longer matches the master's. It may be Unfit.
	Apply(db int, commands []resp.Command) (int, error)
	// SetClockSkew says how far the master's wall clock is ahead of this one.
	SetClockSkew(skew time.Duration)
}

// A Point is a place in a history of writes.
type Point = log.Point

// A Journal keeps the log on disk. Its methods must not wait.
type Journal interface {
	// Mark says that the log has another id or epoch from a point on.
	Mark(Point)
	// Synced returns how much of the log is safely on disk, or -1. binding says that no
	// more than that may be acknowledged.
	Synced() (offset log.Offset, binding bool)
}

// Config holds what a Replicator works with.
type Config struct {
	Settings *config.Node
	Log      *log.Log
	Data     DataSet
	// Journal may be nil.
	Journal Journal
	Dialer  control.Dialer
	Logger  *slog.Logger
	// Port is the client port that a master lists this node under.
	Port int

	// The rest is for a managed node. Fence is what its previous run stored.
	Self     topology.Member
	Fence    topology.Epoch
	Listener *control.Listener
}

// A Replicator is one node's side of replication. It starts with no role: it follows
// nobody and feeds nobody. It is safe for concurrent use.
type Replicator struct {
	config  Config
	current atomic.Pointer[config.Node]
	log     *log.Log
	changed chan struct{}
	// journalSynced receives a token when a replica has more to acknowledge.
	journalSynced chan struct{}
	acks          wakeup.Broadcast
	meters        meters
	stop          context.CancelFunc
	running       sync.WaitGroup

	// The locks are taken in the order of these fields.

	// changing is held through a change of role.
	changing sync.Mutex
	// snapshotting holds a token during a snapshot.
	snapshotting chan struct{}
	// applying is held while a replica's data and its log disagree. The stripe locks
	// come next.
	applying sync.Mutex
	// mu guards the fields below. Nothing waits for I/O or for data under it.
	mu      sync.Mutex
	history commit.History
	fence   commit.Fence
	leading bool
	// term is set while the node is the master of a shard, link while it is a replica.
	term  *term
	link  *link
	feeds []*feed
	// foreignFrom is the lowest offset from which Redis or Valkey may go on.
	foreignFrom log.Offset
	// frozen keeps pings out of the log, whose end must stay where it is.
	frozen bool
	// asked is the end of the last GETACK that this master logged.
	asked log.Offset
	syncs SyncCounts
	// lacksReplicas is the last verdict of min-replicas-to-write outside a shard.
	lacksReplicas bool
}

// New starts a Replicator, and registers its streams with the listener, if any.
func New(config Config) *Replicator {
	r := &Replicator{
		config:        config,
		log:           config.Log,
		changed:       make(chan struct{}, 1),
		journalSynced: make(chan struct{}, 1),
		snapshotting:  make(chan struct{}, 1),
		fence:         commit.NewFence(clock.Now(), config.Fence),
	}
	r.history.Forget(topology.NewID[string]())
	r.Reconfigure(config.Settings)
	if config.Listener != nil {
		config.Listener.HandleStream(logStream, r.serveMember)
		config.Listener.HandleStream(heartbeatStream, r.serveHeartbeats)
	}
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	r.running.Go(func() { r.keepHouse(ctx) })
	return r
}

// Close ends every link. Calls of Serve return soon after.
func (r *Replicator) Close() {
	r.Resign()
	r.stop()
	r.running.Wait()
}

// Changed receives a value after a change of Status's RefuseWrites or Link.State.
func (r *Replicator) Changed() <-chan struct{} { return r.changed }

// JournalSynced says that more of the log is on disk.
func (r *Replicator) JournalSynced() { wakeup.Nudge(r.journalSynced) }

func (r *Replicator) notify() {
	wakeup.Nudge(r.changed)
	r.acks.Wake()
}

// Reconfigure replaces the settings. A link keeps its hard limit and its password.
func (r *Replicator) Reconfigure(settings *config.Node) {
	old := r.current.Swap(settings)
	r.log.SetBacklog(settings.BacklogSize())
	r.log.SetBurst(settings.LogBurstLimit())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.judgeMinReplicas(time.Now())
	if old != nil && old.ReplicaOf == settings.ReplicaOf { // Else the link is about to end.
		r.retryUnfit()
	}
	if r.term != nil {
		r.term.configure(settings.MinReplicasToWrite)
	}
}

func (r *Replicator) settings() *config.Node { return r.current.Load() }
