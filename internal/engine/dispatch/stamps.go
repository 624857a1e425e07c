package dispatch

import (
	"errors"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/internal/writelog/timeline"
)

// This file puts the time in the log of a master whose group is archived.

var errNotArchived = errors.New("this node is not a master whose archive-backlog-size is above 0")

// stamp comes before an entry or a record joins the log.
func (c *Call) stamp() {
	if c.state.Tenure != nil {
		c.stampIfDue()
	}
}

func (c *Call) stampIfDue() {
	e, tenure := c.engine, c.state.Tenure
	// This is too old for a stamp, after a script that has run for long.
	began := timeline.Time((c.client.beganNanos + int64(c.client.elapsed) + e.clockAhead.Load()) / int64(time.Microsecond))
	if c.changedAll {
		// A restore to the time of a flush then has every write before it.
		e.Stamper.Divide(e.Log, timeline.At(e.Now()), tenure)
	} else if e.Stamper.Due(began, tenure) {
		e.Stamper.Stamp(e.Log, timeline.At(e.Now()), tenure)
	}
}

// stampAside runs work under some stripes, if the node may stamp its log.
func (e *Engine) stampAside(stripes keyspace.Stripes, work func(*timeline.Tenure)) (err error) {
	e.background(stripes, func(c *Call) {
		if err = e.mayStamp(c.state); err == nil {
			work(c.state.Tenure)
			c.client.logged = true
		}
	})
	return err
}

func (e *Engine) mayStamp(state *State) error {
	switch {
	case state.Tenure == nil:
		return errNotArchived
	case !new(Client).writable(state) || !e.Log.Enabled():
		return errNotWritable
	}
	return state.RefuseWrites
}

// CheckArchived returns an error unless the node is a master that stamps its log.
func (e *Engine) CheckArchived() error {
	if e.State().Tenure == nil {
		return errNotArchived
	}
	return nil
}

// TickStamps runs ten times a second, and before a shard is sent slots. It first switches the log on, as
// that is off on a master without replicas or an append-only file.
func (e *Engine) TickStamps() {
	if e.State().Tenure == nil {
		return
	}
	if !e.Log.Enabled() {
		e.Exclusively(func() {
			if t := e.State().Tenure; t != nil && !e.Log.Enabled() {
				if e.Log.Enable(); len(t.Owned)+len(t.Importing) > 0 {
					e.Stamper.Interrupt()
				}
			}
		})
	}
	_ = e.stampAside(1, func(t *timeline.Tenure) { e.Stamper.Tick(e.Log, timeline.At(e.Now()), t) }) // The next tick tries again.
}

// StampPoint parts the log where a snapshot or a feed begins, and returns the stamp's time and where it
// starts. The caller holds all stripes.
func (e *Engine) StampPoint() (at timeline.Time, start log.Offset, err error) {
	state := e.State()
	if err = e.mayStamp(state); err == nil {
		at, start = e.Stamper.Restate(e.Log, timeline.At(e.Now()), state.Tenure)
	}
	return at, start, err
}

// StampHandover is timeline.Stamper.Handover for an attempt. It returns zero in a group without an archive.
func (e *Engine) StampHandover(attempt topology.AttemptID) (at timeline.Time, err error) {
	if e.State().Tenure != nil {
		err = e.stampAside(1, func(t *timeline.Tenure) {
			if t.Move != nil && t.Move.ID == attempt {
				at = e.Stamper.Handover(e.Log, timeline.At(e.Now()), t)
			}
		})
	}
	return at, err
}

// StampPast makes the log reach beyond a time on another shard.
func (e *Engine) StampPast(theirs timeline.Time) error {
	if e.State().Tenure == nil {
		return nil
	}
	e.Stamper.Hear(theirs)
	return e.stampAside(1, func(t *timeline.Tenure) { e.Stamper.Divide(e.Log, timeline.At(e.Now()), t) })
}
