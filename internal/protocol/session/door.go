package session

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

const (
	// maxAccounts is above one for each core of a thousand proxies.
	maxAccounts = 1 << 16
	// maxKeep is the longest that an account is kept, whatever its Greeting asks for.
	maxKeep = 2 * time.Hour
)

// A Door admits the links of one node. Each is for one epoch, and its driver ends it when the node
// resigns, so a frame that was delayed cannot run on another log. L is the driver's handle on a link.
type Door[L comparable] struct {
	epoch  topology.Epoch
	ledger *Ledger
	begun  clock.Instant
	guests map[Account]*guest[L]
}

// A guest is an account's newest link. left is when that ended.
type guest[L comparable] struct {
	link       L
	generation Generation
	present    bool
	left       clock.Instant
}

// NewDoor returns one that admits nobody yet.
func NewDoor[L comparable](ledger *Ledger) *Door[L] {
	return &Door[L]{ledger: ledger, guests: map[Account]*guest[L]{}}
}

// Lead says at which epoch the node is master, and comes before each Admit and Lapse. Links of
// an earlier one may still be running a command, so they are still to be fenced.
func (d *Door[L]) Lead(now clock.Instant, epoch topology.Epoch) {
	if epoch != d.epoch {
		d.epoch, d.begun = epoch, now
	}
}

// Admit takes a new link. It returns the account's last one, or the zero L. Before the Welcome, the
// driver must close that and see its last command end, then log Open, and then see the log committed.
func (d *Door[L]) Admit(g Greeting, link L) (fenced L, err error) {
	last := d.guests[g.Account]
	switch {
	case g.Epoch != d.epoch:
		return fenced, fmt.Errorf("the link is for epoch %d, and this master has %d", g.Epoch, d.epoch)
	case last != nil && g.Generation <= last.generation:
		return fenced, errors.New("the proxy has made a later link")
	case last == nil && len(d.guests) >= maxAccounts:
		return fenced, fmt.Errorf("a master takes at most %d links of proxies", maxAccounts)
	case last != nil:
		fenced = last.link
	}
	d.guests[g.Account] = &guest[L]{link: link, generation: g.Generation, present: true}
	return fenced, nil
}

// Open returns a link's Reception, and the record to log for it, if any.
func (d *Door[L]) Open(g Greeting) (Reception, Record) {
	if b := d.ledger.books()[g.Account]; b != nil {
		return Reception{Opening: b.opening}, nil
	}
	return Reception{Opening: g.Generation}, appendOpen(nil, g.Account, g.Generation, g.Keep)
}

// Leave says that a link has ended, and its last command too.
func (d *Door[L]) Leave(now clock.Instant, account Account, link L) {
	if g := d.guests[account]; g != nil && g.link == link {
		*g = guest[L]{generation: g.generation, left: now}
	}
}

// Lapse returns the records that close the accounts which have long had no link. They must be
// logged before the next Open.
func (d *Door[L]) Lapse(now clock.Instant) (records []Record) {
	books := d.ledger.books()
	for _, account := range slices.Sorted(maps.Keys(books)) {
		g := cmp.Or(d.guests[account], new(guest[L]))
		if !g.present && now.Sub(max(g.left, d.begun)) > books[account].keep {
			records = append(records, beginRecord(nil, lapseRecord, account))
		}
	}
	maps.DeleteFunc(d.guests, func(account Account, g *guest[L]) bool { return !g.present && books[account] == nil })
	return records
}
