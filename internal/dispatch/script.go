package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/keyspace"
)

// A Script is a script that is running, and so may hold its stripes for long.
type Script struct {
	// Busy is the reply to other clients once it has run for busy-reply-threshold.
	Busy error
	// Run is the script engine's own record, for SCRIPT KILL and FUNCTION STATS.
	Run any

	began   time.Time
	stripes keyspace.Stripes
}

// scripts lists the running scripts. A cluster runs several at once.
type scripts struct {
	count atomic.Int32
	ended signal

	mu      sync.Mutex // guards running; a leaf
	running []*Script
}

// BeginScript lists a script as running, until EndScript.
func (c *Call) BeginScript(script *Script) {
	s := &c.Engine.scripts
	script.began, script.stripes = c.Client.began.Add(c.Client.elapsed), c.held
	c.Now()
	c.inScript = true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = append(s.running, script)
	s.count.Add(1)
}

// EndScript ends what BeginScript began.
func (c *Call) EndScript(script *Script) {
	c.inScript = false
	s := &c.Engine.scripts
	s.mu.Lock()
	s.running = slices.DeleteFunc(s.running, func(other *Script) bool { return other == script })
	s.count.Add(-1)
	s.mu.Unlock()
	s.ended.raise()
}

// EachScript visits the running scripts, none of which ends meanwhile. visit takes no lock.
func (e *Engine) EachScript(visit func(script *Script, runningFor time.Duration)) {
	e.scripts.mu.Lock()
	defer e.scripts.mu.Unlock()
	for _, script := range e.scripts.running {
		visit(script, time.Since(script.began))
	}
}

// busy returns BUSY if a script has run for too long, and a command lacks AllowBusy.
func (s *scripts) busy(flags Flags, e *Engine) (err error) {
	if s.count.Load() == 0 || flags.Has(AllowBusy) {
		return nil
	}
	threshold := e.Settings.Get().BusyReplyThreshold
	e.EachScript(func(script *Script, runningFor time.Duration) {
		if threshold > 0 && runningFor >= threshold {
			err = script.Busy
		}
	})
	return err
}

// lock takes a command's stripes, or returns BUSY instead of waiting behind a script for ever.
func (cl *Client) lock(p *plan) error {
	e := cl.engine
	if p.flags.Has(Write | Scripting) {
		e.Data.WaitForRoom()
	}
	if e.scripts.count.Load() == 0 && e.Data.TryLock(p.stripes) {
		return nil
	}
	// The time spent waiting is not the command's.
	defer cl.lap()
	for e.scripts.count.Load() > 0 && !cl.fromMaster {
		ended := e.scripts.ended.next()
		if err := e.scripts.busy(p.spec.Flags, e); err != nil {
			return err
		}
		threshold := e.Settings.Get().BusyReplyThreshold
		var untilBusy time.Duration
		e.EachScript(func(script *Script, runningFor time.Duration) {
			if script.stripes&p.stripes != 0 {
				untilBusy = max(threshold-runningFor, time.Millisecond)
			}
		})
		if untilBusy == 0 || threshold == 0 || p.spec.Flags.Has(AllowBusy) {
			break
		}
		select {
		case <-ended:
		case <-time.After(untilBusy):
		}
	}
	e.Data.Lock(p.stripes)
	return nil
}
