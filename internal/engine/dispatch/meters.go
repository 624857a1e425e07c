package dispatch

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
)

// maxInlineBytes bounds an inline command, whose size the hot path does not know.
const maxInlineBytes = 64 << 10

// Meters look at single commands: for their sizes, their keys and their slots.
type Meters struct {
	// fromBytes is the size of request and reply from which a command is looked at. It is all
	// that the hot path reads. While it is zero, each command is also timed by itself.
	fromBytes atomic.Int64

	LargeRequests, LargeReplies stats.CommandLog
	// hotKeys is the latest survey, and slots is set once they have been counted.
	hotKeys atomic.Pointer[HotKeys]
	slots   atomic.Pointer[slotTable]

	mu       sync.Mutex // guards settings, and orders changes of fromBytes and hotKeys; a leaf
	settings *config.Node
}

func (m *Meters) follow(settings *config.Live[config.Node]) {
	m.configure(settings.Get())
	settings.OnChange(func(_, next *config.Node) error {
		m.configure(next)
		return nil
	})
}

func (m *Meters) configure(settings *config.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.settings = settings; countsSlots(settings) && m.slots.Load() == nil {
		m.slots.Store(new(slotTable))
	}
	m.adjust()
}

func (m *Meters) adjust() {
	least := int64(math.MaxInt64)
	if size := m.settings.LargeRequests.LargerThan; size >= 0 {
		least = size
	}
	if least <= maxInlineBytes {
		least = 0
	}
	if size := m.settings.LargeReplies.LargerThan; size >= 0 {
		least = min(least, size)
	}
	if least <= briefBytes || countsSlots(m.settings) || m.hotKeys.Load().running() {
		least = 0
	}
	m.fromBytes.Store(least / resp.MaxTextPerItemByte) // A script's replies are measured as items at first.
}

// watchAll reports whether each command is looked at.
func (m *Meters) watchAll() bool { return m.fromBytes.Load() == 0 }

func (c *Call) replyBytes() int { return int(c.Reply.Mark()-c.replyStart) + c.lentBytes }

// isMetered reports whether meter must see the command, once that has its reply.
func (c *Call) isMetered() bool {
	return int64(c.requestBytes+c.replyBytes()) >= c.engine.Meters.fromBytes.Load()
}

// A cost is what one command took.
type cost struct {
	time                     time.Duration
	requestBytes, replyBytes int64
}

func (c *Call) cost(duration time.Duration) cost {
	spent := cost{time: duration, requestBytes: int64(c.requestBytes), replyBytes: int64(c.replyBytes())}
	if spent.requestBytes == 0 {
		spent.requestBytes = encodedBytes(c.Args)
	}
	if c.Reply.Binary {
		spent.replyBytes = resp.Items(c.Reply.Buffer[c.replyStart:]).TextBytes()
	}
	if c.Replayed() {
		spent.replyBytes = 0
	}
	return spent
}

// encodedBytes returns the size of a command in RESP.
func encodedBytes(args [][]byte) int64 {
	header := func(length int) int {
		bytes := len("$0\r\n")
		for ; length >= 10; length /= 10 {
			bytes++
		}
		return bytes
	}
	bytes := header(len(args))
	for _, arg := range args {
		bytes += header(len(arg)) + len(arg) + len("\r\n")
	}
	return int64(bytes)
}

// meter records a command that has run.
func (c *Call) meter(duration time.Duration) {
	if c.state.Loading && c.Replayed() {
		return
	}
	m, spent := &c.engine.Meters, c.cost(duration)
	if !c.nested {
		c.meterTraffic(spent, c.settings)
	}
	if !c.Replayed() {
		c.logIfLarge(&m.LargeReplies, spent.replyBytes, c.settings.LargeReplies, c.settings)
	}
	// A script's cost goes to the keys that it declares.
	if survey := m.hotKeys.Load(); survey.running() && c.script == nil {
		survey.add(c, spent)
	}
}

// meterQueued records a command that a transaction has queued.
func (c *Call) meterQueued() {
	if c.isMetered() {
		c.meterTraffic(c.cost(0), c.engine.Settings.Get())
	}
}

// meterTraffic records a command as it came over the connection.
func (c *Call) meterTraffic(spent cost, settings *config.Node) {
	m, b := &c.engine.Meters, &c.client.batch
	c.logIfLarge(&m.LargeRequests, spent.requestBytes, settings.LargeRequests, settings)
	if p := &b.plans[b.next-1]; p.hasKey && countsSlots(settings) {
		if c.Spec.Flags.Has(RunsQueue) {
			spent.requestBytes += int64(len(multiCommand))
		}
		m.slots.Load()[p.slot].add(spent, settings.SlotStats)
	}
}

func (c *Call) logIfLarge(log *stats.CommandLog, bytes int64, limits config.SizeLog, settings *config.Node) {
	if limits.LargerThan >= 0 && bytes >= limits.LargerThan {
		c.logIn(log, bytes, limits.MaxLen, settings)
	}
}
