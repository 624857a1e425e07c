package dispatch

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/store/tokens"
	"github.com/holdfast-kv/holdfast/slots"
)

// This file says which commands HOLDFAST ONCE wraps, and when two of them are the same.

const (
	// onceWords come before the inner command: HOLDFAST, ONCE and the token.
	onceWords     = 3
	maxTokenBytes = 1024
	// keylessSlot holds the tokens of commands without keys in a cluster.
	keylessSlot slots.Slot = 0
)

// AddOnce declares HOLDFAST ONCE, after its container.
func (t *Table) AddOnce() {
	t.Add(Family{Group: "server", Commands: []Spec{{Name: "holdfast", Subcommands: []Spec{{
		Name: "once", Arity: -(onceWords + 1), Flags: Write | NoScript | NoMandatoryKeys, Quotes: onceWords,
		Keys: []KeySpec{{Flags: RW | Access | Update | VariableFlags}}, FindKeys: t.findOnceKeys, SessionSlot: t.slotOfOnce,
		Run:    func(*Call) error { return resp.Error("ERR HOLDFAST ONCE cannot be part of a script") },
		Syntax: "token command [arg ...]", Summary: "Runs a command only once for a token, and gives each repeat the same reply.",
		Differs: "See [the proxy](proxy.md#holdfast-once). It also works without one.",
	}}}}})
	t.once = t.byName["holdfast"].subcommands["once"]
}

// Unwrap returns the command in a client's HOLDFAST ONCE, or nil if it is another, or wraps none of the right arity.
func (t *Table) Unwrap(spec *Spec, args [][]byte) (inner *Spec, innerArgs [][]byte) {
	if spec != t.once || len(args) <= onceWords {
		return nil, nil
	}
	args = args[onceWords:]
	if inner = t.lookupOffered(args[0]).narrow(args); inner == nil || inner == t.once || inner.Run == nil || !inner.Accepts(len(args)) {
		return nil, nil
	}
	return inner, args
}

func (t *Table) findOnceKeys(args [][]byte, found []KeyArg) []KeyArg {
	inner, args := t.Unwrap(t.once, args)
	if inner == nil {
		return found
	}
	first := len(found)
	found, _ = inner.KeyArgs(args, found) // A malformed command fails before it touches a key.
	for i := range found[first:] {
		found[first+i].Index += onceWords
	}
	return found
}

func (t *Table) slotOfOnce(args [][]byte) (slots.Slot, bool) {
	var room [4]KeyArg
	inner, _ := t.Unwrap(t.once, args)
	return keylessSlot, inner != nil && !inner.Flags.Has(RunsQueue) && len(t.findOnceKeys(args, room[:0])) == 0
}

// futureSlot returns the slot that a cluster would give a single shard's token. It moves with that, if the shard becomes one.
func (cl *Client) futureSlot(p *plan) slots.Slot {
	if len(p.keys) > 0 {
		return slots.Of(p.keys[0].Name)
	}
	for i := 0; p.flags.Has(RunsQueue) && i < len(cl.transaction.queue); i++ {
		queued := cl.transaction.queue[i]
		if keys, _ := cl.engine.Table.Resolve(queued).KeyArgs(queued, nil); len(keys) > 0 {
			return slots.Of(queued[keys[0].Index])
		}
	}
	return keylessSlot
}

// idInCluster returns the id under which a slot has a token from its time in a single shard, and otherwise the usual one.
func (e *Engine) idInCluster(slot slots.Slot, token []byte) tokens.ID {
	if e.Converted {
		id := tokens.IDOf(keylessSlot, token)
		if earlier := e.Tokens.Find(id, e.tokenTime()); earlier != nil && earlier.Slot() == slot {
			return id
		}
	}
	return tokens.IDOf(slot, token)
}

// checkWrappable returns why HOLDFAST ONCE cannot run a command, if it cannot. inner is that of Unwrap.
func (cl *Client) checkWrappable(inner *Spec, args [][]byte) error {
	table, t, inCluster := &cl.engine.Table, &cl.transaction, cl.engine.Settings.Get().ClusterEnabled
	switch token := cl.call.Args[onceWords-1]; {
	case cl.origin.replays():
		return resp.Error("ERR a master may not send 'holdfast|once'")
	case len(token) == 0 || len(token) > maxTokenBytes:
		return resp.Errorf("ERR A token has from 1 to %d bytes", maxTokenBytes)
	case inner == nil:
		if inner = table.lookupOffered(args[0]).narrow(args); inner == nil {
			return table.unknown(args)
		} else if inner == table.once {
			return resp.Error("ERR HOLDFAST ONCE cannot wrap itself")
		}
		return inner.WrongArity()
	case !inner.Flags.Has(RunsQueue) && t.Begun():
		return resp.Error("ERR HOLDFAST ONCE cannot be queued. End the transaction with HOLDFAST ONCE token EXEC.")
	case !inner.Flags.Has(RunsQueue):
		return inner.refuseOnce(inCluster)
	case !t.Begun() || t.spoiled:
		return nil // EXEC says so itself.
	case inCluster && !t.demand.hasKey:
		return resp.Error("ERR In a cluster, HOLDFAST ONCE needs a transaction with a key, whose slot keeps the token")
	}
	for _, queued := range t.queue {
		spec := table.Resolve(queued)
		if err := spec.refuseOnce(inCluster); err != nil && !slices.Contains([]string{"ping", "echo", "time", "unwatch"}, spec.fullName) {
			return err
		}
	}
	return nil
}

func (s *Spec) refuseOnce(inCluster bool) error {
	var reason string
	switch allKeys := s.Flags.Has(AllKeys|Roving) && (len(s.Keys) == 0 || s.Keys[0].Flags&NotKey != 0); {
	case s.RunAdmin != nil || !s.Flags.Has(Write|ReadOnly|Scripting|MayReplicate):
		reason = "it is about a connection or a server, and not about data"
	case allKeys && !s.Flags.Has(Write):
		reason = "it reads a whole database, and can simply be sent again"
	case allKeys && inCluster:
		reason = "in a cluster it covers all slots, and a token belongs to one"
	default:
		return nil
	}
	return resp.Errorf("ERR HOLDFAST ONCE cannot wrap %s: %s", s.spoken(), reason)
}

// digest is the same for two calls that mean the same, and would get their replies in the same form.
func (cl *Client) digest(spec *Spec, args [][]byte) tokens.Digest {
	sum := sha256.New()
	var room [binary.MaxVarintLen64]byte
	number := func(n int) { sum.Write(binary.AppendUvarint(room[:0], uint64(n))) }
	command := func(spec *Spec, args [][]byte) {
		name, words := essence(spec, args)
		number(len(name))
		sum.Write([]byte(name))
		number(len(words))
		for _, word := range words {
			number(len(word))
			sum.Write(word)
		}
	}
	if number(cl.profile.DB); cl.call.Reply.RESP3 {
		number(3)
	} else {
		number(2)
	}
	if command(spec, args); spec.Flags.Has(RunsQueue) {
		for _, queued := range cl.transaction.queue {
			command(cl.engine.Table.Resolve(queued), queued)
		}
	}
	var whole [sha256.Size]byte
	return tokens.Digest(sum.Sum(whole[:0]))
}

// essence leaves out what may differ when a client or a proxy sends a command again.
func essence(spec *Spec, args [][]byte) (name string, words [][]byte) {
	switch name = spec.fullName; name {
	case "eval", "eval_ro":
		sha := sha1.Sum(args[1])
		return "evalsha" + name[len("eval"):], append([][]byte{hex.AppendEncode(nil, sha[:])}, args[2:]...)
	case "evalsha", "evalsha_ro":
		return name, append([][]byte{bytes.ToLower(args[1])}, args[2:]...)
	case "xread":
		// Once it has blocked, its IDs are replaced by those that they stood for.
		keys, _ := spec.KeyArgs(args, nil)
		if len(keys) > 0 && slices.ContainsFunc(args[:keys[0].Index], func(arg []byte) bool { return bytes.EqualFold(arg, []byte("BLOCK")) }) {
			args = args[:keys[len(keys)-1].Index+1]
		}
	}
	return name, args[1:]
}
