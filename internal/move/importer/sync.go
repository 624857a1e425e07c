package importer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file takes a server's snapshot and log, as a replica would.

const (
	// pollInterval is how often a follower commits, acknowledges, and looks whether it is to finish.
	pollInterval = 100 * time.Millisecond
	// maxCommandBytes is above what a server's own limits let it log as one transaction.
	maxCommandBytes = 4 << 30
)

func (a *attempt) sync(ctx context.Context, from int64) error {
	var request psync.Request
	if len(a.group.Shards) > 1 {
		request.Capabilities = []string{psync.BySlot}
	}
	if from != replay.Nowhere {
		request.ID, request.Offset = a.note.ID, from+1
	}
	start, snapshot, err := a.beginSync(request)
	switch {
	case err != nil:
		return err
	case start.Full:
		if err := a.copy(ctx, start, snapshot); err != nil {
			return err
		}
	default:
		a.Report("Going on from offset %d of %s.", from, a.addr)
		a.note.ID, a.first = cmp.Or(start.ID, a.note.ID), false
		a.offset.Store(from)
		a.describe(a.info)
		a.count()
		a.stream.SetNote(a.note.encode())
	}
	a.arrive()
	return a.follow(ctx)
}

func (a *attempt) copy(ctx context.Context, start psync.Start, snapshot *bufio.Reader) error {
	if err := a.beginCopy(ctx, start.ID, int64(start.Offset)); err != nil {
		return err
	}
	a.offset.Store(int64(start.Offset))
	// Keys that have expired are kept: the log may yet give them more time.
	extras, err := transfer.EachKey(snapshot, a.slots, 0, func(key rdb.Key, _ slots.Slot) error {
		a.note.Copied++
		a.count()
		return a.stream.Put(key)
	})
	if err == nil {
		_, err = io.Copy(io.Discard, snapshot) // The log begins after its mark.
	}
	if err != nil && !mayMend(err) && a.failure == nil {
		return a.renounce(err)
	} else if err != nil {
		return err
	}
	db, _ := strconv.Atoi(extras.Aux["repl-stream-db"])
	a.note.DB, a.note.Keys = max(db, 0), a.note.Copied
	return a.stream.Reset(int64(start.Offset), a.note.encode())
}

func (a *attempt) follow(ctx context.Context) error {
	a.readLimit = pollInterval
	stream, end := logstream.New(a.link.Log(), readBufferBytes, maxCommandBytes), new(ending)
	began, from := time.Now(), a.offset.Load()
	for heard, committed := began, (time.Time{}); ; {
		done, err := a.finished(ctx, end)
		if err == nil && (done || time.Since(committed) >= pollInterval) {
			err, committed = a.commit(), time.Now()
		}
		if err != nil {
			return err
		} else if done {
			return a.checkSlots(ctx, a.addr)
		}
		if lasted := time.Since(began); lasted > steadyTime {
			a.copies = 0
		} else if lasted > 2*askPatience || lasted > pollInterval && a.offset.Load() > from {
			a.outage = outage{}
		}
		raw, commands, err := stream.Next()
		switch {
		case err == nil:
			heard, err = time.Now(), a.forward(raw, commands)
		case os.IsTimeout(err) && time.Since(heard) < patience:
			a.failure, err = nil, nil
		default:
			err = fmt.Errorf("its log broke off: %w", err)
		}
		if err != nil {
			return err
		}
	}
}

// commit acknowledges only what the in-sync sets have, so that the source's WAIT means what it says.
func (a *attempt) commit() error {
	if now := a.sighted.Swap(nil); now != nil && (*now)["master_replid"] == a.note.ID {
		a.describe(*now)
		a.stream.SetNote(a.note.encode())
	}
	if err := a.stream.Commit(); err != nil {
		return err
	}
	return a.link.Acknowledge(log.Offset(a.offset.Load()), psync.Unsynced)
}

func is(arg []byte, word string) bool {
	return len(arg) == len(word) && bytes.EqualFold(arg, []byte(word))
}

// forward sends a batch on, entry by entry.
func (a *attempt) forward(raw []byte, commands []resp.Command) error {
	if slices.ContainsFunc(commands, isClientWrite) {
		a.lastWrite.Store(time.Now().UnixMilli())
	}
	start := a.offset.Load()
	for len(commands) > 0 {
		entry := commands[:1]
		if is(entry[0].Args[0], "MULTI") {
			entry = commands[:1+max(slices.IndexFunc(commands, func(c resp.Command) bool { return is(c.Args[0], "EXEC") }), 0)]
		}
		commands = commands[len(entry):]
		// Raw is a part of raw, and has the rest of that as its capacity.
		last := entry[len(entry)-1].Raw
		if err := a.send(start+int64(cap(raw)-cap(last)+len(last)), entry); err != nil {
			return err
		}
	}
	if end := start + int64(len(raw)); end > a.offset.Load() {
		if err := a.send(end, nil); err != nil {
			return err
		}
	}
	return a.stream.Flush()
}

func (a *attempt) send(offset int64, entry []resp.Command) error {
	db := a.note.DB
	for _, command := range entry {
		if err := a.screen(command.Args); err != nil {
			return a.renounce(err)
		} else if is(command.Args[0], "SELECT") && len(command.Args) == 2 {
			a.note.DB, _ = strconv.Atoi(string(command.Args[1])) // The stream refuses what is no number.
		}
	}
	if a.note.DB != db {
		a.stream.SetNote(a.note.encode())
	}
	switch err := a.stream.Send(offset, db, entry); {
	case errors.Is(err, replay.ErrForeignKey):
		return a.renounce(errSlotsMove)
	case errors.Is(err, replay.ErrUnfit):
		return a.renounce(err)
	case err != nil:
		return err
	}
	a.offset.Store(offset)
	return nil
}

// screen stops an import before a master gets what would harm it.
func (a *attempt) screen(args [][]byte) error {
	if is(args[0], "TRIMSLOTS") || len(args) > 1 && is(args[0], "CLUSTER") && is(args[1], "SYNCSLOTS") {
		return errSlotsMove
	}
	if len(args) > 2 && is(args[0], "HOLDFAST") && is(args[1], "DROPSLOTS") {
		var dropped slots.Set
		if dropped.UnmarshalText(args[2]) == nil && dropped.Subtract(a.slots).Len() > 0 {
			return errSlotsMove // A Holdfast clears the slots that it is about to be sent.
		}
	}
	if a.KeepsOthers && sweepOf(args) != "" {
		return fmt.Errorf("it ran %s, which would reach the keys that the group had before", sweepOf(args))
	}
	return nil
}

// sweeps holds the commands that change keys which they do not name.
var sweeps = [][]string{{"FLUSHALL"}, {"FLUSHDB"}, {"SWAPDB"}, {"CLUSTER", "FLUSHSLOT"}, {"HOLDFAST", "DROPSLOTS"}}

// sweepOf returns the name of such a command, and nothing for any other.
func sweepOf(args [][]byte) string {
	for _, words := range sweeps {
		if len(args) >= len(words) && slices.EqualFunc(args[:len(words)], words, is) {
			return strings.Join(words, " ")
		}
	}
	return ""
}
