package span

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// claimPoll is how often XREADGROUP with CLAIM looks whether an entry has been idle for long enough.
const claimPoll = 100 * time.Millisecond

// pins reports whether a command may block on IDs that stand for where its streams end now.
func (p *Plan) pins(s *step) bool {
	return p.job.Form == session.OneCommand && s.spec.FullName() == "xread" && s.placement == inPieces && s.option("BLOCK") != nil &&
		slices.ContainsFunc(s.args[s.keys[0].Index+len(s.keys):], func(id []byte) bool { return string(id) == "$" || string(id) == "+" })
}

// cutShort tries a pop on its first key alone, and reports whether the job is one. The first queue most
// often has the element, and then no other shard need be asked.
func (p *Plan) cutShort() bool {
	s := &p.steps[0]
	if s.placement != onScratch || !strings.Contains(s.spec.FullName(), "pop") || len(s.spec.Keys) != 1 {
		return false
	}
	first, last := s.keys[0].Index, s.keys[len(s.keys)-1].Index
	short := slices.Concat(s.args[:first+1], s.args[last+1:])
	if !s.spec.Accepts(len(short)) {
		return false
	}
	if s.whole, s.args = s.args, short; s.spec.Keys[0].Counted {
		s.args[first-1] = []byte("1")
	}
	s.keys, s.owners, s.placement = s.keys[:1], s.owners[:1], atOwner
	return true
}

// waitOf returns what a command that has found nothing waits for, and on how many of its keys. It has accepted its timeout.
func waitOf(s *step) (wait dispatch.Wait, keys int) {
	now, last := time.Now().UnixMilli(), s.args[len(s.args)-1]
	seconds := func(kind keyspace.Kind, arg []byte) dispatch.Wait {
		timeout, _ := parse.Seconds(now, arg)
		return dispatch.Wait{Kind: kind, Timeout: timeout}
	}
	switch s.spec.FullName() {
	case "blpop", "brpop":
		return seconds(keyspace.List, last), len(s.keys)
	case "blmove", "brpoplpush":
		return seconds(keyspace.List, last), 1
	case "blmpop":
		return seconds(keyspace.List, s.args[1]), len(s.keys)
	case "bzpopmin", "bzpopmax":
		return seconds(keyspace.SortedSet, last), len(s.keys)
	case "bzmpop":
		return seconds(keyspace.SortedSet, s.args[1]), len(s.keys)
	case "xread", "xreadgroup":
		if s.option("BLOCK") == nil {
			break
		}
		wait.Kind = keyspace.Stream
		if wait.Timeout, _ = parse.Milliseconds(now, s.option("BLOCK")); s.option("CLAIM") != nil {
			wait.Poll = claimPoll
		}
		return wait, len(s.keys)
	}
	return wait, 0
}

// block gives the shards of a command's keys a Wait, if it blocks. It returns the command with its IDs pinned, if need be.
func (p *Plan) block(s *step) (rewritten []byte) {
	wait, keys := waitOf(s)
	for _, at := range p.shares {
		content := dispatch.Share{Wait: wait, Checks: [][][]byte{s.args}}
		for k := range keys {
			if s.owners[k] == at.Shard {
				content.Views = append(content.Views, dispatch.View{DB: dispatch.SelectedDB, Key: s.key(k)})
			}
		}
		if len(content.Views) > 0 {
			at.Wait = content.Encode()
		}
	}
	if !p.pins(s) {
		return nil
	}
	args := slices.Clone(s.args)
	for k, key := range s.keys {
		// With +, the stream has no entry, or the command would not block.
		if id := &args[key.Index+len(s.keys)]; string(*id) == "+" {
			*id = []byte("0-0")
		} else if string(*id) == "$" {
			*id = lastID(p.share(s.owners[k]).Values, s.key(k))
		}
	}
	var w resp.Writer
	w.Command(p.engine.Table.AsOffered(args)...)
	return w.Buffer
}

// lastID finds that of a stream among a share's values.
func lastID(values, key []byte) []byte {
	shown, _ := dispatch.ParseValues(values) // A master has made them.
	for _, args := range shown.Commands {
		if string(args[0]) == "XSETID" && bytes.Equal(args[1], key) {
			return args[2]
		}
	}
	return []byte("0-0")
}
