package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// errSlotsMove stops an import, as a key that moves is deleted in one log and made in another,
// in no certain order.
var errSlotsMove = errors.New("slots are moving between the source's shards")

// maxKnown bounds the addresses at which a follower looks for a lost master.
const maxKnown = 1024

// A trail is where a follower's server is, and who may know of its successor.
type trail struct {
	// wasReplica says that the user has named a replica, which is then followed as one.
	wasReplica bool

	mu     sync.Mutex // guards the rest; a leaf
	addr   string
	others []string
}

func (t *trail) current() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.addr
}

// learn puts a server's replicas first among the others.
func (t *trail) learn(server info) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prefer(server.replicas())
}

func (t *trail) prefer(addrs []string) {
	rest := slices.DeleteFunc(slices.Clone(t.others), func(addr string) bool { return slices.Contains(addrs, addr) })
	t.others = slices.Concat(addrs, rest)
	t.others = t.others[:min(len(t.others), maxKnown)]
}

func (t *trail) move(to string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prefer([]string{t.addr})
	t.addr = to
}

func (t *trail) all() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat([]string{t.addr}, slices.DeleteFunc(slices.Clone(t.others), func(addr string) bool { return addr == t.addr }))
}

// A contact is an open session with a server that has the follower's slots.
type contact struct {
	*session
	addr string
	info info
	verdict
}

// locate asks the server, and then all that may know better, who is master now. It takes the first
// that judge does not refuse, since a master that came back empty may have been replaced.
func (f *follower) locate(ctx context.Context, judge func(addr string, server info) verdict) (*contact, error) {
	var first, refused error
	tried := map[string]bool{}
	for _, asked := range f.trail.all() {
		addr, err := f.masterBy(ctx, asked)
		if err == nil && !tried[addr] {
			tried[addr] = true
			var c *contact
			if c, err = f.meet(ctx, addr); err == nil {
				if c.verdict = judge(addr, c.info); c.refusal == nil {
					return c, nil
				}
				c.close()
				// Whatever else runs at a former replica's address says nothing of the source.
				if err = c.refusal; refused == nil && (f.source.cluster || asked == f.trail.current()) {
					refused = err
				}
			}
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(refused, first)
}

// masterBy returns the address of the master, by the word of one server.
func (f *follower) masterBy(ctx context.Context, addr string) (string, error) {
	if !f.source.cluster {
		if f.trail.wasReplica && addr == f.trail.current() {
			return addr, nil
		}
		head, err := f.source.login.head(ctx, addr)
		return head.addr, err
	}
	reply, err := f.source.login.ask(ctx, addr, "CLUSTER", "NODES")
	if err != nil {
		return "", err
	}
	owned, err := parseMasters(reply.Text, addr)
	if err != nil && !errors.Is(err, errSlotsMove) {
		return "", broken{err} // A node that has just started knows too little.
	}
	for master, set := range owned {
		if set == f.slots {
			return master, nil
		}
	}
	return "", errSlotsMove
}

// meet reads INFO on the connection that goes on to be used, so that both are of one process.
func (f *follower) meet(ctx context.Context, addr string) (*contact, error) {
	s, err := f.source.login.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	c := &contact{session: s, addr: addr}
	if c.info, err = s.info(); err == nil && c.info["loading"] == "1" {
		err = broken{fmt.Errorf("%s is loading its data", addr)}
	}
	if err == nil {
		err = f.checkSlots(ctx, addr)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return c, nil
}

// checkSlots returns an error unless a node of a cluster is, by its own word, master of just the follower's slots.
func (f *follower) checkSlots(ctx context.Context, addr string) error {
	if !f.source.cluster {
		return nil
	}
	master, err := f.masterBy(ctx, addr)
	if err == nil && master != addr {
		return broken{fmt.Errorf("%s has given way to %s", addr, master)}
	}
	return err
}
