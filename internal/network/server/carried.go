package server

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// A carried connection has its socket in a proxy. Its commands and its output share a link with
// those of many others. Whoever reads that link runs them, and calls the methods of this file.

// A Peer describes the client of a carried connection.
type Peer struct {
	Remote netip.AddrPort `json:"remote,omitzero"`
	Local  netip.AddrPort `json:"local,omitzero"`
	// UnixPath takes the place of those two.
	UnixPath string `json:"unix_path,omitempty"`
	// Certified is what CertifiedNames returns.
	Certified []string `json:"certified,omitempty"`
}

// Peer describes the connection to a node that will carry it.
func (c *Conn) Peer() Peer {
	peer := Peer{UnixPath: c.UnixPath(), Certified: c.CertifiedNames()}
	if remote, overTCP := c.RemoteAddr().(*net.TCPAddr); overTCP {
		peer.Remote = remote.AddrPort()
	}
	if local, overTCP := c.LocalAddr().(*net.TCPAddr); overTCP {
		peer.Local = local.AddrPort()
	}
	return peer
}

// A Passenger takes the output of one carried connection. Its methods may run under the data's locks, and must not wait.
type Passenger interface {
	// Push copies output that is no reply. position is the last that PushAt gave, or zero.
	Push(hold Hold, output []byte, position uint64)
	// Closed follows the first Close.
	Closed()
}

// carriage is what a carried connection has in place of a socket.
type carriage struct {
	Passenger
	carrier       *Carrier
	remote, local net.Addr
	certified     []string
	// bare keeps pushes out of the running batch's replies.
	bare bool
	// position goes with the pushes that wait, under the outbox's lock.
	position  uint64
	interrupt atomic.Pointer[context.CancelCauseFunc]
}

// A Carrier runs the connections of one link by turns, as a loop does.
type Carrier struct {
	turns
	number  int
	isLocal bool
	// building is the room of the large replies that its connections are writing.
	building atomic.Int64
}

// NewCarrier returns the carrier of a link. resume goes on reading that, in place of a goroutine that a command has kept.
// Both are nil for connections that take no turns.
func (s *Server) NewCarrier(link net.Conn, resume func()) *Carrier {
	k := &Carrier{number: int(s.carriers.Add(1)), isLocal: link != nil && isLocal(link)}
	k.init(s, resume)
	return k
}

// Open returns a new connection.
func (k *Carrier) Open(id int64, peer Peer, passenger Passenger) *Conn {
	c := &Conn{server: k.server, turns: &k.turns, id: id, unixPath: unixAddr(peer.UnixPath), opened: k.server.now(), carriage: &carriage{
		Passenger: passenger, carrier: k, certified: peer.Certified,
		remote: net.TCPAddrFromAddrPort(peer.Remote), local: net.TCPAddrFromAddrPort(peer.Local),
	}}
	c.outbox.conn = c
	c.lastActive.Store(int64(c.opened))
	c.known.Store(true) // The proxy limits strangers.
	return c
}

// BuildingBytes returns the memory of the large replies that have not reached EndCarried.
func (k *Carrier) BuildingBytes() int64 { return k.building.Load() }

// BeginRound comes before the turns that one read of the link leads to.
func (k *Carrier) BeginRound() { k.roundBegan.Store(int64(k.server.now())) }

// A Job is the commands that a carried connection has been sent.
type Job interface {
	Run()
	// Finish follows. onTurn says that its goroutine is still the one to read the link.
	Finish(onTurn bool)
}

// Turn does a connection's job, and reports whether the caller is still the one to read the link.
func (k *Carrier) Turn(c *Conn, job Job) (owner bool) {
	if k.stuck.Load() > 0 {
		go func() {
			job.Run()
			job.Finish(false)
		}()
		return true
	}
	k.enter(c)
	job.Run()
	owner = c.endTurn()
	job.Finish(owner)
	return owner
}

// Carried reports whether the connection is.
func (c *Conn) Carried() bool { return c.carriage != nil }

// Serve gives a carried connection its handler, which is only asked for its Budget.
func (c *Conn) Serve(handler Handler) {
	c.handler = handler
	c.joinBudget()
}

// BeginCarried comes before commands of so many bytes run.
func (c *Conn) BeginCarried(inputBytes int, bare bool) {
	c.carriage.bare, c.Reply.MaxBytes = bare, int(c.outputLimit().Hard)
	c.bytesIn.Add(int64(inputBytes))
	c.lastActive.Store(c.turns.roundBegan.Load())
	if c.outbox.beginBatch(); inputBytes > smallQueueBytes {
		(*inputLender)(c).Lend(inputBytes, inputBytes)
	}
}

// BetweenCarried follows each of those commands, and reports whether the connection goes on.
func (c *Conn) BetweenCarried() bool {
	if !c.keepsPushesApart() {
		c.TakePushes()
	}
	return !c.ending && !c.Closed()
}

// EndCarried has send take Reply, which may leave once hold has passed. The pushes that have waited for that follow.
func (c *Conn) EndCarried(send func(hold Hold)) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.enforceLimit(len(c.Reply.Buffer)); c.Reply.Full() {
		c.Close()
	}
	c.bytesOut.Add(int64(len(c.Reply.Buffer)))
	send(c.Awaited())
	if c.holds, o.inBatch = c.holds[:0], false; c.replyCapacity.Load() != 0 {
		c.carriage.carrier.building.Add(-c.replyCapacity.Swap(0))
	}
	if c.inputCapacity.Load() != 0 {
		c.inputCapacity.Store(0)
	}
	o.carryPushes()
}

// Awaited returns what the replies so far wait for. It is for the connection's own goroutine.
func (c *Conn) Awaited() Hold { return lastHold(c.holds) }

func lastHold(holds []Hold) Hold {
	if len(holds) == 0 {
		return Hold{}
	}
	return holds[len(holds)-1]
}

func (o *outbox) carryPushes() {
	if c := o.conn.carriage; len(o.pushes.Buffer) > 0 || c.position != 0 {
		o.conn.bytesOut.Add(int64(len(o.pushes.Buffer)))
		c.Push(lastHold(o.pushHolds), o.pushes.Buffer, c.position)
		c.position = 0
		o.clearPushes()
	}
}

// PushAt is Push for a carried connection, whose proxy is told a position together with the output. There may be no output.
func (c *Conn) PushAt(position uint64, hold Hold, write func(*resp.Writer)) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.Closed() {
		return
	}
	o.pushes.RESP3 = o.resp3
	write(&o.pushes)
	if c.carriage.position, o.pushHolds = position, addHold(o.pushHolds, hold); !o.inBatch {
		o.carryPushes()
	} else if len(o.pushes.Buffer) > 0 {
		o.hasPushes.Store(true)
		o.enforceLimit(0)
	}
}

// keepsPushesApart reports whether they must not be mixed into replies. A subscriber's have positions, which a reply has not.
func (c *Conn) keepsPushesApart() bool {
	return c.Carried() && (c.carriage.bare || c.Class() == PubSub)
}

// SendPushes sends those that wait, and any position, ahead of the running batch's replies.
func (c *Conn) SendPushes() { c.takePushes() }

// HasPushes reports whether some wait for the replies so far.
func (c *Conn) HasPushes() bool { return c.outbox.hasPushes.Load() }

// resumeCarriedPushes lets pushes go, unless they would overtake replies.
func (c *Conn) resumeCarriedPushes() {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(c.Reply.Buffer) == 0 {
		o.inBatch = false
		o.carryPushes()
	}
}

// WaitCarried is Wait for a carried connection, whose replies so far stay in Reply. Interrupt works from announce on.
func (c *Conn) WaitCarried(wait func(ctx context.Context), announce func()) {
	ctx, cancel := context.WithCancelCause(c.context())
	defer cancel(nil)
	c.carriage.interrupt.Store(&cancel)
	announce()
	c.resumeCarriedPushes()
	c.StepAside()
	wait(ctx)
	c.carriage.interrupt.Store(nil)
	c.lastActive.Store(int64(c.server.now()))
	c.outbox.beginBatch()
}

// Interrupt ends the Wait of a carried connection with a cause, if it is in one.
func (c *Conn) Interrupt(cause error) {
	if cancel := c.carriage.interrupt.Load(); cancel != nil {
		(*cancel)(cause)
	}
}

// CloseForBacklog closes a carried connection whose link has too much unsent output.
func (c *Conn) CloseForBacklog() {
	c.closeForOutput("closing a client of a proxy that does not keep up with its messages", 0)
}
