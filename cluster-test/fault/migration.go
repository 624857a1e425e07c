package fault

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	jobCheck = 20 * time.Millisecond
	// slowCopy is the rate of every other pair of jobs, so that faults meet each step of an attempt.
	slowCopy = 200 << 10
)

// Shuttle moves some of the given slots from a shard to another and back, job
// after job, until stop is called. It returns once the first job runs; the last may still.
func Shuttle(g *harness.Group, home topology.ShardID, used []slots.Slot, choice int) (stop func()) {
	group := g.Status().Group
	ends, moving := itinerary(group, home, used, choice)
	ctx, cancel := context.WithCancel(g.Context())
	move := func(trip int) error {
		request := message.StartJobRequest{
			Group: group.Name, Token: rand.Text(), Summary: "shuttle", BytesPerSecond: int64(trip / 2 % 2 * slowCopy),
			Moves: []topology.Move{{Slots: moving.Ranges(), Target: ends[trip%2]}},
		}
		_, err := control.StartJob.Ask(ctx, g.Quorum(), request)
		return err
	}
	var running sync.WaitGroup
	running.Go(func() {
		// A job is refused while the one before it runs.
		for trip := choice; ctx.Err() == nil; time.Sleep(jobCheck) {
			if move(trip) == nil {
				trip++
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	g.Await("slots begin to move", func(now *topology.Group) bool { return now.LastAttempt > group.LastAttempt })
	return stop
}

// itinerary picks the other shard, and the slots that travel.
func itinerary(group *topology.Group, home topology.ShardID, used []slots.Slot, choice int) ([2]topology.ShardID, slots.Set) {
	var others []topology.ShardID
	for _, shard := range group.Shards {
		if shard.ID != home {
			others = append(others, shard.ID)
		}
	}
	ends := [2]topology.ShardID{others[choice%len(others)], home}
	// Some of each end's slots travel, and some stay.
	var moving slots.Set
	for i, slot := range used {
		if owner := group.Owner(slot).ID; (owner == ends[0] || owner == ends[1]) && (choice>>(i%choiceBits)&1 == 1 || moving.Len() == 0) {
			moving.Add(slot)
		}
	}
	return ends, moving
}
