package conduit

import (
	"context"
	"io"
	"math"
	"net"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// windowBytes, twice over, bounds how far a stream runs ahead of its receiver's replicas.
// The receiver's own clients commit behind it.
const windowBytes = 128 << 10

// trusted admits whatever a master has logged.
var trusted = resp.Limits{MaxBulkBytes: math.MaxUint32}

// Receive visits the commands of a stream until either fails, and gives way to the node's
// clients between reads.
func Receive(reader *resp.Reader, source io.Reader, visit func([]resp.Command) error) (err error) {
	for pacer := (pace.Pacer{}); err == nil; {
		pacer.Pace()
		err = ReadBatches(reader, source, visit)
	}
	return err
}

// ReadBatches reads once from source, and visits the commands that are now whole.
func ReadBatches(reader *resp.Reader, source io.Reader, visit func([]resp.Command) error) error {
	if _, err := reader.Fill(source); err != nil {
		return err
	}
	for {
		batch, err := reader.Batch(trusted)
		if err != nil || len(batch) == 0 {
			return err
		}
		if err := visit(batch); err != nil {
			return err
		}
	}
}

// Acknowledge answers an Ask.
func Acknowledge(conn net.Conn) error { return Answer(conn, "OK") }

// Answer answers a Query with one line.
func Answer(conn net.Conn, text string) error {
	_, err := io.WriteString(conn, "+"+text+"\r\n")
	return err
}

// GiveUp tells the sender why the stream ends.
func GiveUp(conn net.Conn, cause error) {
	var reply resp.Writer
	reply.Error(cause)
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(reply.Buffer)
	// Closing with input unread could destroy the reason on its way.
	_, _ = io.Copy(io.Discard, conn)
}

// A Window slows a receiver down to the pace of its replicas.
type Window struct {
	// AwaitInSync returns nil once they have the log up to an offset.
	AwaitInSync func(context.Context, log.Offset) error
	checkpoint  log.Offset
}

// Advance is called with the log's end after each batch.
func (w *Window) Advance(ctx context.Context, end log.Offset) error {
	previous := w.checkpoint
	if end-previous < windowBytes {
		return nil
	}
	w.checkpoint = end
	return w.AwaitInSync(ctx, previous)
}
