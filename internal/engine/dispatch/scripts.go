package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
)

// Scripts lists the running scripts. A cluster runs several at once.
type Scripts struct {
	settings *config.Live[config.Node]
	// Wide may be replaced before Start, by that of an earlier engine.
	Wide *WideScripts

	count atomic.Int32
	// reserving counts those that have reserved their stripes.
	reserving atomic.Int32
	// promised is the memory that they may take without asking again.
	promised atomic.Int64
	// order is set while the node is to stop without saving.
	order atomic.Pointer[abandonOrder]
	// allowAll lets scripts run the commands with NoScript.
	allowAll atomic.Bool
	roamers  roamers

	mu      sync.Mutex // guards running; a leaf
	running []*ScriptRun
}

// An abandonOrder ends each script that has run for too long, and then calls stopNow.
type abandonOrder struct {
	// patience is zero for busy-reply-threshold.
	patience time.Duration
	stopNow  func()
}

func (s *Scripts) add(script *ScriptRun) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = append(s.running, script)
	s.count.Add(1)
}

func (s *Scripts) remove(script *ScriptRun) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = slices.DeleteFunc(s.running, func(other *ScriptRun) bool { return other == script })
	s.count.Add(-1)
}

// Busy returns BUSY if a script has run for too long.
func (s *Scripts) Busy() (err error) {
	if s.count.Load() == 0 {
		return nil
	}
	threshold := s.settings.Get().BusyReplyThreshold
	s.eachRun(func(script *ScriptRun, runningFor time.Duration) {
		if threshold > 0 && runningFor >= threshold {
			err = script.errBusy()
		}
	})
	return err
}

// AbandonBusy makes each script that has run for too long end, though it may have
// written, and call stopNow. The engine runs no command after that. nil takes the order back.
func (s *Scripts) AbandonBusy(stopNow func()) {
	if stopNow == nil {
		s.order.Store(nil)
	} else {
		s.order.Store(&abandonOrder{stopNow: stopNow})
	}
}

// AllowAll lets scripts run administrative commands, for tests.
func (s *Scripts) AllowAll(allow bool) { s.allowAll.Store(allow) }

// Each visits the running scripts, none of which ends meanwhile. visit takes no lock.
func (s *Scripts) Each(visit func(script Script, runningFor time.Duration)) {
	s.eachRun(func(run *ScriptRun, runningFor time.Duration) { visit(run.Script, runningFor) })
}

func (s *Scripts) eachRun(visit func(script *ScriptRun, runningFor time.Duration)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, script := range s.running {
		visit(script, time.Since(script.began))
	}
}

// killPollInterval is how often a kill looks whether a script has become busy.
const killPollInterval = time.Millisecond

// Kill ends the busy scripts, or else the busy functions, that have not written.
// With mayWait, it first waits until those that run now are busy or done, so it spares the short ones.
func (s *Scripts) Kill(functions, mayWait bool) error {
	for asked := time.Now(); ; time.Sleep(killPollInterval) {
		var outcome error = errNotBusy
		waits := false
		s.eachRun(func(script *ScriptRun, runningFor time.Duration) {
			switch {
			case runningFor < s.settings.Get().BusyReplyThreshold:
				waits = waits || script.began.Before(asked) && mayWait
			case script.IsFunction == functions && (script.fate.CompareAndSwap(undecided, killed) || script.fate.Load() == killed):
				outcome = nil
			case outcome != nil && script.fate.Load() == wrote:
				outcome = errUnkillable
			case outcome != nil:
				outcome = script.errBusy()
			}
		})
		if outcome == nil || !waits {
			return outcome
		}
	}
}

// whenBusy returns a channel that fires once the oldest script is busy, or nil if none ever is.
func (s *Scripts) whenBusy() <-chan time.Time {
	threshold := s.settings.Get().BusyReplyThreshold
	if threshold == 0 {
		return nil
	}
	var longest time.Duration
	s.eachRun(func(_ *ScriptRun, runningFor time.Duration) { longest = max(longest, runningFor) })
	return time.After(threshold - longest)
}
