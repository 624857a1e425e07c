package backup

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/network/control"
)

// A cut is a snapshot of each shard, such that a transaction across shards is in all that it
// concerns or in none. The CLI takes each step at every master before the next step, and a master
// answers each with a backupHeader:
//
//  1. The stream opens, and the master gets its turn for a snapshot. That may take long.
//  2. The master bars reservations, waits until it has none, and takes its snapshot's point.
//  3. It confirms that it has been master and barred ever since, lifts the bar, and sends the snapshot.
//
// A transaction is decided while its shards have reservations, and each applies its part as it ends
// its own. So one that was decided before a shard was drained is in that shard's snapshot. One that
// needs a barred shard is decided after all points. Only the last of its shards may do without a
// reservation, so steps go in the order of the shards. That is also the order in which transactions
// wait for keys, so none holds a reservation while it waits at a bar.

// The CLI begins a step with one of these bytes.
const (
	// keepTurn has no answer. It says that the CLI still waits for another shard's turn.
	keepTurn = 'k'
	// absentNote has none either. The 8 bytes after it name a shard without a master, whose transactions cannot end.
	absentNote = 'a'
	barStep    = 'b'
	liftStep   = 'l'
)

const (
	// A master gives up its turn after turnLapse without a word, and lifts its bar after barLapse whatever it hears.
	turnLapse = 10 * time.Second
	barLapse  = 2 * time.Second
)

// needsCut reports whether a transaction could span a group's shards.
func needsCut(group *topology.Group) bool {
	return len(group.Shards) > 1 && group.Level >= topology.LevelSessions
}

// cut begins the download of each master. They close when ctx ends.
func (p *plan) cut(ctx context.Context, dialer control.Dialer) error {
	masters := p.masters()
	if err := awaitTurns(ctx, dialer, masters); err != nil {
		return err
	}
	for _, from := range masters {
		for _, absent := range p.absent {
			from.say(binary.BigEndian.AppendUint64([]byte{absentNote}, uint64(absent.ID))...)
		}
		from.say(barStep)
		if err := from.hear(); err != nil {
			return err
		}
	}
	for _, from := range masters {
		from.say(liftStep)
	}
	for _, from := range masters {
		if err := from.hear(); err != nil {
			return err
		}
	}
	return nil
}

// awaitTurns goes in order, so that two backups do not wait for each other.
func awaitTurns(ctx context.Context, dialer control.Dialer, masters []*source) error {
	for _, from := range masters {
		if err := from.beginDownload(ctx, dialer, cutStream); err != nil {
			return err
		}
		defer wakeup.Repeat(turnLapse/10, func() { from.say(keepTurn) })()
	}
	return nil
}
