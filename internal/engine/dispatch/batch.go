package dispatch

import (
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// maxPrefetchedKeys is well within what the processor's second cache holds.
	maxPrefetchedKeys = 1024
	// prefetchDistance is how many keys ahead of the running command entries are loaded, at least.
	prefetchDistance = 4
	// prefetchedAtOnce is how many entries are asked for together. The processor drops the requests for many more.
	prefetchedAtOnce = 5
	// maxKeptItems bounds the scratch slices that a client keeps between commands.
	maxKeptItems = 2048
)

// A batch is the commands of one socket read, planned before any runs.
type batch struct {
	plans []plan
	next  int
	keys  []keyspace.Key
	found []KeyArg
	// leads goes with keys. The entries of the first prefetched have been asked for,
	// and the first reached belong to commands that have begun.
	leads               []keyspace.Lead
	prefetched, reached int
	// elements and warmed are scratch space for warmElements.
	elements [][]byte
	warmed   keyspace.Value
	// lastName and lastSpec spare most lookups, because pipelines repeat a command.
	lastName []byte
	lastSpec *Spec
	// current is the latest top-level command. finished counts calls since EndBatch.
	current  *Spec
	finished int64
}

// A plan is a command's spec and what it needs in order to run.
type plan struct {
	// spec is nil for an unknown command.
	spec *Spec
	keys []keyspace.Key
	demand
	// renamed says that the command was sent by another name than its own, which must not reach the log.
	renamed bool
}

// A demand is what a command, or a whole transaction, asks of the node.
type demand struct {
	// flags holds those that any of the commands has, and lacks those that any lacks.
	flags, lacks Flags
	stripes      keyspace.Stripes
	// slot is that of the first key, if there is one.
	slot              slots.Slot
	hasKey, crossSlot bool
	// anyStripe says of one command that it needs a stripe, and not the one in stripes.
	anyStripe bool
}

func (d *demand) addSlot(slot slots.Slot) {
	if !d.hasKey {
		d.slot, d.hasKey = slot, true
	}
	d.crossSlot = d.crossSlot || slot != d.slot
	d.stripes |= keyspace.StripeOf(slot)
}

func (d *demand) add(other demand) {
	if other.hasKey {
		d.addSlot(other.slot)
	}
	d.flags |= other.flags
	d.lacks |= other.lacks
	d.stripes |= other.stripes
	d.crossSlot = d.crossSlot || other.crossSlot
}

// PlanBatch plans the commands, and starts loading their keys so that the
// cache misses overlap.
func (cl *Client) PlanBatch(commands []resp.Command) {
	b := &cl.batch
	b.empty()
	cl.countPipeline(len(commands))
	for i := range commands {
		b.plans = append(b.plans, plan{})
		if cl.engine.Table.renamed == nil {
			cl.plan(&b.plans[i], commands[i].Args)
		} else {
			b.plans[i].renamed = !cl.planRenamed(&b.plans[i], commands[i].Args)
		}
	}
	b.prefetchBuckets(cl.engine.Data, cl.profile.DB)
	if len(commands) > 1 {
		cl.warmElements(commands)
	}
}

// Anticipate starts loading the entries of the first commands.
func (cl *Client) Anticipate() { cl.batch.prefetchEntries() }

// BeginBatch starts the clock of the first command.
func (cl *Client) BeginBatch() { cl.resetClocks() }

// empty wipes the plans and keys, since one that no later batch overwrote would keep
// the whole buffer that it was read from.
func (b *batch) empty() {
	clear(b.plans)
	clear(b.keys)
	b.plans, b.keys, b.leads = b.plans[:0], reuse(b.keys), b.leads[:0]
	b.next, b.prefetched, b.reached = 0, 0, 0
}

// advance returns the next plan, and starts loading the entries of it and the plans after it.
func (b *batch) advance() *plan {
	p := &b.plans[b.next]
	b.next, b.current, b.reached = b.next+1, p.spec, b.reached+len(p.keys)
	b.prefetchEntries()
	return p
}

func (b *batch) prefetchBuckets(data *keyspace.Keyspace, db int) {
	b.leads = data.PrefetchBuckets(db, b.keys[:min(len(b.keys), maxPrefetchedKeys)], b.leads)
}

func (b *batch) prefetchEntries() {
	for b.prefetched < min(b.reached+prefetchDistance, len(b.leads)) {
		group := b.leads[b.prefetched:min(b.prefetched+prefetchedAtOnce, len(b.leads))]
		keyspace.PrefetchEntries(group)
		b.prefetched += len(group)
	}
}

// EndBatch publishes the batch's statistics and wakes the log's readers.
func (cl *Client) EndBatch() {
	cl.breakChain()
	cl.stats.KeepLatency = cl.engine.Settings.Get().LatencyTracking
	cl.stats.Flush()
	if cl.lastSpec.Load() != cl.batch.current {
		cl.lastSpec.Store(cl.batch.current)
	}
	cl.commands.Add(cl.batch.finished)
	cl.batch.finished = 0
	if cl.logged {
		cl.logged = false
		cl.engine.Log.Wake()
	}
	if cl.misdirected {
		cl.sendAway()
	}
}

func (cl *Client) plan(p *plan, args [][]byte) {
	b := &cl.batch
	spec := b.resolve(&cl.engine.Table, args)
	if p.spec = spec; spec == nil || !spec.Accepts(len(args)) {
		return
	}
	p.flags, p.lacks = spec.Flags, ^spec.Flags
	first := len(b.keys)
	if spec.hasOneKey {
		key := cl.engine.Data.Locate(args[1])
		b.keys = append(b.keys, key)
		p.keys, p.slot, p.hasKey, p.stripes = b.keys[first:], key.Slot(), true, keyspace.StripeOf(key.Slot())
		return
	}
	var wellFormed bool
	b.found, wellFormed = spec.KeyArgs(args, reuse(b.found))
	for _, found := range b.found {
		key := cl.engine.Data.Locate(args[found.Index])
		b.keys = append(b.keys, key)
		p.addSlot(key.Slot())
	}
	p.keys = b.keys[first:]
	switch {
	case !wellFormed || spec.Flags.Has(AllKeys):
		p.stripes = keyspace.AllStripes
	case spec.Flags.Has(Scripting|WholeSlot) && !(p.hasKey && cl.engine.Settings.Get().ClusterEnabled && cl.session == nil && cl.origin != fromMaster):
		p.stripes = keyspace.AllStripes
	case p.stripes == 0 && spec.Flags.Has(Write|MayReplicate|ChangesCache):
		// Any one stripe orders a log entry with snapshots and changes of state.
		p.stripes, p.anyStripe = 1, true
	}
}

func (b *batch) resolve(table *Table, args [][]byte) *Spec {
	if b.lastSpec != nil && string(args[0]) == string(b.lastName) {
		return b.lastSpec
	}
	spec := table.Resolve(args)
	if spec != nil && spec.subcommands == nil && len(spec.fullName) == len(args[0]) {
		b.lastName, b.lastSpec = append(b.lastName[:0], args[0]...), spec
	}
	return spec
}

// reuse empties a scratch slice, and lets go of one that a huge command grew.
func reuse[T any](items []T) []T {
	if cap(items) > maxKeptItems {
		return nil
	}
	return items[:0]
}
