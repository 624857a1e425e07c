package dispatch

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// LastArgument is a Spec's Element if that comes last.
const LastArgument = -1

// maxWarmedElements is about what the processor's first cache holds.
const maxWarmedElements = 128

// warmElements does for the elements of a large collection what PlanBatch does
// for keys, wherever commands in a row name elements of one key.
func (cl *Client) warmElements(commands []resp.Command) {
	b := &cl.batch
	var key keyspace.Key
	for i := range min(len(commands), maxWarmedElements) {
		p, args := &b.plans[i], commands[i].Args
		if len(p.keys) == 0 || p.spec.Element == 0 {
			continue
		}
		if !sameKey(p.keys[0], key) {
			cl.warm(key)
			key = p.keys[0]
		}
		b.elements = append(b.elements, args[(len(args)+p.spec.Element)%len(args)])
	}
	cl.warm(key)
}

func sameKey(a, b keyspace.Key) bool { return a.Slot() == b.Slot() && bytes.Equal(a.Name, b.Name) }

// warm starts loading the gathered elements of a key, unless its stripe is busy.
func (cl *Client) warm(key keyspace.Key) {
	b, e, stripe := &cl.batch, cl.engine, keyspace.StripeOf(key.Slot())
	if len(b.elements) > 1 && e.Data.TryLock(stripe) {
		if v := &b.warmed; e.Data.Find(cl.profile.DB, key, v) && v.Chunks() != nil {
			e.Hooks.Warm(v, b.elements)
		}
		e.Data.Unlock(stripe)
	}
	clear(b.elements)
	b.elements = b.elements[:0]
}
