package command

import (
	"cmp"
	"errors"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/lua/script"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
)

// scripting holds the handlers that run scripts and functions.
type scripting struct {
	*script.Engine
	inCluster bool
}

const (
	runsScript    = noScript | dispatch.Stale | dispatch.SkipMonitor | dispatch.NoMandatoryKeys | dispatch.Scripting
	mayWrite      = runsScript | dispatch.MayReplicate
	runSyntax     = " numkeys [key ...] [arg ...]"
	errNoSuchSHA  = resp.Error("NOSCRIPT No matching script. Please use EVAL.")
	scriptDiffers = "See [scripting](scripting.md)."
)

var (
	writtenKeys = keys(countedKeys(2, readsAndUpdates))
	readKeys    = keys(countedKeys(2, reads))
)

func (s scripting) family() Family {
	bySource := func(args [][]byte, flags dispatch.Flags) dispatch.Flags {
		if s.inCluster && mayRoam(s.Known(args[1])) {
			flags |= dispatch.Roaming
		}
		return flagsOfScript(script.DeclaredFlags(args[1]), flags)
	}
	bySHA := func(args [][]byte, flags dispatch.Flags) dispatch.Flags {
		return flagsOfProgram(s.Script(args[1]), flags)
	}
	byName := func(args [][]byte, flags dispatch.Flags) dispatch.Flags {
		return flagsOfProgram(s.Libraries().Function(args[1]), flags)
	}
	return Family{Group: "scripting", Category: acl.Scripting, Commands: []Spec{
		{Name: "eval", Arity: -3, Flags: mayWrite, Refine: bySource, Prepare: s.compile, Keys: writtenKeys, Run: s.eval,
			Syntax: "script" + runSyntax, Summary: "Runs a Lua script.", Differs: scriptDiffers},
		{Name: "eval_ro", Arity: -3, Flags: runsScript | readOnly, Refine: bySource, Prepare: s.compile, Keys: readKeys, Run: s.eval,
			Syntax: "script" + runSyntax, Summary: "Runs a Lua script that may not write."},
		{Name: "evalsha", Arity: -3, Flags: mayWrite, Refine: bySHA, Keys: writtenKeys, Run: s.evalSHA,
			Syntax: "sha1" + runSyntax, Summary: "Runs a cached script."},
		{Name: "evalsha_ro", Arity: -3, Flags: runsScript | readOnly, Refine: bySHA, Keys: readKeys, Run: s.evalSHA,
			Syntax: "sha1" + runSyntax, Summary: "Runs a cached script that may not write."},
		{Name: "fcall", Arity: -3, Flags: mayWrite, Refine: byName, Keys: writtenKeys, Run: s.fcall,
			Syntax: "function" + runSyntax, Summary: "Runs a function.", Differs: scriptDiffers},
		{Name: "fcall_ro", Arity: -3, Flags: runsScript | readOnly, Refine: byName, Keys: readKeys, Run: s.fcall,
			Syntax: "function" + runSyntax, Summary: "Runs a function that has the flag no-writes."},
	}}
}

// flagsOfScript returns the flags of a command that runs a script, for admission.
func flagsOfScript(declared script.Flags, flags dispatch.Flags) dispatch.Flags {
	if !declared.Has(script.AllowStale) {
		flags &^= dispatch.Stale
	}
	switch {
	case declared.Has(script.Undeclared):
		return flags
	case declared.Has(script.NoWrites):
		return flags &^ dispatch.MayReplicate
	case declared.Has(script.AllowOOM):
		return flags | write
	}
	return flags | write | denyOOM
}

func flagsOfProgram(p *script.Program, flags dispatch.Flags) dispatch.Flags {
	if mayRoam(p) {
		flags |= dispatch.Roaming
	}
	if p == nil {
		return flags
	}
	return flagsOfScript(p.Flags, flags)
}

func mayRoam(p *script.Program) bool {
	return p == nil || p.Flags.Has(script.AllowCrossSlotKeys) || dispatch.MayRoam(&p.Habit)
}

func parseKeyCount(c *Call, notInteger error) (int, error) {
	count, err := parse.Int(c.Args[2])
	switch {
	case err != nil:
		return 0, notInteger
	case count > int64(len(c.Args)-3):
		return 0, resp.Error("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return 0, resp.Error("ERR Number of keys can't be negative")
	}
	return int(count), nil
}

func (s scripting) compile(c *Call) (any, error) { return s.Prepare(c, c.Args[1], false) }

func (s scripting) eval(c *Call) error {
	compiled, compileErr := c.Prepared()
	keyCount, err := parseKeyCount(c, parse.ErrNotInteger)
	if err = cmp.Or(err, compileErr); err != nil {
		return err
	}
	return s.run(c, s.Keep(compiled.(*script.Program)), keyCount, false)
}

func (s scripting) evalSHA(c *Call) error {
	const hexDigits = 40
	keyCount, err := parseKeyCount(c, parse.ErrNotInteger)
	if err != nil && len(c.Args[1]) == hexDigits {
		return err
	}
	p := s.Script(c.Args[1])
	if p == nil {
		return errNoSuchSHA
	}
	return s.run(c, p, keyCount, false)
}

func (s scripting) fcall(c *Call) error {
	p := s.Libraries().Function(c.Args[1])
	if p == nil {
		c.DependOnLog()
		return resp.Error("ERR Function not found")
	}
	keyCount, err := parseKeyCount(c, resp.Error("ERR Bad number of keys provided"))
	if err != nil {
		return err
	}
	c.DependOnShared()
	return s.run(c, p, keyCount, true)
}

func (s scripting) run(c *Call, p *script.Program, keyCount int, isFunction bool) error {
	undeclared, readOnlyCommand := p.Flags.Has(script.Undeclared), c.Spec.Flags.Has(readOnly)
	switch {
	case c.ExpectsDebugger() && !isFunction:
		return resp.Error("ERR Holdfast has no Lua debugger, so the script was not run. Send SCRIPT DEBUG NO to run scripts for real.")
	case p.Flags.Has(script.NoCluster) && c.ShowsCluster():
		return resp.Error("ERR Can not run script on cluster, 'no-cluster' flag is set.")
	case readOnlyCommand && !undeclared && !p.Flags.Has(script.NoWrites):
		return resp.Error("ERR Can not execute a script with write flag using *_ro command.")
	}
	keys := c.Args[3 : 3+keyCount]
	run := c.BeginScript(dispatch.Script{
		Name: p.Name, Command: c.Args, Keys: keys, IsFunction: isFunction, ReadOnly: readOnlyCommand || p.Flags.Has(script.NoWrites),
		// A script with a shebang was refused already if it needs memory and there is none.
		AllowOOM: !undeclared, CrossSlot: undeclared || p.Flags.Has(script.AllowCrossSlotKeys), Habit: &p.Habit,
	})
	err := s.Run(p, scriptHost{run}, keys, c.Args[3+keyCount:], c.Reply)
	run.End()
	if failure, ok := errors.AsType[script.Failure](err); ok {
		return dispatch.Counted{Reply: failure.Reply}
	}
	return err
}

// A scriptHost is the node as a script sees it.
type scriptHost struct{ *dispatch.ScriptRun }

func (h scriptHost) Log(level int, message string) { script.LogTo(h.Logger())(level, message) }
