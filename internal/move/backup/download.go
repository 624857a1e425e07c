package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/network/control"
)

// A download is the CLI's end of the stream that brings one shard's snapshot.
type download struct {
	shard topology.ShardID
	conn  net.Conn
	in    *bufio.Reader
	// header is the master's last answer.
	header backupHeader
	close  func()
}

func newDownload(ctx context.Context, shard topology.ShardID, conn net.Conn) *download {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	return &download{shard: shard, conn: conn, in: bufio.NewReaderSize(conn, readBufferBytes), close: func() { stop(); conn.Close() }}
}

// beginDownload returns with the node's first answer. The stream closes when ctx ends.
func (s *source) beginDownload(ctx context.Context, dialer control.Dialer, stream control.Stream) error {
	conn, err := dialer.Dial(ctx, s.node.ControlAddr(), string(s.node.ID), stream)
	if err != nil {
		return shardError{fmt.Errorf("cannot reach shard %d: %w", s.shard.ID, err)}
	}
	s.download = newDownload(ctx, s.shard.ID, conn)
	// The snapshot may have to wait for another, for however long that takes.
	return s.hear()
}

// say begins a step of a cut. If that fails, so does hear.
func (d *download) say(step ...byte) {
	_ = d.conn.SetDeadline(time.Now().Add(turnLapse))
	_, _ = d.conn.Write(step)
}

func (d *download) hear() error {
	line, err := d.in.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &d.header)
	}
	if err == nil && d.header.Error != "" {
		err = errors.New(d.header.Error)
	}
	return d.blame(err)
}

// snapshot returns what follows the last answer.
func (d *download) snapshot() io.Reader {
	return io.MultiReader(io.LimitReader(d.in, int64(d.in.Buffered())), transfer.Timed(d.conn, patience))
}

func (d *download) blame(err error) error {
	if err != nil {
		return shardError{fmt.Errorf("shard %d: %w", d.shard, err)}
	}
	return nil
}
