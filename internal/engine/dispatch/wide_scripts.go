package dispatch

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// maxWideScripts is how many scripts are told apart in one period.
	maxWideScripts = 256
	// maxKeyPairs is how many pairs of keys are kept for one of them.
	maxKeyPairs = 32
	// maxExampleBytes is where the name of a key or function is cut.
	maxExampleBytes = 100
)

// WideScripts remembers the scripts that have used keys of several slots in one run, so that
// a plan to move slots can say which it would break. Past its bounds it loses detail, but no slot.
type WideScripts struct {
	mu sync.Mutex // guards the rest; a leaf
	// current is for the period of message.ScriptMemory that has the number period, and previous for the one before.
	current, previous map[message.ScriptID]*wideScript
	period            int64
	// epoch is the latest in which the node was master, and appointed is when that began.
	epoch     topology.Epoch
	appointed time.Time
}

type wideScript struct {
	lastRun time.Time
	// paired has the slots of pairs, side by side for a quick search.
	paired   [][2]slots.Slot
	pairs    [][2]message.ScriptKey
	unpaired slots.Set
}

func (w *WideScripts) follow(epoch topology.Epoch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if epoch != 0 && epoch != w.epoch {
		w.epoch, w.appointed = epoch, time.Now()
	}
}

// add records that a script has used the first key together with each of the others.
func (w *WideScripts) add(now time.Time, id message.ScriptID, keys []message.ScriptKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.age(now)
	script := w.open(id)
	script.lastRun = now
	first := keys[0]
	for _, key := range keys[1:] {
		switch pair := [2]slots.Slot{first.Slot, key.Slot}; {
		case script.unpaired.Has(first.Slot) && script.unpaired.Has(key.Slot), slices.Contains(script.paired, pair):
		case len(script.pairs) < maxKeyPairs:
			script.paired = append(script.paired, pair)
			script.pairs = append(script.pairs, [2]message.ScriptKey{cloneKey(first), cloneKey(key)})
		default:
			script.unpaired.Add(first.Slot)
			script.unpaired.Add(key.Slot)
		}
	}
}

func cloneKey(key message.ScriptKey) message.ScriptKey {
	return message.ScriptKey{Slot: key.Slot, Name: bytes.Clone(key.Name)}
}

func (w *WideScripts) open(id message.ScriptID) *wideScript {
	id.Name = id.Name[:min(len(id.Name), maxExampleBytes)]
	script := w.current[id]
	if script == nil && len(w.current) >= maxWideScripts {
		id = message.ScriptID{}
		script = w.current[id]
	}
	if script == nil {
		script = new(wideScript)
		w.current[message.ScriptID{Name: strings.Clone(id.Name), IsFunction: id.IsFunction}] = script
	}
	return script
}

// age forgets what is older than the previous period. A clock that is set back forgets nothing.
func (w *WideScripts) age(now time.Time) {
	period := now.Unix() / int64(message.ScriptMemory/time.Second)
	if period <= w.period {
		return
	}
	if w.previous = nil; period == w.period+1 {
		w.previous = w.current
	}
	w.current, w.period = map[message.ScriptID]*wideScript{}, period
}

// Recall answers control.WideScripts. now is the engine's time.
func (w *WideScripts) Recall(now time.Time) (reply message.WideScriptsReply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.age(now)
	if w.epoch != 0 {
		reply.SinceAppointed = time.Since(w.appointed)
	}
	for _, scripts := range []map[message.ScriptID]*wideScript{w.current, w.previous} {
		for id, script := range scripts {
			// Pairs are only appended, so the reply can share them.
			reply.Scripts = append(reply.Scripts, message.WideScript{
				ScriptID: id, SinceRun: max(now.Sub(script.lastRun), 0), Pairs: slices.Clip(script.pairs), Unpaired: script.unpaired,
			})
		}
	}
	return reply
}
