package archiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/feed"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	readBytes = 256 << 10
	// redialPause is short, since a new master answers within moments.
	redialPause = 100 * time.Millisecond
	// grace is how long a tap may fail before that is a problem, as it does in every failover.
	grace = 5 * time.Second
	// lastWords is how long the master of a shard that has ended may go on.
	lastWords = 5 * time.Second
	// maxLead is how far a master's stamps may be ahead of this machine's clock before that is a problem.
	maxLead = 2 * time.Second
)

const (
	errNotKept archive.Break = "its master no longer had the log from there"
	errLost    archive.Break = "the shard recorded a loss"
	errDropped archive.Break = "it was down for longer than the archive keeps anything"
)

var errOtherMaster = errors.New("the shard has another master")

// A tap follows one shard's log through its masters.
type tap struct {
	*term
	shard topology.ShardID
	// cause is why the next section begins a new chain, if the shard has had one.
	cause string
	owned slots.Set
	// heard is when the last section came.
	heard time.Time

	mu sync.Mutex // guards the fields below, which only run changes; a leaf
	// chain is zero while there is none. end is where its last section ends, written or not.
	chain archive.ChainID
	end   archive.Place
	// reached has the chain's last time in each epoch.
	reached map[topology.Epoch]timeline.Time
	// since is where the chain begins, and based the time of its last base, or zero.
	since, based timeline.Time
	// basedBefore is the end of the last section that was queued before that base.
	basedBefore timeline.Time
}

func (t *term) newTap(shard topology.ShardID) *tap {
	p := &tap{term: t, shard: shard, heard: time.Now(), reached: map[topology.Epoch]timeline.Time{}}
	switch chain := t.Archive.Catalog().Newest(shard); {
	case chain == nil:
	case chain.Closed || len(chain.Holdings) == 0:
		p.cause = "the archive lost an entry"
	default:
		p.chain, p.end, p.since, p.owned = chain.ID, chain.End, chain.Since, slots.SetOf(chain.Holdings[len(chain.Holdings)-1].Owned...)
	}
	return p
}

func (p *tap) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var saving sync.WaitGroup
	defer saving.Wait()
	defer cancel()
	saving.Go(func() { p.keepSnapshots(ctx) })
	defer p.note(subjectOf("clock", p.shard), nil)
	defer p.note(subjectOf("log", p.shard), nil)
	for ctx.Err() == nil && p.Group().Shard(p.shard) != nil {
		err := p.withMaster(ctx, p.follow)
		if errors.Is(err, log.ErrNotInBacklog) {
			err = p.whyNotKept()
		}
		if archive.IsBreak(err) && p.chain != 0 {
			p.Logger.Warn("the archive has a gap, and takes a new snapshot", "shard", p.shard, "from", p.end.At, "cause", err)
			p.breakOff(err)
			continue
		} else if archive.IsBreak(err) {
			p.cause = cmp.Or(p.cause, err.Error()) // The next try does not begin at the same place.
		}
		if time.Since(p.heard) > grace {
			p.note(subjectOf("log", p.shard), err)
		}
		wakeup.Sleep(ctx, redialPause)
	}
	for _, spare := range p.Group().Spares() {
		if p.chain != 0 && !spare.Down {
			ctx, cancel := context.WithCancel(ctx)
			_ = p.follow(ctx, feed.Master{Dialer: p.Dialer, Node: spare}) // At most one has the rest.
			cancel()
		}
	}
}

func (p *tap) whyNotKept() archive.Break {
	if slices.ContainsFunc(p.Group().Losses, func(loss topology.Loss) bool { return loss.Shard == p.shard && loss.Epoch > p.end.Epoch }) {
		return errLost
	}
	return errNotKept
}

// withMaster runs work with the shard's master, and a context that ends with its term.
func (p *tap) withMaster(ctx context.Context, work func(context.Context, feed.Master) error) error {
	group := p.Group()
	shard := group.Shard(p.shard)
	if shard == nil {
		return errOtherMaster
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	listed := time.Now()
	defer wakeup.Repeat(lookInterval, func() {
		if now := p.Group().Shard(p.shard); now != nil && now.Epoch == shard.Epoch {
			listed = time.Now()
		} else if now != nil || time.Since(listed) > lastWords {
			cancel(errOtherMaster)
		}
	})()
	err := work(ctx, feed.Master{Dialer: p.Dialer, Node: *group.Node(shard.Master.Node), Epoch: shard.Epoch})
	if err != nil && ctx.Err() != nil && !archive.IsBreak(err) {
		return context.Cause(ctx)
	}
	return err
}

func (p *tap) breakOff(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cause, p.chain, p.based, p.basedBefore = cause.Error(), 0, 0, 0
	clear(p.reached)
}

// follow takes one master's log for as long as it comes. One without an epoch may have been the last of a shard that has ended.
func (p *tap) follow(ctx context.Context, master feed.Master) error {
	request, from := feed.Request{MayBeBlank: p.cause == ""}, p.end
	if p.chain != 0 {
		request.From = &from.Offset
	}
	if master.Epoch == 0 {
		request.Removed = p.shard
	}
	start, source, err := master.Log(ctx, request)
	if err != nil {
		return err
	}
	if p.chain == 0 {
		from = archive.Place{Offset: start.Offset, DB: start.DB}
		for _, tie := range start.Ties {
			from.Ties = append(from.Ties, archive.TieAt{Tie: tie})
		}
	}
	recorder := p.Archive.NewRecorder(p.shard, from, p.owned)
	err = p.record(recorder, source, start.Blank)
	return cmp.Or(p.cut(recorder, start.Blank), err)
}

func (p *tap) record(recorder *archive.Recorder, source io.Reader, blank bool) error {
	for stream := logstream.New(source, readBytes, logstream.AnyLength); ; {
		raw, commands, err := stream.Next()
		if checked, rest := stream.Unfinished(); err != nil && !recorder.Stamped() && len(checked)+len(rest) > 0 {
			return archive.ErrDiverged // A stamp comes in one piece, so the offset is not that of one.
		}
		if err == nil {
			err = recorder.Take(raw, commands)
		}
		if err == nil && (recorder.Due() || p.parting.Load() || p.chain == 0) {
			err = p.cut(recorder, blank)
		}
		if err != nil {
			return err
		}
	}
}

// cut queues what a recorder has, as the start of a chain if there is none. It waits for as long as the
// term lasts, so that nothing which a master has said is lost with that master.
func (p *tap) cut(recorder *archive.Recorder, blank bool) (err error) {
	from, ready := recorder.Pending()
	if !ready {
		return nil
	}
	chain, since, based := p.chain, p.since, timeline.Time(0)
	if c := p.Archive.Catalog(); chain != 0 && chain <= c.LastChain && c.Chain(chain) == nil {
		return errDropped
	} else if chain == 0 {
		begun := archive.Chain{Shard: p.shard, Cause: p.cause, Epoch: from.Epoch, Since: from.At, End: from}
		// If the last chain's clock ran ahead, this one is nearer to the truth from now on.
		begun.Floor = min(p.floor(), timeline.At(time.Now()))
		if since = from.At; blank {
			based, begun.Bases = from.At, []archive.Base{{Mark: archive.Mark{At: from.At}, Checked: true}}
		}
		if chain, err = p.beginChain(p.alive, begun); err != nil {
			return err
		}
	}
	section := recorder.Cut(chain)
	end := section.End
	if err := p.queue.add(p.alive, archive.Change{Section: section}); err != nil {
		return err
	}
	p.owned, p.heard = recorder.Owned(), time.Now()
	p.note(subjectOf("log", p.shard), nil)
	p.noteLead(end.At)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chain, p.end, p.since, p.based, p.reached[end.Epoch] = chain, end, since, max(p.based, based), end.At
	return nil
}

// floor returns the last time for which the shard's earlier chains speak.
func (p *tap) floor() timeline.Time {
	if last := p.Archive.Catalog().Newest(p.shard); last != nil {
		return max(p.end.At, last.End.At, last.Floor)
	}
	return p.end.At
}

func (p *tap) noteLead(stamp timeline.Time) {
	var problem error
	if time.Until(stamp.UTC()) > maxLead {
		problem = fmt.Errorf("it is more than %v ahead of the archiver's, so restores may be that far off", maxLead)
	}
	p.note(subjectOf("clock", p.shard), problem)
}
