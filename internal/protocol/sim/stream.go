package sim

import "time"

// A conn is one end of a stream. As with TCP, what it receives is a prefix of what its
// peer sent, however late.
type conn struct {
	process *process
	peer    *conn
	closed  bool
	// receive takes each message, unless it is nil.
	receive func(message any)
	// onEnd, unless it is nil, is told when the peer has closed.
	onEnd func()

	// inbox is on its way here. While it is not empty, deliver is scheduled or stalled.
	inbox []any
	// frozenUntil holds the inbox back, as a reader that is busy does.
	frozenUntil time.Duration
	onArrival   func()
}

// endOfStream is the last message.
type endOfStream struct{}

func (p *process) newConn() *conn {
	c := &conn{process: p}
	c.onArrival = c.deliver
	p.conns = append(p.conns, c)
	return c
}

// dial opens a stream to the node at an address.
func (p *process) dial(addr string) *conn {
	local, to := p.newConn(), p.hostAt(addr)
	if to == nil || to.process.dead {
		local.peer = &conn{process: p, closed: true}
		local.post(endOfStream{})
		return local
	}
	remote, listener := to.process.newConn(), to.node
	local.peer, remote.peer = remote, local
	remote.receive = func(first any) { listener.accept(remote, first) }
	return local
}

func (c *conn) send(message any) {
	if !c.closed {
		c.peer.post(message)
	}
}

func (c *conn) close() {
	if c != nil && !c.closed {
		c.send(endOfStream{})
		c.closed = true
	}
}

// reset breaks a stream, and loses what was on its way.
func (c *conn) reset() {
	for _, end := range []*conn{c, c.peer} {
		if len(end.inbox) > 0 {
			end.inbox = []any{endOfStream{}}
		} else {
			end.post(endOfStream{})
		}
	}
}

func (c *conn) post(message any) {
	if c.closed {
		return
	}
	if c.inbox = append(c.inbox, message); len(c.inbox) == 1 {
		c.schedule(0)
	}
}

func (c *conn) schedule(extra time.Duration) { c.process.after(extra+c.process.delay(), c.onArrival) }

func (c *conn) deliver() {
	p := c.process
	switch {
	case c.closed:
		return
	case !p.reaches(c.peer.process.host, p.host):
		p.network.stalled = append(p.network.stalled, c)
		return
	case p.faulty && p.now < c.frozenUntil:
		c.schedule(min(c.frozenUntil-p.now, p.span(0.25)))
		return
	}
	message := c.inbox[0]
	if c.inbox = append(c.inbox[:0], c.inbox[1:]...); len(c.inbox) > 0 {
		p.after(p.upTo(p.setup.latency/8), c.onArrival)
	}
	if _, ended := message.(endOfStream); ended {
		if c.closed = true; c.onEnd != nil {
			c.onEnd()
		}
	} else if c.receive != nil {
		c.receive(message)
	}
}
