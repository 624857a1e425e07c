package dispatch

import (
	"math/bits"
	"slices"
	"strconv"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
)

// maxmemory is looked at only before a command. This file keeps one command, script or
// transaction from ending the process, and refuses it before its first write where it can.

const (
	// measureStep is how much may be taken between two measures of the process.
	measureStep = 1 << 20
	// listedBytes is what a logged command takes, besides its arguments, in the lists of whoever
	// reads its transaction: the append-only file's writer, a replica, or this node after a restart.
	listedBytes = 64
)

const errExhausted = resp.Error("OOM the node has no memory left for this. Split the work, or give the node more memory.")

// A Weight is about the most memory that a command takes.
type Weight struct {
	// Key is where the result goes, or nil if it lasts only as long as the command.
	Key []byte
	// Data is the result's size, and Scratch what it takes of Go's heap meanwhile.
	Data, Scratch int
}

// A budget decides whether a Call may take more memory.
type budget struct {
	call *Call
	spending
}

// spending is what a budget knows of the running command, script or transaction.
type spending struct {
	// underway says that a refusal would now leave the work half done.
	underway bool
	// admitted says that the transaction began below maxmemory, so its scripts may write.
	admitted bool
	// settled says that other shards may have done their part, and that there was memory for this one just now.
	settled bool
	// onScratch puts the limits of a Scratch in the place of a node's.
	onScratch bool
	// weighing keeps a lookup from counting as a use.
	weighing bool
	// measuredAt is the data and the effects at the last measure, or at the first write.
	measuredAt int64
	// listed is what the effects take in such lists.
	listed int64
	// planned has the results of a transaction's earlier commands, while it is weighed.
	planned map[dbKey]int
}

// guardsMemory is false if the operator has lifted the limit, or put it above the ceiling.
func (b *budget) guardsMemory() bool {
	c := b.call
	limit := c.settings.MemoryLimit()
	return limit > 0 && limit <= c.settings.Ceiling().Bytes && !c.Replayed() && !b.onScratch
}

func (b *budget) passesRoom(bytes int) bool {
	c := b.call
	return c.engine.UsedMemory()+int64(bytes) > max(c.settings.MemoryRoom(), c.settings.MemoryLimit())
}

func (b *budget) weigh() Weight {
	c := b.call
	b.weighing = true
	w := c.Spec.Weigh(c)
	b.weighing, c.nextKey = false, 0
	c.Forget()
	return w
}

// Afford returns an OOM error if a weight is too much. A handler calls it for what Spec.Weigh
// cannot know. Work that is underway may pass the room, and take what the process has left.
func (c *Call) Afford(w Weight) error { return c.budget.afford(w) }

// Planned returns the size of what the transaction that is being weighed will have stored in a key.
func (c *Call) Planned(name []byte) int { return c.budget.planned[dbKey{c.DB(), string(name)}] }

func (b *budget) afford(w Weight) error {
	c := b.call
	if b.onScratch && (w.Data > 2*MaxCopiedBytes || c.engine.UsedMemory()+int64(w.Data) > maxScratchBytes) {
		return ErrTooLargeToCopy
	}
	large := w.Data+w.Scratch >= measureStep
	if !large && (w.Key == nil || b.settled) || !b.guardsMemory() {
		return nil
	}
	passes := b.passesRoom(w.Data)
	if passes && w.Key != nil && !b.underway {
		return errOutOfMemory
	}
	if (passes || large || c.engine.Data.Heap().Cramped()) && !b.canTake(need{data: int64(w.Data), heap: int64(w.Scratch)}, 0) {
		return errExhausted
	}
	return nil
}

// canTake adds what it takes to log the effects so far, and so many more bytes of them.
func (b *budget) canTake(n need, moreEffects int) bool {
	c := b.call
	buffer := c.effects.commands.Buffer
	logged, capacity := int64(len(buffer)+moreEffects), int64(cap(buffer))
	if capacity < logged {
		capacity = max(2*capacity, logged)
		n.block += capacity
	}
	n.heap, n.block = n.heap+logged, n.block+b.listed
	if c.settings.AppendOnly && logged > 0 {
		// The file's writer gathers a transaction in a buffer that doubles, and then frames a
		// copy. The effects' own buffer is garbage by then.
		copies := max(logged*5/2-capacity, 0)
		n.block += copies
		n.mapped = logged + 2<<bits.Len64(uint64(logged)) - copies
	}
	// Work is begun with more to spare than it needs to go on.
	if n.margin = c.settings.MemoryMargin(); b.underway {
		n.margin /= 2
	}
	return n.fits(c.settings, c.engine.Data.Heap())
}

func textBytes(args [][]byte) (bytes int) {
	for _, arg := range args {
		bytes += len(arg)
	}
	return bytes
}

// affordNested comes before each write of a script or transaction.
func (b *budget) affordNested() error {
	c := b.call
	if !b.guardsMemory() || b.settled && c.script == nil {
		return nil
	}
	size, effects := textBytes(c.Args), c.effects.commands.Buffer
	passes := c.Spec.Flags.Has(DenyOOM) && b.passesRoom(0)
	if passes && !b.underway {
		return errOutOfMemory
	}
	logged := 0
	if c.Logging() {
		logged = size + queuedArgBytes*len(c.Args)
		b.listed += int64(listedBytes + queuedArgBytes*len(c.Args))
	}
	doubles := len(effects)+logged > cap(effects) && 2*cap(effects) >= measureStep
	taken := c.engine.UsedMemory() + int64(len(effects)) + b.listed
	if b.measuredAt == 0 {
		b.measuredAt = taken
	}
	if !passes && !doubles && taken+int64(size) < b.measuredAt+measureStep {
		return nil
	}
	if !b.canTake(need{data: int64(size)}, logged) {
		return errExhausted
	}
	b.measuredAt = taken
	return nil
}

// affordQueue decides on a whole transaction, before its first command.
func (b *budget) affordQueue(t *Transaction) error {
	c := b.call
	queue := t.queue
	if !t.weighty || c.Replayed() {
		queue = nil
	}
	err := b.affordAll(queue, t.demand.flags, len(t.queue), c.client.profile.QueuedBytes)
	if err == nil {
		b.underway, b.admitted = true, t.demand.flags.Has(Scripting) && !c.engine.OutOfMemory()
	}
	return err
}

// affordCommands does that for a share, of so many bytes.
func (b *budget) affordCommands(runs [][][]byte, flags Flags, bytes int) error {
	count := len(runs)
	if !slices.ContainsFunc(runs, func(args [][]byte) bool { return b.call.engine.Table.Resolve(args).Weigh != nil }) {
		runs = nil
	}
	return b.affordAll(runs, flags, count, bytes)
}

// affordAll takes the commands only if any must be weighed.
func (b *budget) affordAll(weighty [][][]byte, flags Flags, count, bytes int) error {
	c := b.call
	var w Weight
	if weighty != nil {
		w = b.weighQueue(weighty)
	}
	if w.Key != nil && !b.underway && b.guardsMemory() && b.passesRoom(w.Data) {
		return errOutOfMemory
	}
	n := need{data: int64(w.Data), heap: int64(w.Scratch)}
	queued := int64(bytes)
	if flags.Has(DenyOOM) {
		n.data += queued
	}
	logged := 0
	if flags.Has(Write) && c.Logging() {
		// The effects' buffer outgrows several others on its way.
		logged, n.block = int(queued), 3*queued+int64(listedBytes*count)
	}
	if n.data+n.heap+n.block >= measureStep && b.guardsMemory() && !b.canTake(n, logged) {
		return errExhausted
	}
	return nil
}

// weighQueue returns the most that the queue's results take at one time.
func (b *budget) weighQueue(queue [][][]byte) (most Weight) {
	c := b.call
	outer, db, stored := c.frame, c.DB(), 0
	b.planned = map[dbKey]int{}
	defer func() { c.frame, b.planned = outer, nil }()
	plan := func(name []byte, bytes int) {
		key := dbKey{db, string(name)}
		stored, b.planned[key] = stored+bytes-b.planned[key], bytes
	}
	for _, args := range queue {
		switch spec := c.engine.Table.Resolve(args); {
		case spec.Weigh != nil:
			c.frame = frame{Args: args, Spec: spec, Reply: outer.Reply, nested: true}
			var w Weight
			c.In(db, func() { w = b.weigh() })
			most.Data, most.Scratch = max(most.Data, stored+w.Data), max(most.Scratch, w.Scratch)
			if w.Key != nil {
				most.Key = w.Key
				plan(w.Key, w.Data)
			}
		case spec.fullName == "select":
			if n, err := strconv.Atoi(string(args[1])); err == nil && n >= 0 && n < c.Databases() {
				db = n
			}
		case spec.fullName == "del" || spec.fullName == "unlink":
			for _, name := range args[1:] {
				plan(name, 0)
			}
		}
	}
	return most
}
