package admin

import (
	"context"
	"errors"
	"math"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/internal/persist/aof"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
	"github.com/holdfast-kv/holdfast/replication"
)

func (r Roles) waitFamily() Family {
	fewest := []string{"request_policy:all_shards", "response_policy:agg_min"}
	return Family{Group: "generic", Category: acl.Connection, Commands: []Spec{
		{Name: "wait", Arity: 3, Flags: blocking, Tips: fewest, RunAdmin: r.wait, Syntax: "numreplicas timeout",
			Summary: "Waits until replicas have the connection's writes, and returns how many do."},
		{Name: "waitaof", Arity: 4, Flags: blocking, Tips: fewest, RunAdmin: r.waitAOF, Syntax: "numlocal numreplicas timeout",
			Summary: "Waits until the connection's writes are in append-only files."},
	}}
}

func (r Roles) wait(c *Call) error {
	if _, isReplica := r.Master(); isReplica {
		return resp.Error("ERR WAIT cannot be used with replica instances. Please also note that if a replica is configured " +
			"to be writable (which is not the default) writes to replicas are just local and are not propagated.")
	}
	replicas, err := parse.Int(c.Args[1])
	if err != nil {
		return err
	}
	holders, err := r.awaitReplicas(c, replication.Demand{Replicas: int(replicas)}, c.Args[2], nil)
	c.Reply.Int(holders)
	return err
}

func (r Roles) waitAOF(c *Call) error {
	local, err := parse.IntIn(c.Args[1], 0, 1, nil)
	if err != nil {
		return err
	}
	replicas, err := parse.IntIn(c.Args[2], 0, math.MaxInt64, parse.ErrNegative)
	if err != nil {
		return err
	}
	if _, err := parse.Milliseconds(c.Now(), c.Args[3]); err != nil {
		return err
	}
	if _, isReplica := r.Master(); isReplica {
		return resp.Error("ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas " +
			"are just local and are not propagated.")
	}
	if local > 0 && !c.Settings().AppendOnly {
		return errNoAOF
	}
	offset := lastWrite(c)
	onDisk := func(status aof.Status) bool { return status.Synced >= offset }
	var awaitDisk func(context.Context) (bool, error)
	if local > 0 {
		awaitDisk = func(ctx context.Context) (bool, error) {
			status := r.Files.AOF.Await(ctx, func(status aof.Status) bool { return onDisk(status) || !status.Enabled })
			if !status.Enabled {
				return false, errNoAOF
			}
			return onDisk(status), nil
		}
		if status := r.Files.AOF.Status(); status.Enabled && onDisk(status) {
			awaitDisk = nil
		}
	}
	holders, err := r.awaitReplicas(c, replication.Demand{Replicas: int(replicas), OnDisk: true}, c.Args[3], awaitDisk)
	c.Reply.Array(2)
	c.Reply.Flag(onDisk(r.Files.AOF.Status()))
	c.Reply.Int(holders)
	return err
}

const errNoAOF = resp.Error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")

// lastWrite allows for a log that has been replaced by a shorter one since the client wrote.
func lastWrite(c *Call) log.Offset { return min(c.Client.LastWrite(), c.Engine.Log.End()) }

// awaitReplicas returns how many replicas have the client's writes. It first waits for
// local, which may be nil and reports whether it was satisfied before ctx ended.
func (r Roles) awaitReplicas(c *Call, demand replication.Demand, timeoutArg []byte, local func(context.Context) (bool, error)) (holders int, err error) {
	timeout, err := parse.Milliseconds(c.Now(), timeoutArg)
	if err != nil {
		return 0, err
	}
	demand.Offset = lastWrite(c)
	if holders = r.Replicator.Holders(demand); holders >= demand.Replicas && local == nil || !c.CanBlock() {
		return holders, nil
	}
	c.Wait(func(ctx context.Context) {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		met, leading := true, true
		if local != nil {
			met, err = local(ctx)
		}
		if err == nil {
			holders, leading = r.Replicator.Wait(ctx, demand)
		}
		if cause := context.Cause(ctx); !leading {
			err = dispatch.ErrRoleChanged
		} else if err == nil && (!met || holders < demand.Replicas) && !errors.Is(cause, context.DeadlineExceeded) {
			err = cause
		}
	})
	return holders, err
}
