package transfer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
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
	// patience is the argument of Finish.
	patience time.Duration
	// forwarded says that some log was sent on. lastWrite is when a client's write last
	// was, in Unix milliseconds.
	forwarded atomic.Bool
	lastWrite atomic.Int64
}

// A follower takes one server's snapshot, and then its log.
type follower struct {
	*Import
	server  Server
	session *session
	sink    *sink
	// id names the server's log, and offset is how far it has been sent on.
	id     string
	offset atomic.Int64
	ending ending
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

// Wrote reports whether anything may have reached the group.
func (i *Import) Wrote() bool { return i.Copied.Load() > 0 || i.forwarded.Load() }

// Lag returns how many bytes of the source's logs have not been sent on. It comes after Following.
func (i *Import) Lag(ctx context.Context) (bytes int64, err error) {
	for _, f := range i.followers {
		end, err := f.end(ctx)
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
	var capabilities []string
	if len(f.sink.masters) > 1 {
		capabilities = []string{psync.BySlot}
	}
	start, snapshot, err := f.session.beginSync(capabilities...)
	if err != nil {
		return err
	}
	f.id = start.ID
	f.offset.Store(int64(start.Offset))
	// Keys that have expired are kept: the log may yet give them more time.
	extras, err := f.sink.copySnapshot(snapshot, 0, &f.Copied)
	if err == nil {
		_, err = io.Copy(io.Discard, snapshot) // The log begins after its mark.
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

func (f *follower) follow(ctx context.Context) error {
	f.session.readLimit = pollInterval
	stream := logstream.New(f.session.link.Log(), readBufferBytes, maxCommandBytes)
	heard, acknowledged := time.Now(), time.Time{}
	for {
		if done, err := f.finished(ctx); done || err != nil {
			return err
		}
		if time.Since(acknowledged) >= pollInterval {
			if err := f.session.link.Acknowledge(log.Offset(f.offset.Load()), psync.Unsynced); err != nil {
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
			err = f.forward(raw, commands)
		}
		if err != nil {
			return err
		}
	}
}

func (f *follower) forward(raw []byte, commands []resp.Command) error {
	if len(raw) > 0 {
		f.forwarded.Store(true)
	}
	err := f.sink.broadcast(raw)
	if slices.ContainsFunc(commands, isClientWrite) {
		f.lastWrite.Store(time.Now().UnixMilli())
	}
	f.offset.Add(int64(len(raw)))
	return err
}

// screen stops an import before a master gets what would harm it.
func (f *follower) screen(commands []resp.Command) error {
	for _, command := range commands {
		if args := command.Args; len(args) == 2 && bytes.EqualFold(args[0], []byte("SELECT")) {
			db, _ := strconv.Atoi(string(args[1])) // The masters refuse what is no number.
			if err := f.sink.group.CheckDB(db); err != nil {
				return err
			}
		}
		if f.keepsOthers {
			if name := sweepOf(command.Args); name != "" {
				return fmt.Errorf("it ran %s, which would reach the keys that the group had before", name)
			}
		}
	}
	return nil
}

// sweeps holds the commands that change keys which they do not name.
var sweeps = [][]string{{"FLUSHALL"}, {"FLUSHDB"}, {"SWAPDB"}, {"CLUSTER", "FLUSHSLOT"}, {"HOLDFAST", "DROPSLOTS"}}

// sweepOf returns the name of such a command, and nothing for any other.
func sweepOf(args [][]byte) string {
	is := func(word string, arg []byte) bool { return bytes.EqualFold(arg, []byte(word)) }
	for _, words := range sweeps {
		if len(args) >= len(words) && slices.EqualFunc(words, args[:len(words)], is) {
			return strings.Join(words, " ")
		}
	}
	return ""
}
