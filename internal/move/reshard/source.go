package reshard

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/conduit"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/persist/rebuild"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/migration"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// keysPerSnapshot bounds, down to one slot, how long the log piles up and other
	// snapshots wait.
	keysPerSnapshot = 8192
	// meterBytes is how much is sent between two looks at the rate limit.
	meterBytes = 16 << 10
	// crowdCheck is how often a sender that waits looks whether writers wait for it.
	crowdCheck = 10 * time.Millisecond
	// snapshotPatience is how long the target may take to get its files ready.
	snapshotPatience = time.Hour
)

// A sender drives a Source.
type sender struct {
	*Mover
	group   *topology.Group
	attempt topology.Migration
	link    *conduit.Sender
	tail    *tail
	limiter *rate.Limiter
	// db is selected at the end of what was sent.
	db int
	// unmetered counts the bytes that the limiter has not been told of.
	unmetered int
	pacer     pace.Pacer
	// problem is why the attempt is given up.
	problem error

	keys, keysSent, bytesSent atomic.Int64
}

// Progress describes the attempt that this node sends, or is nil.
func (m *Mover) Progress() *message.MigrationProgress {
	s := m.sending.Load()
	if s == nil {
		return nil
	}
	return &message.MigrationProgress{Attempt: s.attempt.ID, Keys: s.keys.Load(), KeysSent: s.keysSent.Load(), BytesSent: s.bytesSent.Load()}
}

func (m *Mover) sendAll(ctx context.Context) {
	var machine migration.Source
	for {
		v, err := m.await(ctx, migration.View.Sends)
		if err != nil {
			return
		}
		s := &sender{Mover: m, group: v.Group, attempt: *v.Attempt()}
		last := machine.Start(s.attempt.ID)
		if last.Failed {
			s.problem = errors.New("the source was interrupted")
		}
		m.sending.Store(s)
		m.while(ctx, func(v migration.View) bool { return v.Has(s.attempt.ID) }, func(ctx context.Context) { s.drive(ctx, &machine, last) })
		m.sending.Store(nil)
	}
}

func (s *sender) drive(ctx context.Context, machine *migration.Source, last migration.Outcome) {
	defer s.close()
	for ctx.Err() == nil {
		began := time.Now()
		var err error
		for _, action := range machine.Step(last) {
			if err = s.take(ctx, action); err != nil {
				break
			}
		}
		_, receipts, _ := s.Engine.Receipts.Size()
		last = migration.Outcome{Failed: err != nil, Took: time.Since(began), HasReceipts: receipts > 0 || s.Engine.Receipts.Reservations.Used() || s.Engine.State().Tenure != nil}
		if err != nil && s.problem == nil && ctx.Err() == nil {
			s.problem = err
			s.Logger.Warn("a migration has trouble", "attempt", s.attempt.ID, "cause", err)
		}
	}
}

func (s *sender) take(ctx context.Context, action migration.Action) error {
	switch action {
	case migration.AwaitLease:
		return s.Engine.AwaitWritable(ctx)
	case migration.Open:
		return s.open(ctx)
	case migration.DemandFiles:
		return s.demandFiles(ctx)
	case migration.Copy:
		return s.copy()
	case migration.CatchUp:
		return s.catchUp()
	case migration.Finish:
		return s.finish()
	case migration.Drain:
		return s.drain(ctx, slots.SetOf(s.attempt.Slots...))
	case migration.CommitReceipts:
		return s.commitReceipts(ctx)
	case migration.AwaitWatches:
		return s.awaitWatches(ctx)
	case migration.Pause, migration.Resume:
		s.Hold(s.attempt.ID, action == migration.Pause)
		s.Engine.BarWatches(nil)
		return nil
	}
	s.close()
	return s.end(ctx, action == migration.Commit)
}

func (s *sender) awaitWatches(ctx context.Context) (err error) {
	if !s.Engine.Receipts.HasAccounts() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(migration.WatchPatience*float64(s.group.DownAfter)))
	defer cancel()
	set := new(slots.SetOf(s.attempt.Slots...))
	s.Engine.BarWatches(set)
	for err == nil && s.Engine.IsWatched(set) && wakeup.Sleep(ctx, 2*time.Millisecond) {
		err = s.catchUp()
	}
	if err != nil {
		s.Engine.BarWatches(nil)
	}
	return err
}

// commitReceipts gets no longer than Finish does.
func (s *sender) commitReceipts(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, commit.Policy{DownAfter: s.group.DownAfter}.DropAfter())
	defer cancel()
	if err := s.AwaitInSync(ctx, s.Engine.Log.End()); err != nil {
		return fmt.Errorf("the source's replicas lack its latest writes: %w", err)
	}
	return nil
}

// patience is how long the target may be silent. It may be waiting for a replica to be dropped.
func (s *sender) patience() time.Duration { return max(3*s.group.DownAfter, 10*time.Second) }

func (s *sender) open(ctx context.Context) error {
	target := s.group.Node(s.group.Shard(s.attempt.Target).Master.Node)
	conn, err := s.Dialer.Dial(ctx, target.ControlAddr(), string(target.ID), stream)
	if err != nil {
		return fmt.Errorf("cannot reach the target: %w", err)
	}
	s.link = conduit.NewSender(ctx, conn, s.patience())
	if err := s.link.Ask(string(migration.Begin), fmt.Sprint(s.attempt.ID)); err != nil {
		return err
	}
	return s.demandDatabases()
}

func (s *sender) demandDatabases() error {
	ours := s.Engine.Data.Databases()
	if ours == 1 {
		return nil
	}
	err := s.link.Ask(needDatabases, fmt.Sprint(ours))
	if err != nil && strings.Contains(err.Error(), "unknown command") {
		return fmt.Errorf("the source has %d databases, and the target runs a release with only one: upgrade it first", ours)
	}
	return err
}

func (s *sender) demandFiles(ctx context.Context) error {
	if keeps, err := s.keepsFiles(ctx, s.attempt.SourceEpoch); err != nil || !keeps {
		return err
	}
	s.link.Patience = snapshotPatience
	err := s.link.Ask(string(migration.Durable))
	if err != nil && strings.Contains(err.Error(), "unknown command") {
		return errors.New("the target runs a release that cannot promise to have the keys on disk, as the source does: upgrade it first")
	}
	return err
}

func (s *sender) copy() error {
	s.link.Patience = s.patience()
	// The burst is what the rate allows in two waits, and one more step.
	s.limiter = rate.NewLimiter(rate.Limit(s.attempt.BytesPerSecond), meterBytes+int(2*crowdCheck.Seconds()*float64(s.attempt.BytesPerSecond)))
	if s.attempt.BytesPerSecond <= 0 {
		s.limiter.SetLimit(rate.Inf)
	}
	s.tail = &tail{table: &s.Engine.Table, emit: s.emitIn, copied: slotfilter.Filter{OneDatabase: s.Engine.Data.Databases() == 1}}
	s.tail.doneBySlot = s.Engine.ReadBySlot(slots.SetOf(s.attempt.Slots...))
	for _, batch := range s.batches() {
		// A slow target must not set the pace of this node's writers.
		send := func() error { return s.copyBatch(s.link.Context(), &batch) }
		if err := s.link.RunAhead(s.Engine.Settings.Get().Dir, s.Engine.Data.SnapshotInHurry, send); err != nil {
			return err
		}
	}
	return nil
}

// batches divides the slots among snapshots, and counts their keys.
func (s *sender) batches() []slots.Set {
	data := s.Engine.Data
	batches, keys := make([]slots.Set, 1), 0
	for slot := range slots.SetOf(s.attempt.Slots...).All() {
		if keys >= keysPerSnapshot {
			batches, keys = append(batches, slots.Set{}), 0
		}
		data.Lock(keyspace.StripeOf(slot))
		count := data.SlotSize(slot)
		data.Unlock(keyspace.StripeOf(slot))
		keys += count
		s.keys.Add(int64(count))
		batches[len(batches)-1].Add(slot)
	}
	return batches
}

// copyBatch sends some slots as they are at one point, and the earlier ones' log up to there.
func (s *sender) copyBatch(ctx context.Context, batch *slots.Set) error {
	var point log.Offset
	var opening error
	var pinned iter.Seq[tokens.Record]
	snapshot, err := s.Engine.Data.SnapshotSlots(ctx, batch, func() {
		point, opening = s.tail.pin(s.Engine.Log)
		pinned = s.pinTokens()
	})
	if err != nil {
		return err
	}
	var batcher rebuild.Batcher
	batcher.Emit = func(command []byte) error {
		snapshot.Sent(len(command))
		return s.emitMetered(ctx, command)
	}
	err = snapshot.Each(func(db int, v *keyspace.Value) error {
		if db != s.db {
			if err := errors.Join(batcher.Flush(), s.selectDB(db)); err != nil {
				return err
			}
		}
		s.keysSent.Add(1)
		return batcher.Add(v)
	})
	if err == nil {
		err = batcher.Flush()
	}
	if snapshot.Close(); err != nil || opening != nil {
		return errors.Join(err, opening)
	}
	if err = s.copyTokens(ctx, pinned); err == nil {
		err = s.tail.forward(point)
	}
	s.tail.copied.Slots = s.tail.copied.Slots.Union(*batch)
	return err
}

func (s *sender) selectDB(db int) error {
	var command resp.Writer
	command.BulkStrings("SELECT", fmt.Sprint(db))
	s.db = db
	return s.emit(command.Buffer)
}

func (s *sender) emitIn(db int, command []byte) error {
	if db != s.db {
		if err := s.selectDB(db); err != nil {
			return err
		}
	}
	return s.emit(command)
}

func (s *sender) emit(command []byte) error {
	s.bytesSent.Add(int64(len(command)))
	return s.link.Send(command)
}

// emitMetered obeys the rate limit, unless that would hold up the source's writers. The log
// does not obey it, or it might never be caught.
func (s *sender) emitMetered(ctx context.Context, command []byte) error {
	for s.unmetered += len(command); s.unmetered >= meterBytes; s.unmetered -= meterBytes {
		for !s.limiter.AllowN(time.Now(), meterBytes) && !s.Engine.Data.Crowded() {
			if wakeup.Sleep(ctx, crowdCheck); ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		s.pacer.Pace()
	}
	return s.emit(command)
}

func (s *sender) catchUp() error {
	s.link.Patience = s.patience()
	if err := s.tail.forward(s.Engine.Log.End()); err != nil {
		return err
	}
	return s.link.Ask(string(migration.Mark))
}

// finish also fixes the time at which an archive takes the slots to change hands: after all their writes
// here, before any at the target, and within this shard's log, which may soon end.
func (s *sender) finish() error {
	// Clients wait meanwhile, so this gets no longer than a silent replica does.
	s.link.Patience = commit.Policy{DownAfter: s.group.DownAfter}.DropAfter()
	if err := s.tail.forward(s.Engine.Log.End()); err != nil {
		return err
	}
	if _, err := s.Engine.StampHandover(s.attempt.ID); err != nil {
		return err
	}
	answer, err := s.link.Query(string(migration.End), fmt.Sprint(int64(s.Engine.Stamper.Latest())))
	if err != nil {
		return err
	}
	return s.Engine.StampPast(timeIn(answer))
}

// timeIn returns zero for the words of a release without stamps.
func timeIn(text string) timeline.Time {
	at, _ := strconv.ParseInt(text, 10, 64)
	return timeline.Time(at)
}

// end proposes an outcome. The topology in the reply ends ctx, if the attempt is over.
func (s *sender) end(ctx context.Context, commits bool) error {
	request := message.EndMigrationRequest{Group: s.group.Name, Attempt: s.attempt.ID, Commit: commits}
	if !commits {
		request.Problem = fmt.Sprint(s.problem)
	}
	group, err := control.EndMigration.Ask(ctx, s.Sentinels, request)
	s.Offer(group)
	wakeup.Sleep(ctx, retryPause)
	return err
}

func (s *sender) close() {
	if s.link != nil {
		s.link.Close()
	}
	if s.tail != nil {
		s.tail.close()
	}
}
