package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/network/pubsub"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A Client is the state of one connection. It belongs to the goroutine that runs
// its commands, except for the methods that say otherwise.
type Client struct {
	// Conn and Subscriber are nil unless the origin is fromConnection.
	Conn       *server.Conn
	Subscriber *pubsub.Subscriber
	// Replication is for the handlers of REPLCONF and PSYNC.
	Replication any
	// Replies is the mode of CLIENT REPLY.
	Replies ReplyMode
	// Caching is set by CLIENT CACHING, for the next command or transaction.
	Caching bool

	engine        *Engine
	origin        origin
	call          Call
	admin         AdminCall
	batch         batch
	stats         stats.Batch
	chain         chain
	transaction   Transaction
	blockedOn     *waiter
	request       acl.Request
	authenticated bool
	lastWrite     log.Offset
	// claimed is the claim that goes with call.ready.
	claimed keyspace.Stripes
	// turn is queued while its command waits for reserved keys.
	turn session.Turn
	// session is nil unless the client came through a proxy.
	session *Session
	// isLane says that an applier holds the stripes for this client, and has made room.
	isLane bool
	// misdirected says that it has tried to write to a former master.
	misdirected bool
	// failure is the first error in what a master sent, inside a transaction too.
	failure error
	// bookmarked says that a fromLoader is a Replayer.
	bookmarked bool
	// importedAttempt goes with fromReshard.
	importedAttempt uint64
	// asking counts down the commands for which ASKING holds, itself included.
	asking uint8
	// logged says that the log's readers have not been woken for the last write.
	logged bool

	// began is when the batch began, and elapsed the time since, as last read.
	began   time.Time
	elapsed time.Duration
	// beganNanos is began in Unix time.
	beganNanos int64
	// limitBytes is the maxmemory of limitOf, which is nil until the batch needs it.
	limitOf    *config.Node
	limitBytes int64
	// leaseTime is a reading of the lease's clock that is later than the batch's
	// socket read, or zero.
	leaseTime clock.Instant

	// lastSpec and commands are published at the end of each batch.
	lastSpec       atomic.Pointer[Spec]
	commands       atomic.Int64
	waiting        atomic.Pointer[waiter]
	redirectBroken atomic.Bool
	changesUsers   atomic.Bool

	// mu guards writes to profile, and reads by other goroutines; a leaf.
	mu      sync.Mutex
	profile Profile
	// updates counts the calls of Update.
	updates uint64
}

// A ReplyMode says which replies a client gets.
type ReplyMode uint8

// The modes. SkipNext becomes skipThis for one command.
const (
	RepliesOn ReplyMode = iota
	RepliesOff
	SkipNext
	skipThis
)

// A Profile is what other clients can see of a client.
type Profile struct {
	Name, Library, LibraryVersion string
	DB                            int
	// ReadsReplica is set by READONLY.
	ReadsReplica     bool
	NoEvict, NoTouch bool
	// ExpectsDebugger is set by a SCRIPT DEBUG that was refused.
	ExpectsDebugger bool
	// FollowsRedirects is set by CLIENT CAPA.
	FollowsRedirects bool
	// ImportSource is set by CLIENT IMPORT-SOURCE.
	ImportSource bool

	// The engine keeps the rest.
	User                         *acl.User
	Tracking                     Tracking
	Monitor, InMulti             bool
	Queued, QueuedBytes, Watched int
}

// newClient takes the number of the loop that will run the client, so that one loop counts in one place.
func (e *Engine) newClient(from origin, loop int64, reply *resp.Writer) *Client {
	cl := &Client{engine: e, origin: from, stats: e.Stats.NewBatch(loop)}
	cl.admin = AdminCall{Call: &cl.call, Engine: e, Client: cl}
	cl.transaction.client = cl
	cl.resetCall(reply)
	return cl
}

func (cl *Client) resetCall(reply *resp.Writer) {
	cl.call = Call{engine: cl.engine, client: cl, frame: frame{Reply: reply}, budget: budget{call: &cl.call}}
}

// Profile returns the client's profile. Any goroutine may call it.
func (cl *Client) Profile() Profile {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.profile
}

// Update changes the client's profile.
func (cl *Client) Update(change func(*Profile)) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	change(&cl.profile)
	cl.updates++
}

// LastWrite returns the log's offset after the client's last write.
func (cl *Client) LastWrite() log.Offset { return cl.lastWrite }

// Reset returns the client to the state of a new connection.
func (cl *Client) Reset() {
	cl.release()
	cl.SetRESP3(false)
	cl.asking = 0
	cl.Replies, cl.authenticated = RepliesOn, cl.engine.Users.Open()
	cl.Update(func(p *Profile) {
		*p = Profile{Library: p.Library, LibraryVersion: p.LibraryVersion, FollowsRedirects: p.FollowsRedirects, User: cl.engine.Users.Default()}
	})
}

// SetRESP3 switches the protocol, for a command that has written no reply yet.
func (cl *Client) SetRESP3(on bool) {
	if cl.Conn.SetRESP3(on); !cl.call.nested {
		cl.sendPushesFirst()
	}
}

// sendPushesFirst puts the messages that have arrived so far ahead of the running command's reply.
func (cl *Client) sendPushesFirst() {
	cl.Conn.TakePushes()
	cl.call.replyStart = cl.call.Reply.Mark()
}

// Quit makes the running command's reply the last output.
func (cl *Client) Quit() {
	cl.release()
	cl.sendPushesFirst()
	cl.Conn.CloseAfterReply()
}

func (cl *Client) release() {
	cl.transaction.Discard()
	cl.Subscriber.Close()
	cl.Monitor(false)
	cl.Track(Tracking{})
}

// Close releases all that the client holds.
func (cl *Client) Close() {
	cl.release()
	e := cl.engine
	e.clientsMu.Lock()
	defer e.clientsMu.Unlock()
	delete(e.clients, cl.Conn.ID())
}

// Rest lets go of the scratch space, and of all that refers to earlier commands.
func (cl *Client) Rest() {
	cl.batch, cl.request = batch{current: cl.batch.current}, acl.Request{}
	cl.chain = chain{}
	cl.resetCall(&cl.Conn.Reply)
	cl.stats = cl.engine.Stats.NewBatch(cl.Conn.Loop())
}

// resetClocks starts the reckoning of time afresh, after a read or a wait.
func (cl *Client) resetClocks() {
	cl.began, cl.elapsed, cl.leaseTime, cl.limitOf = time.Now(), 0, 0, nil
	cl.beganNanos = cl.began.UnixNano()
}

// lap returns the time since the last lap. One reading of the clock ends a
// command and starts the next.
func (cl *Client) lap() time.Duration {
	previous := cl.elapsed
	cl.elapsed = time.Since(cl.began)
	return cl.elapsed - previous
}

// stepAside comes before a wait that other connections need not share.
func (cl *Client) stepAside() {
	if cl.Conn != nil {
		cl.Conn.StepAside()
	}
}

// wait sends the replies so far and runs f, whose context ends if the client leaves.
func (cl *Client) wait(f func(context.Context)) {
	cl.EndBatch()
	if cl.session != nil {
		cl.Conn.WaitCarried(f, cl.session.announceWait)
	} else {
		cl.call.replyStart = 0
		cl.Conn.Wait(f)
	}
	cl.resetClocks()
}

// background runs work of the engine's own under a set of stripes, as if it were a command.
func (cl *Client) background(stripes keyspace.Stripes, work func(*Call)) {
	c := &cl.call
	cl.engine.Data.Lock(stripes)
	cl.resetClocks()
	c.frame = frame{Spec: backgroundSpec}
	c.begin(stripes, cl.engine.State())
	work(c)
	c.commit(nil)
	cl.serveWaiters()
	cl.EndBatch()
}

var backgroundSpec = &Spec{Flags: Write}

// background is Client.background for work that is too rare to keep a client.
func (e *Engine) background(stripes keyspace.Stripes, work func(*Call)) {
	e.newClient(fromEngine, 0, nil).background(stripes, work)
}
