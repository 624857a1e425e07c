package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// flushBytes is how much of a batch's replies builds up before it is sent. It
// leaves room below what resp.Recycle keeps, so that a pipeline of replies of a
// few kilobytes reuses one buffer.
const flushBytes = 48 << 10

// A Class decides a connection's output limit, and whether it may be idle.
type Class int32

// The classes of client-output-buffer-limit.
const (
	Normal Class = iota
	PubSub
	Replica
)

// A Conn is one client's connection. Reply, and the methods that say so, belong
// to its own goroutine; the rest is safe for concurrent use.
type Conn struct {
	// Reply collects the replies of the running batch.
	Reply resp.Writer
	// holds must all pass before Reply may leave.
	holds []Hold

	server *Server
	id     int64
	socket rawSocket
	// stream and source are the socket and its input, or else tls.
	stream    net.Conn
	source    io.Reader
	tls       *tlsStream
	opened    time.Time
	ctx       context.Context
	cancel    context.CancelFunc
	handler   Handler
	input     input
	reader    resp.Reader
	running   *resp.Command
	ending    bool
	takeBy    func(ctx context.Context, socket net.Conn, unread []byte)
	outbox    outbox
	restState restState

	class                      atomic.Int32
	closed, waiting, listening atomic.Bool
	bytesIn, bytesOut          atomic.Int64
	reads, writes              atomic.Int64
	// known says that the client has logged in, or need not.
	known atomic.Bool
	// inputBytes and inputCapacity describe the reader at its last read.
	inputBytes, inputCapacity atomic.Int64
	// replyCapacity is that of Reply while it is large.
	replyCapacity atomic.Int64
	// budget is the handler, if that has one.
	budget Budget
	// backedUp says that much was unsent after the last flush.
	backedUp bool
	// calmAt is how much input had been run when the client last kept up with its replies.
	calmAt int64
	// lastActive is in nanoseconds since opened.
	lastActive atomic.Int64
}

// A rawSocket is a connection over TCP or a Unix socket.
type rawSocket interface {
	net.Conn
	syscall.Conn
}

func newConn(s *Server, id int64, socket rawSocket) (*Conn, error) {
	c := &Conn{server: s, id: id, socket: socket, opened: time.Now()}
	if err := c.outbox.init(c); err != nil {
		return nil, err
	}
	c.input.init(c.outbox.raw)
	c.stream, c.source = socket, &c.input
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// ID returns a number that no other connection of this server has had.
func (c *Conn) ID() int64 { return c.id }

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// LocalAddr returns the address that the client connected to.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// IsLocal reports whether the client connected over loopback or a Unix socket.
func (c *Conn) IsLocal() bool { return isLocal(c.socket) }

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
	RESP3                      bool
}

// Info describes the connection.
func (c *Conn) Info() Info {
	age := time.Since(c.opened)
	c.outbox.mu.Lock()
	defer c.outbox.mu.Unlock()
	return Info{
		Descriptor: c.outbox.descriptor, Age: age, Idle: age - time.Duration(c.lastActive.Load()),
		BytesIn: c.bytesIn.Load(), BytesOut: c.bytesOut.Load(),
		InputBytes: c.inputBytes.Load(), InputCapacity: c.inputCapacity.Load(),
		OutputBytes: c.outbox.unsentBytes(), ReplyCapacity: c.replyCapacity.Load(), RESP3: c.outbox.resp3,
	}
}

// Close ends the connection at once, and drops its unsent output.
func (c *Conn) Close() {
	if !c.closed.Swap(true) {
		c.cancel()
		c.socket.Close()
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
	defer c.stopUntil(c.sendReply(false))
	c.waiting.Store(true)
	watching := make(chan struct{})
	go func() {
		defer close(watching)
		var err error
		for err == nil {
			err = c.received(c.reader.ReadAhead(c.stream))
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			c.Close()
		}
	}()
	wait(c.ctx)
	// These fail only on a closed socket, whose reader has stopped anyway.
	_ = c.socket.SetReadDeadline(time.Unix(1, 0))
	<-watching
	_ = c.socket.SetReadDeadline(time.Time{})
	c.lastActive.Store(int64(time.Since(c.opened)))
	c.waiting.Store(false)
	c.outbox.beginBatch()
}

// serve runs commands until the connection ends, or goes to rest on another goroutine.
func (c *Conn) serve() {
	handler := c.handler
	batcher, _ := handler.(Batcher)
	c.joinBudget()
	var unread []byte
	for !c.ending && !c.Closed() {
		batch, err := c.nextBatch(handler.Authenticated())
		switch {
		case err != nil:
			c.Reply.Error(err)
			c.ending = true
		case len(batch) == 0:
			c.flushLast()
			if c.fillOrRest() {
				return
			}
		default:
			c.runBatch(handler, batcher, batch)
			if c.takeBy != nil {
				unread = bytes.Clone(c.reader.After(*c.running))
			}
		}
	}
	if c.takeBy != nil {
		c.flush(false)
		c.outbox.drain()
		c.takeBy(c.ctx, c.stream, unread)
	}
	// A client that has read its last reply finds itself gone from the server.
	handler.Close()
	c.flush(false)
	c.outbox.drain()
	if c.tls != nil {
		c.tls.sayGoodbye()
	}
	c.Close()
	c.server.forget(c)
}

func (c *Conn) runBatch(handler Handler, batcher Batcher, batch []resp.Command) {
	c.awaitReader()
	c.Reply.MaxBytes = int(c.outputLimit().Hard)
	if batcher != nil {
		batcher.BeginBatch(batch)
		defer batcher.EndBatch()
	}
	for i := 0; i < len(batch) && !c.ending && !c.Closed(); i++ {
		c.running = &batch[i]
		handler.Run(batch[i])
		c.TakePushes()
		if len(c.Reply.Buffer) >= flushBytes {
			if batcher != nil {
				batcher.EndBatch()
			}
			c.flush(true)
			c.awaitReader()
		}
	}
}

var errInputLimit = errors.New("the client's input passed client-query-buffer-limit")

// received accounts for one read.
func (c *Conn) received(size int, err error) error {
	c.bytesIn.Add(int64(size))
	c.inputBytes.Store(int64(c.reader.Buffered()))
	if capacity := int64(c.reader.Capacity()); capacity != c.inputCapacity.Load() {
		c.claim(capacity - c.inputCapacity.Swap(capacity))
	}
	if size > 0 {
		c.reads.Add(1)
		c.lastActive.Store(int64(time.Since(c.opened)))
	}
	if err == nil && c.InputExceeds(0) {
		return errInputLimit
	}
	return err
}

// InputExceeds closes the connection, and reports that, if the input that waits to
// be run passes its limit. queuedBytes is what the handler has put aside.
func (c *Conn) InputExceeds(queuedBytes int) bool {
	if int64(c.reader.Buffered()+queuedBytes) <= c.server.options.Settings().ClientQueryBufferLimit {
		return false
	}
	c.server.count(&c.server.stats.InputLimitCloses)
	c.server.options.Logger.Warn("closing a client", "client", c.RemoteAddr(), "cause", errInputLimit)
	c.Close()
	return true
}
