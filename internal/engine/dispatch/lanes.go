package dispatch

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// A replica that is behind applies a run of writes on several cores. Each write keeps to one
// stripe, and those of a stripe stay in order, in one lane. The applier holds every stripe
// meanwhile, so a read sees all of the run or none of it.
const (
	laneCount = 8
	// A run must be worth waking other cores, and must not hold the stripes for long.
	minRunCommands = 512
	maxRunCommands = 4096
	// pausedRuns is how many runs go one command at a time after clients were found in the way.
	pausedRuns = 64
)

type lanes struct {
	all [laneCount]lane
	// commands and plans are the run.
	commands []resp.Command
	plans    []plan
	// keys is room for those of a run, which is more than a batch keeps.
	keys []keyspace.Key
	// taken counts the lanes that a goroutine has begun.
	taken   atomic.Int32
	helping sync.WaitGroup
	paused  int
}

// A lane has its own applier, and the indexes of its commands in the run.
type lane struct {
	*Applier
	indexes []int32
}

// keepsToALane reports whether a command is a write that needs one stripe, and nothing else.
func (p *plan) keepsToALane() bool {
	return p.flags.Has(Write) && !p.flags.Has(AllKeys|Scripting|WholeSlot|Blocking|Roving) && p.hasKey && bits.OnesCount64(uint64(p.stripes)) == 1
}

// applyInLanes applies a run from the start of commands if it can, and returns its length.
func (a *Applier) applyInLanes(commands []resp.Command) int {
	cl, e := a.client, a.client.engine
	if len(commands) < minRunCommands || cl.origin != fromMaster || cl.profile.InMulti || runtime.GOMAXPROCS(0) == 1 {
		return 0
	}
	if a.lanes == nil {
		a.lanes = newLanes(e)
	}
	l := a.lanes
	if l.paused > 0 {
		l.paused--
		return 0
	}
	if l.divide(cl, commands); !l.areWorthIt() {
		l.paused = pausedRuns / 8
		return 0
	}
	cl.breakChain()
	cl.makeRoom(&l.plans[0], e.Settings.Get().MemoryLimit())
	e.Data.WaitForRoom()
	e.Data.Lock(keyspace.AllStripes)
	defer e.Data.Unlock(keyspace.AllStripes)
	// Clients that read or listen come first, and must hear of the writes in the log's order.
	if e.contested.Swap(false) || e.hasListeners() {
		l.paused = pausedRuns
		return 0
	}
	l.run(cl.profile.DB)
	for i := range l.all {
		if lane := l.all[i]; cl.failure == nil {
			cl.failure = lane.client.failure
		}
		l.all[i].letGo()
	}
	return len(l.plans)
}

// hasListeners needs all stripes.
func (e *Engine) hasListeners() bool {
	for stripe := range slots.Slot(keyspace.StripeCount) {
		if e.Blocker.concerns(stripe) || e.Tracker.concerns(stripe) {
			return true
		}
	}
	return e.monitors.clients.Load() != nil || e.Settings.Get().NotifyKeyspaceEvents != 0 && !e.Hub.Idle()
}

func newLanes(e *Engine) *lanes {
	l := new(lanes)
	for i := range l.all {
		l.all[i].Applier = e.newApplier(fromMaster, 0)
		l.all[i].client.stats, l.all[i].client.isLane = e.Stats.NewBatch(int64(i)), true
	}
	return l
}

// divide plans the commands up to the first that needs more than a lane.
func (l *lanes) divide(cl *Client, commands []resp.Command) {
	for i := range l.all {
		l.all[i].indexes = l.all[i].indexes[:0]
	}
	b := &cl.batch
	b.empty()
	b.keys = l.keys[:0]
	for i := range min(len(commands), maxRunCommands) {
		b.plans = append(b.plans, plan{})
		p := &b.plans[i]
		if cl.plan(p, commands[i].Args); !p.keepsToALane() {
			b.plans[i], b.plans = plan{}, b.plans[:i]
			break
		}
		lane := &l.all[p.slot%laneCount]
		lane.indexes = append(lane.indexes, int32(i))
	}
	if l.commands, l.plans = commands, b.plans; cap(b.keys) <= 2*maxRunCommands {
		l.keys = b.keys
	}
}

// areWorthIt is false for a short run, and for one that is mostly on one key.
func (l *lanes) areWorthIt() bool {
	return len(l.plans) >= minRunCommands && !slices.ContainsFunc(l.all[:], func(one lane) bool { return 2*len(one.indexes) > len(l.plans) })
}

func (l *lanes) run(db int) {
	l.taken.Store(0)
	work := func() {
		for next := l.taken.Add(1); next <= laneCount; next = l.taken.Add(1) {
			l.all[next-1].run(l, db)
		}
	}
	// Go keeps the newest goroutine for this core, so there is one more than there are others.
	for range min(runtime.GOMAXPROCS(0), laneCount) {
		l.helping.Go(work)
	}
	work()
	l.helping.Wait()
}

func (lane *lane) run(l *lanes, db int) {
	cl, b := lane.client, &lane.client.batch
	cl.profile.DB = db
	b.empty()
	for _, i := range lane.indexes {
		b.plans, b.keys = append(b.plans, l.plans[i]), append(b.keys, l.plans[i].keys...)
	}
	b.prefetchBuckets(cl.engine.Data, db)
	cl.BeginBatch()
	for _, i := range lane.indexes {
		cl.Run(l.commands[i])
		lane.reply.Buffer = resp.Recycle(lane.reply.Buffer)
	}
	cl.EndBatch()
}
