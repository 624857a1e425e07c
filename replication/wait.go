package replication

import (
	"context"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/log"
)

const getAck = "*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n"

// Acknowledged counts the replicas that hold the log up to offset.
func (r *Replicator) Acknowledged(offset log.Offset) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := 0
	for _, f := range r.feeds {
		if f.state == feedOnline && log.Offset(f.acked.Load()) >= offset {
			count++
		}
	}
	return count
}

// Wait returns once enough replicas hold the log up to offset, or ctx ends, and says
// how many do.
func (r *Replicator) Wait(ctx context.Context, offset log.Offset, enough int) int {
	if r.Acknowledged(offset) < enough {
		r.askForAcks(offset)
		r.awaitAcks(ctx, func() bool { return r.Acknowledged(offset) >= enough })
	}
	return r.Acknowledged(offset)
}

// askForAcks prompts the replicas outside the shard, which otherwise acknowledge only
// once a second. One prompt serves every write before it.
func (r *Replicator) askForAcks(offset log.Offset) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if offset > r.asked && slices.ContainsFunc(r.feeds, func(f *feed) bool { return f.term == nil }) {
		r.asked = r.inject(getAck)
	}
}

// inject appends a command of replication's own to a master's log, and returns its end.
func (r *Replicator) inject(command string) log.Offset {
	if !r.leading || r.frozen {
		return 0
	}
	defer r.log.Wake()
	return r.log.Append(log.AnyDB, log.AnyDB, []byte(command))
}

// Freeze keeps replication's own commands out of the log of a master whose writes are
// paused, so that its end stays where it is. Lead, or a new epoch, undoes that.
func (r *Replicator) Freeze() {
	r.askForAcks(r.log.End())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.frozen = true
}

// Await returns once the replicas' progress satisfies done, or ctx ends.
func (r *Replicator) Await(ctx context.Context, done func(Status) bool) {
	r.awaitAcks(ctx, func() bool { return done(r.Status()) })
}

func (r *Replicator) awaitAcks(ctx context.Context, done func() bool) {
	for {
		acked := r.acks.wait()
		if done() {
			return
		}
		select {
		case <-acked:
		case <-ctx.Done():
			return
		}
	}
}
