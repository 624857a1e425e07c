package archive

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// A section ends once it has sectionBytes, or at the first stamp of a new second.
	sectionBytes = 2 << 20
	sectionSpan  = timeline.Time(time.Second / time.Microsecond)
	// maxSectionEvents are listed, and the rest counted.
	maxSectionEvents = 16
)

// A Break is why a log does not continue a chain.
type Break string

func (b Break) Error() string { return string(b) }

// IsBreak reports whether an error is one.
func IsBreak(err error) bool { return errors.As(err, new(Break)) }

// The log itself may show these.
const (
	ErrDiverged Break = "the shard went on from another history, as after a loss"
	errUntimed  Break = "its log was without the time for a while, or its clock was set back"
)

// A Section is a chain's log from one stamp up to another.
type Section struct {
	Chain ChainID `json:"chain"`
	From  Place   `json:"from"`
	End   Place   `json:"end"`
	Contents
	// SealedBytes is zero if there is nothing in it to replay.
	SealedBytes int64 `json:"sealed_bytes,omitempty"`

	// sealed is there until it is written. From then on it begins at start in the entry seq.
	sealed []byte
	seq    Seq
	start  int64
}

// Contents tell a reader what it may pass over.
type Contents struct {
	// Writes counts the commands, and Ties and Functions those kinds.
	Writes    int `json:"writes,omitempty"`
	Ties      int `json:"ties,omitempty"`
	Functions int `json:"functions,omitempty"`
	Swaps     int `json:"swaps,omitempty"`
	LastDB    int `json:"last_db,omitempty"`

	Holdings []HoldingAt `json:"holdings,omitempty"`
	Events   []Event     `json:"events,omitempty"`
}

func (c *Contents) add(more *Contents) {
	c.Writes, c.Ties, c.Functions, c.Swaps = c.Writes+more.Writes, c.Ties+more.Ties, c.Functions+more.Functions, c.Swaps+more.Swaps
	c.LastDB, c.Holdings = max(c.LastDB, more.LastDB), append(c.Holdings, more.Holdings...)
	for _, event := range more.Events {
		c.note(event)
	}
}

func (c *Contents) note(event Event) {
	if len(c.Events) < maxSectionEvents {
		c.Events = append(c.Events, event)
	} else {
		c.Events[maxSectionEvents-1].More += 1 + event.More
	}
}

func (s *Section) name() string { return fmt.Sprintf("chain %d at %d", s.Chain, s.From.Offset) }

// Idle reports whether it only shows that time has passed.
func (s *Section) Idle() bool { return s.SealedBytes == 0 && len(s.Holdings) == 0 }

// A Recorder divides one shard's log into sections. It is for one goroutine.
type Recorder struct {
	sealer *sealer
	shard  topology.ShardID
	// open is the section so far, up to the last stamp, and ties are as of there. raw[:whole] is its log.
	open  Section
	ties  ties
	raw   []byte
	whole int
	// These are from after the last stamp.
	later     Contents
	laterTies []session.Tie
	db        int
	owned     slots.Set
	// stamped says that the stamp at open.End has come.
	stamped bool
}

// NewRecorder takes a log from a place on, whose time and epoch may be unknown. owned is what the shard has there.
func (a *Archive) NewRecorder(shard topology.ShardID, from Place, owned slots.Set) *Recorder {
	return &Recorder{sealer: a.sealer, shard: shard, open: Section{From: from, End: from}, ties: tiesOf(from.Ties), db: from.DB, owned: owned}
}

// Take is given the batches of a logstream. Its error may be a Break. After any, Cut still returns what came before.
func (r *Recorder) Take(raw []byte, commands []resp.Command) error {
	base := len(r.raw)
	r.raw = append(r.raw, raw...)
	for _, command := range commands {
		var err error
		switch memo, _ := log.MemoOf(command.Args); {
		case timeline.IsStamp(memo):
			err = r.takeStamp(memo, base+cap(raw)-cap(command.Raw))
		case !r.stamped:
			err = ErrDiverged
		case memo != nil:
			err = r.takeMemo(memo)
		default:
			r.takeCommand(command.Args)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Recorder) takeStamp(memo []byte, position int) error {
	stamp, err := timeline.ParseStamp(memo)
	end := &r.open.End
	switch {
	case err != nil:
		return err
	case !r.stamped && (position != 0 || end.At != 0 && (stamp.At != end.At || stamp.Epoch != end.Epoch)):
		return ErrDiverged
	case !r.stamped:
		r.stamped, r.open.From.At, r.open.From.Epoch = true, stamp.At, stamp.Epoch
	case stamp.Fresh || stamp.At <= end.At:
		return errUntimed
	}
	for _, tie := range r.laterTies {
		r.ties.take(tie, end.At)
	}
	r.open.add(&r.later)
	r.later, r.laterTies, r.whole = Contents{}, r.laterTies[:0], position
	*end = Place{At: stamp.At, Epoch: stamp.Epoch, Offset: r.open.From.Offset + log.Offset(position), DB: r.db}
	return nil
}

func (r *Recorder) takeMemo(memo []byte) error {
	if !timeline.IsHolding(memo) {
		for tie := range session.TiesIn(memo) {
			r.laterTies, r.later.Ties = append(r.laterTies, tie), r.later.Ties+1
		}
		return nil
	}
	holding, err := timeline.ParseHolding(memo)
	if err != nil {
		return err
	} else if holding.Shard != r.shard {
		return ErrDiverged
	}
	holding.Blank, r.owned = nil, slots.SetOf(holding.Owned...)
	r.later.Holdings = append(r.later.Holdings, HoldingAt{r.open.End.At, holding})
	return nil
}

func (r *Recorder) takeCommand(args [][]byte) {
	switch kindOf(args) {
	case upkeep:
		return
	case selects:
		r.db = number(args[1])
		return
	case changesFunctions:
		r.later.Functions++
	case flushesAll:
		r.noteEvent("FLUSHALL")
	case flushesDB:
		r.noteEvent(fmt.Sprint("FLUSHDB of database ", r.db))
	case dropsSlots:
		var set slots.Set
		if set.UnmarshalText(args[2]) == nil && set.Intersect(r.owned).Len() > 0 {
			r.noteEvent(fmt.Sprintf("a flush of slots %.100s", set.Intersect(r.owned)))
		}
	case swaps:
		r.later.Swaps++
		r.later.LastDB = max(r.later.LastDB, number(args[1]), number(args[2]))
		r.noteEvent(fmt.Sprintf("SWAPDB %d %d", number(args[1]), number(args[2])))
	case leavesDB:
		r.later.LastDB = max(r.later.LastDB, otherDB(args))
	}
	r.later.Writes, r.later.LastDB = r.later.Writes+1, max(r.later.LastDB, r.db)
}

func (r *Recorder) noteEvent(what string) {
	r.later.note(Event{At: r.open.End.At, Shard: r.shard, What: what})
}

// Stamped reports whether the log has begun with the stamp that it should.
func (r *Recorder) Stamped() bool { return r.stamped }

// Due reports whether it is time for a Cut.
func (r *Recorder) Due() bool {
	return r.whole >= sectionBytes || r.open.End.At/sectionSpan != r.open.From.At/sectionSpan
}

// Pending returns where the next section begins, and whether it has anything yet.
func (r *Recorder) Pending() (from Place, ready bool) { return r.open.From, r.whole > 0 }

// Cut returns the Pending log, up to the last stamp, as a section of a chain.
func (r *Recorder) Cut(chain ChainID) *Section {
	s := r.open
	s.Chain, s.End.Ties = chain, r.ties.list()
	if s.Writes+s.Ties > 0 {
		s.sealed = r.sealer.seal(nil, s.name(), r.raw[:r.whole])
		s.SealedBytes = int64(len(s.sealed))
	}
	if rest := r.raw[r.whole:]; cap(r.raw) > 4*sectionBytes {
		r.raw = slices.Clone(rest)
	} else {
		r.raw = append(r.raw[:0], rest...)
	}
	r.open, r.whole = Section{From: s.End, End: s.End}, 0
	return &s
}

// Owned returns the slots that the shard has at the end of what has come.
func (r *Recorder) Owned() slots.Set { return r.owned }
