package archive

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

const (
	// markSpacing is how many entries a reader may have to pass over to find a time.
	markSpacing = 512
	// Past manyEvents, one that follows its like within a minute only counts. Past maxEvents, the oldest go.
	manyEvents = 1000
	maxEvents  = 10_000
)

// A Catalog says what an archive holds, as of one entry.
type Catalog struct {
	Seq Seq `json:"seq"`
	// Written is that entry's time by its writer's clock.
	Written time.Time `json:"written"`
	// Chains are in the order of their ids.
	Chains    []*Chain   `json:"chains"`
	LastChain ChainID    `json:"last_chain"`
	Shared    []SharedAt `json:"shared"`
	Events    []Event    `json:"events,omitempty"`
	Checked   Checked    `json:"checked"`
	// Horizon is the latest that has been applied.
	Horizon timeline.Time `json:"horizon,omitempty"`
	// Skipped are entries that count for nothing, as they came after one that was lost.
	Skipped []Skip `json:"skipped,omitempty"`

	// Damage is why the entries from Seq+1 to last could not be read, or nil.
	Damage error `json:"-"`
	last   Seq
}

// A ChainID numbers an archive's chains, from 1.
type ChainID int

// A Chain is one shard's log, without a gap. It says what the shard held at any time after a Base, up to its End.
type Chain struct {
	ID    ChainID          `json:"id"`
	Shard topology.ShardID `json:"shard"`
	// Cause says why the shard's last chain could not go on.
	Cause string `json:"cause,omitempty"`
	// Epoch is its first.
	Epoch topology.Epoch `json:"epoch"`
	Since timeline.Time  `json:"since"`
	// Floor leaves the times up to it to the shard's last chain, which has them too if a clock was set back.
	Floor timeline.Time `json:"floor,omitempty"`
	End   Place         `json:"end"`
	// Closed says that End is only a time, from which no log can go on.
	Closed   bool        `json:"closed,omitempty"`
	Bases    []Base      `json:"bases,omitempty"`
	Holdings []HoldingAt `json:"holdings,omitempty"`
	Marks    []Mark      `json:"marks,omitempty"`
}

// Start returns the time after which the chain speaks for its shard.
func (chain *Chain) Start() timeline.Time { return max(chain.Since, chain.Floor) }

func (chain *Chain) endsBefore(horizon timeline.Time) bool {
	return max(chain.End.At, chain.Floor) < horizon
}

// A Place is where a stamp starts in a log, with all that a reader needs to begin there.
type Place struct {
	At     timeline.Time  `json:"at"`
	Epoch  topology.Epoch `json:"epoch"`
	Offset log.Offset     `json:"offset"`
	DB     int            `json:"db,omitempty"`
	Ties   []TieAt        `json:"ties,omitempty"`
}

// A TieAt is a reservation or a decision that lasts, and the time since which it does.
type TieAt struct {
	session.Tie
	At timeline.Time `json:"at"`
}

// A HoldingAt holds for the entries from a time on.
type HoldingAt struct {
	At timeline.Time `json:"at"`
	timeline.Holding
}

// A Mark says that a chain's log from a time on is in the entries from Seq on.
type Mark struct {
	At  timeline.Time `json:"at"`
	Seq Seq           `json:"seq"`
}

// A Base is what a shard held before a time.
type Base struct {
	Mark
	// Snapshot is empty if the shard held nothing.
	Snapshot string `json:"snapshot,omitempty"`
	Chunks   int    `json:"chunks,omitempty"`
	// StoredBytes is the size of those objects, and MemoryBytes what the master used.
	StoredBytes int64 `json:"stored_bytes,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	Keys        int64 `json:"keys,omitempty"`
	LastDB      int   `json:"last_db,omitempty"`
	// Checked says that it has been read back.
	Checked bool `json:"checked,omitempty"`
}

// A SharedAt names the object with the group's users, functions and settings, from when an archiver saw those.
type SharedAt struct {
	At      timeline.Time    `json:"at"`
	Object  string           `json:"object"`
	Version topology.Version `json:"version"`
	// HasFunctions is false while those are in the data, as in a single shard.
	HasFunctions bool `json:"has_functions,omitempty"`
}

// An Event is a command that deleted or exchanged many keys at once. A restore to its time has none of it.
type Event struct {
	At    timeline.Time    `json:"at"`
	Shard topology.ShardID `json:"shard"`
	What  string           `json:"what"`
	// More counts those that followed soon, and are not listed.
	More int `json:"more,omitempty"`
}

// Checked says that the entries up to Seq have been read back, and with them all that a restore to At needs.
type Checked struct {
	Seq Seq           `json:"seq"`
	At  timeline.Time `json:"at"`
}

// A Skip is the entries from First to Last.
type Skip struct {
	First Seq `json:"first"`
	Last  Seq `json:"last"`
}

// A Change is one line of an entry. It has one of these fields, except that Chain goes with Base.
type Change struct {
	Begun   *Chain    `json:"begun,omitempty"`
	Section *Section  `json:"section,omitempty"`
	Chain   ChainID   `json:"chain,omitempty"`
	Base    *Base     `json:"base,omitempty"`
	Shared  *SharedAt `json:"shared,omitempty"`
	Checked *Checked  `json:"checked,omitempty"`
	// GoodSnapshot has been read back, and BadSnapshot could not be.
	GoodSnapshot string `json:"good_snapshot,omitempty"`
	BadSnapshot  string `json:"bad_snapshot,omitempty"`
	// BadShared could not be either.
	BadShared string `json:"bad_shared,omitempty"`
	// BadEntry closes every chain before it.
	BadEntry Seq `json:"bad_entry,omitempty"`
	// Horizon drops what only earlier times need.
	Horizon timeline.Time `json:"horizon,omitempty"`
}

// Chain returns the one with an id, or nil.
func (c *Catalog) Chain(id ChainID) *Chain {
	if i, found := c.find(id); found {
		return c.Chains[i]
	}
	return nil
}

func (c *Catalog) find(id ChainID) (int, bool) {
	return slices.BinarySearchFunc(c.Chains, id, func(chain *Chain, id ChainID) int { return cmp.Compare(chain.ID, id) })
}

// Newest returns a shard's last chain, or nil.
func (c *Catalog) Newest(shard topology.ShardID) *Chain {
	for _, chain := range slices.Backward(c.Chains) {
		if chain.Shard == shard {
			return chain
		}
	}
	return nil
}

// EndedBefore returns the chain that a shard had before an epoch, or nil if that goes on into the epoch.
func (c *Catalog) EndedBefore(shard topology.ShardID, epoch topology.Epoch) *Chain {
	for _, chain := range slices.Backward(c.Chains) {
		if chain.Shard == shard && chain.End.Epoch < epoch {
			return chain
		} else if chain.Shard == shard && chain.Epoch < epoch {
			break
		}
	}
	return nil
}

// Unchecked returns a base that has not been read back, or nil.
func (c *Catalog) Unchecked() *Base {
	for _, chain := range c.Chains {
		if i := slices.IndexFunc(chain.Bases, func(b Base) bool { return !b.Checked }); i >= 0 {
			return &chain.Bases[i]
		}
	}
	return nil
}

// after returns the catalog as of the next entry. It only appends to the lists that it shares with c.
func (c *Catalog) after(h *header) *Catalog {
	next := *c
	next.Seq, next.Written, next.Chains = h.Seq, h.Written, slices.Clone(c.Chains)
	for i, chain := range next.Chains {
		next.Chains[i] = new(*chain)
	}
	for _, change := range h.Changes {
		next.apply(change)
	}
	return &next
}

func (c *Catalog) apply(change Change) {
	switch {
	case change.Begun != nil && change.Begun.ID > c.LastChain:
		c.LastChain, c.Chains = change.Begun.ID, append(c.Chains, new(*change.Begun))
	case change.Section != nil:
		c.extend(change.Section)
	case change.Base != nil:
		if chain := c.Chain(change.Chain); chain != nil && !chain.Closed {
			chain.Bases = append(chain.Bases, *change.Base)
		}
	case change.Shared != nil:
		c.Shared = append(c.Shared, *change.Shared)
	case change.Checked != nil:
		c.Checked = Checked{max(c.Checked.Seq, change.Checked.Seq), cmp.Or(change.Checked.At, c.Checked.At)}
	case change.GoodSnapshot != "" || change.BadSnapshot != "":
		c.judge(change.GoodSnapshot+change.BadSnapshot, change.GoodSnapshot != "")
	case change.BadShared != "":
		c.Shared = without(c.Shared, func(s SharedAt) bool { return s.Object == change.BadShared })
	case change.BadEntry != 0:
		c.closeBefore(change.BadEntry)
	case change.Horizon != 0:
		c.dropBefore(change.Horizon)
	}
}

func (c *Catalog) extend(s *Section) {
	chain := c.Chain(s.Chain)
	if chain == nil || chain.Closed {
		return
	}
	if len(chain.Marks) == 0 || c.Seq-chain.Marks[len(chain.Marks)-1].Seq >= markSpacing {
		chain.Marks = append(chain.Marks, Mark{s.From.At, c.Seq})
	}
	chain.End, chain.Holdings = s.End, append(chain.Holdings, s.Holdings...)
	for _, event := range s.Events {
		c.note(event)
	}
}

func (c *Catalog) note(event Event) {
	for i := len(c.Events) - 1; i >= manyEvents && c.Events[i].At.Add(time.Minute) > event.At; i-- {
		if c.Events[i].Shard == event.Shard {
			c.Events = slices.Clone(c.Events)
			c.Events[i].More += 1 + event.More
			return
		}
	}
	c.Events = append(c.Events[max(len(c.Events)+1-maxEvents, 0):], event)
}

func (c *Catalog) judge(snapshot string, good bool) {
	for _, chain := range c.Chains {
		if i := slices.IndexFunc(chain.Bases, func(b Base) bool { return b.Snapshot == snapshot }); i >= 0 {
			chain.Bases = slices.Clone(chain.Bases)
			if !good && chain.Bases[i].Checked {
				c.Checked.At = 0
			}
			if chain.Bases[i].Checked = true; !good {
				chain.Bases = slices.Delete(chain.Bases, i, i+1)
			}
		}
	}
}

func (c *Catalog) closeBefore(bad Seq) {
	if bad <= c.Checked.Seq {
		c.Checked.At = 0
	}
	for _, chain := range c.Chains {
		good := max(chain.Since, c.Checked.At)
		for _, mark := range chain.Marks {
			if mark.Seq <= bad {
				good = max(good, mark.At)
			}
		}
		chain.End, chain.Closed = Place{At: min(chain.End.At, good), Epoch: chain.End.Epoch}, true
		chain.Bases = without(chain.Bases, func(b Base) bool { return b.At >= chain.End.At })
		chain.Holdings = without(chain.Holdings, func(h HoldingAt) bool { return h.At >= chain.End.At })
	}
	c.Checked.Seq, c.Skipped = c.Seq, append(c.Skipped, Skip{bad, c.Seq - 1})
}

// dropBefore keeps each time from the horizon on as restorable as it was.
func (c *Catalog) dropBefore(horizon timeline.Time) {
	c.Chains = slices.DeleteFunc(c.Chains, func(chain *Chain) bool { return chain.endsBefore(horizon) })
	oldest := horizon
	c.Horizon = max(c.Horizon, horizon)
	for _, chain := range c.Chains {
		// One that has not been read back may yet be found bad.
		for i, base := range slices.Backward(chain.Bases) {
			if chain.Since < base.At && base.At < horizon && base.Checked {
				first := Mark{base.At, chain.seqBefore(base.At)}
				chain.Since, chain.Bases = base.At, chain.Bases[i:]
				chain.Holdings = fromLastBefore(chain.Holdings, base.At+1, func(h HoldingAt) timeline.Time { return h.At })
				chain.Marks = append([]Mark{first}, without(chain.Marks, func(m Mark) bool { return m.At <= base.At })...)
				break
			}
		}
		oldest = min(oldest, chain.Since)
	}
	c.Shared = fromLastBefore(c.Shared, oldest+1, func(s SharedAt) timeline.Time { return s.At })
	c.Events = without(c.Events, func(e Event) bool { return e.At < oldest })
	c.Skipped = without(c.Skipped, func(s Skip) bool { return s.Last < c.firstNeeded() })
}

// firstNeeded returns the first entry that has a part of any chain.
func (c *Catalog) firstNeeded() Seq {
	first := c.Seq
	for _, chain := range c.Chains {
		if len(chain.Marks) > 0 {
			first = min(first, chain.Marks[0].Seq)
		}
	}
	return first
}

func (c *Catalog) skips(seq Seq) bool {
	return slices.ContainsFunc(c.Skipped, func(s Skip) bool { return s.First <= seq && seq <= s.Last })
}

func without[T any](items []T, unwanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), unwanted)
}

// countBefore returns how many of some items, which are in order, are earlier than a time.
func countBefore[T any](items []T, t timeline.Time, at func(T) timeline.Time) int {
	count, _ := slices.BinarySearchFunc(items, t, func(item T, t timeline.Time) int { return cmp.Compare(at(item), t) })
	return count
}

func fromLastBefore[T any](items []T, t timeline.Time, at func(T) timeline.Time) []T {
	return items[max(countBefore(items, t, at)-1, 0):]
}
