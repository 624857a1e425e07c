package sim

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/session"
)

// This file is a proxy's session.Divider, in place of package span.

// A job is one attempt at requests on several shards.
type job struct {
	*session.Job
	// requests each have a reply. queue is what an EXEC among them runs.
	requests, queue []*request
	begunAt         time.Duration
	// writes has the keys that it is sure to write if it takes effect.
	writes keySet
	// reservedAt has the shards that have granted it a reservation.
	reservedAt []topology.ShardID
	// decidedBy and decidedIn are its home and that shard's epoch, once it has taken effect there.
	decidedBy topology.ShardID
	decidedIn topology.Epoch
	// operation is set once it is answered.
	operation *operation
}

// A share is what a Body, or the Work of a reservation, stands for.
type share struct {
	*job
	// keys are those of the job that the shard had, and whole says that it reaches any.
	keys        keySet
	whole, home bool
	db          int
}

func (w *world) number(s share) []byte {
	w.traffic.shares = append(w.traffic.shares, s)
	return binary.BigEndian.AppendUint32(nil, uint32(len(w.traffic.shares)-1))
}

func (w *world) shareIn(text []byte) share { return w.traffic.shares[binary.BigEndian.Uint32(text)] }

// commands returns those that its shards run.
func (j *job) commands() []*request {
	if j.Form == session.Transaction {
		return j.queue
	}
	return j.requests
}

// Divide implements session.Divider.
func (p *proxy) Divide(_ *session.Session, theirs *session.Job, commands, exec []byte) {
	j := &job{Job: theirs, requests: p.requestsIn(commands), begunAt: p.now}
	if theirs.Driver = j; j.Form == session.Transaction {
		j.requests, j.queue = p.requestsIn(exec), j.requests
	}
	p.traffic.jobs = append(p.traffic.jobs, j)
	if first := j.requests[0]; j.Shortcut && first.verb == popEither {
		at := j.Share(j.Owner(first.key.slot()))
		at.Body, at.Runs, j.Writes = p.number(share{job: j, keys: 1 << first.key, home: true}), true, true
		return
	}
	j.Shortcut = false
	keys, whole := map[topology.ShardID]keySet{}, false
	for _, r := range j.commands() {
		for k := range r.keys().all {
			keys[j.Share(j.Owner(k.slot())).Shard] |= 1 << k
		}
		switch r.verb {
		case put, putBoth:
			j.writes |= r.keys()
		case putAll:
			j.writes = 1<<keyCount - 1
		}
		whole = whole || verbs[r.verb].Reach == session.AllSlots
		j.Evaluates = j.Evaluates || r.verb == move || r.verb == popEither
		j.Writes = j.Writes || verbs[r.verb].Writes && r.verb != popEither || r.verb == selectDB
	}
	if whole {
		j.Everywhere()
	}
	for _, s := range j.Shares {
		home := s == j.Home()
		s.Body = p.number(share{job: j, keys: keys[s.Shard], whole: whole, home: home})
		s.Shows, s.Runs, s.Covers = j.Evaluates, !j.Evaluates && (keys[s.Shard] != 0 || whole || home), whole
	}
}

// Evaluate implements session.Divider. An effect is a write of a key.
func (p *proxy) Evaluate(s *session.Session, theirs *session.Job) {
	j := theirs.Driver.(*job)
	var values data
	for _, e := range p.fragmentsOf(j) {
		for _, c := range e.accesses {
			values[c.key] = c.result
		}
	}
	j.writes = j.requests[0].effectsOn(&values)
	for _, at := range j.Shares {
		if own := p.shareIn(at.Body).keys & j.writes; own != 0 {
			at.Effects = []byte{byte(own)}
		}
	}
	p.after(0, func() { p.soon(func() { p.router.Evaluated(s, theirs) }) })
}

func (w *world) fragmentsOf(j *job) (fragments []*execution) {
	for _, at := range j.Shares {
		for line := range bytes.Lines(slices.Concat(at.Values, at.Replies)) {
			fragments = append(fragments, w.executionIn(line))
		}
	}
	slices.SortFunc(fragments, func(a, b *execution) int { return cmp.Compare(a.number, b.number) })
	return fragments
}

// Combine implements session.Divider.
func (p *proxy) Combine(_ *session.Session, theirs *session.Job) (reply, rewritten []byte) {
	j := theirs.Driver.(*job)
	if j.Shortcut && !p.fragmentsOf(j)[0].hasEffect() {
		return nil, nil
	} else if j.requests[0].verb == popEither && j.writes == 0 && !j.Shortcut {
		for _, at := range j.Shares {
			at.Wait = at.Body
		}
		return nil, nil
	}
	p.reach([...]milestone{session.OneCommand: commandCrossed, session.Transaction: transactionCrossed, session.Pipeline: pipelineCrossed}[j.Form], nil)
	fragments := p.fragmentsOf(j)
	for _, r := range j.requests {
		whole := &execution{number: len(p.traffic.executions), request: r}
		whole.fragments = slices.DeleteFunc(slices.Clone(fragments), func(e *execution) bool { return e.request != r })
		p.traffic.executions, reply = append(p.traffic.executions, whole), whole.appendLine(reply, replyMark, 0)
	}
	return reply, nil
}
