package forward

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/link"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// These bound the messages that are taken before their clients are written to. Until then
// maxmemory-clients does not see them, and each subscriber has its own copy of a push.
const (
	maxRoundMessages = 256
	maxRoundBytes    = 1 << 20
)

// While a link has more than maxBacklogBytes unsent, it takes only frames of up to smallFrameBytes.
// The others wait in their sessions, where maxmemory-clients sees them.
const (
	maxBacklogBytes = 4 << 20
	smallFrameBytes = 4 << 10
)

// A connection is the sockets and goroutines of one session.Link.
type connection struct {
	lane  *lane
	link  *session.Link
	close context.CancelFunc
	// reader and writer are set before the Welcome is passed on.
	reader *link.Reader
	writer *link.Writer
	// due receives a token when there is something to write.
	due chan struct{}
	// awaited says that a frame waits for the backlog.
	awaited atomic.Bool

	// The lane's lock guards these. primed has the numbers of the scripts that the master has been offered.
	primed map[uint64]bool
	// scriptsBefore is how many scripts the proxy had seen when the link was made.
	scriptsBefore uint64
}

// Dial implements session.Outlet.
func (l *lane) Dial(to *session.Link) {
	f := l.forwarder
	ctx, cancel := context.WithCancel(f.ctx)
	c := &connection{lane: l, link: to, close: cancel, due: make(chan struct{}, 1)}
	if to.Driver = c; ctx.Err() != nil {
		return
	}
	f.running.Go(func() {
		defer cancel()
		if err := c.serve(ctx); ctx.Err() == nil {
			f.problem.Store(new(fmt.Sprintf("the master %s: %v", to.Master.Addr(), err)))
		}
		l.mu.Lock()
		defer l.unlock()
		l.router.Broken(to)
	})
}

// Drop implements session.Outlet.
func (l *lane) Drop(to *session.Link) { to.Driver.(*connection).close() }

// Backlogged implements session.Outlet.
func (l *lane) Backlogged(to *session.Link, frameBytes int) bool {
	c := to.Driver.(*connection)
	if frameBytes <= smallFrameBytes || c.writer.Unsent() <= maxBacklogBytes {
		return false
	}
	c.awaited.Store(true)
	return true
}

// Send implements session.Outlet.
func (l *lane) Send(to *session.Link, s *session.Session, m *session.Message) {
	c := to.Driver.(*connection)
	if m.Kind == session.Run || m.Kind.IsStep() {
		c.prime(s.Driver.(*client))
	}
	c.writer.Add(m)
	wakeup.Nudge(c.due)
}

func (c *connection) serve(ctx context.Context) error {
	f, master := c.lane.forwarder, &c.link.Master
	conn, err := f.Dialer.Dial(ctx, master.ControlAddr(), string(master.ID), link.Stream)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	c.reader, c.writer = link.NewReader(&listening{Conn: conn, connection: c}, &f.clock), link.NewWriter(conn, &f.clock)
	if err := c.greet(); err != nil {
		return err
	}
	f.running.Go(func() {
		for {
			select {
			case <-c.due:
				if c.writer.Flush(); c.awaited.Swap(false) {
					c.lane.Hurry()
				}
			case <-ctx.Done():
				return
			}
		}
	})
	var pacer pace.Pacer
	for ; err == nil; pacer.Pace() {
		err = c.receive()
	}
	if ctx.Err() == nil {
		f.Logger.Info("lost the link to a master", "master", master.Addr(), "epoch", c.link.Greeting.Epoch, "cause", err)
	}
	return err
}

func (c *connection) greet() error {
	f := c.lane.forwarder
	greeting, _ := json.Marshal(c.link.Greeting) // It has no type that could fail.
	c.writer.Add(&session.Message{Kind: session.Hello, Body: greeting})
	c.writer.Flush()
	var reception session.Reception
	if err := c.reader.Expect(session.Welcome, &reception); err != nil {
		return err
	}
	f.followMaster(reception)
	f.noteFlags(c.reader.Message.Flags)
	c.lane.mu.Lock()
	c.scriptsBefore = f.scripts.count()
	c.lane.router.Welcomed(c.link, reception)
	c.lane.unlock()
	f.noteLinked()
	return nil
}

func (f *Forwarder) noteFlags(flags session.Flags) { f.open.Store(flags&session.Guarded == 0) }

// receive waits for a message, and takes all that have come.
func (c *connection) receive() error {
	err := c.read()
	if err != nil {
		return err
	}
	c.lane.mu.Lock()
	defer c.lane.unlock()
	for count, bytes := 1, 0; err == nil; count++ {
		m := &c.reader.Message
		if m.Kind == session.Beat {
			c.lane.forwarder.noteFlags(m.Flags)
		}
		bytes += len(m.Body)
		if c.lane.router.Receive(c.link, m); count == maxRoundMessages || bytes >= maxRoundBytes || !c.reader.Ready() {
			break
		}
		err = c.read()
	}
	return err
}

func (c *connection) read() error {
	if err := c.reader.Next(); err != nil {
		return err
	}
	f, m := c.lane.forwarder, &c.reader.Message
	if limit := f.Settings().ClientMemoryLimit(); c.reader.BodyBytes > maxQueuedBytes && limit > 0 && int64(c.reader.BodyBytes) > limit && m.Kind == session.Answer {
		f.Logger.Warn("closing a client whose reply is larger than maxmemory-clients", "id", m.Session, "bytes", c.reader.BodyBytes)
		*m = session.Message{Kind: session.Closed, Session: m.Session}
		return c.reader.SkipBody()
	}
	return c.reader.ReadBody()
}

// listening tells the router that a link lives while a long message comes in.
type listening struct {
	net.Conn
	connection *connection
	unreported int
}

func (l *listening) Read(buffer []byte) (int, error) {
	const reportBytes = 256 << 10
	size, err := l.Conn.Read(buffer)
	if l.unreported += size; l.unreported >= reportBytes {
		lane := l.connection.lane
		l.unreported = 0
		lane.mu.Lock()
		defer lane.unlock()
		lane.router.Heard(l.connection.link)
	}
	return size, err
}
