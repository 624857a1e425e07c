package dispatch

import "time"

// A pause is CLIENT PAUSE in force.
type pause struct {
	until time.Time
	all   bool
}

// Pause holds writes, or all commands, until a time. It never shortens or
// weakens a pause that is in force.
func (e *Engine) Pause(until time.Time, all bool) {
	if old := e.activePause(); old != nil {
		all = all || old.all
		if old.until.After(until) {
			until = old.until
		}
	}
	e.pause.Store(&pause{until, all})
}

// Unpause ends what Pause began.
func (e *Engine) Unpause() {
	e.pause.Store(nil)
	e.changed.Wake()
}

func (e *Engine) activePause() *pause {
	p := e.pause.Load()
	if p != nil && !time.Now().Before(p.until) {
		e.pause.CompareAndSwap(p, nil)
		return nil
	}
	return p
}
