package span

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
)

// A need is what commands must see of a key's value, besides its type and deadline.
type need struct {
	whole     bool
	ends      int
	names     [][]byte
	databases []int
}

// add takes one command's use of the key.
func (n *need) add(s *step, key dispatch.KeyArg) {
	switch s.spec.FullName() {
	case "lmove", "blmove", "rpoplpush", "brpoplpush":
		// An element that is pushed needs no other beside it, but the next command may pop it.
		n.ends++
	case "blpop", "brpop", "bzpopmin", "bzpopmax":
		n.ends++
	case "lmpop", "blmpop", "zmpop", "bzmpop":
		n.ends += popCount(s)
	case "smove":
		n.names = append(n.names, s.args[3])
	case "xread":
	case "xreadgroup":
		if n.whole = n.whole || s.placement == onScratch; !n.whole {
			n.names = append(n.names, s.option("GROUP"))
		}
	case "del", "unlink", "exists", "touch", "type":
	default:
		n.whole = n.whole || key.Flags&dispatch.OW == 0
	}
	n.whole = n.whole || s.spec.FullName() == "xread" && s.placement == onScratch
}

func popCount(s *step) int {
	last := len(s.args) - 1
	count, err := strconv.ParseInt(string(s.args[last]), 10, 64)
	if err != nil || !bytes.EqualFold(s.args[last-1], []byte("COUNT")) {
		return 1
	}
	return int(min(max(count, 1), math.MaxInt32))
}

// option returns the word after the last use of one in a read of streams, or nil.
func (s *step) option(name string) (value []byte) {
	for i := 1; i < s.keys[0].Index-2; i++ {
		word := strings.ToUpper(string(s.args[i]))
		if word == name {
			value = s.args[i+1]
		}
		switch word {
		case "GROUP":
			i += 2
		case "COUNT", "BLOCK", "CLAIM":
			i++
		}
	}
	return value
}

// addViews asks for each key of the scratch in all databases in which any command uses it.
func (p *Plan) addViews() {
	needs, names := map[string]*need{}, [][]byte(nil)
	for i := range p.steps {
		s := &p.steps[i]
		for k := 0; k < len(s.keys) && (s.trial != nil || p.pins(s)); k++ {
			name := s.key(k)
			if needs[string(name)] == nil {
				if p.viewed == nil {
					p.viewed = map[string]*share{}
				}
				needs[string(name)], names, p.viewed[string(name)] = new(need), append(names, name), p.share(s.owners[k])
			}
			n := needs[string(name)]
			n.add(s, s.keys[k])
			n.databases = slices.Compact(slices.Sorted(slices.Values(append(n.databases, s.databases...))))
		}
	}
	for _, name := range names {
		n, content := needs[string(name)], &p.viewed[string(name)].content
		for _, db := range n.databases {
			content.Views = append(content.Views, dispatch.View{DB: db, Key: name, Whole: n.whole, Ends: n.ends, Names: n.names})
		}
	}
}

// Evaluate gives the shares their Effects, or the job a Refusal. It takes time in proportion to the values.
func (p *Plan) Evaluate(scratch *dispatch.Scratch) {
	if err := p.evaluate(scratch); err != nil {
		p.job.Refusal = string(resp.AsError(err))
	}
}

func (p *Plan) evaluate(scratch *dispatch.Scratch) error {
	var values []dispatch.Values
	copied := 0
	for _, at := range p.job.Shares {
		if copied += len(at.Values); copied > dispatch.MaxCopiedBytes {
			return dispatch.ErrTooLargeToCopy
		} else if !at.Shows {
			continue
		}
		shown, err := dispatch.ParseValues(at.Values)
		if err != nil {
			return err
		}
		values = append(values, shown)
	}
	var trials []*dispatch.Trial
	for i := range p.steps {
		if trial := p.steps[i].trial; trial != nil {
			// A handler may replace its arguments.
			trial.Args, trials = slices.Clone(trial.Args), append(trials, trial)
		}
	}
	done, err := scratch.Run(values, p.resp3, trials)
	switch first := &p.steps[0]; {
	case err != nil:
		return err
	// Its pieces run on the streams themselves, once none of them can fail.
	case first.placement == inPieces && first.trial != nil && isError(first.trial.Reply):
		return resp.Error(bytes.TrimSpace(first.trial.Reply[1:]))
	case first.placement == inPieces && first.trial != nil:
		return nil
	}
	return p.shareOut(done)
}

var errStraddles = resp.Error("ERR The command was not run: what it does to keys of several shards cannot be taken apart." + remedy)

// shareOut gives each shard the effects on its keys.
func (p *Plan) shareOut(done dispatch.Effects) error {
	parts, selected := map[*share]*dispatch.Effects{}, map[*share]string{}
	var selection [][]byte
	add := func(to *share, args [][]byte) {
		if parts[to] == nil {
			parts[to] = new(dispatch.Effects)
		}
		if selected[to] != string(selection[1]) {
			parts[to].Commands, selected[to] = append(parts[to].Commands, selection), string(selection[1])
		}
		parts[to].Commands = append(parts[to].Commands, args)
	}
	for _, args := range done.Commands {
		spec := p.engine.Table.Resolve(args)
		if spec.FullName() == "select" {
			selection = args
		} else if err := p.route(spec, args, add); err != nil {
			return err
		}
	}
	for _, event := range done.Events {
		if part := parts[p.viewed[string(event.Key)]]; part != nil {
			part.Events = append(part.Events, event)
		}
	}
	total := 0
	for to, part := range parts {
		to.Effects = part.Encode()
		total += len(to.Effects)
	}
	if total > dispatch.MaxCopiedBytes {
		return dispatch.ErrTooLargeToCopy
	}
	return nil
}

func (p *Plan) route(spec *dispatch.Spec, args [][]byte, add func(*share, [][]byte)) error {
	if spec.FullName() == "msetnx" {
		args[0] = []byte("MSET")
		spec = p.engine.Table.Resolve(args)
	}
	keys, _ := spec.KeyArgs(args, nil)
	owner := func(key int) *share { return p.viewed[string(args[keys[key].Index])] }
	var owners []*share
	for key := range keys {
		if !slices.Contains(owners, owner(key)) {
			owners = append(owners, owner(key))
		}
	}
	how := splitters[spec.FullName()]
	switch {
	case len(owners) == 0 || slices.Contains(owners, nil) || len(owners) > 1 && how == nil:
		return errStraddles
	case len(owners) == 1:
		add(owners[0], args)
		return nil
	}
	for _, to := range owners {
		add(to, how.piece(args, keys, func(key int) bool { return owner(key) == to }))
	}
	return nil
}
