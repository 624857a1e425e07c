// Package span divides commands whose keys are on several shards into a share for each, and makes
// one reply of the shards' own. It is what a proxy knows of the meaning of those commands. When
// the shares run, and what follows a fault, is for package session to decide.
package span

import (
	"bytes"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/merge"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	remedy      = " Give them one hash tag, as in {user1}:name"
	errScript   = "CROSSSLOT A script runs on one shard, and these keys are on several." + remedy
	errOnce     = "CROSSSLOT HOLDFAST ONCE runs on one shard, and these keys are on several." + remedy
	errPatterns = "CROSSSLOT SORT with a pattern runs on one shard, and these keys are on several." + remedy
	errMixture  = "CROSSSLOT A transaction that copies keys between shards cannot also have a script, or a command on all keys. Send that by itself"
	errListens  = "CROSSSLOT A transaction on several shards cannot change the user, the protocol, subscriptions or tracking. Send that command by itself"
	errUnknown  = "ERR The proxy no longer knows a command of the transaction"
	errNoOwner  = "CLUSTERDOWN Hash slot not served"
)

// A placement says where a command runs.
type placement uint8

const (
	// atHome has no keys. atOwner has all of them on one shard.
	atHome placement = iota
	atOwner
	// inPieces has one piece for each shard of its keys, and everywhere runs whole on each.
	inPieces
	everywhere
	// onScratch runs on copies of its keys, as their values decide what it does to each.
	onScratch
	// selects is a SELECT, which each share needs.
	selects
)

// A step is one command of a plan.
type step struct {
	spec *dispatch.Spec
	args [][]byte
	// whole is the client's command, if args are a shortcut.
	whole [][]byte
	keys  []dispatch.KeyArg
	// owners goes with keys.
	owners []topology.ShardID
	// databases are those that it reaches, and first the one in which it starts.
	databases []int
	placement placement
	// shares have its pieces, in their order.
	shares []*share
	// trial is set if it runs on a scratch, which may be only to see whether it fails.
	trial *dispatch.Trial
}

func (s *step) key(i int) []byte { return s.args[s.keys[i].Index] }

// A share is one shard's, while it is made and while its replies are read.
type share struct {
	*session.Share
	content dispatch.Share
	unread  []byte
}

// A Plan is a session.Job with its meaning.
type Plan struct {
	engine *dispatch.Engine
	job    *session.Job
	resp3  bool
	steps  []step
	shares map[topology.ShardID]*share
	// viewed has the share of each key that a scratch needs.
	viewed map[string]*share
}

// Divide makes a job's shares. The engine only has the table of commands. executes is the EXEC of a transaction.
func Divide(engine *dispatch.Engine, job *session.Job, commands, executes []byte, resp3 bool) *Plan {
	p := &Plan{engine: engine, job: job, resp3: resp3, shares: map[topology.ShardID]*share{}}
	if job.Refusal = p.read(bytes.Clone(commands), executes); job.Refusal == "" {
		job.Refusal = p.entangle()
	}
	if job.Shortcut = job.Shortcut && job.Refusal == "" && p.cutShort(); job.Refusal == "" {
		p.distribute()
	}
	return p
}

// read places each command by itself, or returns why the job is refused.
func (p *Plan) read(text, executes []byte) (refusal string) {
	table := &p.engine.Table
	all, _ := dispatch.SplitCommands(text) // They have been parsed before.
	if exec, _ := dispatch.SplitCommands(executes); len(exec) > 0 && len(exec[0]) > 1 {
		return errOnce
	}
	db := dispatch.SelectedDB
	p.steps = make([]step, len(all))
	for i, args := range all {
		s := &p.steps[i]
		if s.spec, s.args = table.ResolveOffered(args), args; s.spec == nil || !s.spec.Accepts(len(args)) || s.spec.Run == nil {
			return errUnknown
		}
		s.databases, db = p.engine.Databases(s.spec, args, db)
		if refusal = p.place(s); refusal != "" {
			return refusal
		}
	}
	return ""
}

func (p *Plan) place(s *step) (refusal string) {
	spec, name := s.spec, s.spec.FullName()
	s.keys, _ = spec.KeyArgs(s.args, nil) // A malformed command fails wherever it runs.
	for i := range s.keys {
		s.owners = append(s.owners, p.job.Owner(slots.Of(s.key(i))))
	}
	if spec.SessionSlot != nil && len(s.keys) == 0 {
		if slot, ok := spec.SessionSlot(s.args); ok {
			s.owners = append(s.owners, p.job.Owner(slot))
		}
	}
	several := slices.ContainsFunc(s.owners, func(owner topology.ShardID) bool { return owner != s.owners[0] })
	switch {
	case slices.Contains(s.owners, 0):
		return errNoOwner
	case name == "hello", name == "auth", name == "client|tracking", name == "monitor", spec.Flags.Has(dispatch.PubSub) && spec.Flags.Has(dispatch.WhileSubscribed):
		return errListens
	case name == "select":
		s.placement = selects
	case merge.Of(spec) != nil && !spec.Flags.Has(dispatch.Blocking):
		s.placement = everywhere
	case len(s.owners) == 0:
		s.placement = atHome
	case !several:
		s.placement = atOwner
	case spec.Flags.Has(dispatch.Scripting):
		return errScript
	case name == "holdfast|once":
		return errOnce
	case hasPattern(s):
		return errPatterns
	case spec.Instead != "", isMalformed(s):
		// It will fail whatever its keys are, so they may as well be one.
		for i := range s.keys {
			s.args[s.keys[i].Index], s.owners[i] = s.key(0), s.owners[0]
		}
		s.placement = atOwner
	case splitters[name] != nil && (name != "xreadgroup" || p.job.Form == session.OneCommand):
		s.placement = inPieces
	default:
		s.placement = onScratch
	}
	return ""
}

// hasPattern reports whether a SORT finds further keys by itself.
func hasPattern(s *step) bool {
	for i := 3; s.spec.Flags.Has(dispatch.WholeSlot) && i < len(s.args); i++ {
		if option := s.args[i-1]; (bytes.EqualFold(option, []byte("BY")) || bytes.EqualFold(option, []byte("GET"))) && bytes.ContainsRune(s.args[i], '*') {
			return true
		}
	}
	return false
}

func (s *step) reachesAnyKey() bool {
	flags := s.spec.Flags
	return flags.Has(dispatch.Scripting) || hasPattern(s) || flags.Has(dispatch.AllKeys|dispatch.Roving) && flags.Has(dispatch.Write|dispatch.ReadOnly)
}

// entangle puts on the scratch whatever comes before a command there and has one of its keys. The
// other commands can then all run after its effects.
func (p *Plan) entangle() (refusal string) {
	var needed map[string]bool
	for i := range slices.Backward(p.steps) {
		s := &p.steps[i]
		for k := 0; k < len(s.keys) && needed != nil && !s.spec.Flags.Has(dispatch.PubSub); k++ {
			if needed[string(s.key(k))] {
				s.placement = onScratch
			}
		}
		for k := 0; k < len(s.keys) && s.placement == onScratch; k++ {
			if needed == nil {
				needed = map[string]bool{}
			}
			needed[string(s.key(k))] = true
		}
	}
	if needed != nil && slices.ContainsFunc(p.steps, func(s step) bool { return s.reachesAnyKey() || s.placement == onScratch && s.spec.RunAdmin != nil }) {
		return errMixture
	}
	return ""
}

func (p *Plan) share(shard topology.ShardID) *share {
	if p.shares[shard] == nil {
		p.shares[shard] = &share{Share: p.job.Share(shard), content: dispatch.Share{Form: p.job.Form}}
	}
	return p.shares[shard]
}

func (p *Plan) allShares() (all []*share) {
	for _, s := range p.job.Shares {
		all = append(all, p.share(s.Shard))
	}
	return all
}

// distribute gives the shards their shares.
func (p *Plan) distribute() {
	job := p.job
	for i := range p.steps {
		s := &p.steps[i]
		for _, owner := range s.owners {
			p.share(owner)
		}
		if s.placement == everywhere {
			job.Everywhere()
		}
		job.Writes = job.Writes || s.needsReservations()
	}
	all := p.allShares()
	if job.Home() == nil {
		job.Refusal = errNoOwner
		return
	}
	home := p.share(job.Home().Shard)
	for i := range p.steps {
		p.assign(&p.steps[i], home, all)
	}
	p.addViews()
	for _, s := range all {
		s.Body, s.Shows, s.Runs = s.content.Encode(), len(s.content.Views) > 0, len(s.content.Runs) > 0
	}
}

// needsReservations is false for a pop that may block, which most often finds nothing.
func (s *step) needsReservations() bool {
	flags := s.spec.Flags
	switch name := s.spec.FullName(); {
	case s.placement == onScratch:
		return flags.Has(dispatch.Write) && !flags.Has(dispatch.Blocking)
	case name == "watch", name == "ping", name == "echo":
		return false
	}
	return !flags.Has(dispatch.ReadOnly) || flags.Has(dispatch.MayReplicate)
}

func (p *Plan) assign(s *step, home *share, all []*share) {
	switch s.placement {
	case atHome:
		s.shares = []*share{home}
	case atOwner:
		s.shares = []*share{p.share(s.owners[0])}
	case everywhere, selects:
		s.shares = all
	case inPieces:
		p.split(s)
		home.content.Checks = append(home.content.Checks, withoutValues(s))
		if s.spec.FullName() == "xreadgroup" {
			p.try(s, all)
		}
		return
	case onScratch:
		p.try(s, all)
		return
	}
	for _, at := range s.shares {
		at.content.Runs, at.Covers = append(at.content.Runs, s.args), at.Covers || s.placement == everywhere && s.reachesAnyKey()
		if s.placement == selects {
			at.content.Checks = append(at.content.Checks, s.args)
		} else if s.whole != nil {
			at.content.Checks = append(at.content.Checks, s.whole)
		}
	}
}

// try has a command run on the scratch. Each shard that shows a key for it must first authorize it.
func (p *Plan) try(s *step, all []*share) {
	s.trial, p.job.Evaluates = &dispatch.Trial{DB: s.databases[0], Args: s.args}, true
	checked := withoutValues(s)
	for _, at := range all {
		if slices.Contains(s.owners, at.Shard) {
			at.content.Checks = append(at.content.Checks, checked)
		}
	}
}
