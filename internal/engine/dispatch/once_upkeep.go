package dispatch

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/pace"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file holds what happens to the tokens of HOLDFAST ONCE apart from their commands.

// TokenCounts counts the calls that got a stored reply, and those that found no room for their token.
type TokenCounts struct{ Repeats, Refused atomic.Int64 }

// tokenTime is in Unix milliseconds. A replica goes by its master's clock.
func (e *Engine) tokenTime() int64 {
	now := e.Now()
	if e.State().Role == Replica {
		now = now.Add(time.Duration(e.clockSkew.Load()))
	}
	return now.UnixMilli()
}

func (e *Engine) sweepTokens() {
	var pacer pace.Pacer
	e.Tokens.Sweep(e.tokenTime(), pacer.Pace)
}

// ReplayToken gives a store a record from a master's log, or from a file.
func (e *Engine) ReplayToken(to *tokens.Store, r tokens.Record) error {
	return to.Apply(r, e.tokenTime())
}

// ViewTokens returns the tokens that some slots have now, or with nil all. They may be read later, under no stripe.
func (e *Engine) ViewTokens(only *slots.Set) iter.Seq[tokens.Record] {
	return e.Tokens.View().Records(only, e.tokenTime(), new(pace.Pacer).Pace)
}

// ImportTokens has a master take and log records that another shard sends, if allow agrees under a stripe.
func (e *Engine) ImportTokens(records []tokens.Record, allow func(*State) bool) (err error) {
	e.background(1, func(c *Call) {
		if !c.client.writable(c.state) {
			err = errNotWritable
		} else if !allow(c.state) {
			err = errNotImporting
		} else if err = c.state.RefuseWrites; err == nil {
			err = c.logTokens(records...)
		}
	})
	return err
}

// logTokens applies records that go with no command.
func (c *Call) logTokens(records ...tokens.Record) (err error) {
	var entry []byte
	now := c.engine.tokenTime()
	for _, r := range records {
		if err = c.engine.Tokens.Apply(r, now); err != nil {
			break
		}
		entry = log.AppendMemo(entry, r, false)
	}
	if len(entry) > 0 && c.Logging() {
		c.appended(c.engine.Log.Append(log.AnyDB, log.AnyDB, entry))
	}
	return err
}

// DropOfTokens returns the records that make this shard forget the tokens of some slots. An attempt
// that failed may have brought tokens of commands that a failover of its source has since undone.
func (e *Engine) DropOfTokens(set slots.Set) []tokens.Record {
	if count, _ := e.Tokens.Size(); count == 0 {
		return nil
	}
	return []tokens.Record{tokens.Drop(set)}
}
