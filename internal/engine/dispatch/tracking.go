package dispatch

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// Tracking is how a client wants to learn that what it has cached is out of date.
type Tracking struct {
	On bool
	// Broadcast reports every change under Prefixes, whatever the client has read.
	Broadcast bool
	Prefixes  []string
	// OptIn and OptOut leave it to CLIENT CACHING which reads count.
	OptIn, OptOut bool
	// NoLoop leaves out the client's own changes.
	NoLoop bool
	// Redirect is the id of the client that gets the messages, or zero.
	Redirect int64
}

// A Tracker knows which clients may have cached which keys.
type Tracker struct {
	engine *Engine
	// readers holds the ids of those clients. Each stripe's lock guards its table.
	readers [keyspace.StripeCount]readerTable
	// trimmedStripe is the last stripe whose keys were trimmed.
	trimmedStripe atomic.Uint32

	clients     atomic.Int32
	keys, items atomic.Int64
	// prefixes is replaced, never changed, under mu. It is nil until somebody broadcasts.
	prefixes atomic.Pointer[map[string][]*Client]
	mu       sync.Mutex
	// redirects counts, under mu, the sessions that redirect to each id.
	redirects map[int64]int
}

// Track changes the client's tracking. A key that it read earlier may still be reported once.
func (cl *Client) Track(next Tracking) {
	old, t := cl.profile.Tracking, &cl.engine.Tracker
	cl.Update(func(p *Profile) { p.Tracking = next })
	cl.redirectBroken.Store(false)
	switch {
	case next.On && !old.On:
		t.clients.Add(1)
	case old.On && !next.On:
		t.clients.Add(-1)
		cl.Caching = false
	}
	if cl.session != nil && old.Redirect != next.Redirect {
		t.redirect(old.Redirect, next.Redirect)
	}
	if !old.Broadcast && !next.Broadcast {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	prefixes := map[string][]*Client{}
	if current := t.prefixes.Load(); current != nil {
		maps.Copy(prefixes, *current)
	}
	for _, prefix := range old.Prefixes {
		prefixes[prefix] = slices.DeleteFunc(slices.Clone(prefixes[prefix]), func(other *Client) bool { return other == cl })
		if len(prefixes[prefix]) == 0 {
			delete(prefixes, prefix)
		}
	}
	for _, prefix := range next.Prefixes {
		prefixes[prefix] = append(slices.Clip(prefixes[prefix]), cl)
	}
	t.prefixes.Store(&prefixes)
}

func (t *Tracker) redirect(from, to int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.redirects == nil {
		t.redirects = map[int64]int{}
	}
	if t.redirects[from]--; t.redirects[from] <= 0 {
		delete(t.redirects, from)
	}
	if to != 0 {
		t.redirects[to]++
	}
}

func (t *Tracker) redirectsTo(id int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.redirects[id] > 0
}

// Counts returns the numbers of tracking clients, of tracked keys, of
// pairs of a key and its reader, and of prefixes.
func (t *Tracker) Counts() (clients, keys, items, prefixes int64) {
	if current := t.prefixes.Load(); current != nil {
		prefixes = int64(len(*current))
	}
	return int64(t.clients.Load()), t.keys.Load(), t.items.Load(), prefixes
}

// read notes the keys of a read command, in whichever database, for a tracking client.
func (t *Tracker) read(c *Call) {
	cl, tracking := c.client, &c.client.profile.Tracking
	if !c.Spec.Flags.Has(ReadOnly) || c.Spec.Flags.Has(Scripting) || tracking.Broadcast ||
		tracking.OptIn && !cl.Caching || tracking.OptOut && cl.Caching {
		return
	}
	found, _ := c.Spec.KeyArgs(c.Args, reuse(cl.batch.found)) // A malformed command has read nothing.
	cl.batch.found = found
	for _, key := range found {
		if name := c.Args[key.Index]; key.Flags&NotKey == 0 {
			t.addReader(stripeOf(c.locate(name).Slot()), name, cl.Conn.ID())
		}
	}
}

func (t *Tracker) addReader(stripe int, name []byte, id int64) {
	newKey, newReader := t.readers[stripe].add(name, id)
	if newKey {
		t.keys.Add(1)
	}
	if newReader {
		t.items.Add(1)
	}
}

// concerns is the cheap test that comes before touched.
func (t *Tracker) concerns(slot slots.Slot) bool {
	return len(t.readers[stripeOf(slot)].first) > 0 || t.clients.Load() > 0
}

// touched notes who must hear that a key has changed. cause is the client that
// changed it, or nil if time did.
func (t *Tracker) touched(slot slots.Slot, name []byte, cause *Client, owed *invalidations) {
	t.forget(stripeOf(slot), name, cause, owed)
	prefixes := t.prefixes.Load()
	if prefixes == nil {
		return
	}
	for prefix, clients := range *prefixes {
		if !strings.HasPrefix(string(name), prefix) {
			continue
		}
		for _, client := range clients {
			if client != cause || !client.profile.Tracking.NoLoop {
				owed.broadcast(client, prefix, string(name))
			}
		}
	}
}

// forget drops a key's readers, and owes each a message.
func (t *Tracker) forget(stripe int, name []byte, cause *Client, owed *invalidations) {
	readers := t.readers[stripe].take(name)
	if readers == nil {
		return
	}
	t.keys.Add(-1)
	t.items.Add(-int64(len(readers)))
	for _, id := range readers {
		client := t.engine.Client(id)
		if client == nil {
			continue
		}
		if tracking := client.Profile().Tracking; !tracking.Broadcast && !(client == cause && tracking.NoLoop) {
			owed.add(client, string(name))
		}
	}
}

// touchedAll has every tracking client drop its whole cache. The caller holds all stripes.
func (t *Tracker) touchedAll(owed *invalidations) {
	clear(t.readers[:])
	t.keys.Store(0)
	t.items.Store(0)
	if t.clients.Load() > 0 {
		for _, client := range t.engine.Clients() {
			owed.add(client)
		}
	}
}

// maxForgottenPerStep bounds how many tracked keys go under one hold of a stripe.
const maxForgottenPerStep = 256

func (t *Tracker) tooMany() bool {
	limit := t.engine.Settings.Get().TrackingTableMaxKeys
	return limit > 0 && t.keys.Load() > limit
}

// trim invalidates keys until no more than tracking-table-max-keys are tracked.
func (t *Tracker) trim() {
	if !t.tooMany() {
		return
	}
	client := t.engine.newClient(fromEngine, 0, nil)
	for t.tooMany() {
		stripe := int(t.trimmedStripe.Add(1) % keyspace.StripeCount)
		client.background(1<<stripe, func(c *Call) {
			forgotten := 0
			for name := range t.readers[stripe].first {
				if forgotten++; forgotten > maxForgottenPerStep || !t.tooMany() {
					break
				}
				t.forget(stripe, []byte(name), nil, &c.invalidations)
			}
		})
	}
}
