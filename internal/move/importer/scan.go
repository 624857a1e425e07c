package importer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file copies a server that gives no snapshot and no log.

// A scanPlace says that the group has all keys before a cursor of one run of a server.
type scanPlace struct {
	// Copy is new with each start from the beginning, and Round rises within it.
	Copy   uint64 `json:"copy"`
	Round  int64  `json:"round"`
	DB     int    `json:"db"`
	Cursor string `json:"cursor"`
}

// scanned returns the note of the shard that has least of an earlier scan, if that can go on.
func (a *attempt) scanned() (least note, found bool) {
	var covered slots.Set
	for _, mark := range a.stream.Marks() {
		n, err := noteOf(mark)
		if err != nil || mark.Spoiled != "" || n.Scan == nil || n.RunID != a.info["run_id"] || least.Scan != nil && n.Scan.Copy != least.Scan.Copy {
			return least, false
		}
		if covered = covered.Union(*mark.Slots); least.Scan == nil || n.Scan.Round < least.Scan.Round {
			least = n
		}
	}
	return least, covered == a.slots && a.continues
}

func (a *attempt) scan(ctx context.Context) error {
	b, err := a.browse()
	if err != nil {
		return err
	}
	if least, found := a.scanned(); found {
		a.Report("Going on with the scan of %s.", a.addr)
		a.note, a.first = least, false
		a.note.Merged = a.KeepsOthers
		a.count()
		err = a.stream.Reset(replay.Nowhere, a.note.encode())
	} else if err = a.beginCopy(ctx, a.info["master_replid"], a.info.number("master_repl_offset")); err == nil {
		a.note.Scan = &scanPlace{Copy: rand.Uint64(), Cursor: scanStart}
	}
	if a.claimed = err == nil; err != nil {
		return err
	}
	if err := a.copyDatabases(b); errors.Is(err, errUnreadable) {
		return a.renounce(err)
	} else if err = cmp.Or(err, a.checkSlots(ctx, a.addr)); err != nil {
		return err
	}
	a.arrive()
	return nil
}

func (a *attempt) copyDatabases(b *browser) error {
	d, server, place, committed := newDecoder(), Server{Slots: a.slots}, a.note.Scan, time.Now()
	defer d.close()
	// A value that a break has cut short would stay so if the source then deleted its key.
	put := func(key rdb.Key) error {
		a.note.Copied++
		return a.stream.PutWhole(key)
	}
	commit := func() error {
		place.Round++
		a.stream.SetNote(a.note.encode())
		err := a.stream.Commit()
		if committed = time.Now(); err == nil {
			a.outage = outage{}
		}
		return err
	}
	for _, db := range a.info.databases() {
		if db > place.DB {
			place.DB, place.Cursor = db, scanStart
		}
		for place.DB == db {
			next, names, err := b.scan(db, place.Cursor)
			if err != nil {
				return err
			}
			err = b.dump(db, server.own(names), func(name string, payload []byte, deadline int64) error {
				return d.with(db, name, payload, deadline, put)
			})
			if a.count(); err != nil {
				return err
			}
			if place.Cursor = next; next == scanStart {
				place.DB++
			}
			if time.Since(committed) >= pollInterval {
				if err := commit(); err != nil {
					return err
				}
			}
		}
	}
	// A later run must not take a scan that has ended for the source's present state.
	if err := commit(); err != nil {
		return err
	}
	a.note.Scan = nil
	return a.stream.Reset(replay.Nowhere, a.note.encode())
}
