package replay

import (
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/bookmarks"
)

var errNotBegun = errors.New("replay: a stream must begin with Resume or Reset")

// Send queues one entry, which ends at an offset above the last: a command, or a whole transaction.
// db is selected before it, and a SELECT holds only within it. Masters that have the entry skip it.
//
// It passes over what changes no key, such as MULTI, PING, PUBLISH and FUNCTION, so an entry may also
// be empty. It keeps nothing of the commands. An entry that it refuses has changed nothing.
func (s *Stream) Send(offset int64, db int, commands []resp.Command) error {
	if s.at.Series == 0 || s.at.Offset == Nowhere {
		return errNotBegun
	} else if offset <= s.at.Offset {
		return fmt.Errorf("replay: an entry ends at %d, and the last ended at %d", offset, s.at.Offset)
	} else if err := s.route(db, commands); err != nil {
		return kindError{err, ErrUnfit}
	}
	for rest := s.router.pieces; ; {
		stage, next := rest[:s.stageLength(rest)], bookmarks.Position{Offset: offset}
		if rest = rest[len(stage):]; len(rest) > 0 {
			next = bookmarks.Position{Offset: s.at.Offset, Within: offset, Step: rest[0].step}
		}
		if err := s.sendStage(stage, next); err != nil || len(rest) == 0 {
			return err
		}
	}
}

// stageLength returns how many pieces make the next stage, which is atomic on each shard. That is
// all of them, unless a crossing needs what the transaction itself has written, or values would go
// both to and from a shard. Then no order of the shards would survive a crash between them.
func (s *Stream) stageLength(pieces []piece) int {
	r := &s.router
	if len(r.writes) < 2 || !slices.ContainsFunc(pieces, func(p piece) bool { return p.crossing != nil }) {
		return len(pieces)
	}
	named, swept := map[string]bool{}, false
	takers, givers := map[*master]bool{}, map[*master]bool{}
	for i, p := range pieces {
		// A crossing is the first piece of its command.
		if c := p.crossing; c != nil {
			conflicts := swept || c.patterns != nil || givers[p.to]
			for _, view := range c.views {
				conflicts = conflicts || named[string(view.Key)]
			}
			for _, giver := range s.givers(p) {
				conflicts, givers[giver] = conflicts || takers[giver], true
			}
			if takers[p.to] = true; conflicts && i > 0 {
				return i
			}
		}
		if swept = swept || p.sweeps; i+1 < len(pieces) && pieces[i+1].step != p.step {
			args := r.writes[p.step]
			r.keys, _ = r.bare().Table.Resolve(args).KeyArgs(args, r.keys[:0])
			for _, key := range r.keys {
				named[string(args[key.Index])] = true
			}
		}
	}
	return len(pieces)
}

// sendStage lets no master pass a stage until those that take values in it have committed it. So
// after a crash the values are either still as they were, or not needed again.
func (s *Stream) sendStage(stage []piece, next bookmarks.Position) (err error) {
	var takers []*master
	for i := range stage {
		switch p := &stage[i]; {
		case p.to.mark.Compare(next) >= 0:
			p.command = nil
		case p.crossing != nil:
			if p.command, err = s.evaluate(p.crossing); !slices.Contains(takers, p.to) {
				takers = append(takers, p.to)
			}
		case p.sifts && len(s.router.writes) == 1:
			err, p.command = s.drop(p.to, p.db, p.command), nil
		}
		if err != nil {
			return err
		}
	}
	for _, p := range stage {
		if p.command != nil {
			p.to.queue(p.db, p.command)
		}
	}
	if s.at.Position = next; next.Step == 0 {
		s.at.Note = s.note
	}
	for _, m := range takers {
		if err := s.flush(m); err != nil {
			return err
		}
	}
	if err := s.await(takers); err != nil {
		return err
	}
	for _, p := range stage {
		if len(p.to.pending.Buffer) >= batchBytes {
			if err := s.flush(p.to); err != nil {
				return err
			}
		}
	}
	return nil
}
