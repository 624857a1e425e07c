package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/logstream"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

const (
	sectionsAhead = 8
	batchBytes    = 64 << 10
)

// A Write is one command of a log, or the commands of one transaction, among which there may be a SELECT.
type Write struct {
	At       timeline.Time
	DB       int
	Commands []resp.Command
	// Part is the attempt whose reservation it ends, if any.
	Part session.Attempt
}

// Writes visits a chain's from one time up to another. Each is valid during its visit.
func (a *Archive) Writes(ctx context.Context, stretch Stretch, visit func(Write) error) error {
	return a.scan(ctx, stretch.sections, &scanner{from: stretch.from, to: stretch.to, write: visit})
}

// A Stretch is where a chain's log lies between two times.
type Stretch struct {
	// Contents may count a little from either side, and has no lists.
	Contents
	Bytes    int64
	from, to timeline.Time
	sections []*Section
}

// Stretch finds one, and checks that it has no gap.
func (a *Archive) Stretch(ctx context.Context, c *Catalog, chain *Chain, from, to timeline.Time) (Stretch, error) {
	stretch := Stretch{from: from, to: to}
	for s, err := range a.sections(ctx, c, chain, from, to) {
		if err != nil {
			return stretch, err
		}
		if s.Writes > 0 {
			bare := *s
			bare.From.Ties, bare.End.Ties, bare.Holdings, bare.Events = nil, nil, nil, nil
			stretch.add(&bare.Contents)
			stretch.Bytes, stretch.sections = stretch.Bytes+int64(s.End.Offset-s.From.Offset), append(stretch.sections, &bare)
		}
	}
	return stretch, nil
}

// WritesBeyond returns a chain with writes that a restore to a time lacks, other than those within a margin of that time, or nil.
func (a *Archive) WritesBeyond(ctx context.Context, c *Catalog, at timeline.Time, margin time.Duration) (*Chain, error) {
	for _, chain := range c.Chains {
		from := at.Add(margin)
		if chain.Start() >= at {
			from = chain.Since
		} else if c.Newest(chain.Shard) != chain {
			continue
		}
		for s, err := range a.sections(ctx, c, chain, from, chain.End.At) {
			if err != nil || s.Writes > 0 && s.From.At >= from {
				return chain, err
			}
		}
	}
	return nil, nil
}

// sections yields those of a chain that have times from one up to another.
func (a *Archive) sections(ctx context.Context, c *Catalog, chain *Chain, from, to timeline.Time) iter.Seq2[*Section, error] {
	return func(yield func(*Section, error) bool) {
		if from >= to {
			return
		}
		first := chain.seqBefore(from)
		read := func(ctx context.Context, i int) (*header, error) {
			if c.skips(first + Seq(i)) {
				return new(header), nil
			}
			return a.header(ctx, first+Seq(i))
		}
		var last *Section
		for h, err := range inOrder(ctx, int(c.Seq-first+1), entriesAhead, read) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, change := range h.Changes {
				switch s := change.Section; {
				case s == nil || s.Chain != chain.ID || s.End.At <= from:
				case last == nil && s.From.At > from || last != nil && (s.From.At != last.End.At || s.From.Offset != last.End.Offset):
					yield(nil, a.damaged(entryName(h.Seq), "does not continue the log of shard %d", chain.Shard))
					return
				case !yield(s, nil) || s.End.At >= to:
					return
				default:
					last = s
				}
			}
		}
		yield(nil, a.damaged(catalogFolder, "lists more of the log of shard %d than the entries up to %d have", chain.Shard, c.Seq))
	}
}

// seqBefore returns an entry before which the chain has nothing from a time on.
func (chain *Chain) seqBefore(at timeline.Time) Seq {
	seq := Seq(1)
	if marks := fromLastBefore(chain.Marks, at+1, func(m Mark) timeline.Time { return m.At }); len(marks) > 0 {
		seq = marks[0].Seq
	}
	if base := chain.baseBefore(at + 1); base != nil {
		seq = max(seq, base.Seq)
	}
	return seq
}

func (a *Archive) openSection(ctx context.Context, s *Section) ([]byte, error) {
	name := entryName(s.seq)
	sealed, err := a.read(ctx, name, s.start, s.SealedBytes)
	if err != nil {
		return nil, err
	}
	raw, err := a.sealer.open(s.name(), sealed, nil)
	if err != nil {
		return nil, a.damaged(name, "%v", err)
	} else if len(raw) != int(s.End.Offset-s.From.Offset) {
		return nil, a.damaged(name, "has a section of another length than it says")
	}
	return raw, nil
}

// A scanner visits the entries of a log from one time up to another. Either visit may be nil.
type scanner struct {
	from, to timeline.Time
	write    func(Write) error
	tie      func(session.Tie, timeline.Time)

	at   timeline.Time
	db   int
	part session.Attempt
}

var (
	errPastTheEnd = errors.New("the log has reached the time")
	errNoLog      = errors.New("holds no log")
)

func (a *Archive) scan(ctx context.Context, sections []*Section, s *scanner) error {
	read := 0
	for raw, err := range inOrder(ctx, len(sections), sectionsAhead, func(ctx context.Context, i int) ([]byte, error) { return a.openSection(ctx, sections[i]) }) {
		if err != nil {
			return err
		}
		section := sections[read]
		read, s.at, s.db = read+1, section.From.At, section.From.DB
		if err := s.takeAll(raw); errors.Is(err, errPastTheEnd) {
			return nil
		} else if errors.Is(err, errNoLog) {
			return a.damaged(entryName(section.seq), "%v", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) takeAll(raw []byte) error {
	for stream := logstream.New(bytes.NewReader(raw), min(len(raw)+1, batchBytes), logstream.AnyLength); ; {
		_, commands, err := stream.Next()
		if checked, rest := stream.Unfinished(); errors.Is(err, io.EOF) && len(checked)+len(rest) == 0 {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %w", errNoLog, err)
		} else if err := s.take(commands); err != nil {
			return err
		}
	}
}

func (s *scanner) take(batch []resp.Command) (err error) {
	for ; len(batch) > 0 && err == nil; batch = batch[1:] {
		if memo, binds := log.MemoOf(batch[0].Args); memo != nil {
			err = s.takeMemo(memo, binds)
			continue
		}
		w := Write{At: s.at, DB: s.db, Commands: batch[:1], Part: s.part}
		switch s.part = (session.Attempt{}); kindOf(batch[0].Args) {
		case upkeep:
			continue
		case selects:
			s.db = number(batch[0].Args[1])
			continue
		case beginsTransaction:
			// A logstream never splits one.
			end := slices.IndexFunc(batch, func(command resp.Command) bool { return kindOf(command.Args) == endsTransaction })
			w.Commands, batch = batch[1:max(end, 1)], batch[max(end, 0):]
			for _, command := range w.Commands {
				if kindOf(command.Args) == selects {
					s.db = number(command.Args[1])
				}
			}
		}
		if s.write != nil && s.at >= s.from {
			err = s.write(w)
		}
	}
	return err
}

func (s *scanner) takeMemo(memo []byte, binds bool) error {
	if timeline.IsStamp(memo) {
		stamp, err := timeline.ParseStamp(memo)
		if s.at = stamp.At; s.at >= s.to {
			return errPastTheEnd
		}
		return err
	}
	for tie := range session.TiesIn(memo) {
		if tie.Kind == session.Unreserved {
			s.part = tie.Attempt
		}
		if s.tie != nil && s.at >= s.from {
			s.tie(tie, s.at)
		}
	}
	if !binds {
		s.part = session.Attempt{}
	}
	return nil
}

// Each visits the commands, each with its database, but no SELECT and none that changes no data.
func (w Write) Each(visit func(db int, command resp.Command) error) error {
	for _, command := range w.Commands {
		switch kindOf(command.Args) {
		case upkeep:
		case selects:
			w.DB = number(command.Args[1])
		default:
			if err := visit(w.DB, command); err != nil {
				return err
			}
		}
	}
	return nil
}
