package dispatch

import (
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/stats"
)

// invoke runs a command inside a transaction or script, whose stripes must cover
// it, and writes its reply. An error reply is also returned. It ends the life of
// the caller's values.
func (c *Call) invoke(spec *Spec, args [][]byte, reply *resp.Writer) error {
	cl, outer, scratch := c.client, c.frame, len(c.scratch)
	c.frame = frame{Args: args, Spec: spec, Reply: reply, replyStart: reply.Mark(), nested: true}
	c.usedValues = 0
	defer func() { c.frame, c.scratch = outer, c.scratch[:scratch] }()

	if err := c.admitNested(); err != nil {
		c.refuse(spec, err, reply)
		return err
	}
	start := time.Since(cl.began)
	err := c.run(spec.Flags)
	c.logAsSent()
	c.budget.underway, c.affected = c.budget.underway || c.changed, c.affected || c.changed || c.rewritten
	c.finish(err, time.Since(cl.began)-start)
	return err
}

// refuse writes and counts the error of a nested command that did not start. spec may be nil.
func (c *Call) refuse(spec *Spec, err error, reply *resp.Writer) {
	if spec != nil {
		c.client.stats.Record(spec.number, stats.Rejected, 0)
	}
	c.client.stats.RecordError(string(resp.AsError(err)), false)
	reply.Error(err)
}

func (c *Call) admitNested() error {
	if c.Spec.Flags.Has(Write) {
		if err := c.budget.affordNested(); err != nil {
			return err
		}
	}
	if c.state.Transit != nil && (!c.inShare || c.script != nil) {
		return c.checkNestedKeys()
	}
	return nil
}

// demandOf plans a command that is not part of the batch.
func (c *Call) demandOf(args [][]byte) demand {
	var p plan
	b := &c.client.batch
	planned := len(b.keys)
	c.client.plan(&p, args)
	b.keys = slices.Delete(b.keys, planned, len(b.keys))
	p.nest()
	return p.demand
}
