package transfer

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

const dialTimeout = 10 * time.Second

// A Login is what a source's servers ask for, if anything.
type Login struct {
	User, Password string
	// TLS is nil for none.
	TLS *tls.Config
}

// A session is a connection to a source's server, which ends with its context.
type session struct {
	*timedConn
	in   *bufio.Reader
	stop func() bool
	// link is set by beginSync, and reads from then on.
	link *psync.Follower
}

func (l Login) dial(ctx context.Context, addr string) (*session, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	dial := dialer.DialContext
	if l.TLS != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: l.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	s := &session{timedConn: &timedConn{conn, patience}, stop: context.AfterFunc(ctx, func() { conn.Close() })}
	s.in = bufio.NewReaderSize(s.timedConn, readBufferBytes)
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

func (s *session) close() {
	s.stop()
	s.Close()
}

// maxReplyBytes has room for the dump of all the functions that a node takes.
const maxReplyBytes = 128 << 20

// call returns an error reply both ways.
func (s *session) call(words ...string) (reply resp.Value, err error) {
	var command resp.Writer
	command.BulkStrings(words...)
	if _, err = s.Write(command.Buffer); err == nil {
		reply, err = resp.ReadValue(s.in, maxReplyBytes)
	}
	switch {
	case err != nil:
		return reply, fmt.Errorf("%s did not answer %s: %w", s.RemoteAddr(), words[0], err)
	case reply.Type == '-' && strings.HasPrefix(reply.Text, "NOAUTH"):
		return reply, fmt.Errorf("%s wants a password\nSet HOLDFAST_FROM_PASSWORD", s.RemoteAddr())
	case reply.Type == '-':
		return reply, fmt.Errorf("%s refused %s: %q", s.RemoteAddr(), words[0], reply.Text)
	}
	return reply, nil
}

// beginSync asks for a full sync, and returns a reader that ends where the snapshot does.
func (s *session) beginSync(capabilities ...string) (psync.Start, *bufio.Reader, error) {
	s.link = psync.NewFollower(s.in, s)
	start, err := s.link.Sync(psync.Request{Capabilities: append(psync.Capabilities(), capabilities...)})
	if !start.Full {
		return start, nil, errors.Join(fmt.Errorf("it answered PSYNC with %.200q", start.Reply), err)
	}
	header, err := s.link.ReadLine()
	if err != nil {
		return start, nil, err
	}
	snapshot, err := s.link.Snapshot(header)
	if err != nil {
		return start, nil, err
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

func (l Login) info(ctx context.Context, addr string) (map[string]string, error) {
	reply, err := l.ask(ctx, addr, "INFO")
	fields := map[string]string{}
	for line := range strings.Lines(reply.Text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, err
}
