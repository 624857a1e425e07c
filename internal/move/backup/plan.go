package backup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file decides which node gives each shard's snapshot, and which snapshot counts for each slot.

// errRace is a try whose snapshots do not fit together.
var errRace = errors.New("slots changed hands while the snapshots began")

// A View is what is known of a group.
type View struct {
	// Group is the newest topology, and Reports has those of the nodes that answer.
	Group   *topology.Group
	Reports map[topology.NodeID]message.Report
	// Quorum says that the sentinels' leader gave it, so that there is no newer.
	Quorum bool
}

// Serves reports whether a shard has a master with a lease.
func (v View) Serves(shard *topology.Shard) bool { return v.Reports[shard.Master.Node].Serves(shard) }

// standIn returns the node with the longest history of a shard's data, or nil.
func (v View) standIn(shard *topology.Shard) (best *topology.Node) {
	var longest message.Position
	for _, id := range shard.Nodes() {
		report := v.Reports[id]
		at := report.Position
		if at.Epoch > 0 && !report.Loading && report.Level >= topology.LevelSessions &&
			cmp.Or(cmp.Compare(at.Epoch, longest.Epoch), cmp.Compare(at.Offset, longest.Offset)) > 0 {
			best, longest = v.Group.Node(id), at
		}
	}
	return best
}

// A source is the node that gives a shard's snapshot.
type source struct {
	shard *topology.Shard
	node  *topology.Node
	part  Part
	// download is nil until it has begun.
	*download
}

func (s *source) standsIn() bool { return s.part.StandIn != "" }

// A plan is one try at a backup.
type plan struct {
	View
	began time.Time
	// sources are in the order of their shards.
	sources []*source
	// absent are the shards without a serving master, whether or not a node stands in.
	absent []*topology.Shard
	// torn are the slots that were moving key by key to or from one of those.
	torn    slots.Set
	missing []Gap
}

func newPlan(view View) (*plan, error) {
	p := &plan{View: view, began: time.Now()}
	for i := range view.Group.Shards {
		shard := &view.Group.Shards[i]
		from := &source{shard: shard, node: view.Group.Node(shard.Master.Node), part: Part{File: fmt.Sprintf("shard-%d.rdb", shard.ID)}}
		if !view.Serves(shard) {
			p.absent = append(p.absent, shard)
			if from.node = view.standIn(shard); from.node == nil || len(shard.Slots) == 0 {
				continue
			}
			from.part.StandIn = from.node.Addr()
		}
		p.sources = append(p.sources, from)
	}
	if len(p.sources) == 0 {
		return nil, errors.New("no node that has data answers\nSee: holdfast status")
	}
	slices.SortFunc(p.sources, func(a, b *source) int { return cmp.Compare(a.shard.ID, b.shard.ID) })
	return p, p.findTornSlots()
}

// findTornSlots refuses a slot whose keys are on the move one by one. Two snapshots would have each key, if
// the source's came first, but a transaction on a key that moved between them could be in one and not the other.
func (p *plan) findTornSlots() error {
	for _, shard := range p.Group.Shards {
		for _, open := range slices.Concat(shard.Migrating, shard.Importing) {
			if peer := p.Group.Shard(open.Peer); p.Serves(&shard) && (peer == nil || p.Serves(peer)) {
				return fmt.Errorf("shard %d is moving slot %d key by key\nWait for that, or finish it with: redis-cli --cluster fix", shard.ID, open.Slot)
			}
			p.torn.Add(open.Slot)
		}
	}
	return nil
}

func (p *plan) masters() []*source {
	return slices.DeleteFunc(slices.Clone(p.sources), (*source).standsIn)
}

// divideSlots gives each slot to one part or one gap, once the masters have said what they had at their points.
func (p *plan) divideSlots() error {
	claimed, err := p.takeClaims()
	if err != nil {
		return err
	}
	p.missing = nil
	rest := allSlots().Subtract(claimed).Subtract(p.torn)
	unowned := rest
	for _, shard := range p.Group.Shards {
		owned := slots.SetOf(shard.Slots...)
		p.miss(shard.ID, owned.Intersect(p.torn), "they were moving key by key, and one side has no master that serves")
		unowned = unowned.Subtract(owned)
		left := owned.Intersect(rest)
		switch at := slices.IndexFunc(p.sources, func(from *source) bool { return from.shard.ID == shard.ID }); {
		case at < 0:
			p.miss(shard.ID, left, "it has no master that serves, and no node with its data answers")
		case p.sources[at].standsIn():
			p.sources[at].part.Slots = left
		case left.Len() > 0:
			return errRace
		}
	}
	for slot := range p.torn.All() {
		if p.Group.Owner(slot) == nil {
			unowned.Add(slot)
		}
	}
	p.miss(0, unowned, "no shard owns them")
	return nil
}

// takeClaims sets the slots of the masters' parts, and returns them all.
//
// A master that is behind the plan's topology may claim slots that it has given away. It held their
// commands before it did so, so the later topology wins. But if a slot changed hands between two points,
// its first owner may have run a transaction on it and another slot after its own point. Neither
// snapshot of that slot then fits the rest.
func (p *plan) takeClaims() (claimed slots.Set, _ error) {
	for _, from := range p.masters() {
		header := from.header
		claim := header.Slots.Subtract(p.torn)
		switch {
		case header.Version < p.Group.Version:
			claim = claim.Intersect(slots.SetOf(from.shard.Slots...))
		// In two jobs, a slot could pass through a shard and leave no trace in any claim.
		case header.Job != lastJob(p.Group), header.NeedsCut != needsCut(p.Group), header.Open.Subtract(p.torn).Len() > 0:
			return claimed, errRace
		}
		if claim.Intersect(claimed).Len() > 0 {
			return claimed, errRace
		}
		from.part.Slots, claimed = claim, claimed.Union(claim)
	}
	return claimed, nil
}

func lastJob(group *topology.Group) topology.JobID {
	if len(group.Jobs) == 0 {
		return 0
	}
	return group.Jobs[len(group.Jobs)-1].ID
}

func (p *plan) miss(shard topology.ShardID, set slots.Set, why string) {
	if set.Len() > 0 {
		p.missing = append(p.missing, Gap{Shard: shard, Slots: set, Why: why})
	}
}

func (p *plan) manifest() *Manifest {
	m := &Manifest{Format: manifestFormat, Group: p.Group.Name, Created: p.began.UTC().Truncate(time.Second), Missing: p.missing}
	for _, from := range p.sources {
		m.Parts = append(m.Parts, from.part)
		m.Warnings = append(m.Warnings, p.warningsOf(from)...)
	}
	return m
}

func (p *plan) warningsOf(from *source) (warnings []string) {
	shard := from.shard
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if from.standsIn() {
		state := "It may lack acknowledged writes, and"
		if shard.CommitMode == topology.Sync && p.Quorum && shard.InSync.Has(p.Reports[from.node.ID].Member) {
			state = "It was in sync, but may lack"
		}
		warn("Shard %d had no master that serves, so %s stood in. %s its part of a transaction across shards.", shard.ID, from.part.StandIn, state)
	}
	for _, home := range from.header.Undecided {
		warn("Shard %d had keys reserved by transactions whose outcome only shard %d knows. They are saved as they were before those.", shard.ID, home)
	}
	if move := p.Group.MigrationOf(shard.ID); !p.Quorum && move != nil && move.Source == shard.ID &&
		slices.ContainsFunc(p.absent, func(absent *topology.Shard) bool { return absent.ID == move.Target }) {
		warn("Slots %s may have moved to shard %d, and had writes there. They are saved from shard %d.", slots.SetOf(move.Slots...), move.Target, shard.ID)
	}
	return warnings
}
