package dispatch

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// lock takes a command's stripes, or returns BUSY instead of waiting behind a script for ever.
func (cl *Client) lock(p *plan) error {
	if cl.chain.holds != 0 || cl.isLane {
		cl.chain.holds = 0
		return nil
	}
	e := cl.engine
	if b := &cl.batch; b.reached < len(b.keys) {
		e.Data.PrefetchLock(b.keys[b.reached])
	}
	if cl.chain.owing != 0 && cl.lockBesideOwing(p.stripes) {
		return nil
	}
	// A blocked command that has its turn must not wait, since others may be waiting for it.
	hasTurn := cl.blockedOn != nil
	if p.flags.Has(Write|Scripting) && e.Data.Crowded() && !hasTurn {
		cl.stepAside()
		e.Data.WaitForRoom()
		cl.lap()
	}
	if e.Scripts.count.Load() != 0 || !e.Data.TryLock(p.stripes) && !e.Data.SpinLock(p.stripes) {
		if err := cl.awaitStripes(p); err != nil {
			return err
		}
	}
	if !e.Blocker.claims.cover(p.stripes) || hasTurn {
		return nil
	}
	e.Data.Unlock(p.stripes)
	return e.Blocker.claims.makeWay(p.stripes, func() error { return cl.awaitStripes(p) }, e.Data.Unlock)
}

func (cl *Client) awaitStripes(p *plan) error {
	// The time spent waiting is not the command's.
	defer cl.lap()
	if cl.engine.Scripts.reserving.Load() != 0 {
		cl.stepAside()
	}
	if cl.origin.replays() || p.spec.Flags.Has(AllowBusy) {
		cl.engine.Data.Lock(p.stripes)
		return nil
	}
	if !cl.engine.contested.Load() {
		cl.engine.contested.Store(true)
	}
	return cl.engine.lockUnlessBusy(p.stripes)
}

func (e *Engine) lockUnlessBusy(stripes keyspace.Stripes) error {
	for {
		if err := e.Scripts.Busy(); err != nil {
			return err
		}
		scriptEnded := e.Data.LockUnlessReserved(stripes)
		if scriptEnded == nil {
			return nil
		}
		select {
		case <-scriptEnded:
		case <-e.Scripts.whenBusy():
		}
	}
}

// awaitLongScripts comes before work for a command that takes stripes and cannot give up.
// It waits for the scripts that have reserved theirs, or returns BUSY.
func (e *Engine) awaitLongScripts() error {
	if e.Scripts.reserving.Load() == 0 {
		return e.Scripts.Busy()
	}
	if err := e.lockUnlessBusy(keyspace.AllStripes); err != nil {
		return err
	}
	e.Data.Unlock(keyspace.AllStripes)
	return nil
}
