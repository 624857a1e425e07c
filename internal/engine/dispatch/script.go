package dispatch

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// A Script is a script that is running, and so may hold its stripes for long.
type Script struct {
	// Name is the script's SHA-1 or the function's name, and Command the command that runs it.
	Name       string
	Command    [][]byte
	IsFunction bool
	// Keys are those that it has declared.
	Keys [][]byte
	// ReadOnly refuses its writes, AllowOOM lets it write when memory is full, and
	// CrossSlot lets it use several of this node's slots.
	ReadOnly, AllowOOM, CrossSlot bool
	// Habit is shared by all runs of the script.
	Habit *Habit
}

// A ScriptRun is a Script under way. Its methods are the script's way to the node.
type ScriptRun struct {
	Script
	call  *Call
	began time.Time
	// polls counts the calls of Interruption.
	polls int
	// promised is the memory that HasRoom has last allowed it.
	promised int64
	// reserved has the stripes that are reserved until ended closes.
	reserved keyspace.Stripes
	ended    chan struct{}
	// fate leaves undecided once, so a script that has written is never killed.
	fate atomic.Uint32
	// used has the script's slot, and db is the caller's database.
	used      demand
	db        int
	abandoned bool
	// home is the stripe of the declared keys in a cluster, if there are any.
	home keyspace.Stripes
	// lent says that another script uses the reserved stripes.
	lent bool
}

const (
	undecided = iota
	wrote
	killed
)

const (
	errNotBusy    = resp.Error("NOTBUSY No scripts in execution right now.")
	errUnkillable = resp.Error("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
		"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
	errAbandoned = resp.Error("Script abandoned by SHUTDOWN NOSAVE")
)

func (s *Script) killCommand() string {
	if s.IsFunction {
		return "FUNCTION KILL"
	}
	return "SCRIPT KILL"
}

func (s *Script) errBusy() error {
	return resp.Errorf("BUSY Redis is busy running a script. You can only call %s or SHUTDOWN NOSAVE.", s.killCommand())
}

// BeginScript lists a script as running, until its End.
func (c *Call) BeginScript(described Script) *ScriptRun {
	if c.lastScript == nil {
		c.lastScript = new(ScriptRun)
	}
	script := c.lastScript
	*script = ScriptRun{Script: described, call: c, began: c.client.began.Add(c.client.elapsed), db: c.DB()}
	script.AllowOOM = script.AllowOOM || c.budget.admitted || !c.engine.OutOfMemory()
	// It was admitted during the pause only if it could not write then.
	script.ReadOnly = script.ReadOnly || c.state.Paused
	if c.state.Slots != nil && !c.Proxied() {
		if script.used = c.demandOf(c.Args); script.used.hasKey {
			script.home = script.used.stripes
		}
	}
	c.stopClock()
	c.script = script
	c.beginTrail()
	c.engine.Scripts.add(script)
	return script
}

// End ends what BeginScript began, and undoes the script's SELECT.
func (script *ScriptRun) End() {
	c := script.call
	c.endTrail()
	if c.script = nil; script.promised != 0 {
		script.promise(0)
	}
	if script.home != 0 && script.Habit.Load() == untried {
		script.Habit.CompareAndSwap(untried, staysHome)
	}
	if script.reserved != 0 {
		c.engine.Data.Reclaim(script.reserved)
		c.engine.Scripts.reserving.Add(-1)
		close(script.ended)
	}
	if c.DB() != script.db {
		c.client.Update(func(p *Profile) { p.DB = script.db })
	}
	if script.abandoned {
		// Half of a script has run. Nobody may see that, here, on a replica or in a file.
		c.engine.Data.MarkTorn()
		c.engine.Pause(time.Now().AddDate(1, 0, 0), true)
		c.effects, c.afterLog, c.postings = effects{}, nil, nil
		c.ready, c.changedSlots = nil, nil
	}
	c.engine.Scripts.remove(script)
	script.Command, script.Keys = nil, nil
}

// briefScriptPolls is how often a script polls for its interruption before it reserves its
// stripes. It polls after each command and every few thousand steps, and most end sooner.
const briefScriptPolls = 64

// Interruption returns the error with which the running script must end, or nil.
func (script *ScriptRun) Interruption() error {
	c := script.call
	if script.polls++; script.polls > briefScriptPolls {
		script.reserve()
	}
	if script.fate.Load() == killed {
		return resp.Errorf("Script killed by user with %s...", script.killCommand())
	}
	if order := c.engine.Scripts.order.Load(); order != nil && time.Since(script.began) >= cmp.Or(order.patience, c.settings.BusyReplyThreshold) {
		script.abandoned = true
		order.stopNow()
	}
	if script.abandoned {
		return errAbandoned
	}
	return nil
}

// reserve wakes the commands that wait for the script's stripes, so that they can get BUSY.
func (script *ScriptRun) reserve() {
	c := script.call
	more := c.held &^ script.reserved &^ c.borrowed
	if more == 0 {
		return
	}
	if script.reserved == 0 {
		script.ended = make(chan struct{})
		c.engine.Scripts.reserving.Add(1)
	}
	c.engine.Data.Reserve(more, script.ended)
	script.reserved |= more
}

// ExpectsDebugger reports whether the client believes that its next script will only be stepped through.
func (c *Call) ExpectsDebugger() bool { return c.client.profile.ExpectsDebugger }
