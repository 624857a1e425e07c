package replication

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
)

// readBytes is the most that a replica reads, and so applies, before it acknowledges.
const readBytes = 256 << 10

// errUnusable marks failures that an immediate retry would repeat at great cost.
var errUnusable = errors.New("cannot use what the master sent")

// A session is one connection of a replica to its master.
type session struct {
	*link
	conn     net.Conn
	follower *psync.Follower
	// spool is set during and after a full sync in frames; spoolBytes is its limit.
	spool      *spool
	spoolBytes int64
	helpers    sync.WaitGroup

	// acking orders the acknowledgements.
	acking sync.Mutex
}

func (s *session) run(ctx context.Context) error {
	start, err := s.connect(ctx)
	if err != nil {
		return err
	}
	s.helpers.Go(func() { s.keepAlive(ctx) })
	source, err := s.resync(start)
	if err != nil {
		return err
	}
	s.setState(LinkConnected)
	if err := s.acknowledge(); err != nil {
		return err
	}
	return s.applyLog(ctx, source)
}

// close is called once the context of run has ended.
func (s *session) close() {
	if s.conn != nil {
		_ = s.conn.Close()
	}
	if s.spool != nil {
		s.spool.drain()
	}
	s.helpers.Wait()
	s.r.meters.spooled.set(0)
}

// Read reads from the master, with repl-timeout.
func (s *session) Read(p []byte) (int, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(s.r.settings().ReplTimeout))
	n, err := s.conn.Read(p)
	if n > 0 {
		s.r.meters.received.Add(int64(n))
		s.heard.Store(time.Now().UnixMilli())
	}
	return n, err
}

func (s *session) applyLog(ctx context.Context, source io.Reader) error {
	batches := logstream.NewAhead(logstream.New(source, readBytes, s.r.settings().WaitingLogLimit(logstream.AnyLength)))
	s.helpers.Go(func() { batches.Run(ctx) })
	_, db := s.r.log.Position()
	db = max(db, 0)
	for ctx.Err() == nil {
		raw, commands, err := batches.Next()
		if errors.Is(err, logstream.ErrTooLong) {
			// A snapshot brings the same data in small pieces.
			return fmt.Errorf("%w: %w", ErrNoRoom, err)
		} else if err != nil {
			return err
		}
		asked := false
		commands = slices.DeleteFunc(commands, func(command resp.Command) bool {
			getAck := isReplconf(command.Args, "getack")
			asked = asked || getAck
			return getAck || len(command.Args) == 1 && bytes.EqualFold(command.Args[0], []byte("ping"))
		})
		if db, err = s.apply(db, raw, commands); err != nil {
			return err
		}
		if asked || s.master.managed() {
			if err := s.acknowledge(); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (s *session) apply(db int, raw []byte, commands []resp.Command) (int, error) {
	r := s.r
	if err := r.config.Data.CheckRoom(); err != nil && len(commands) > 0 {
		return 0, err
	}
	r.applying.Lock()
	defer r.applying.Unlock()
	r.config.Data.Expect(r.log.End(), r.log.End()+log.Offset(len(raw)))
	db, err := r.config.Data.Apply(db, commands)
	if err != nil {
		r.forgetHistory()
		return 0, fmt.Errorf("%w: %w", errUnusable, s.setbacks.commandFailed(err))
	}
	r.log.Append(log.AnyDB, db, raw)
	r.log.Wake()
	return db, nil
}

// forgetHistory makes the next sync a full one, here and on this node's replicas.
func (r *Replicator) forgetHistory() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Forget(topology.NewID[string]())
	r.markJournal()
	r.closeFeeds()
}

// acknowledge tells the master how much of its log has been applied, and how much is on
// disk. With appendfsync always, a replica of the shard vouches only for the latter.
func (s *session) acknowledge() error {
	s.acking.Lock()
	defer s.acking.Unlock()
	offset, synced, binding := s.r.log.End(), psync.Unsynced, false
	if journal := s.r.config.Journal; journal != nil {
		synced, binding = journal.Synced()
	}
	return s.follower.Acknowledge(commit.Vouch(offset, synced, binding && s.master.managed()), synced)
}

// keepAlive speaks to the master each second, and when more is on disk. Until the replica
// is in the master's history it has nothing to acknowledge, and sends a blank line.
func (s *session) keepAlive(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for err := error(nil); err == nil; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.r.journalSynced:
		}
		if s.currentState() == LinkConnected {
			err = s.acknowledge()
		} else {
			_, err = s.conn.Write([]byte("\n"))
		}
	}
}
