package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

const (
	// flushBytes is how much of a batch's replies builds up before it is sent. It leaves room
	// below what resp.Recycle keeps, so that a pipeline of replies of a few kilobytes reuses one buffer.
	flushBytes = 48 << 10
	// largeFlushBytes takes its place once a reply has outgrown that buffer, and spares system calls.
	largeFlushBytes = 256 << 10
)

// A Class decides a connection's output limit, and whether it may be idle.
type Class int32

// The classes of client-output-buffer-limit.
const (
	Normal Class = iota
	PubSub
	Replica
)

// A Conn is one client's connection. One goroutine at a time owns its input and runs its
// commands. Reply, and the methods that say so, belong to that one; the rest is safe for concurrent use.
type Conn struct {
	// Reply collects the replies of the running batch.
	Reply resp.Writer
	// holds must all pass before Reply may leave.
	holds []Hold
	loans []loan

	server *Server
	turns  *turns
	// A connection has a loop and a socket, or else a carriage.
	loop     *loop
	socket   *poll.Socket
	carriage *carriage
	// stream is the socket or else tls, and source reads that without waiting.
	stream  net.Conn
	source  io.Reader
	tls     *tlsStream
	handler Handler
	// batcher, deferrer and budget are the handler, if it is one of those.
	batcher  Batcher
	deferrer Deferrer
	budget   Budget
	reader   resp.Reader
	// batch is planned, and has not begun.
	batch   []resp.Command
	running *resp.Command
	// inTurn says that the commands run on the goroutine that owns the turns, as far as that knows.
	inTurn, ending, resting bool
	// backedUp says that much was unsent after the last flush.
	backedUp bool
	rests    int
	// calmAt is how much input had been run when the client last kept up with its replies.
	calmAt int64

	class                      atomic.Int32
	closed, waiting, listening atomic.Bool
	finishing                  atomic.Bool
	// known says that the client has logged in, or need not.
	known             atomic.Bool
	bytesIn, bytesOut atomic.Int64
	reads, writes     atomic.Int64
	// inputBytes and inputCapacity describe the reader at its last read.
	inputBytes, inputCapacity atomic.Int64
	// replyCapacity is that of Reply while it is large.
	replyCapacity atomic.Int64
	// lastActive and opened are on the server's clock.
	lastActive atomic.Int64
	opened     time.Duration

	outbox outbox

	id       int64
	unixPath unixAddr
	takeBy   func(ctx context.Context, socket net.Conn, unread []byte)
	// lifetime is made when something first waits.
	lifetime atomic.Pointer[lifetime]
}

type lifetime struct {
	context.Context
	end context.CancelFunc
}

// A plainSource is a socket whose Read does not wait.
type plainSource struct{ *poll.Socket }

func (s plainSource) Read(buffer []byte) (int, error) { return s.ReadNow(buffer) }

func newConn(s *Server, socket *poll.Socket, path unixAddr, encryption *tls.Config) *Conn {
	c := &Conn{server: s, socket: socket, stream: socket, source: plainSource{socket}, unixPath: path, opened: s.now()}
	socket.Owner, c.outbox.conn = c, c
	c.lastActive.Store(int64(c.opened))
	if encryption != nil {
		c.tls = newTLSStream(socket, encryption)
		c.stream, c.source = c.tls, (*tlsSource)(c.tls)
	}
	return c
}

// context returns one that ends when the connection is closed.
func (c *Conn) context() context.Context {
	if c.lifetime.Load() == nil {
		ctx, end := context.WithCancel(context.Background())
		if !c.lifetime.CompareAndSwap(nil, &lifetime{ctx, end}) || c.Closed() {
			end()
		}
	}
	return c.lifetime.Load().Context
}

// ID returns a number that no other connection of this server has had.
func (c *Conn) ID() int64 { return c.id }

// Loop returns a small number, which connections share if they are served by turns.
func (c *Conn) Loop() int64 {
	if c.Carried() {
		return int64(c.carriage.carrier.number)
	}
	return int64(c.loop.number)
}

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr {
	if c.unixPath != "" {
		return c.unixPath
	} else if c.Carried() {
		return c.carriage.remote
	}
	return c.socket.RemoteAddr()
}

// LocalAddr returns the address that the client connected to.
func (c *Conn) LocalAddr() net.Addr {
	if c.unixPath != "" {
		return c.unixPath
	} else if c.Carried() {
		return c.carriage.local
	}
	return c.socket.LocalAddr()
}

// IsLocal reports whether the client connected over loopback or a Unix socket.
func (c *Conn) IsLocal() bool { return isLocal(c) && (!c.Carried() || c.carriage.carrier.isLocal) }

// IsIPv6 reports whether the client connected over IPv6.
func (c *Conn) IsIPv6() bool {
	if c == nil {
		return false
	}
	addr, overTCP := c.RemoteAddr().(*net.TCPAddr)
	return overTCP && addr.IP.To4() == nil
}

// Class returns the connection's class.
func (c *Conn) Class() Class { return Class(c.class.Load()) }

// SetClass changes the connection's class.
func (c *Conn) SetClass(class Class) { c.class.Store(int32(class)) }

// SetListening exempts a connection that only receives from the idle timeout.
func (c *Conn) SetListening(on bool) { c.listening.Store(on) }

// Listening returns what SetListening has set.
func (c *Conn) Listening() bool { return c.listening.Load() }

// Info describes a connection at one moment.
type Info struct {
	Descriptor                int
	Age, Idle                 time.Duration
	BytesIn, BytesOut         int64
	InputBytes, InputCapacity int64
	// OutputBytes are the unsent replies, and ReplyCapacity is the room of a large one that is being built.
	OutputBytes, ReplyCapacity int64
	// OutputCapacity is the memory that the unsent replies keep.
	OutputCapacity int64
	RESP3          bool
}

// Info describes the connection.
func (c *Conn) Info() Info {
	now, descriptor := c.server.now(), -1
	if !c.Carried() {
		descriptor = c.socket.Descriptor()
	}
	c.outbox.mu.Lock()
	defer c.outbox.mu.Unlock()
	return Info{
		Descriptor: descriptor, Age: now - c.opened, Idle: now - time.Duration(c.lastActive.Load()),
		BytesIn: c.bytesIn.Load(), BytesOut: c.bytesOut.Load(),
		InputBytes: c.inputBytes.Load(), InputCapacity: c.inputCapacity.Load(),
		OutputBytes: c.outbox.unsentBytes(), OutputCapacity: c.outbox.room(),
		ReplyCapacity: c.replyCapacity.Load(), RESP3: c.outbox.resp3,
	}
}

// Close ends the connection at once, and drops its unsent output.
func (c *Conn) Close() {
	again := c.closed.Swap(true)
	// Whoever calls, the socket is closed on return: a sender that gives up a held reply must not send the next.
	if !c.Carried() {
		c.socket.Close()
	}
	if again {
		return
	}
	if lifetime := c.lifetime.Load(); lifetime != nil {
		lifetime.end()
	}
	if c.Carried() {
		c.carriage.Closed()
	} else if c.socket.Stir() {
		go c.serve()
	}
}

// Closed reports whether Close was called.
func (c *Conn) Closed() bool { return c.closed.Load() }

// CloseAfterReply makes the running command the last. It is for the connection's own goroutine.
func (c *Conn) CloseAfterReply() { c.ending = true }

// Hijack makes the running command the last. Once the replies so far are sent,
// take gets the socket, and what was read beyond that command, on the connection's
// goroutine. ctx ends when the connection is closed, as it is when take returns.
func (c *Conn) Hijack(take func(ctx context.Context, socket net.Conn, unread []byte)) {
	c.ending, c.takeBy = true, take
}

// Wait sends the replies so far, and then runs wait, whose ctx ends if the client
// leaves. It is for the connection's own goroutine, between replies. The running
// batch stays valid. Nothing blocks before wait, so the caller may hold a lock until then.
func (c *Conn) Wait(wait func(ctx context.Context)) {
	c.StepAside()
	defer c.stopUntil(c.sendReply(false))
	c.waiting.Store(true)
	var watching sync.WaitGroup
	watching.Add(1)
	c.socket.AfterInput(func() {
		defer watching.Done()
		var err error
		for err == nil {
			err = c.readAhead()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			c.Close()
		}
	})
	wait(c.context())
	if !c.socket.Unwatch() {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // It never fails.
		watching.Wait()
		_ = c.socket.SetReadDeadline(time.Time{})
	}
	c.lastActive.Store(int64(c.server.now()))
	c.waiting.Store(false)
	c.outbox.beginBatch()
}
