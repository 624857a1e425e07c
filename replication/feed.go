package replication

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
)

// maxAckBytes bounds one command from a replica.
const maxAckBytes = 16 << 10

var (
	errNoMaster    = errors.New("NOMASTERLINK Can't SYNC while not connected with my master")
	errRoleChanged = errors.New("this node's role or history changed")
)

// The states of a feed, by their names in INFO.
const (
	feedWaiting = "wait_bgsave"
	feedSyncing = "send_bulk"
	feedOnline  = "online"
)

// A feed is the master's end of a link.
type feed struct {
	conn    net.Conn
	request Request
	// member and term are set for a replica of the shard.
	member topology.Member
	term   *term
	stop   context.CancelCauseFunc

	// acked is how much of the log the replica has, and fsynced how much it has in an
	// append-only file. Each is -1 until it has said.
	acked, fsynced atomic.Int64
	// heard is when the replica last sent anything, in Unix milliseconds.
	heard atomic.Int64
	// firstAck receives a token with each acknowledgement; only the first is awaited.
	firstAck chan struct{}

	// Guarded by Replicator.mu.
	state  string
	reader *log.Reader
	// behindSince is when the feed was last within its soft limit.
	behindSince time.Time
}

// Serve feeds a replica on the connection on which it sent PSYNC or SYNC, until the
// link or ctx ends. It closes conn.
func (r *Replicator) Serve(ctx context.Context, conn net.Conn, request Request) {
	r.serve(ctx, &feed{conn: conn, request: request})
}

// CanServe returns the reply for a PSYNC that Serve would refuse, or nil.
func (r *Replicator) CanServe() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.canServe()
}

func (r *Replicator) canServe() error {
	if r.leading || r.link != nil && r.link.state == LinkConnected {
		return nil
	}
	return errNoMaster
}

// DisconnectReplicas closes every feed, and returns how many there were.
func (r *Replicator) DisconnectReplicas() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := len(r.feeds)
	r.closeFeeds()
	return count
}

func (r *Replicator) closeFeeds() {
	for _, f := range r.feeds {
		f.stop(errRoleChanged)
	}
	r.feeds = nil
}

func (r *Replicator) serve(ctx context.Context, f *feed) {
	ctx, f.stop = context.WithCancelCause(ctx)
	defer f.stop(nil)
	defer closeWith(ctx, f.conn)()
	f.conn, f.firstAck = meteredConn{f.conn, &r.meters.sent}, make(chan struct{}, 1)
	f.acked.Store(-1)
	f.fsynced.Store(-1)
	f.heard.Store(time.Now().UnixMilli())
	if f.request.Host == "" {
		f.request.Host, _, _ = net.SplitHostPort(f.conn.RemoteAddr().String())
	}
	id, partial, err := r.attach(f)
	if err != nil {
		_, _ = fmt.Fprintf(f.conn, "-%v\r\n", err)
		return
	}
	logger := r.config.Logger.With("replica", net.JoinHostPort(f.request.Host, strconv.Itoa(f.request.Port)))
	logger.Info("a replica attached", "partial", partial)

	var helpers sync.WaitGroup
	helpers.Go(func() { f.stop(r.readAcks(f)) })
	helpers.Go(func() {
		<-ctx.Done()
		r.detach(f)
	})
	if partial {
		err = f.sendContinue(id)
	} else {
		err = r.sendSnapshot(ctx, f)
	}
	if err == nil && !f.request.SnapshotOnly {
		r.setFeedState(f, feedOnline)
		err = f.sendLog()
	}
	f.stop(err)
	helpers.Wait()
	logger.Info("a replica detached", "cause", context.Cause(ctx))
}

// attach lists a feed. If the backlog has what the replica lacks, it opens the reader.
func (r *Replicator) attach(f *feed) (id string, partial bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.canServe(); err != nil {
		return "", false, err
	}
	if f.term != nil && f.term != r.term {
		return "", false, errNoMaster
	}
	for _, other := range r.feeds {
		if f.term != nil && other.member.Node == f.member.Node {
			other.stop(errors.New("the replica connected again"))
		}
	}
	r.feeds = append(r.feeds, f)
	f.state, f.behindSince = feedWaiting, time.Now()
	from := log.Offset(f.request.Offset - 1)
	if r.history.Contains(f.request.ID, from) && !f.request.SnapshotOnly && (from >= r.foreignFrom || !f.request.isForeign()) {
		if f.reader, err = r.log.NewReader(from, r.settings().ReplicaOutputLimit()); err == nil {
			r.syncs.Partial++
			return r.history.ID, true, nil
		}
	}
	if f.request.ID != "?" && !f.request.Legacy {
		r.syncs.PartialRefused++
	}
	r.syncs.Full++
	return "", false, nil
}

func (r *Replicator) detach(f *feed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.feeds = slices.DeleteFunc(r.feeds, func(other *feed) bool { return other == f })
	if f.reader != nil {
		f.reader.Close()
	}
	r.judgeMinReplicas(time.Now())
}

func (r *Replicator) setFeedState(f *feed, state string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f.state = state
	f.heard.Store(time.Now().UnixMilli())
	r.judgeMinReplicas(time.Now())
	r.acks.Wake()
}

func (f *feed) sendContinue(id string) error {
	reply := "+CONTINUE\r\n"
	if f.request.can("psync2") {
		reply = "+CONTINUE " + id + "\r\n"
	}
	_, err := f.conn.Write([]byte(reply))
	return err
}

func (f *feed) sendLog() error {
	for {
		next, err := f.reader.Next()
		if err != nil {
			return err
		}
		if len(next) == 0 {
			f.reader.Wait()
			// Let the connections that are ready run first, so one write carries them all.
			runtime.Gosched()
			continue
		}
		if _, err := f.conn.Write(next); err != nil {
			return err
		}
	}
}

// readAcks takes the replica's REPLCONF ACK commands, and ignores its others.
func (r *Replicator) readAcks(f *feed) error {
	input := logstream.New(f.conn, maxAckBytes, maxAckBytes)
	for {
		_, commands, err := input.Next()
		if err != nil {
			return err
		}
		f.heard.Store(time.Now().UnixMilli())
		offset := int64(-1)
		for _, command := range commands {
			if args := command.Args; len(args) >= 3 && isReplconf(args, "ack") {
				acked, _ := strconv.ParseInt(string(args[2]), 10, 64)
				offset = max(offset, acked)
				if len(args) >= 5 && bytes.EqualFold(args[3], []byte("fack")) {
					fsynced, _ := strconv.ParseInt(string(args[4]), 10, 64)
					f.fsynced.Store(fsynced)
				}
			}
		}
		if offset > int64(r.log.End()) {
			return fmt.Errorf("it acknowledged offset %d, past the end of the log", offset)
		}
		if offset < 0 {
			continue
		}
		f.acked.Store(max(offset, f.acked.Load()))
		if f.term != nil {
			f.term.acknowledged(f.member, log.Offset(offset))
		}
		wakeup.Nudge(f.firstAck)
		r.acks.Wake()
	}
}

func isReplconf(args [][]byte, option string) bool {
	return len(args) >= 2 && len(args[0]) == len("replconf") &&
		bytes.EqualFold(args[0], []byte("replconf")) && bytes.EqualFold(args[1], []byte(option))
}
