package command

import "github.com/holdfast-kv/holdfast/internal/persist/rebuild"

// logIfApart logs what a key now holds in place of the command that filled it from others, if
// a reader of the log needs that. It reports whether it did.
func logIfApart(c *Call, name []byte) bool {
	if !c.LogsApart(name) {
		return false
	}
	if v := c.Peek(name); v == nil {
		c.Effect("DEL", name)
	} else {
		encoder := rebuild.Encoder{Emit: func(command []byte) error { c.EncodedEffect(command); return nil }}
		_ = encoder.Encode(name, v.Deadline(), v) // Only Emit could fail.
	}
	return true
}

// movesApart is LogsApart for a command that changes both of its keys, which come first.
func movesApart(c *Call) bool { return c.LogsApart(c.Args[1]) || c.LogsApart(c.Args[2]) }

// withLoggedResult adds to the weight of a command that stores a result what logIfApart takes.
func withLoggedResult(c *Call, w weight) weight {
	if w.Key != nil && c.LogsApart(w.Key) {
		w.Scratch += loggedCopies * 2 * w.Data // A short element doubles with its framing.
	}
	return w
}
