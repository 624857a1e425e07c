package sim

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// maxRedirects is where a client gives up.
const maxRedirects = 3

// clients send commands whether or not earlier ones were answered.
type clients struct {
	stopped bool
	// writes numbers the writes.
	writes int
	// served is where each key was served some time ago. A client that is behind goes there.
	served [keyCount]*host
	// failures and bounces count the commands that got an error, or a second redirection.
	failures, bounces int
}

// A command is a read or a write of one key.
type command struct {
	*world
	key       key
	isWrite   bool
	redirects int
	sentAt    time.Duration
	// done, if set, is told of success.
	done func()

	// patience is when its wait for a lease ends.
	patience time.Duration
	// result is the key's value after it ran. Its reply waits for offset to pass gate.
	result *value
	gate   *log.Gate
	offset log.Offset
	claim  claim
}

func (w *world) startClients() {
	if w.clients.stopped {
		return
	}
	c := &command{world: w, key: key(w.rng.IntN(keyCount)), isWrite: w.chance(0.55)}
	switch last := w.clients.served[c.key]; {
	case w.faulty && w.chance(0.25):
		c.send(pick(w, w.nodeHosts...))
	case w.faulty && last != nil && w.chance(0.4):
		c.isWrite = c.isWrite && w.chance(0.3)
		c.send(last)
	default:
		c.send(w.lookUp(c.key))
	}
	w.after(w.upTo(w.span(pick(w, 0.005, 0.1, 0.15))), w.startClients)
}

// lookUp asks any sentinel for a key's master.
func (w *world) lookUp(k key) *host {
	group := pick(w, w.sentinelHosts...).sentinel.known()
	if group == nil || len(group.Shards) == 0 {
		group = w.group()
	}
	return w.masterIn(group, k)
}

func (w *world) masterIn(group *topology.Group, k key) *host {
	if owner := group.Owner(k.slot()); owner != nil {
		return w.runs[owner.Master.Run].host
	}
	return pick(w, w.nodeHosts...)
}

func (c *command) send(to *host) {
	n := to.node
	c.oracle.sent(c)
	c.sentAt = c.now
	n.after(c.upTo(c.setup.latency), func() { n.waiting = append(n.waiting, c) })
}

func (c *command) redirected(by *node) {
	if c.redirects++; c.redirects > 1 && c.setup.cluster {
		c.clients.bounces++
	}
	if c.patience = 0; c.redirects <= maxRedirects {
		c.send(c.masterIn(by.place.Group, c.key))
	}
}

func (c *command) failed(at *node, how string) {
	c.clients.failures++
	if c.options.Trace != nil {
		c.logf(at.process, "gives %s for %v", how, c.key)
	}
}

func (c *command) answered(by *node) {
	if c.options.Trace != nil {
		c.logf(by.process, "%s %v = %v", map[bool]string{true: "acknowledges", false: "reads"}[c.isWrite], c.key, c.result)
	}
	if c.clients.served[c.key] == nil || c.chance(0.15) {
		c.clients.served[c.key] = by.host
	}
	c.oracle.answered(by, c)
	if c.setup.proxies > 0 {
		c.oracle.history = append(c.oracle.history, &operation{c.sentAt, c.now, []*command{c}})
	}
	if c.done != nil {
		c.done()
	}
}

// tryEveryKey returns a condition that keeps sending commands until each key has taken a
// write and a read.
func (w *world) tryEveryKey() func() bool {
	var served [2 * keyCount]bool
	return func() bool {
		all := true
		for i := range served {
			if !served[i] {
				all = false
				c := &command{world: w, key: key(i / 2), isWrite: i%2 == 1, done: func() { served[i] = true }}
				c.send(w.lookUp(c.key))
			}
		}
		return all
	}
}

func (w *world) allAnswered() bool {
	for _, h := range w.nodeHosts {
		if len(h.node.waiting)+len(h.node.outbox) > 0 {
			return false
		}
	}
	return true
}
