package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/slots"
)

// slotReaders knows who picks some slots out of the log. Such a reader can do nothing with a
// command that fills a key of its slots from the keys of others.
type slotReaders struct {
	mu   sync.Mutex // guards sets; a leaf
	sets []*slots.Set
	// wanted is the union of sets, or nil if there are none.
	wanted atomic.Pointer[slots.Set]
}

// ReadBySlot makes LogsApart hold for some slots until done is called. Like a State, it applies
// to the commands that get their stripes from now on.
func (e *Engine) ReadBySlot(set slots.Set) (done func()) {
	r := &e.slotReaders
	r.change(func() { r.sets = append(r.sets, &set) })
	return func() {
		r.change(func() { r.sets = slices.DeleteFunc(r.sets, func(other *slots.Set) bool { return other == &set }) })
	}
}

func (r *slotReaders) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if edit(); len(r.sets) == 0 {
		r.wanted.Store(nil)
		return
	}
	var wanted slots.Set
	for _, set := range r.sets {
		wanted = wanted.Union(*set)
	}
	r.wanted.Store(&wanted)
}

// LogsApart reports whether the command must log what it does to a key without naming its other
// keys, because some of those are in another slot, and a reader of the log wants the key's.
func (c *Call) LogsApart(name []byte) bool {
	wanted := c.engine.slotReaders.wanted.Load()
	return wanted != nil && c.straddles(wanted, slots.Of(name))
}

func (c *Call) straddles(wanted *slots.Set, slot slots.Slot) bool {
	if !wanted.Has(slot) || !c.Logging() {
		return false
	}
	keys, _ := c.Spec.KeyArgs(c.Args, nil)
	return slices.ContainsFunc(keys, func(key KeyArg) bool { return slots.Of(c.Args[key.Index]) != slot })
}

// EncodedEffect is Effect for a command that is in RESP already, in a handler that has checked LogsApart.
func (c *Call) EncodedEffect(command []byte) {
	c.rewritten = true
	c.effects.begin(c.DB()).Raw(command)
}
