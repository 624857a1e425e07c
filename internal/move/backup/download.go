package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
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

// beginDownload returns with the master's first answer. The stream closes when ctx ends.
func (g Group) beginDownload(ctx context.Context, shard topology.Shard, stream control.Stream) (*download, error) {
	conn, err := g.Dial(ctx, shard, stream)
	if err != nil {
		return nil, err
	}
	d := newDownload(ctx, shard.ID, conn)
	// The snapshot may have to wait for another, for however long that takes.
	if err := d.hear(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// say begins a step of a cut. If that fails, so does hear.
func (d *download) say(step byte) {
	_ = d.conn.SetDeadline(time.Now().Add(turnLapse))
	_, _ = d.conn.Write([]byte{step})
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

func (d *download) saveTo(file *os.File) error {
	if _, err := io.Copy(file, io.MultiReader(io.LimitReader(d.in, int64(d.in.Buffered())), transfer.Timed(d.conn, patience))); err != nil {
		return d.blame(err)
	}
	return file.Sync()
}

func (d *download) blame(err error) error {
	if err != nil {
		return fmt.Errorf("shard %d: %w", d.shard, err)
	}
	return nil
}
