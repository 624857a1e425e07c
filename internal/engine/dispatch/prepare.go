package dispatch

// Compiling a script takes time in proportion to its source, and needs no key. So a command
// does such work in Spec.Prepare, after ACL has allowed it and before it takes a stripe.

const (
	// slowWorkBytes is the input from which the other connections of the loop do not wait.
	slowWorkBytes = 64 << 10
	// maxPreparedBytes bounds the input for which one transaction holds results. The rest is done in its turn.
	maxPreparedBytes = 64 << 20
)

// A preparation is what Prepare has returned. The zero one says that it has not run.
type preparation struct {
	result any
	err    error
}

// Prepared returns what the command's Prepare has, and runs that now if it has not run.
func (c *Call) Prepared() (any, error) {
	done := c.prepared
	if c.prepared = (preparation{}); done.result == nil && done.err == nil {
		return c.Spec.Prepare(c)
	}
	return done.result, done.err
}

// BeginWork comes in Prepare, before work on some input.
func (c *Call) BeginWork(inputs ...[]byte) {
	if cl := c.client; c.preparing {
		if cl.breakChain(); textBytes(inputs) >= slowWorkBytes {
			cl.EndBatch()
			cl.stepAside()
		}
		c.settings, c.budget.spending = c.engine.Settings.Get(), spending{}
	}
}

// AffordScratch is Afford for so much of Go's heap.
func (c *Call) AffordScratch(bytes int) error { return c.Afford(Weight{Scratch: bytes}) }

// prepare does nothing for a write that is about to be refused.
func (c *Call) prepare(spec *Spec, args [][]byte) (done preparation) {
	if spec.Flags.Has(Write) && !c.Replayed() && c.engine.WriteRefusal(c.engine.State()) != nil {
		return done
	}
	outer := c.Args
	c.Args, c.preparing = args, true
	done.result, done.err = spec.Prepare(c)
	c.Args, c.preparing = outer, false
	return done
}

// prepare does so for the whole queue, unless that will not run.
func (t *Transaction) prepare() {
	if t.spoiled || t.outdated.Load() {
		return
	}
	c, bytes := &t.client.call, 0
	t.prepared = map[int]preparation{}
	for i, args := range t.queue {
		if spec := c.engine.Table.Resolve(args); spec.Prepare != nil && bytes < maxPreparedBytes {
			t.prepared[i], bytes = c.prepare(spec, args), bytes+textBytes(args)
		}
	}
}
