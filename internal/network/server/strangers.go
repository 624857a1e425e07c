package server

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/network/poll"
)

// A stranger is a client that must log in, and never has.
const (
	// maxStrangerInputBytes has room for a name and a password of the greatest length.
	maxStrangerInputBytes  = 40 << 10
	maxStrangerOutputBytes = 64 << 10

	errStrangerInput = resp.Error("ERR Protocol error: unauthenticated command length")

	// maxRefusals bounds the TLS handshakes whose only purpose is to deliver a refusal.
	maxRefusals    = 8
	refusalTimeout = time.Second
)

// nextBatch returns the next commands, within the limits of the client's standing.
func (c *Conn) nextBatch(authenticated bool) ([]resp.Command, error) {
	batch, err := c.reader.Batch(resp.Limits{MaxBulkBytes: c.server.options.Settings().ProtoMaxBulkLen, Unauthenticated: !authenticated})
	switch {
	case c.known.Load():
	case authenticated:
		c.known.Store(true)
	case err == nil && len(batch) == 0 && c.reader.Buffered() > maxStrangerInputBytes:
		return nil, errStrangerInput
	}
	return batch, err
}

// overstayed reports whether the client is still a stranger after auth-timeout.
func (c *Conn) overstayed(now time.Duration) bool {
	timeout := c.server.options.Settings().AuthTimeout
	return timeout > 0 && !c.known.Load() && now-c.opened > timeout
}

// refuse tells a client why it is not served, and closes its socket. config is nil without TLS.
func (s *Server) refuse(socket *poll.Socket, config *tls.Config, cause error) {
	s.count(&s.stats.Rejected)
	var refusal resp.Writer
	refusal.Error(cause)
	if config == nil {
		_, _ = socket.WriteNow(refusal.Buffer) // The client is refused either way.
		socket.Close()
		return
	}
	select {
	case s.refusals <- struct{}{}:
	default:
		socket.Close()
		return
	}
	s.running.Go(func() {
		defer func() { <-s.refusals }()
		if s.firstLoop.poller.Add(socket) != nil {
			socket.Close()
			return
		}
		ctx, cancel := context.WithTimeout(s.ctx, refusalTimeout)
		defer cancel()
		context.AfterFunc(ctx, func() { socket.Close() })
		session := tls.Server(socket, config)
		_, _ = session.Write(refusal.Buffer)
		session.Close()
	})
}
