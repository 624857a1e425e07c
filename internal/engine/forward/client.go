package forward

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// maxQueuedBytes is how much of a client's input is read ahead of its replies.
	maxQueuedBytes = 1 << 20
	// claimBytes is how much a session's memory grows before maxmemory-clients is told.
	claimBytes = 16 << 10
	// maxKeptItems bounds the scratch slices that a client keeps between turns.
	maxKeptItems = 2048
)

// A client is one connection, and its session.
type client struct {
	forwarder *Forwarder
	conn      *server.Conn
	lane      *lane
	id        session.ID

	// These belong to the goroutine that reads the connection. staged has the commands of this turn.
	staged   []stagedCommand
	slots    []slots.Slot
	found    []dispatch.KeyArg
	lastName []byte
	lastSpec *dispatch.Spec
	lastIn   *catalog
	// follows says that one of them may be meant to follow a SUBSCRIBE on another connection.
	follows bool

	// The lane's lock guards these. wanted has the scripts that its queued commands call by their SHA-1.
	session session.Session
	wanted  []*cachedScript
	// due says that it is in the lane's list.
	due bool

	loggedIn, ended, awaited            atomic.Bool
	heldBytes, stagedBytes, unsentBytes atomic.Int64
	// changed receives a token, while awaited is set, when commands have had their replies.
	changed chan struct{}

	mu     sync.Mutex // guards output, which is yet to be given to the connection; it comes after the lane's
	output []byte
}

type stagedCommand struct {
	kind
	text     []byte
	slotsEnd int
	// called is for a command that calls one by its SHA-1, if the proxy has it.
	called *cachedScript
}

// Authenticated implements server.Handler.
func (c *client) Authenticated() bool { return c.loggedIn.Load() || c.forwarder.open.Load() }

// Run implements server.Handler.
func (c *client) Run(command resp.Command) {
	staged := stagedCommand{kind: unknownKind, text: command.Raw}
	if staged.text == nil {
		var inline resp.Writer
		inline.Command(command.Args...)
		staged.text = inline.Buffer
	}
	if spec := c.resolve(command.Args); spec != nil && spec.Accepts(len(command.Args)) {
		staged.kind = c.lastIn.kinds[spec.Number()]
		if c.findSlots(spec, command.Args); spec.Flags.Has(dispatch.ReadOnly) && len(c.found) > 0 && c.Authenticated() {
			c.follows = c.forwarder.precedence.MayFollow(command.Args[c.found[0].Index]) || c.follows
		}
		if inner, args := c.lastIn.table.Unwrap(spec, command.Args); inner != nil {
			staged.kind, command.Args = c.lastIn.kinds[inner.Number()].once(), args
		}
		if staged.script != noScript && c.Authenticated() {
			staged.called = c.forwarder.scripts.note(staged.script, command.Args)
		}
	}
	staged.slotsEnd = len(c.slots)
	// What a stranger may send next depends on whether this logs it in.
	if c.staged = append(c.staged, staged); !c.Authenticated() {
		c.submit()
		c.await(func() bool { return c.session.Idle() })
	}
}

func (c *client) resolve(args [][]byte) *dispatch.Spec {
	known := c.forwarder.catalog.Load()
	if known == c.lastIn && c.lastSpec != nil && string(args[0]) == string(c.lastName) {
		return c.lastSpec
	}
	c.lastName, c.lastSpec, c.lastIn = append(c.lastName[:0], args[0][:min(len(args[0]), 128)]...), nil, known
	spec := known.table.ResolveOffered(args)
	if spec != nil && spec.Name == spec.FullName() && len(spec.Children()) == 0 {
		c.lastSpec = spec
	}
	return spec
}

// findSlots appends those by which a master of a cluster judges a command. A single shard may be one before the command runs.
func (c *client) findSlots(spec *dispatch.Spec, args [][]byte) {
	if c.found = c.found[:0]; spec.Flags.Has(dispatch.WhileSubscribed) {
		return
	}
	if spec.SessionSlot != nil {
		if slot, ok := spec.SessionSlot(args); ok {
			c.slots = append(c.slots, slot)
		}
	}
	c.found, _ = spec.KeyArgs(args, c.found[:0]) // A master refuses a malformed command.
	for _, key := range c.found {
		c.slots = append(c.slots, slots.Of(args[key.Index]))
	}
}

// EndTurn implements server.Deferrer. It stops reading from a client that is far ahead, unless
// that may be waiting to write before it reads.
func (c *client) EndTurn() {
	if c.follows {
		c.follows = false
		c.conn.AwaitEarlierInput()
	}
	if len(c.staged) > 0 && c.submit() > maxQueuedBytes {
		c.await(func() bool { return c.session.QueuedBytes() <= maxQueuedBytes/2 || c.congested() })
	}
}

// submit gives the staged commands to the router, and returns the size of all that have no reply.
func (c *client) submit() (queuedBytes int) {
	claimed := c.claimStaged()
	if c.conn.Closed() {
		c.unstage()
		return 0
	}
	c.lane.mu.Lock()
	s, slotsStart := &c.session, 0
	if s.Idle() && !s.Traits().Has(session.InMulti) {
		c.wanted = c.wanted[:0]
	}
	for i := range c.staged {
		staged := &c.staged[i]
		s.Add(staged.Command, staged.text, c.slots[slotsStart:staged.slotsEnd])
		if staged.showsID {
			c.lane.router.Name(s)
		}
		if slotsStart = staged.slotsEnd; staged.called != nil {
			c.want(staged.called)
		}
	}
	c.lane.router.Advance(s)
	grown := c.publish()
	queuedBytes = s.QueuedBytes()
	c.lane.unlock()

	if c.unstage(); grown > claimed {
		c.Claim(grown - claimed)
	}
	c.conn.InputExceeds(queuedBytes)
	return queuedBytes
}

// claimStaged comes before large commands are copied, since many clients may be about to do so.
func (c *client) claimStaged() (bytes int64) {
	for i := range c.staged {
		bytes += int64(len(c.staged[i].text))
	}
	if bytes < 4*claimBytes {
		return 0
	}
	c.stagedBytes.Store(bytes)
	c.Claim(bytes)
	return bytes
}

func (c *client) unstage() {
	clear(c.staged)
	if c.staged, c.slots = c.staged[:0], c.slots[:0]; max(cap(c.staged), cap(c.slots), cap(c.found)) > maxKeptItems {
		c.staged, c.slots, c.found = nil, nil, nil
	}
	if c.stagedBytes.Load() != 0 {
		c.stagedBytes.Store(0)
	}
}

// publish shows the session to those who lack the lane's lock, and returns by how much its memory has grown.
func (c *client) publish() (grown int64) {
	s := &c.session
	traits, class := s.Traits(), server.Normal
	if traits.Has(session.Listens) {
		class = server.PubSub
	}
	if c.conn.Class() != class {
		c.conn.SetClass(class)
	}
	if busy := !s.Idle() || traits.Has(session.Listens); c.conn.Listening() != busy {
		c.conn.SetListening(busy)
	}
	if loggedIn := traits.Has(session.LoggedIn); c.loggedIn.Load() != loggedIn {
		c.loggedIn.Store(loggedIn)
	}
	if held := int64(s.HeldBytes()) &^ (claimBytes - 1); held != c.heldBytes.Load() {
		return held - c.heldBytes.Swap(held)
	}
	return 0
}

// await returns once done holds, which runs under the lane's lock, or the client is gone.
func (c *client) await(done func() bool) {
	c.conn.StepAside()
	c.awaited.Store(true)
	defer c.awaited.Store(false)
	for gone := c.conn.Done(); !c.conn.Closed() && !c.ended.Load(); {
		c.lane.mu.Lock()
		finished, blocked := done(), c.session.Blocked()
		c.lane.unlock()
		switch {
		case finished:
			return
		case blocked && !c.conn.Ending():
			// Only reading on shows that the client has left, and must not be served.
			c.conn.Wait(func(ctx context.Context) { c.awaitChange(ctx.Done()) })
		default:
			c.awaitChange(gone)
		}
	}
}

func (c *client) awaitChange(gone <-chan struct{}) {
	select {
	case <-c.changed:
	case <-gone:
	}
}

// Close implements server.Handler. A client that has only stopped sending still has its commands run and answered.
func (c *client) Close() {
	defer c.forwarder.forget(c)
	router := c.lane.router
	if !c.conn.Closed() {
		c.lane.mu.Lock()
		router.Leave(&c.session)
		idle := c.session.Idle()
		if c.lane.unlock(); !idle {
			c.await(func() bool { return false })
		}
	}
	c.lane.mu.Lock()
	router.Close(&c.session)
	c.lane.unlock()
	c.flush()
}

// Rest implements server.Deferrer.
func (c *client) Rest() {
	c.staged, c.slots, c.found = nil, nil, nil
	c.lane.mu.Lock()
	defer c.lane.unlock()
	c.session.Rest()
	c.publish()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.output) == 0 {
		c.output = nil
	}
}

// Claim implements server.Budget.
func (c *client) Claim(bytes int64) {
	f := c.forwarder
	if limit := f.Settings().ClientMemoryLimit(); f.pool.Claim(bytes, limit) {
		f.pool.Enforce(limit, f.holders)
	}
}

// Allowance implements server.Budget. It is the router that pauses a pipeline.
func (c *client) Allowance() server.Allowance { return server.Allowance{} }

func (c *client) congested() bool {
	if c.unsentBytes.Load() == 0 {
		return false
	}
	c.unsentBytes.Store(c.conn.Info().OutputBytes)
	limit := c.forwarder.Settings().UnreadReplyLimit()
	return limit > 0 && c.unsentBytes.Load() > limit
}

// flush gives the connection its output.
func (c *client) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.output) > 0 {
		if unsent := c.conn.Send(&c.output); unsent != c.unsentBytes.Load() {
			c.unsentBytes.Store(unsent)
		}
	}
	if c.ended.Load() {
		c.conn.Finish()
	}
	if c.awaited.Load() {
		wakeup.Nudge(c.changed)
	}
}
