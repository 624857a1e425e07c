package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file keeps all else off the keys that a transaction across shards has reserved.

// errReserved is an outcome of an attempt, and no reply.
var errReserved = errors.New("the command waits for a reservation")

const (
	errStillReserved = resp.Error("TRYAGAIN The command was not run: a transaction across shards has reserved its keys, " +
		"and cannot end while one of its shards has no master. See holdfast status")
	errRoamsIntoReservation = resp.Error("TRYAGAIN The script has used a key outside the slot of its declared keys, " +
		"which a transaction across shards has reserved")
	// reservedPatience is how long a direct client waits, in multiples of State.Patience. That outlasts several failovers.
	reservedPatience = 10
)

// reachesAnyKey reports whether a command may use keys that it does not name.
func (f Flags) reachesAnyKey() bool {
	return f.Has(Scripting|WholeSlot) || f.Has(AllKeys|Roving) && f.Has(Write|ReadOnly)
}

func scopeKey(key keyspace.Key) session.Key { return session.KeyOf(key.Name, key.Slot()) }

// mayPassReservations comes under the command's stripes. If it reports false, the client has a turn.
func (cl *Client) mayPassReservations(p *plan, state *State) bool {
	e := cl.engine
	table := &e.Receipts.Reservations
	if state.Role != Master || cl.origin != fromConnection && cl.origin != fromLoader || cl.session != nil && cl.session.step.kind == session.Await {
		return true
	}
	var room [8]session.Key
	scope := session.Scope{Keys: room[:0], Whole: p.flags.reachesAnyKey()}
	add := func(key keyspace.Key) {
		if table.MayHold(key.Slot()) || cl.turn.Queued() {
			scope.Keys = append(scope.Keys, scopeKey(key))
		}
	}
	cl.eachKey(p, add)
	if !scope.Whole && len(scope.Keys) == 0 || !cl.turn.Queued() && table.Admit(scope, nil) {
		return true
	}
	// A turn needs all the keys, or new reservations could take them in turns.
	scope.Keys = scope.Keys[:0]
	cl.eachKey(p, func(key keyspace.Key) { scope.Keys = append(scope.Keys, scopeKey(key)) })
	return table.Admit(scope, &cl.turn)
}

// meetsReservation is for a command of a script that has taken more stripes. On those, keys may
// have been reserved since it began, and it cannot wait with its own held.
func (c *Call) meetsReservation(spec *Spec, args [][]byte) bool {
	table := &c.engine.Receipts.Reservations
	if table.Idle() {
		return false
	}
	found, _ := spec.KeyArgs(args, nil)
	return spec.Flags.reachesAnyKey() || slices.ContainsFunc(found, func(key KeyArg) bool { return c.engine.isReserved(args[key.Index]) })
}

// eachKey visits those of a command, and of the transaction that it runs.
func (cl *Client) eachKey(p *plan, visit func(keyspace.Key)) {
	for _, key := range p.keys {
		visit(key)
	}
	if !p.flags.Has(RunsQueue) {
		return
	}
	e, b := cl.engine, &cl.batch
	for _, args := range cl.transaction.queue {
		b.found, _ = e.Table.Resolve(args).KeyArgs(args, reuse(b.found))
		for _, key := range b.found {
			visit(e.Data.Locate(args[key.Index]))
		}
	}
	for key := range cl.transaction.watches {
		visit(e.Data.Locate([]byte(key.name)))
	}
}

// awaitTurn waits until a command that met a reservation is worth another attempt. until is zero before the first wait.
func (cl *Client) awaitTurn(until *time.Time) error {
	e := cl.engine
	changed, state := e.changed.Next(), e.State()
	timedOut := error(detour{session.Later, errStillReserved})
	patience := state.Patience
	if cl.session == nil {
		timedOut, patience = errStillReserved, reservedPatience*patience
	}
	if until.IsZero() {
		*until = time.Now().Add(patience)
	}
	// The wait is short as a rule, so a client that has only stopped sending still has its command run.
	cl.EndBatch()
	cl.stepAside()
	defer cl.resetClocks()
	// A change of state just before this wait is seen after leaseCheck.
	timer := time.NewTimer(min(time.Until(*until), leaseCheck))
	defer timer.Stop()
	var left <-chan struct{}
	if cl.Conn != nil {
		left = cl.Conn.Done()
	}
	select {
	case <-cl.turn.Ready:
	case <-changed:
	case <-timer.C:
	case <-left:
		return timedOut
	}
	if time.Now().After(*until) {
		return timedOut
	}
	return nil
}

func (cl *Client) leaveQueue() { cl.engine.Receipts.Reservations.Leave(&cl.turn) }

// isReserved reports whether a key must stay as it is. The caller holds its stripe.
func (e *Engine) isReserved(name []byte) bool {
	table := &e.Receipts.Reservations
	return !table.Idle() && table.Holds(name, slots.Of(name))
}

// BarReservations returns once the shard has none, other than those whose homes are absent. It then
// grants none until lift is called.
func (e *Engine) BarReservations(ctx context.Context, absent ...topology.ShardID) (lift func(), err error) {
	table, turn := &e.Receipts.Reservations, new(session.Turn)
	lift = func() { table.Leave(turn) }
	canEnd := func(home topology.ShardID) bool { return !slices.Contains(absent, home) }
	for drained := false; ; {
		// One that has been granted is in the table once its stripes are free.
		if e.Exclusively(func() { drained = table.Bar(turn) || !slices.ContainsFunc(table.Homes(), canEnd) }); drained {
			return lift, nil
		}
		// The turn is woken only once none at all is left.
		var again <-chan time.Time
		if len(absent) > 0 {
			again = time.After(heldRetry)
		}
		select {
		case <-turn.Ready:
		case <-again:
		case <-ctx.Done():
			lift()
			return nil, context.Cause(ctx)
		}
	}
}

// changeCounts lets a read on several shards tell whether its keys have changed. Each count is guarded by its stripes.
type changeCounts struct {
	bySlot [slots.Count]uint32
	// flushes counts the changes of many keys at once.
	flushes uint32
}

// stamp differs after any change of these keys.
func (e *Engine) stamp(scope session.Scope) (sum uint32) {
	if e.changes.Load() == nil {
		e.changes.CompareAndSwap(nil, new(changeCounts))
	}
	counts := e.changes.Load()
	for _, key := range scope.Keys {
		sum += counts.bySlot[key.Slot()]
	}
	for i := 0; scope.Whole && i < slots.Count; i++ {
		sum += counts.bySlot[i]
	}
	return sum + counts.flushes
}

func (e *Engine) countFlush() {
	e.marks.TouchAll()
	if counts := e.changes.Load(); counts != nil {
		counts.flushes++
	}
}
