package dispatch

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

const (
	multiCommand = "*1\r\n$5\r\nMULTI\r\n"
	execCommand  = "*1\r\n$4\r\nEXEC\r\n"
)

// effects is what a command, transaction or script adds to the log.
type effects struct {
	// commands starts with a MULTI, which is left out if only one command follows.
	commands        resp.Writer
	count           int
	firstDB, lastDB int
	// joined is room for an entry with its memo.
	joined []byte
}

// begin makes way for one more command, which runs in db.
func (e *effects) begin(db int) *resp.Writer {
	switch {
	case e.count == 0:
		e.commands.Buffer = append(e.commands.Buffer, multiCommand...)
		e.firstDB = db
	case db != e.lastDB:
		e.commands.Array(2)
		e.commands.BulkString("SELECT")
		e.commands.BulkInt(int64(db))
	}
	e.count++
	e.lastDB = db
	return &e.commands
}

// Logging reports whether effects are recorded, so that a handler can skip preparing one.
func (c *Call) Logging() bool { return c.state.Role == Master && c.engine.Log.Enabled() }

// Effect logs a command in place of the one that was sent. It must do the same on
// every replica at any time: no relative deadlines, no chance, no blocking. A
// handler may log several, before or after it calls Changed.
func (c *Call) Effect(name string, args ...[]byte) {
	c.rewritten = true
	c.logEffect(name, args...)
}

// BeginEffect is Effect for many arguments, which the caller then writes as bulk
// strings. It returns nil if nothing is logged.
func (c *Call) BeginEffect(name string, args int) *resp.Writer {
	c.rewritten = true
	return c.beginEffect(name, args)
}

func (c *Call) beginEffect(name string, args int) *resp.Writer {
	if !c.Logging() {
		return nil
	}
	w := c.effects.begin(c.DB())
	w.Array(1 + args)
	w.BulkString(name)
	return w
}

func (c *Call) logEffect(name string, args ...[]byte) {
	if w := c.beginEffect(name, len(args)); w != nil {
		for _, arg := range args {
			w.Bulk(arg)
		}
	}
}

// logAsSent adds the running command itself to the effects, if it is its own effect.
func (c *Call) logAsSent() {
	if c.changed && !c.rewritten && c.Logging() {
		c.effects.begin(c.DB()).Command(c.Args...)
	}
}

// appendEffects moves the effects to the log, as one block. raw, if not nil, is
// the running command as it arrived.
func (c *Call) appendEffects(raw []byte) {
	e := &c.effects
	if e.count == 0 && raw != nil && c.changed && !c.rewritten && c.Logging() {
		c.appendEntry(c.DB(), c.DB(), raw)
		return
	}
	if c.logAsSent(); e.count == 0 {
		return
	}
	block := e.commands.Buffer[len(multiCommand):]
	if e.count > 1 {
		e.commands.Buffer = append(e.commands.Buffer, execCommand...)
		block = e.commands.Buffer
	}
	c.appendEntry(e.firstDB, e.lastDB, block)
	e.commands.Buffer, e.count = resp.Recycle(e.commands.Buffer), 0
}

// maxJoinedBytes is the largest entry that is copied to follow its memo.
const maxJoinedBytes = 16 << 10

// appendEntry puts an entry, and the memo if there is one, after those that the chain owes: with
// them if it can, or else in the log.
func (c *Call) appendEntry(firstDB, lastDB int, entry []byte) {
	if chain := &c.client.chain; chain.mayOwe || len(chain.unlogged) > 0 {
		if firstDB == c.DB() && lastDB == firstDB && len(entry)+len(c.memo)+len(c.postedMemos) <= briefBytes {
			chain.unlogged, chain.entries = append(c.takeMemo(chain.unlogged, entry), entry...), chain.entries+1
			return
		}
		c.appendOwed()
	}
	c.stamp()
	joined := c.takeMemo(c.effects.joined[:0], entry)
	switch {
	case len(joined) == 0:
		c.appended(c.engine.Log.Append(firstDB, lastDB, entry))
		return
	case len(entry) <= maxJoinedBytes:
		joined = append(joined, entry...)
		c.appended(c.engine.Log.Append(firstDB, lastDB, joined))
	default:
		c.appended(c.engine.Log.AppendAfter(firstDB, lastDB, joined, entry))
	}
	c.effects.joined = resp.Recycle(joined)
}

// joinsChain reports whether appendEntry is sure to put the running command's one entry with those of a chain.
func (c *Call) joinsChain(raw []byte) bool {
	chain, e := &c.client.chain, &c.effects
	if !chain.mayOwe && len(chain.unlogged) == 0 || len(c.memo)+len(c.priorMemo)+len(c.postings) > 0 || c.replyBytes() > briefBytes {
		return false
	}
	if c.rewritten {
		return e.count == 1 && e.firstDB == c.DB() && len(e.commands.Buffer) <= briefBytes
	}
	return c.changed && e.count == 0 && raw != nil && len(raw) <= briefBytes
}

// takeMemo appends the command that carries the memo of an entry, if there is a memo.
func (c *Call) takeMemo(to, entry []byte) []byte {
	if len(c.memo) > 0 {
		to, c.postedMemos = append(to, c.postedMemos...), resp.Recycle(c.postedMemos)
		if len(c.priorMemo) > 0 {
			to, c.priorMemo = log.AppendMemo(to, c.priorMemo, true), resp.Recycle(c.priorMemo)
		}
		to, c.memo = log.AppendMemo(to, c.memo, len(entry) > 0), resp.Recycle(c.memo)
	}
	return to
}
