package importer

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

const (
	// askPatience is how long a server may take to accept a connection, or to answer a short question.
	askPatience = 10 * time.Second
	// patience is how long it may be silent otherwise.
	patience        = time.Minute
	readBufferBytes = 256 << 10
	// maxReplyBytes has room for the dump of all the functions that a node takes.
	maxReplyBytes = 128 << 20
)

// A Login is what a source's servers ask for, if anything.
type Login struct {
	User, Password string
	// TLS is nil for none.
	TLS *tls.Config
}

// A session is a connection to a source's server, which ends with its context.
type session struct {
	conn net.Conn
	// readLimit is how long one read may take, and failure is the last error of the connection itself.
	readLimit time.Duration
	failure   error
	in        *bufio.Reader
	stop      func() bool
	// link is set by beginSync, and reads from then on.
	link *psync.Follower
}

func (l Login) dial(ctx context.Context, addr string) (*session, error) {
	dialer := &net.Dialer{Timeout: askPatience}
	dial := dialer.DialContext
	if l.TLS != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: l.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, broken{err}
	}
	s := &session{conn: conn, readLimit: askPatience, stop: context.AfterFunc(ctx, func() { conn.Close() })}
	s.in = bufio.NewReaderSize(s, readBufferBytes)
	switch {
	case l.User != "":
		_, err = s.call("AUTH", l.User, l.Password)
	case l.Password != "":
		_, err = s.call("AUTH", l.Password)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) Read(p []byte) (n int, err error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(s.readLimit)) // if this fails, so does the read
	if n, err = s.conn.Read(p); err != nil {
		s.failure = err
	}
	return n, err
}

func (s *session) Write(p []byte) (n int, err error) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(patience)) // if this fails, so does the write
	if n, err = s.conn.Write(p); err != nil {
		s.failure = err
	}
	return n, err
}

func (s *session) close() {
	s.stop()
	s.conn.Close()
}

// A refusal is an error reply that would come again.
type refusal struct{ error }

// passingCodes start the error replies of a server that is starting, failing over or busy.
var passingCodes = []string{"LOADING", "MASTERDOWN", "NOMASTERLINK", "CLUSTERDOWN", "TRYAGAIN", "BUSY"}

// refused returns the error for an error reply.
func (s *session) refused(command, reply string) error {
	err := fmt.Errorf("%s refused %s: %.300q", s.conn.RemoteAddr(), command, reply)
	switch code, _, _ := strings.Cut(reply, " "); {
	case code == "NOAUTH":
		return fmt.Errorf("%s wants a password\nSet HOLDFAST_FROM_PASSWORD", s.conn.RemoteAddr())
	case code == "MOVED", code == "ASK", slices.Contains(passingCodes, code), strings.Contains(reply, "max number of clients"):
		return broken{err}
	}
	return refusal{err}
}

// receive returns an error reply both ways.
func (s *session) receive(command string, maxBytes int64) (resp.Value, error) {
	reply, err := resp.ReadValue(s.in, maxBytes)
	switch {
	case err != nil:
		if err = fmt.Errorf("%s did not answer %s: %w", s.conn.RemoteAddr(), command, err); s.failure != nil {
			err = broken{err}
		}
	case reply.Type == '-':
		err = s.refused(command, reply.Text)
	}
	return reply, err
}

func (s *session) call(words ...string) (resp.Value, error) {
	var command resp.Writer
	command.BulkStrings(words...)
	_, _ = s.Write(command.Buffer) // The read fails too, or tells why the server has closed.
	return s.receive(words[0], maxReplyBytes)
}

// beginSync asks for the log. With a full sync, it returns a reader that ends where the snapshot does.
func (s *session) beginSync(request psync.Request) (psync.Start, *bufio.Reader, error) {
	s.link, s.readLimit = psync.NewFollower(s.in, s), patience
	request.Capabilities = append(psync.Capabilities(), request.Capabilities...)
	start, err := s.link.Sync(request)
	switch {
	case err != nil, start.Partial && request.ID != "":
		return start, nil, err
	case !start.Full:
		return start, nil, fmt.Errorf("%w\nTo copy without PSYNC, add --scan", s.refused("PSYNC", strings.TrimPrefix(start.Reply, "-")))
	}
	header, err := s.link.ReadLine()
	if err != nil {
		return start, nil, err
	}
	snapshot, err := s.link.Snapshot(header)
	if err != nil {
		return start, nil, broken{err}
	}
	return start, bufio.NewReaderSize(snapshot, readBufferBytes), nil
}

// ask makes one call on a connection of its own.
func (l Login) ask(ctx context.Context, addr string, words ...string) (resp.Value, error) {
	s, err := l.dial(ctx, addr)
	if err != nil {
		return resp.Value{}, err
	}
	defer s.close()
	return s.call(words...)
}
