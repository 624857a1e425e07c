package standby

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/move/archive"
	"github.com/holdfast-kv/holdfast/internal/move/slotfilter"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

// A step sends the shards' logs between two times in which no slot changes hands. Its entries follow from its
// Progress alone, so one that was broken off can be sent again, and each master skips what it has.

const (
	// stepBits number the entries of a step, in the low part of their offsets.
	stepBits = 32
	// maxStaleRanges fit in a bookmark's note.
	maxStaleRanges = 1000
)

func endOf(step int64) int64 { return (step+1)<<stepBits - 1 }

// A needsCopy is why a step cannot be taken.
type needsCopy struct{ error }

// A leg is one chain's log, for some slots.
type leg struct {
	chain    *archive.Chain
	slots    slots.Set
	from, to timeline.Time
	// refills says that the slots have come key by key, so that the chain began without keys there.
	refills bool
}

// plan returns a step's legs, and adds to Stale what they cannot bring.
//
// A slot that moves key by key has writes on two shards, in no known order. It stands still until it has
// moved, and is then filled from its new owner's log. One that moves whole goes on in the log of its target.
func plan(c *archive.Catalog, p *Progress) (legs []leg) {
	before, _ := c.Shares(p.From, archive.LogOnly)
	after, missing := c.Shares(p.To, archive.LogOnly)
	open := openIn(after)
	if p.Still = cmp.Or(p.Still, p.From); open.Len() == 0 {
		p.Still = 0
	}
	var settled slots.Set
	for _, share := range before {
		settled = settled.Union(share.Owned)
	}
	settled = settled.Subtract(openIn(before))
	p.Stale = p.Stale.Union(missing)
	for _, share := range after {
		owned, was := share.Owned.Subtract(open).Subtract(p.Stale), new(archive.Share)
		if i := slices.IndexFunc(before, func(s *archive.Share) bool { return s.ID == share.ID }); i >= 0 {
			was = before[i]
		}
		followed := was.Owned.Union(share.ArrivedAt(p.From)).Intersect(settled)
		for slot := range was.Imported.Intersect(owned).All() {
			if opened := share.Opened(slot, p.From); opened != 0 {
				legs = append(legs, leg{share.Chain, slots.SetOf(slots.Range{First: slot, Last: slot}), opened, p.From, true})
				followed.Add(slot)
			}
		}
		p.Stale = p.Stale.Union(owned.Subtract(followed))
		if owned = owned.Intersect(followed); owned.Len() > 0 {
			legs = append(legs, leg{share.Chain, owned, p.From, p.To, false})
		}
	}
	return legs
}

func openIn(shares []*archive.Share) (open slots.Set) {
	for _, share := range shares {
		open = open.Union(share.Imported)
	}
	return open
}

// A sender numbers and sends the entries of one step.
type sender struct {
	*session
	offset int64
	// whole says that the filter has all slots.
	filter slotfilter.Filter
	whole  bool
	picked []resp.Command
}

// take takes the step that the Progress describes, for the first time or again.
func (s *session) take(c *archive.Catalog, again bool) error {
	p, stale := &s.progress, s.progress.Stale
	legs := plan(c, p)
	// The group has the late parts of transactions at From already, and is to have those at To.
	had, err := s.lateParts(c, p.From)
	if err != nil {
		return err
	}
	due, err := s.lateParts(c, p.To)
	if err != nil {
		return err
	}
	_, missing := c.Shares(p.To, archive.LogOnly)
	legs = slices.DeleteFunc(legs, func(l leg) bool {
		unsure := missing.Len() > 0 && due[l.chain.ID].Unsure
		if unsure {
			p.Stale = p.Stale.Union(l.slots)
		}
		return unsure
	})
	if again && p.Stale != stale || len(p.Stale.Ranges()) > maxStaleRanges {
		return needsCopy{errors.New("the archive no longer has the step that was broken off")}
	}
	out := &sender{session: s, offset: p.Step<<stepBits - 1}
	s.stream.SetNote(p.encode())
	if err := out.send(0, nil); err != nil {
		return err
	}
	for _, l := range legs {
		if err := out.sendLeg(c, l, had[l.chain.ID], due[l.chain.ID]); err != nil {
			return err
		}
	}
	out.offset = endOf(p.Step) - 1
	if err := out.send(0, nil); err != nil {
		return err
	}
	s.done = out.offset
	return s.stream.Commit()
}

func (s *session) lateParts(c *archive.Catalog, at timeline.Time) (_ map[archive.ChainID]*archive.Parts, err error) {
	if at != s.lateAt {
		// A chain that ends in the middle of a transaction is about to go stale.
		if s.late, err = s.Archive.LateParts(s.ctx, c, at, archive.AllSlots()); errors.As(err, new(*archive.Unsettled)) {
			err = needsCopy{err}
		}
		if s.lateAt = at; err != nil {
			s.lateAt = 0
		}
	}
	return s.late, err
}

func (s *sender) sendLeg(c *archive.Catalog, l leg, had, due *archive.Parts) error {
	stretch, err := s.Archive.Stretch(s.ctx, c, l.chain, l.from, l.to)
	if err != nil {
		return err
	}
	if s.filter.Slots, s.whole = l.slots, l.slots.Len() == slots.Count; stretch.Functions > 0 {
		s.adopted = nil
	}
	if l.refills {
		if err := s.send(0, []resp.Command{slotfilter.Drop(l.slots)}); err != nil {
			return err
		}
		return s.Archive.Writes(s.ctx, stretch, s.sendWrite)
	}
	sendNew := func(w archive.Write) error {
		if had != nil && had.Attempts[w.Part] {
			return nil
		}
		return s.sendWrite(w)
	}
	err = s.Archive.Writes(s.ctx, stretch, sendNew)
	for _, w := range due.Writes {
		if err == nil {
			err = sendNew(w)
		}
	}
	return err
}

// sendWrite sends what concerns the leg's slots.
func (s *sender) sendWrite(w archive.Write) error {
	if s.whole {
		return s.send(w.DB, w.Commands)
	}
	s.picked = s.picked[:0]
	selected := w.DB
	err := w.Each(func(db int, command resp.Command) (err error) {
		spec := s.table.Resolve(command.Args)
		switch {
		case spec == nil || !spec.Accepts(len(command.Args)):
			return fmt.Errorf("the archive has the command %.40q, which this release does not know in that form\nUse a later release", command.Args[0])
		case spec.Name == "swapdb":
			return needsCopy{errors.New("the shards have each swapped databases")}
		case db != selected:
			var selects resp.Writer
			args := [][]byte{[]byte("SELECT"), strconv.AppendInt(nil, int64(db), 10)}
			selects.Command(args...)
			selected, s.picked = db, append(s.picked, resp.Command{Args: args, Raw: selects.Buffer})
		}
		if s.picked, err = s.filter.Pick(s.picked, spec, command); errors.Is(err, slotfilter.ErrStraddles) {
			return needsCopy{fmt.Errorf("%s reads a slot that the standby lacks", spec.FullName())}
		}
		return err
	})
	if err != nil || len(s.picked) == 0 {
		return err
	}
	return s.send(w.DB, s.picked)
}

func (s *sender) send(db int, commands []resp.Command) error {
	if s.offset++; s.offset <= s.done {
		return nil
	}
	return s.stream.Send(s.offset, db, commands)
}
