package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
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
	barStep  = 'b'
	liftStep = 'l'
)

const (
	// A master gives up its turn after turnLapse without a word, and lifts its bar after barLapse whatever it hears.
	turnLapse = 10 * time.Second
	barLapse  = 2 * time.Second
	// Transactions have barLapse to themselves between two tries. Together the tries outlast a failover.
	cutTries = 5
)

// needsCut reports whether a transaction could span a group's shards.
func needsCut(group *topology.Group) bool {
	return len(group.Shards) > 1 && group.Level >= topology.LevelSessions
}

// cutPatiently follows failovers. The downloads close when ctx ends.
func (g Group) cutPatiently(ctx context.Context, latest func() (*topology.Group, error)) (map[topology.ShardID]*download, error) {
	for try := 1; ; try++ {
		downloads, err := g.cut(ctx)
		if err == nil {
			return downloads, nil
		} else if try == cutTries {
			return nil, fmt.Errorf("%w\nThat was the last of %d tries to find all shards between transactions. See: holdfast status", err, cutTries)
		} else if !wakeup.Sleep(ctx, barLapse) {
			return nil, context.Cause(ctx)
		}
		now, err := latest()
		if err != nil {
			return nil, err
		} else if !slices.EqualFunc(g.Shards, now.Shards, sameSlots) {
			return nil, errSlotsChanged
		}
		g.Group.Group = now
	}
}

func (g Group) cut(ctx context.Context) (_ map[topology.ShardID]*download, err error) {
	inOrder, err := g.awaitTurns(ctx)
	defer func() {
		for _, d := range inOrder {
			if err != nil {
				d.close()
			}
		}
	}()
	if err != nil {
		return nil, err
	}
	for _, d := range inOrder {
		d.say(barStep)
		if err := d.hear(); err != nil {
			return nil, err
		}
	}
	for _, d := range inOrder {
		d.say(liftStep)
	}
	byShard := map[topology.ShardID]*download{}
	for _, d := range inOrder {
		if err := d.hear(); err != nil {
			return nil, err
		}
		byShard[d.shard] = d
	}
	return byShard, nil
}

// awaitTurns goes in order, so that two backups do not wait for each other. With an error it returns those that it has begun.
func (g Group) awaitTurns(ctx context.Context) (inOrder []*download, err error) {
	for _, shard := range slices.SortedFunc(slices.Values(g.Shards), func(a, b topology.Shard) int { return cmp.Compare(a.ID, b.ID) }) {
		d, err := g.beginDownload(ctx, shard, cutStream)
		if err != nil {
			return inOrder, err
		}
		inOrder = append(inOrder, d)
		defer wakeup.Repeat(turnLapse/10, func() { d.say(keepTurn) })()
	}
	return inOrder, nil
}
