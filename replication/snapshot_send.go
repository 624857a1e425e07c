package replication

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/overflow"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

// snapshotChunkBytes is how much of a snapshot goes out in one write.
const snapshotChunkBytes = 256 << 10

// A fullSync sends one snapshot, in the best form that the replica understands.
type fullSync struct {
	r    *Replicator
	feed *feed
	// point is set once the snapshot has begun.
	point Point
	// waiting sends the newlines that tell the replica to be patient.
	waiting     sync.WaitGroup
	stopWaiting context.CancelFunc
}

func (r *Replicator) sendSnapshot(ctx context.Context, f *feed) error {
	s := &fullSync{r: r, feed: f}
	var waitCtx context.Context
	waitCtx, s.stopWaiting = context.WithCancel(ctx)
	s.waiting.Go(func() {
		for wakeup.Sleep(waitCtx, time.Second) {
			if _, err := f.conn.Write([]byte("\n")); err != nil {
				return
			}
		}
	})
	defer s.stopWaiting()

	var err error
	switch {
	case f.request.spoolBytes() > 0:
		err = s.sendFramed(ctx)
	case f.request.can("eof"):
		err = s.sendMarked(ctx)
	default:
		err = s.sendSized(ctx)
	}
	if err != nil {
		f.stop(err)
	}
	s.stopWaiting()
	s.waiting.Wait()
	_ = f.conn.SetWriteDeadline(time.Time{})
	return err
}

// sendFramed lets the log travel beside the snapshot, so that it piles up on the
// replica and not on the master.
func (s *fullSync) sendFramed(ctx context.Context) error {
	frames := &frameWriter{out: s.announcing(framesHeader), feed: s.feed, log: s.r.log, budget: s.feed.request.spoolBytes()}
	if err := s.stream(ctx, frames); err != nil {
		return err
	}
	return frames.end()
}

// sendMarked is Redis's diskless form: the snapshot between two copies of a mark.
func (s *fullSync) sendMarked(ctx context.Context) error {
	mark := topology.NewID[string]()
	out := s.announcing(psync.MarkHeader + mark)
	if err := s.stream(ctx, out); err != nil {
		return err
	}
	if _, err := io.WriteString(out, mark); err != nil || s.feed.request.SnapshotOnly {
		return err
	}
	// Redis finds the mark only at the end of what it has read, so nothing may follow
	// it until the replica has answered.
	s.r.setFeedState(s.feed, feedOnline)
	select {
	case <-s.feed.firstAck:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// sendSized serves a replica that must be told the length first, through a file.
func (s *fullSync) sendSized(ctx context.Context) error {
	file, err := os.CreateTemp(s.r.settings().Dir, "full-sync-*.rdb")
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	if err := s.save(ctx, file); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	_, err = io.Copy(s.announcing(fmt.Sprint("$", size)), io.NewSectionReader(file, 0, size))
	return err
}

// stream is save to the replica itself. If that reads so slowly that it would hold up
// this node's writers, the snapshot runs ahead into a file.
func (s *fullSync) stream(ctx context.Context, out io.Writer) error {
	ahead := overflow.New(out, s.r.settings().Dir, s.r.config.Data.SaveInHurry)
	if err := s.save(ctx, ahead); err != nil {
		s.feed.stop(err)
		ahead.Discard()
		return err
	}
	return ahead.Close()
}

// save takes the snapshot when its turn comes, and opens the feed's reader at its point.
func (s *fullSync) save(ctx context.Context, out io.Writer) error {
	buffered := bufio.NewWriterSize(out, snapshotChunkBytes)
	err := s.r.Snapshot(ctx, Abridged{buffered, s.feed.request.Omits}, func(point Point) {
		s.point = point
		s.r.pin(ctx, s.feed)
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// pin starts a feed at the end of the log, under mu and while no write runs.
func (r *Replicator) pin(ctx context.Context, f *feed) {
	if r.leading {
		r.log.ForgetDB()
	}
	reader, err := r.log.NewReader(r.log.End(), r.settings().ReplicaOutputLimit())
	if err != nil {
		panic(fmt.Sprintf("replication: the log cannot be read from its end: %v", err))
	}
	f.reader, f.state, f.behindSince = reader, feedSyncing, time.Now()
	if ctx.Err() != nil || f.request.SnapshotOnly {
		reader.Close()
	}
}

// announcing returns a writer to the replica that first sends the reply to PSYNC and
// the header of the snapshot.
func (s *fullSync) announcing(header string) io.Writer {
	return &announcer{sync: s, header: header}
}

type announcer struct {
	sync   *fullSync
	header string
}

func (a *announcer) Write(p []byte) (int, error) {
	s := a.sync
	conn, timeout := s.feed.conn, s.r.settings().ReplTimeout
	if a.header != "" {
		s.stopWaiting()
		s.waiting.Wait()
		opening := a.header + "\r\n"
		if !s.feed.request.Legacy {
			opening = fmt.Sprintf("+FULLRESYNC %s %d\r\n%s", s.point.ID, s.point.Offset, opening)
		}
		a.header = ""
		if _, err := writeWithin(conn, timeout, []byte(opening)); err != nil {
			return 0, err
		}
	}
	return writeWithin(conn, timeout, p)
}

func writeWithin(conn net.Conn, timeout time.Duration, p []byte) (int, error) {
	_ = conn.SetWriteDeadline(time.Now().Add(timeout))
	return conn.Write(p)
}
