package command

import (
	"cmp"
	"math"
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/persist/rdb"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
)

// RestoreSyntax shows the arguments of RESTORE.
const RestoreSyntax = "key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]"

var dumpFamily = Family{Group: "generic", Category: acl.Keyspace, Commands: []Spec{
	{Name: "dump", Arity: 2, Flags: readOnly, Keys: firstKey(reads), Tips: dispatch.Nondeterministic, Run: dump,
		Syntax: "key", Summary: "Returns a value in the format of RDB, for RESTORE."},
	{Name: "restore", Arity: -4, Flags: write | denyOOM, Categories: acl.Dangerous, Keys: firstKey(overwrites), Run: Restore,
		Syntax: RestoreSyntax, Summary: "Creates a key from what DUMP returned."},
}}

// Payload returns what DUMP does.
func Payload(c *Call, v *keyspace.Value) []byte {
	return rdb.DumpFor(nil, v, c.Settings().RDBDialect == "valkey")
}

// payloads holds buffers of up to maxKeptPayload bytes, which spare a DUMP the growth of a new one.
var payloads = sync.Pool{New: func() any { return new([]byte) }}

const maxKeptPayload = 2 << 20

func dump(c *Call) error {
	v := c.Find(c.Args[1])
	if v == nil {
		c.Reply.Null()
		return nil
	}
	buffer := payloads.Get().(*[]byte)
	*buffer = rdb.DumpFor((*buffer)[:0], v, c.Settings().RDBDialect == "valkey")
	if c.Reply.Bulk(*buffer); cap(*buffer) <= maxKeptPayload {
		payloads.Put(buffer)
	}
	return nil
}

// restoreOptions has -1 for an idle time or frequency that was not given.
type restoreOptions struct {
	replace, absolute      bool
	idleSeconds, frequency int64
}

func parseRestoreOptions(o parse.Options) (r restoreOptions, err error) {
	for r.idleSeconds, r.frequency = -1, -1; o.More() && err == nil; {
		switch {
		case o.Flag("REPLACE"):
			r.replace = true
		case o.Flag("ABSTTL"):
			r.absolute = true
		case r.frequency < 0 && o.With("IDLETIME", 1):
			r.idleSeconds, err = parse.UpTo(o.Next(), math.MaxInt64, "ERR Invalid IDLETIME value, must be >= 0")
		case r.idleSeconds < 0 && o.With("FREQ", 1):
			r.frequency, err = parse.UpTo(o.Next(), 255, "ERR Invalid FREQ value, must be >= 0 and <= 255")
		default:
			err = parse.ErrSyntax
		}
	}
	return r, err
}

func (r restoreOptions) deadline(c *Call, ttl []byte) (int64, error) {
	deadline, err := parse.UpTo(ttl, math.MaxInt64, "ERR Invalid TTL value, must be >= 0")
	if err != nil || deadline == 0 || r.absolute {
		return deadline, err
	}
	deadline, fits := number.AddInt(deadline, c.Now())
	if !fits {
		return 0, errExpireTime(c)
	}
	return deadline, nil
}

// Restore is the handler of RESTORE.
func Restore(c *Call) error {
	name, payload := c.Args[1], c.Args[3]
	r, err := parseRestoreOptions(c.Args[4:])
	if err != nil {
		return err
	}
	old := c.Find(name)
	if old != nil && !r.replace {
		return resp.Error("BUSYKEY Target key name already exists.")
	}
	deadline, err := r.deadline(c, c.Args[2])
	if err != nil {
		return err
	}
	restored := c.NewValue(keyspace.String)
	var refusal error
	mayExpand := func(bytes int) bool {
		refusal = c.Afford(dispatch.Weight{Key: name, Data: bytes, Scratch: 2 * bytes})
		return refusal == nil
	}
	if err := rdb.Restore(payload, restored, rdb.Options{Encoding: thresholds(c), MayExpand: mayExpand}); err != nil {
		restored.Remove()
		return cmp.Or(refusal, err)
	}
	c.Reply.OK()
	if deadline != 0 && c.Passed(deadline) {
		if restored.Remove(); old != nil {
			c.Delete(name, old)
			c.Effect("DEL", name)
		}
		return nil
	}
	way := makeWayFor(c, name, true)
	v := c.Store(name, restored)
	v.SetDeadline(deadline)
	c.Changed(name, config.EventGeneric, "restore")
	switch policy := c.Eviction(); {
	case policy.CountsUses() && r.frequency >= 0:
		v.SetAccess(policy.WithFrequency(int(r.frequency)))
	case !policy.CountsUses() && r.idleSeconds >= 0:
		v.SetAccess(policy.WithIdleSeconds(r.idleSeconds))
	}
	way.announce(c, name, v.Kind())
	c.Effect("RESTORE", name, c.IntArg(deadline), payload, []byte("REPLACE"), []byte("ABSTTL"))
	return nil
}
