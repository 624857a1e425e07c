// Package feed carries a master's committed log, and its snapshots, to an archiver. It holds both ends,
// which speak over the control port. A master keeps no account of its archivers, and never waits for one.
package feed

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http/httputil"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// Each stream begins with a line of JSON from the archiver, a Request, and one from the master, a reply.
const (
	// logStream goes on with the log, from the start of a stamp.
	logStream control.Stream = "archive-log-1"
	// snapshotStream goes on with a snapshot in HTTP's chunks, so that its end is told from a broken link.
	snapshotStream control.Stream = "archive-snapshot-1"

	// patience is how long either side may be silent. A master that may write stamps its log twice a second.
	patience    = 30 * time.Second
	bufferBytes = 256 << 10
)

// A Request names the master that it is for, and says where in its log to begin.
type Request struct {
	Epoch topology.Epoch `json:"epoch"`
	// Removed, in place of Epoch, asks for the rest of the log of a shard that has ended.
	Removed topology.ShardID `json:"removed,omitempty"`
	// Without From, the log begins where the shard had no slots if that is allowed and kept, or else now.
	From       *log.Offset `json:"from,omitempty"`
	MayBeBlank bool        `json:"may_be_blank,omitempty"`
}

// A Start describes the place at which a log begins.
type Start struct {
	Offset log.Offset `json:"offset"`
	// Blank says that no key counts there. DB and Ties are for a log that begins now.
	Blank bool          `json:"blank,omitempty"`
	DB    int           `json:"db,omitempty"`
	Ties  []session.Tie `json:"ties,omitempty"`
}

// A Point describes a snapshot.
type Point struct {
	// At is the time of a stamp. The snapshot has exactly the entries before that.
	At          timeline.Time `json:"at"`
	Keys        int64         `json:"keys"`
	MemoryBytes int64         `json:"memory_bytes"`
	// LastDB is the highest database that has keys.
	LastDB int `json:"last_db"`
}

type reply[T any] struct {
	Body  T      `json:"body"`
	Error string `json:"error,omitempty"`
	// NotKept stands for log.ErrNotInBacklog.
	NotKept bool `json:"not_kept,omitempty"`
}

func answer[T any](to io.Writer, body T, err error) error {
	r := reply[T]{Body: body, NotKept: errors.Is(err, log.ErrNotInBacklog)}
	if err != nil {
		r.Error = err.Error()
	}
	return errors.Join(err, json.NewEncoder(to).Encode(r))
}

// A Master is the archiver's way to one term of a shard.
type Master struct {
	Dialer control.Dialer
	Node   topology.Node
	Epoch  topology.Epoch
}

// Log returns the committed log, which lasts until ctx ends. Its error may be log.ErrNotInBacklog.
func (m Master) Log(ctx context.Context, request Request) (Start, io.Reader, error) {
	return open[Start](ctx, m, logStream, request)
}

// Snapshot returns one in RDB format, which lasts until ctx ends. It may have to wait long for another to end.
func (m Master) Snapshot(ctx context.Context) (Point, io.Reader, error) {
	point, chunks, err := open[Point](ctx, m, snapshotStream, Request{})
	if err != nil {
		return point, nil, err
	}
	return point, httputil.NewChunkedReader(chunks), nil
}

func open[T any](ctx context.Context, m Master, stream control.Stream, request Request) (body T, rest io.Reader, err error) {
	socket, err := m.Dialer.Dial(ctx, m.Node.ControlAddr(), string(m.Node.ID), stream)
	if err != nil {
		return body, nil, err
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	conn := &patientConn{Conn: socket, waitsForEver: stream == snapshotStream}
	request.Epoch = m.Epoch
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return body, nil, err
	}
	in := bufio.NewReader(conn)
	line, err := in.ReadBytes('\n')
	var r reply[T]
	if conn.waitsForEver = false; err == nil {
		err = json.Unmarshal(line, &r)
	}
	switch {
	case err != nil:
	case r.NotKept:
		err = log.ErrNotInBacklog
	case r.Error != "":
		err = errors.New(r.Error)
	}
	return r.Body, in, err
}

// A patientConn fails a read or a write after patience.
type patientConn struct {
	net.Conn
	waitsForEver bool
}

func (c *patientConn) Read(p []byte) (int, error) {
	if !c.waitsForEver {
		_ = c.SetReadDeadline(time.Now().Add(patience)) // if this fails, so does the read
	}
	return c.Conn.Read(p)
}

func (c *patientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(patience)) // if this fails, so does the write
	return c.Conn.Write(p)
}
