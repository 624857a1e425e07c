package dispatch

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/clock"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// These refusals are also for a State or a handler to give.
const (
	ErrReadOnly = resp.Error("READONLY You can't write against a read only replica.")
	ErrLoading  = resp.Error("LOADING Redis is loading the dataset in memory")
)

const (
	errOutOfMemory = resp.Error("OOM command not allowed when used memory > 'maxmemory'.")
	errStandby     = resp.Error("READONLY This group is a standby, and takes no writes until holdfast promote")
	errNoAuth      = resp.Error("NOAUTH Authentication required.")
	errCrossSlot   = resp.Error("CROSSSLOT Keys in request don't hash to the same slot")
	errClusterDown = resp.Error("CLUSTERDOWN The cluster is down")
	errMasterDown  = resp.Error("MASTERDOWN This node cannot confirm that it is the master. Ask a sentinel which one is.")
	errProtected   = resp.Error("ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", " +
		"you can run it from a local connection, otherwise you need to set this option in the configuration file, " +
		"and then restart the server.")
)

// A redirection is a refusal that cluster clients act on, so it reaches them unwrapped.
type redirection struct{ error }

func (r redirection) Unwrap() error { return r.error }

func withoutGenericCode(err error) string {
	return strings.TrimPrefix(string(resp.AsError(err)), "ERR ")
}

// screen refuses a command for what the client is or sent. It needs no stripe.
func (cl *Client) screen(p *plan, args [][]byte) error {
	spec := p.spec
	switch {
	case spec == nil:
		return cl.engine.Table.unknown(args)
	case !spec.Accepts(len(args)) || spec.Run == nil:
		return spec.WrongArity()
	case cl.origin.replays():
		if !p.flags.Has(Write | MayReplicate | Replayable) {
			return resp.Errorf("ERR a master may not send '%s'", spec.fullName)
		}
		return nil
	case p.flags.Has(Protected) && !cl.Allowed(cl.engine.Settings.Get().EnableDebugCommand):
		return errProtected
	case !cl.Authenticated() && !p.flags.Has(NoAuth):
		return errNoAuth
	case cl.profile.InMulti && p.flags.Has(NoMulti):
		return resp.Errorf("ERR Command '%s' not allowed inside a transaction", spec.fullName)
	}
	if !cl.profile.User.Rules().Unrestricted {
		if err := cl.authorize(); err != nil {
			return err
		}
	}
	switch {
	case cl.profile.Monitor && p.flags.Has(Write|ReadOnly|MayReplicate):
		return resp.Error("ERR Replica can't interact with the keyspace")
	case cl.Subscriber.Active() && !cl.call.Reply.RESP3 && !p.flags.Has(WhileSubscribed):
		return resp.Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "+
			"are allowed in this context", spec.fullName)
	}
	return nil
}

// Allowed applies a setting whose values are "yes", "no" and "local" to the client.
func (cl *Client) Allowed(setting string) bool {
	return setting == "yes" || setting == "local" && cl.Conn.IsLocal()
}

// admit decides whether a demand can be met now. Besides a refusal, it may
// return errPaused or errNoLease.
func (cl *Client) admit(d *demand, state *State) error {
	if cl.origin.replays() {
		if cl.origin == fromMaster {
			return nil
		}
		return cl.admitImport(d, state)
	}
	if cl.session != nil {
		if err := cl.session.admit(d, state); err != nil {
			return err
		}
	} else if err := cl.route(d, state); err != nil {
		return redirection{err}
	}
	if state.Transit != nil && state.Transit.holds(d) {
		// A master that is cut off may never learn the outcome.
		if !cl.hasLease(state) {
			return errNoLease
		}
		return errHeld
	}
	if p := cl.engine.activePause(); d.flags.Has(Write|MayReplicate) && (p != nil || state.Paused) || p != nil && p.all {
		return errPaused
	}
	if state.Paused && d.flags.Has(ChangesCache) {
		return errPaused
	}
	if err := cl.refusal(d, state); err != nil {
		return err
	}
	// In a cluster, PUBLISH goes to the other nodes, and to the log only for the sake of sessions.
	logs := d.flags.Has(MayReplicate|ChangesCache) && state.Role == Master && (state.Slots == nil || d.hasKey || !d.flags.Has(PubSub) || cl.call.posts(state))
	if (logs || d.flags.Has(Write|ReadOnly|Scripting)) && !cl.hasLease(state) {
		return errNoLease
	}
	return nil
}

// route returns nil if this node serves a demand's slot, and else a redirection.
func (cl *Client) route(d *demand, state *State) error {
	if cl.profile.FollowsRedirects && state.Slots == nil {
		return cl.sendToMaster(d, state)
	}
	if state.Slots == nil || !d.hasKey {
		return nil
	}
	if d.crossSlot {
		return errCrossSlot
	}
	served := state.Slots.Has(d.slot)
	if state.Role == Replica {
		subscribes, publishes := d.flags.Has(PubSub) && d.flags.Has(WhileSubscribed), d.flags.Has(PubSub) && d.flags.Has(MayReplicate)
		served = served && !d.flags.Has(Write) && !publishes && (cl.profile.ReadsReplica || subscribes)
	}
	if served || d.flags.Has(AnySlot) && !d.lacks.Has(AnySlot) || cl.visits(d, state) {
		return nil
	}
	return cl.onOwnPort(state.Redirect(d.slot))
}

// refusal returns why the node's condition rules a demand out, if it does.
func (cl *Client) refusal(d *demand, state *State) error {
	switch settings := cl.engine.Settings.Get(); {
	case d.flags.Has(DenyOOM) && cl.engine.isOutOfMemory(settings, cl.memoryLimit(settings)):
		return errOutOfMemory
	case d.flags.Has(Write) && cl.engine.WriteRefusal(state) != nil:
		return cl.refuseWrite(state)
	case state.RefuseReads != nil && d.flags.Has(ReadOnly|Scripting):
		return state.RefuseReads
	case state.RefuseStale != nil && d.lacks.Has(Stale):
		return state.RefuseStale
	case state.Loading && d.lacks.Has(Loading):
		return ErrLoading
	}
	return nil
}

// WriteRefusal returns why clients may not write in a state, or nil. A managed
// replica is never writable, because it may be promoted.
func (e *Engine) WriteRefusal(state *State) error {
	if state.Standby {
		return errStandby
	}
	if state.Role != Replica || state.RefuseWrites != nil {
		return state.RefuseWrites
	}
	if settings := e.Settings.Get(); settings.ReplicaReadOnly || settings.Managed() {
		return ErrReadOnly
	}
	return nil
}

func (cl *Client) hasLease(state *State) bool {
	switch {
	case state.Role != Master:
		return state.Role == Replica
	case state.Lease == nil || state.Lease.Unbounded():
		return true
	case cl.leaseTime == 0:
		cl.leaseTime = clock.Now()
	}
	return state.Lease.Valid(cl.leaseTime)
}

// awaitAdmission waits until a held command is worth another attempt. patience
// is when its wait for a lease ends, and zero before that has begun.
func (cl *Client) awaitAdmission(p *plan, patience *time.Time) (refusal error) {
	e := cl.engine
	cl.waiting.Store(&waiter{})
	defer cl.waiting.Store(nil)
	cl.wait(func(ctx context.Context) {
		for {
			changed, state := e.changed.Next(), e.State()
			var renewed <-chan struct{}
			if state.Lease != nil {
				renewed = state.Lease.Renewed()
			}
			cl.leaseTime = 0
			var timeout <-chan time.Time
			switch err := cl.admit(&p.demand, state); {
			case errors.Is(err, errHeld):
				timeout = time.After(leaseCheck)
			case errors.Is(err, errPaused):
				if pause := e.pause.Load(); pause != nil {
					timeout = time.After(time.Until(pause.until))
				} else if !state.Paused {
					continue
				}
			case !errors.Is(err, errNoLease):
				return
			case patience.IsZero():
				*patience = time.Now().Add(state.Patience)
				continue
			case time.Now().Before(*patience):
				timeout = time.After(time.Until(*patience))
			default:
				if refusal = errLeaderless; cl.session == nil {
					refusal = state.errNoMaster()
					cl.Conn.CloseAfterReply()
				}
				return
			}
			select {
			case <-changed:
			case <-renewed:
			case <-timeout:
			case <-ctx.Done():
				refusal = context.Cause(ctx)
				return
			}
		}
	})
	return refusal
}

func (s *State) errNoMaster() error {
	if s.Slots != nil {
		return redirection{errClusterDown}
	}
	return errMasterDown
}
