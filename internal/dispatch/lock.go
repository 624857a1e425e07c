package dispatch

import (
	"runtime"
	"time"
)

// quickTries is how often a command gives way to a script before it sleeps. Most
// scripts end in less time than it takes to sleep and be woken.
const quickTries = 16

// lock takes a command's stripes, or returns BUSY instead of waiting behind a script for ever.
func (cl *Client) lock(p *plan) error {
	if cl.chain.holds != 0 {
		cl.chain.holds = 0
		return nil
	}
	e := cl.engine
	if p.flags.Has(Write | Scripting) {
		e.Data.WaitForRoom()
	}
	if e.scripts.count.Load() == 0 && e.Data.TryLock(p.stripes) {
		return nil
	}
	// The time spent waiting is not the command's.
	defer cl.lap()
	for tries := 0; e.scripts.count.Load() > 0 && !cl.fromMaster; tries++ {
		if err := e.scripts.busy(p.spec.Flags, e); err != nil {
			return err
		}
		if e.Data.TryLock(p.stripes) {
			return nil
		}
		if tries < quickTries {
			runtime.Gosched()
		} else if !e.awaitScript(p) {
			break
		}
	}
	e.Data.Lock(p.stripes)
	return nil
}

// awaitScript waits until a script ends or is busy. It returns false if none is in a command's way.
func (e *Engine) awaitScript(p *plan) bool {
	ended, threshold := e.scripts.ended.Next(), e.Settings.Get().BusyReplyThreshold
	var untilBusy time.Duration
	e.eachRun(func(script *scriptRun, runningFor time.Duration) {
		if script.stripes&p.stripes != 0 {
			untilBusy = max(threshold-runningFor, time.Millisecond)
		}
	})
	if untilBusy == 0 || threshold == 0 || p.spec.Flags.Has(AllowBusy) {
		return false
	}
	select {
	case <-ended:
	case <-time.After(untilBusy):
	}
	return true
}
