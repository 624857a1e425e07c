package replication

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

// ErrNoRoom says that a replica has stopped following its master, to stay alive.
var ErrNoRoom = errors.New("its master's data does not fit in its memory")

// resync acts on the reply to PSYNC, and returns the master's log from where this
// node's own now ends.
func (s *session) resync(start psync.Start) (io.Reader, error) {
	switch {
	case start.Partial && s.r.log.Enabled():
		s.continueAs(start.ID)
		s.logger.Info("following the master after a partial resync", "offset", s.r.log.End())
		return s.follower.Log(), nil
	case start.Full:
		return s.fullSync(Point{ID: start.ID, Offset: start.Offset})
	}
	if cause, refused := strings.CutPrefix(start.Reply, unfitReply); refused && s.master.managed() {
		return nil, Unfit{Cause: errors.New(cause), free: true}
	}
	return nil, fmt.Errorf("the master answered PSYNC with %q", start.Reply)
}

// continueAs keeps the log's name if id is empty.
func (s *session) continueAs(id string) {
	r := s.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.history.Continue(cmp.Or(id, r.history.ID), s.master.Epoch, r.log.End()) {
		r.closeFeeds()
	}
	r.markJournal()
}

func (s *session) fullSync(point Point) (io.Reader, error) {
	began := time.Now()
	s.setState(LinkSyncing)
	s.r.DisconnectReplicas()
	snapshot, err := s.openSnapshot()
	if err != nil {
		return nil, err
	}
	if err := s.load(snapshot, point); errors.Is(err, ErrNoRoom) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnusable, err)
	}
	if _, err := io.Copy(io.Discard, snapshot); err != nil {
		return nil, err
	}
	s.logger.Info("following the master after a full sync", "offset", point.Offset, "took", time.Since(began))
	if s.spool == nil {
		return s.follower.Log(), nil
	}
	return s.spool, nil
}

// load replaces the data only with a whole snapshot of the master. That holds every
// committed write, so even a member of the in-sync set loses nothing, whenever the
// master dies.
func (s *session) load(snapshot io.Reader, point Point) error {
	r := s.r
	r.applying.Lock()
	defer r.applying.Unlock()
	db, err := r.config.Data.Load(snapshot)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log.Reset(point.Offset, db)
	r.foreignFrom = 0
	r.history.Adopt(point.ID, s.master.Epoch)
	return nil
}

// openSnapshot returns a reader that ends where the snapshot does.
func (s *session) openSnapshot() (io.Reader, error) {
	header, err := s.follower.ReadLine()
	if err != nil {
		return nil, err
	}
	if header != framesHeader {
		return s.follower.Snapshot(header)
	}
	in := s.follower.Log()
	s.spool = newSpool(in, s.spoolBytes)
	s.spool.shown = &s.r.meters.spooled
	// A load from a file takes a while yet, and the master should not have to keep the log.
	return &frameReader{in: in, spool: s.spool, atEnd: func() { s.spool.startFilling(&s.helpers) }}, nil
}
