package migration

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

// A slot that moves key by key rests on one rule: while the source has a key, a copy of it on
// the target counts for nothing. So the source may lose a key, by any command or by expiry,
// only while it knows that the target has no such copy and will get none.

// ErrUnsettled says that the slot was closed, or is in doubt, since its command was admitted.
var ErrUnsettled = errors.New("the slot has changed hands, or its state")

// A Doubt says that the target of an open slot may have copies of keys that the source has
// too. The source holds the slot until the target has deleted them.
type Doubt struct {
	Slot slots.Slot
	// Keys, which are of the database DB, is nil if any key of any database may be concerned.
	Keys [][]byte
	DB   int
}

type opening struct {
	peer  topology.ShardID
	epoch topology.Epoch
	doubt *Doubt
}

// A Ledger is the source's account of its open slots.
type Ledger struct {
	view    View
	open    map[slots.Slot]*opening
	tickets uint64
}

// Review takes each view before the node's commands obey it, and returns the slots to hold.
// A master cannot know what was sent before its term, so each slot starts out in doubt.
func (l *Ledger) Review(v View) (held slots.Set) {
	before := l.open
	if l.view, l.open = v, nil; v.Shard == nil || len(v.Shard.Migrating) == 0 || v.Group.Level < topology.LevelLosses {
		return held
	}
	l.open = map[slots.Slot]*opening{}
	for _, open := range v.Shard.Migrating {
		o := before[open.Slot]
		if o == nil || o.peer != open.Peer || o.epoch != v.Shard.Epoch {
			o = &opening{peer: open.Peer, epoch: v.Shard.Epoch, doubt: &Doubt{Slot: open.Slot}}
		}
		if l.open[open.Slot] = o; o.doubt != nil {
			held.Add(open.Slot)
		}
	}
	return held
}

// Doubt notes that the target may or may not have taken some keys.
func (l *Ledger) Doubt(slot slots.Slot, db int, keys [][]byte) {
	if o := l.open[slot]; o != nil && o.doubt == nil {
		o.doubt = &Doubt{Slot: slot, Keys: keys, DB: db}
	}
}

// Doubts returns those that are not resolved, in no order.
func (l *Ledger) Doubts() (doubts []*Doubt) {
	for _, o := range l.open {
		if o.doubt != nil {
			doubts = append(doubts, o.doubt)
		}
	}
	return doubts
}

// Resolve ends a doubt, unless another has taken its place.
func (l *Ledger) Resolve(d *Doubt) {
	if o := l.open[d.Slot]; o != nil && o.doubt == d {
		o.doubt = nil
	}
}

// Issue returns a ticket, and the address of the master that takes it. settling is the doubt
// that it is to resolve, or nil if it is to carry keys.
func (l *Ledger) Issue(slot slots.Slot, settling *Doubt) (_ message.Ticket, addr string, _ error) {
	o, group := l.open[slot], l.view.Group
	if o == nil || o.doubt != settling {
		return message.Ticket{}, "", ErrUnsettled
	}
	l.tickets++
	peer := group.Shard(o.peer)
	return message.Ticket{Group: group.ID, Target: peer.Epoch, Version: group.Version, Number: l.tickets}, group.Node(peer.Master.Node).ControlAddr(), nil
}

// An Intake is the target's account of its open slots. It need not outlive the process,
// because a ticket names an epoch.
type Intake struct {
	// floors has the oldest ticket that each slot still takes.
	floors map[slots.Slot]message.Ticket
}

func earlier(a, b message.Ticket) bool {
	return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Number, b.Number)) < 0
}

// Admit returns nil if what came with a ticket may take effect.
func (in *Intake) Admit(v View, slot slots.Slot, ticket message.Ticket) error {
	switch {
	case v.Shard == nil || v.Group.ID != ticket.Group || v.Shard.Epoch != ticket.Target:
		return fmt.Errorf("this node is not the master that slot %d migrates to", slot)
	case v.Group.Owner(slot) != nil && v.Group.Owner(slot).ID == v.Shard.ID:
		return fmt.Errorf("slot %d has moved already", slot)
	case earlier(ticket, in.floors[slot]):
		return errors.New("the source has given this transfer up")
	}
	return nil
}

// Spend refuses, from now on, a ticket and all before it.
func (in *Intake) Spend(slot slots.Slot, ticket message.Ticket) {
	if in.floors == nil {
		in.floors = map[slots.Slot]message.Ticket{}
	}
	if ticket.Number++; earlier(in.floors[slot], ticket) {
		in.floors[slot] = ticket
	}
}
