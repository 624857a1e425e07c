package forward

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/wakeup"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/merge"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// minKeep is the least time for which shards keep the receipts of a proxy that is gone.
const minKeep = time.Minute

// A lane is a router with its clients, and a link to each master. Lanes share nothing, so each can keep a core busy.
// It is the router's session.Outlet.
type lane struct {
	forwarder *Forwarder

	// mu guards the rest, and its clients' sessions. It is released by unlock.
	mu     sync.Mutex
	router *session.Router
	// due has the clients that were given output since mu was taken, or is nil.
	due *[]*client
}

func newLane(f *Forwarder) *lane {
	l, settings := &lane{forwarder: f}, f.Settings()
	l.router = session.NewRouter(clock.Now(), session.Options{
		Account: session.Account(rand.Uint64()), KeyOrder: settings.PipelineOrder == "key", Precedence: &f.precedence,
		HoldTimeout: settings.HoldTimeout, Keep: max(2*settings.HoldTimeout, minKeep),
	}, l)
	return l
}

func (l *lane) tick() { l.router.Tick(clock.Now()) }

var dueLists = sync.Pool{New: func() any { return new([]*client) }}

// unlock releases mu, and then writes to the clients that were given output.
func (l *lane) unlock() {
	due := l.due
	if due == nil {
		l.mu.Unlock()
		return
	}
	for _, c := range *due {
		c.due = false
		c.publish()
	}
	l.due = nil
	l.mu.Unlock()
	for _, c := range *due {
		c.flush()
	}
	clear(*due)
	*due = (*due)[:0]
	dueLists.Put(due)
}

// Deliver implements session.Outlet.
func (l *lane) Deliver(s *session.Session, output []byte) {
	c := s.Driver.(*client)
	if l.due == nil {
		l.due = dueLists.Get().(*[]*client)
	}
	if !c.due {
		c.due, *l.due = true, append(*l.due, c)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	joined := resp.Writer{Buffer: c.output}
	joined.Raw(output)
	c.output = joined.Buffer
}

// Merge implements session.Outlet.
func (l *lane) Merge(s *session.Session, command []byte, replies [][]byte) {
	merged := resp.Writer{RESP3: s.Traits().Has(session.RESP3)}
	for spec, args := range l.forwarder.catalog.Load().parse(command) {
		if combine := merge.Of(spec); combine != nil {
			combine(&merged, args, replies)
			l.Deliver(s, merged.Buffer)
			return
		}
	}
	// Nodes that disagree on rename-command have changed the catalog meanwhile.
	l.Deliver(s, replies[0])
}

// Hurry implements session.Outlet.
func (l *lane) Hurry() { wakeup.Nudge(l.forwarder.hurried) }

// Names implements session.Outlet.
func (l *lane) Names(s *session.Session, commands []byte, visit func(name []byte)) {
	if !s.Driver.(*client).Authenticated() {
		return
	}
	var keys []dispatch.KeyArg
	current := l.forwarder.catalog.Load()
	for spec, args := range current.parse(commands) {
		if inner, innerArgs := current.table.Unwrap(spec, args); inner != nil {
			spec, args = inner, innerArgs
		}
		keys, _ = spec.KeyArgs(args, keys[:0]) // A master refuses a malformed command.
		for _, key := range keys {
			visit(args[key.Index])
		}
		first, end := spec.Channels.Among(len(args))
		for _, channel := range args[first:end] {
			visit(channel)
		}
	}
}

// Congested implements session.Outlet.
func (l *lane) Congested(s *session.Session) bool { return s.Driver.(*client).congested() }

// End implements session.Outlet.
func (l *lane) End(s *session.Session, why session.Ending) {
	c := s.Driver.(*client)
	if why == session.InDoubt {
		l.forwarder.Logger.Warn("closing a client, as it cannot be known whether its last command has run", "client", c.conn.RemoteAddr())
	}
	c.ended.Store(true)
	l.Deliver(s, nil)
}

// ReplyBytes implements session.Outlet.
func (l *lane) ReplyBytes(replies []byte) int { return resp.ReplyBytes(replies) }
