package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/replay"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// watchInterval is how often a follower looks at the group's topology and the source's INFO.
	watchInterval = time.Second
	// maxCopies is how many full copies a follower begins with less than steadyTime of following between them.
	maxCopies  = 5
	steadyTime = time.Minute
)

// A follower brings the keys of one of the source's masters, and of its successors.
type follower struct {
	*Import
	slots slots.Set
	trail trail
	// offset is how far the log has been sent on.
	offset atomic.Int64

	outage outage
	// first says that this run has not yet written anything. arrived says that it has had a whole copy.
	first, arrived bool
	copies         int
	// counted is its share of Import.Copied.
	counted int64
}

// An attempt lasts until a break on either side.
type attempt struct {
	*follower
	*contact
	stream *replay.Stream
	group  transfer.Group
	note   note
	// hadKeys says that the group may have keys from an earlier attempt.
	hadKeys bool
	// claimed says that the bookmarks are this attempt's.
	claimed bool
	// sighted is the newest INFO of the server.
	sighted atomic.Pointer[info]
}

func (f *follower) run(ctx context.Context) (err error) {
	for err == nil {
		if err = f.try(ctx); err == nil {
			return nil
		}
		err = f.outage.wait(ctx, f.Import, err)
	}
	return err
}

func (f *follower) try(parent context.Context) (err error) {
	ctx, cancel := context.WithCancelCause(parent)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	a := &attempt{follower: f, group: f.Group(ctx)}
	watching.Go(func() { a.watchGroup(ctx, cancel) })
	if a.stream, err = replay.Open(ctx, a.group, streamName(f.slots), f.slots); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer a.stream.Close()
	a.stream.Hold = HoldTime
	from, err := a.begin(ctx)
	if err == nil {
		defer a.close()
		watching.Go(func() { a.watchSource(ctx) })
		if f.Scan {
			err = a.scan(ctx)
		} else {
			err = a.sync(ctx, from)
		}
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, replay.ErrOvertaken) && a.claimed:
		return errors.New("another holdfast import has taken over")
	case errors.Is(err, replay.ErrOvertaken):
		return broken{err} // A batch of the last attempt came late.
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case a.contact != nil && a.failure != nil:
		return broken{fmt.Errorf("lost %s: %w", a.addr, a.failure)}
	}
	return err
}

// begin finds the server, and returns the offset to go on from, or replay.Nowhere.
func (a *attempt) begin(ctx context.Context) (from int64, err error) {
	lowest, highest, err := a.stream.Resume()
	from, reason := lowest.Offset, ""
	if errors.Is(err, replay.ErrCopyAfresh) {
		from, reason = replay.Nowhere, err.Error()
		highest = slices.MaxFunc(a.stream.Marks(), func(x, y replay.Mark) int {
			return cmp.Or(cmp.Compare(len(x.Name), len(y.Name)), x.Compare(y.Position))
		})
	} else if err != nil {
		return 0, err
	}
	if highest.Name == "" && !a.first {
		return 0, errors.New("the group no longer has this import's bookmarks, as after --abandon or a loss of its data\nRun the import again")
	}
	// A first copy that broke off as it set its bookmarks has left no keys.
	marked := highest.Name != "" && (!a.first || a.copies == 0 || a.earlier.Found())
	a.claimed, a.hadKeys = err == nil, marked || len(a.earlier.stale(a.source)) > 0
	trusts := highest.Name == "" || a.Recopy && a.first
	if !trusts {
		if a.note, err = noteOf(highest); err != nil {
			return 0, err
		}
	}
	a.contact, err = a.locate(ctx, func(addr string, server info) verdict {
		if trusts {
			return verdict{}
		}
		return judge(a.note, max(a.note.Since, highest.Reach()), addr, server, time.Now())
	})
	if err != nil {
		return 0, err
	}
	if a.addr != a.trail.current() {
		a.Report("%s has taken over from %s.", a.addr, a.trail.current())
		a.trail.move(a.addr)
	}
	a.trail.learn(a.info)
	if a.reason = cmp.Or(a.reason, reason, "its log no longer reaches back far enough"); trusts {
		a.reason = "as you asked"
	}
	if !a.continues || from == replay.Nowhere {
		return replay.Nowhere, nil
	}
	selected, err := noteOf(lowest)
	if a.note.DB = selected.DB; err != nil {
		a.close()
	}
	return from, err
}

// describe notes the server as it is, for the next judge.
func (a *attempt) describe(server info) {
	n := &a.note
	n.Addr, n.RunID, n.Replica, n.Keys, n.Seen = a.addr, server["run_id"], server["role"] != "master", server.keys(), time.Now().Unix()
	n.Merged = a.KeepsOthers
}

// beginCopy marks the stream as being copied from a place in a log on, and deletes what an earlier copy has left.
func (a *attempt) beginCopy(ctx context.Context, id string, offset int64) error {
	if a.copies++; a.copies > maxCopies {
		return fmt.Errorf("%d full copies in a row have broken off\nRaise the source's client-output-buffer-limit for replicas, and its repl-backlog-size", maxCopies)
	}
	keeps := a.KeepsOthers
	if a.hadKeys && !keeps {
		now, err := FindEarlier(ctx, a.group)
		if err != nil {
			return err
		}
		keeps = now.Others && now.Found()
	}
	switch {
	case !a.hadKeys:
	case !keeps:
		a.Report("Copying %s afresh: %s.", a.addr, a.reason)
	case a.first && a.KeepsOthers:
		a.Report("Copying %s afresh: %s. Keys that it has deleted since the earlier import stay in the group.", a.addr, a.reason)
	default:
		return fmt.Errorf("it must be copied afresh: %s. The group has keys of its own, so those that the source has deleted meanwhile cannot be told from them\n"+
			"Use an empty group or, to let such keys stay, run this again with --merge", a.reason)
	}
	a.note = note{ID: id, Since: offset}
	a.describe(a.info)
	a.count()
	a.wrote.Store(true)
	if err := a.stream.Reset(replay.Nowhere, a.note.encode()); err != nil {
		return err
	}
	if a.claimed, a.first, a.outage = true, false, (outage{}); a.hadKeys && !keeps {
		return a.stream.Clear(a.slots)
	}
	return nil
}

// count brings Import.Copied in line with the note.
func (a *attempt) count() {
	a.Copied.Add(a.note.Copied - a.counted)
	a.counted = a.note.Copied
}

func (f *follower) arrive() {
	if !f.arrived && f.copying.Add(-1) == 0 {
		close(f.copied)
	}
	f.arrived = true
}

// renounce makes the next run copy afresh, and ends the hold, after a fault that it would meet again.
func (a *attempt) renounce(cause error) error {
	a.stream.Hold, a.note.Since, a.note.Scan = 0, max(a.note.Since, a.offset.Load()), nil
	_ = a.stream.Reset(replay.Nowhere, a.note.encode()) // If this fails, the next run stops in the same way.
	return cause
}

// watchGroup ends an attempt whose masters have been replaced, as one that is frozen closes no link.
func (a *attempt) watchGroup(ctx context.Context, cancel context.CancelCauseFunc) {
	for wakeup.Sleep(ctx, watchInterval) {
		if !slices.EqualFunc(a.group.Shards, a.Group(ctx).Shards, func(x, y topology.Shard) bool { return x.Master == y.Master }) {
			cancel(broken{errors.New("the group's masters have changed")})
		}
	}
}

func (a *attempt) watchSource(ctx context.Context) {
	for wakeup.Sleep(ctx, watchInterval) {
		if now, err := a.source.login.info(ctx, a.addr); err == nil && now["run_id"] == a.info["run_id"] {
			a.trail.learn(now)
			a.sighted.Store(&now)
		}
	}
}
