package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/logstream"
	"github.com/holdfast-kv/holdfast/internal/psync"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

const (
	// pollInterval is how often a follower acknowledges, and looks whether it is to finish.
	pollInterval = 100 * time.Millisecond
	// maxCommandBytes is above what a server's own limits let it log as one transaction.
	maxCommandBytes = 4 << 30
)

// An Import follows each server of a source as a replica would, and writes to a group.
type Import struct {
	// Copied counts the keys of the snapshots.
	Copied atomic.Int64

	source    *Source
	followers []*follower
	// copying counts the snapshots that are not yet committed, and copied closes after the last.
	copying        atomic.Int64
	copied, finish chan struct{}
	keepsOthers    bool
}

// A follower takes one server's snapshot, and then its log.
type follower struct {
	*Import
	server  Server
	session *session
	sink    *sink
	// offset is how far the server's log has been sent on.
	offset atomic.Int64
}

// NewImport prepares an import. keepsOthers says that the group has keys of its own,
// which a flush on the source must not reach.
func NewImport(source *Source, keepsOthers bool) *Import {
	i := &Import{source: source, copied: make(chan struct{}), finish: make(chan struct{}), keepsOthers: keepsOthers}
	for _, server := range source.Servers {
		i.followers = append(i.followers, &follower{Import: i, server: server})
	}
	i.copying.Store(int64(len(i.followers)))
	return i
}

// Following closes once the group has every snapshot.
func (i *Import) Following() <-chan struct{} { return i.copied }

// Finish makes Run return once the group has all that the source has written by now.
func (i *Import) Finish() { close(i.finish) }

// Lag returns how many bytes of the source's logs have not been sent on.
func (i *Import) Lag(ctx context.Context) (bytes int64, err error) {
	for _, f := range i.followers {
		end, err := i.source.offset(ctx, f.server)
		if err != nil {
			return 0, err
		}
		bytes += max(end-f.offset.Load(), 0)
	}
	return bytes, nil
}

// Run imports until Finish, or the first fault.
func (i *Import) Run(ctx context.Context, into Group) error {
	following, followCtx := errgroup.WithContext(ctx)
	for _, f := range i.followers {
		following.Go(func() error {
			if err := f.run(followCtx, into); err != nil {
				return fmt.Errorf("importing from %s: %w", f.server.Addr, err)
			}
			return nil
		})
	}
	if err := following.Wait(); err != nil {
		return err
	}
	return i.source.unchanged(ctx)
}

func (f *follower) run(ctx context.Context, into Group) (err error) {
	f.sink, err = into.openSink(ctx, f.server.Slots)
	defer f.sink.close()
	if err != nil {
		return err
	}
	if f.session, err = f.source.login.dial(ctx, f.server.Addr); err != nil {
		return err
	}
	defer f.session.close()
	if err := f.copy(); err != nil {
		return err
	}
	if f.copying.Add(-1) == 0 {
		close(f.copied)
	}
	if err := f.follow(ctx); err != nil {
		return err
	}
	return f.sink.commit()
}

func (f *follower) copy() error {
	s := f.session
	// An older server refuses these, and serves all the same.
	_, _ = s.call("REPLCONF", "capa", "eof", "capa", "psync2")
	_, _ = s.call("REPLCONF", "version", psync.ClaimedVersion)
	if err := s.send("PSYNC", "?", "-1"); err != nil {
		return err
	}
	reply, err := psync.ReadLine(s.in)
	var id string
	var offset int64
	if _, scanErr := fmt.Sscanf(reply, "+FULLRESYNC %s %d", &id, &offset); err != nil || scanErr != nil {
		return errors.Join(fmt.Errorf("it answered PSYNC with %.200q", reply), err)
	}
	f.offset.Store(offset)
	header, err := psync.ReadLine(s.in)
	if err != nil {
		return err
	}
	// Keys that have expired are kept: the log may yet give them more time.
	extras, err := f.sink.copySnapshot(s.in, 0, &f.Copied)
	if err == nil && strings.HasPrefix(header, psync.MarkHeader) {
		_, err = s.in.Discard(psync.MarkBytes)
	}
	if err != nil {
		return err
	}
	db, _ := strconv.Atoi(extras.Aux["repl-stream-db"])
	if err := f.sink.selectDB(max(db, 0)); err != nil {
		return err
	}
	return f.sink.commit()
}

func (f *follower) follow(ctx context.Context) (err error) {
	f.session.readLimit = pollInterval
	stream := logstream.New(f.session.in, readBufferBytes, maxCommandBytes)
	heard, acknowledged := time.Now(), time.Time{}
	for finish, end := f.finish, int64(math.MaxInt64); f.offset.Load() < end; {
		if time.Since(acknowledged) >= pollInterval {
			if err := f.session.send("REPLCONF", "ACK", fmt.Sprint(f.offset.Load())); err != nil {
				return err
			}
			acknowledged = time.Now()
		}
		raw, commands, err := stream.Next()
		if err == nil {
			heard, err = time.Now(), f.screen(commands)
		} else if os.IsTimeout(err) && time.Since(heard) < patience {
			err = nil
		} else {
			err = fmt.Errorf("its log broke off: %w", err)
		}
		if err == nil {
			err = f.sink.broadcast(raw)
		}
		f.offset.Add(int64(len(raw)))
		select {
		case <-finish:
			if finish = nil; err == nil {
				end, err = f.source.offset(ctx, f.server)
			}
		default:
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) screen(commands []resp.Command) error {
	for i := 0; f.keepsOthers && i < len(commands); i++ {
		for _, name := range []string{"FLUSHALL", "FLUSHDB", "SWAPDB"} {
			if bytes.EqualFold(commands[i].Args[0], []byte(name)) {
				return fmt.Errorf("it ran %s, which would reach the keys that the group had before", name)
			}
		}
	}
	return nil
}
