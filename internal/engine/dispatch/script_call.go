package dispatch

import (
	"log/slog"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// A Counted is an error that ends a script, and that one of its commands has added to the statistics.
type Counted struct{ Reply error }

func (c Counted) Error() string { return c.Reply.Error() }
func (c Counted) Unwrap() error { return c.Reply }

// Call runs one of the script's commands and writes its reply. An error reply is also returned.
func (script *ScriptRun) Call(args [][]byte, reply *resp.Writer) error {
	c := script.call
	spec := c.engine.Table.ResolveOffered(args)
	if err := script.screen(spec, args); err != nil {
		c.refuse(spec, err, reply)
		return err
	}
	if spec.Flags.Has(Write) && script.fate.Load() != wrote && !script.fate.CompareAndSwap(undecided, wrote) {
		return script.Interruption()
	}
	return c.invoke(spec, args, reply)
}

func (script *ScriptRun) screen(spec *Spec, args [][]byte) error {
	c := script.call
	switch {
	case spec == nil:
		return resp.Error("ERR Unknown command called from script")
	case !spec.Accepts(len(args)) || spec.Run == nil:
		return resp.Error("ERR Wrong number of args calling command from script")
	case spec.Flags.Has(Scripting|Immediate) || spec.Flags.Has(NoScript) && !c.engine.Scripts.allowAll.Load():
		return resp.Error("ERR This Redis command is not allowed from script")
	case c.state.RefuseStale != nil && !spec.Flags.Has(Stale):
		return resp.Error("ERR Can not execute the command on a stale replica")
	}
	if denial := c.authorize(spec, args); denial != nil {
		return resp.Errorf("ERR ACL failure in script: %v", denial)
	}
	switch {
	case script.ReadOnly && spec.Flags.Has(Write|MayReplicate):
		return resp.Error("ERR Write commands are not allowed from read-only scripts.")
	case spec.Flags.Has(Write) && c.engine.WriteRefusal(c.state) != nil:
		return c.client.refuseWrite(c.state)
	case spec.Flags.Has(DenyOOM) && !script.AllowOOM && script.fate.Load() != wrote:
		// A script that has written may go on, so that it is not cut in half.
		return errOutOfMemory
	case c.state.Slots != nil && c.Proxied():
		return c.client.session.screenKeys(spec, args)
	case c.state.Slots != nil:
		return script.screenKeys(spec, args)
	}
	return nil
}

func (script *ScriptRun) screenKeys(spec *Spec, args [][]byte) error {
	c, used := script.call, &script.used
	d := c.demandOf(args)
	switch {
	case !d.hasKey:
	case d.crossSlot:
		return resp.Errorf("ERR Command '%s' in script attempted to access keys that don't hash to the same slot", spec.fullName)
	case !c.serves(d.slot) || c.state.Role == Replica && !c.client.profile.ReadsReplica:
		return errNotHere
	case used.hasKey && used.slot != d.slot && !script.CrossSlot:
		return resp.Error("ERR Script attempted to access keys that do not hash to the same slot")
	default:
		used.addSlot(d.slot)
	}
	if script.home != 0 {
		script.noteReach(d)
	}
	if script.widen(d); c.roaming && c.meetsReservation(spec, args) {
		return errRoamsIntoReservation
	}
	return nil
}

// Permits reports whether the client's user may run a command, and whether there is such a command.
func (script *ScriptRun) Permits(args [][]byte) (allowed, known bool) {
	cl := script.call.client
	spec := cl.engine.Table.ResolveOffered(args)
	if spec == nil {
		return false, false
	}
	return spec.Accepts(len(args)) && cl.Check(cl.profile.User, spec, args) == nil, true
}

// Logger returns the node's log.
func (script *ScriptRun) Logger() *slog.Logger { return script.call.Logger() }

// Logger returns the node's log.
func (c *Call) Logger() *slog.Logger { return c.engine.Logger }

// MemoryLimit returns how much the running script's Lua values may take.
func (script *ScriptRun) MemoryLimit() int64 {
	c := script.call
	return c.settings.ScriptMemoryLimit(c.budget.underway)
}

// HasRoom reports whether the process can spare so many more bytes for those. They are
// promised to the script until it asks again, or scripts that run at once would all count on the same.
func (script *ScriptRun) HasRoom(wanted int64) bool {
	c := script.call
	if !c.budget.guardsMemory() || c.budget.canTake(need{block: script.promise(wanted)}, 0) {
		return true
	}
	script.promise(0)
	return false
}

// promise returns what all scripts have been promised.
func (script *ScriptRun) promise(bytes int64) int64 {
	more := bytes - script.promised
	script.promised = bytes
	return script.call.engine.Scripts.promised.Add(more)
}
