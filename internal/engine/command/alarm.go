package command

import (
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
)

// partsPerExpiry bounds the parts that expire under one hold of a stripe.
// Reads hide those that are left.
const partsPerExpiry = 4096

func partsAreDue(c *Call, v *keyspace.Value) bool { return v.Alarm() != 0 && v.Alarm() < c.Now() }

// expireParts answers the alarm of a value, such as a hash whose fields have deadlines.
func expireParts(c *Call, v *keyspace.Value) {
	t, name := types.Of(v).(types.Expirer), c.Keep(v.Key())
	args := [][]byte{name}
	for len(args) <= partsPerExpiry && partsAreDue(c, v) {
		args = append(args, t.ExpireFirst(v))
	}
	if next := v.Alarm(); partsAreDue(c, v) {
		// Only an alarm that is set anew rings again.
		v.SetAlarm(0)
		v.SetAlarm(next)
	}
	command, class, event := t.Expiry()
	c.Counters().ExpiredFields += int64(len(args) - 1)
	c.Effect(command, args...)
	c.Changed(name, class, event)
	if c.NotifyFields(name, event, args[1:], 1); t.IsEmpty(v) {
		removeEmptied(c, name, v)
	}
}
