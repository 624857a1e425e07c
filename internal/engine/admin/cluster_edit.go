package admin

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// editPatience is long because tools never try again, and leave their slot open. In a
	// transaction, whose wait nothing can interrupt, it is only enough for an election.
	editPatience, transactionEditPatience = time.Minute, 10 * time.Second

	errInvalidSlot = resp.Error("ERR Invalid or out of range slot")
)

// clusterEditFamily holds the subcommands that the sentinels carry out.
func (r Roles) clusterEditFamily() Family {
	specs := []Spec{
		{Name: "meet", Arity: -4, RunAdmin: r.clusterMeet, Syntax: "ip port [bus-port]",
			Summary: "Gives this node and another a place in the cluster, as masters without slots.",
			Differs: "The other node must be registered with the same sentinels and group."},
		{Name: "addslots", Arity: -3, RunAdmin: r.editsSlots(message.AddSlots, 1), Syntax: "slot [slot ...]",
			Summary: "Takes slots that have no owner."},
		{Name: "addslotsrange", Arity: -4, RunAdmin: r.editsSlots(message.AddSlots, 2), Syntax: "first last [first last ...]",
			Summary: "Takes ranges of slots that have no owner."},
		{Name: "delslots", Arity: -3, RunAdmin: r.editsSlots(message.DelSlots, 1), Syntax: "slot [slot ...]",
			Summary: "Leaves slots without an owner.", Differs: "Only their owner takes it, and it holds for the whole cluster."},
		{Name: "delslotsrange", Arity: -4, RunAdmin: r.editsSlots(message.DelSlots, 2), Syntax: "first last [first last ...]",
			Summary: "Leaves ranges of slots without an owner.", Differs: "Only their owner takes it, and it holds for the whole cluster."},
		{Name: "flushslots", Arity: 2, RunAdmin: r.clusterFlushSlots, Summary: "Gives up all slots of a master without keys."},
		{Name: "setslot", Arity: -4, RunAdmin: r.clusterSetSlot, Syntax: "slot <IMPORTING id | MIGRATING id | NODE id | STABLE> [TIMEOUT milliseconds]",
			Summary: "Opens a slot for moving key by key, closes it, or gives it an owner.",
			Differs: "NODE holds for the whole cluster, and is refused while the owner has keys in the slot. " +
				"Once the target has keys, the move can only be finished: STABLE is refused. TIMEOUT is ignored, because replicas learn from the sentinels."},
		{Name: "replicate", Arity: -3, RunAdmin: r.clusterReplicate, Syntax: "node-id", Summary: "Makes this node a replica of a master."},
		{Name: "forget", Arity: 3, RunAdmin: r.clusterForget, Syntax: "node-id", Summary: "Takes another node out of the cluster.",
			Differs: "It holds for the whole cluster, and is refused for a master that has slots."},
		{Name: "reset", Arity: -2, Flags: admin | noScript | dispatch.Stale, RunAdmin: r.clusterReset, Syntax: "[HARD | SOFT]", Summary: "Takes this node out of the cluster, and empties it.",
			Differs: "HARD is SOFT: the node keeps its id."},
		{Name: "failover", Arity: -2, RunAdmin: r.clusterFailover, Syntax: "[FORCE | TAKEOVER]", Summary: "Begins to promote this replica.",
			Differs: "FORCE and TAKEOVER change nothing: only holdfast failover --accept-data-loss promotes a replica that is not in sync."},
		{Name: "set-config-epoch", Arity: 3, RunAdmin: setConfigEpoch, Syntax: "epoch", Summary: "Is accepted and ignored.",
			Differs: "The sentinels give out the epochs."},
		{Name: "bumpepoch", Arity: 2, RunAdmin: r.clusterBumpEpoch, Tips: dispatch.Nondeterministic, Summary: "Returns the shard's epoch.",
			Differs: "No two shards share an epoch, so none needs raising."},
	}
	for i := range specs {
		specs[i].Flags = cmp.Or(specs[i].Flags, admin|dispatch.Stale|dispatch.NoAsyncLoading)
		specs[i].RunAdmin = inCluster(withoutKeys(specs[i].RunAdmin))
	}
	return Family{Group: "cluster", Commands: []Spec{{Name: "cluster", Subcommands: specs}}}
}

// withoutKeys keeps a wait for the sentinels from holding up other clients.
func withoutKeys(run func(*Call) error) func(*Call) error {
	return func(c *Call) error {
		if c.HoldsStripes() {
			return resp.Errorf("ERR '%s' cannot share a transaction with commands that use keys", c.Spec.FullName())
		}
		return run(c)
	}
}

// askSentinels answers OK if a call succeeds. Tools send these commands in transactions too.
func askSentinels(c *Call, ask func(context.Context) error) (err error) {
	within := func(ctx context.Context, patience time.Duration) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err = ask(ctx)
	}
	if c.CanBlock() {
		c.Wait(func(ctx context.Context) { within(ctx, editPatience) })
	} else {
		within(context.Background(), transactionEditPatience)
	}
	if err != nil && !message.Is(err, message.Refused) {
		return fmt.Errorf("the change may or may not take effect: %w", err)
	}
	c.Reply.OK()
	return err
}

func (r Roles) edit(c *Call, request message.EditRequest) error {
	return askSentinels(c, func(ctx context.Context) error { return r.Managed.Edit(ctx, request) })
}

func (r Roles) clusterMeet(c *Call) error {
	if len(c.Args) > 5 {
		return c.Spec.WrongArity()
	}
	for i, name := range []string{"base", "bus"}[:len(c.Args)-3] {
		if _, err := parse.Int(c.Args[3+i]); err != nil {
			return resp.Errorf("ERR Invalid %s port specified: %s", name, c.Args[3+i])
		}
	}
	addr, err := netip.ParseAddrPort(net.JoinHostPort(string(c.Args[2]), string(c.Args[3])))
	if err != nil {
		return resp.Errorf("ERR Invalid node address specified: %s:%s", c.Args[2], c.Args[3])
	}
	return r.edit(c, message.EditRequest{Op: message.Meet, Addr: addr.String()})
}

func parseSlot(arg []byte) (slots.Slot, error) {
	slot, err := parse.IntIn(arg, 0, slots.Count-1, errInvalidSlot)
	return slots.Slot(slot), err
}

// parseSlotRanges reads ranges of one argument each, or of two.
func parseSlotRanges(args [][]byte, width int) (set slots.Set, err error) {
	for ; len(args) > 0; args = args[width:] {
		first, err := parseSlot(args[0])
		last, lastErr := parseSlot(args[width-1])
		if err != nil || lastErr != nil {
			return set, errInvalidSlot
		}
		if first > last {
			return set, resp.Errorf("ERR start slot number %d is greater than end slot number %d", first, last)
		}
		for slot := first; slot <= last; slot++ {
			if set.Has(slot) {
				return set, resp.Errorf("ERR Slot %d specified multiple times", slot)
			}
			set.Add(slot)
		}
	}
	return set, nil
}

func (r Roles) editsSlots(op message.EditOp, width int) func(*Call) error {
	return func(c *Call) error {
		if len(c.Args)%width != 0 {
			return c.Spec.WrongArity()
		}
		set, err := parseSlotRanges(c.Args[2:], width)
		if err != nil {
			return err
		}
		// The sentinels would take these for a call that came twice.
		m := r.Managed.Membership()
		for slot := range set.All() {
			switch {
			case m.Group == nil:
			case op == message.DelSlots && m.Group.Owner(slot) == nil:
				return resp.Errorf("ERR Slot %d is already unassigned", slot)
			case op == message.AddSlots && m.Shard != nil && m.Group.Owner(slot) == m.Shard:
				return resp.Errorf("ERR Slot %d is already busy", slot)
			}
		}
		return r.edit(c, message.EditRequest{Op: op, Slots: set.Ranges()})
	}
}

// hasOwnKeys reports whether the node has keys that are no copies of a master's.
func (r Roles) hasOwnKeys(c *Call) (has bool) {
	if m := r.Managed.Membership(); m.Shard == nil || m.Shard.Master.Node == m.Self.Node {
		c.Engine.Exclusively(func() { has = c.Engine.Data.Size(keyspace.AllStripes) > 0 })
	}
	return has
}

func (r Roles) clusterFlushSlots(c *Call) error {
	if r.hasOwnKeys(c) {
		return resp.Error("ERR DB must be empty to perform CLUSTER FLUSHSLOTS.")
	}
	if shard := r.Managed.Membership().Shard; shard != nil {
		return r.edit(c, message.EditRequest{Op: message.DelSlots, Slots: shard.Slots})
	}
	c.Reply.OK()
	return nil
}

func (r Roles) clusterSetSlot(c *Call) error {
	slot, err := parseSlot(c.Args[2])
	if err != nil {
		return err
	}
	request := message.EditRequest{Slots: []slots.Range{{First: slot, Last: slot}}}
	o := parse.Options(c.Args[3:])
	for word, op := range map[string]message.EditOp{"IMPORTING": message.Importing, "MIGRATING": message.Migrating, "NODE": message.Assign} {
		if request.Op == "" && o.With(word, 1) {
			request.Op, request.Peer = op, topology.NodeID(o.Next())
		}
	}
	if request.Op == "" && o.Flag("STABLE") {
		request.Op = message.Stable
	}
	// Valkey's TIMEOUT bounds a wait for replicas, which learn from the sentinels here.
	if o.With("TIMEOUT", 1) {
		_, err = parse.Int(o.Next())
	}
	if request.Op == "" || o.More() || err != nil {
		return resp.Error("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")
	}
	return r.edit(c, request)
}

func (r Roles) clusterReplicate(c *Call) error {
	switch {
	case len(c.Args) == 4 && parse.Is(c.Args[2], "NO") && parse.Is(c.Args[3], "ONE"):
		return resp.Error("ERR CLUSTER REPLICATE NO ONE is not supported. To make this node an empty master, send it CLUSTER RESET and then CLUSTER MEET.")
	case len(c.Args) > 3:
		return c.Spec.WrongArity()
	}
	if r.hasOwnKeys(c) {
		return resp.Error("ERR To set a master the node must be empty and without assigned slots.")
	}
	return r.edit(c, message.EditRequest{Op: message.Replicate, Peer: topology.NodeID(c.Args[2])})
}

func (r Roles) clusterForget(c *Call) error {
	return r.edit(c, message.EditRequest{Op: message.Forget, Peer: topology.NodeID(c.Args[2])})
}

func (r Roles) clusterReset(c *Call) error {
	o := parse.Options(c.Args[2:])
	if _ = o.Flag("HARD") || o.Flag("SOFT"); o.More() {
		return parse.ErrSyntax
	}
	// A node that was forgotten still has its copy, and is reset to be rid of that.
	if !r.Managed.Membership().retired() && r.hasOwnKeys(c) {
		return resp.Error("ERR CLUSTER RESET can't be called with master nodes containing keys")
	}
	return r.edit(c, message.EditRequest{Op: message.Reset})
}

func (m Membership) retired() bool {
	return m.Group != nil && m.Group.Node(m.Self.Node) != nil && m.Group.Node(m.Self.Node).Retired
}

func (r Roles) clusterFailover(c *Call) error {
	o := parse.Options(c.Args[2:])
	if _ = o.Flag("FORCE") || o.Flag("TAKEOVER"); o.More() {
		return parse.ErrSyntax
	}
	m := r.Managed.Membership()
	if m.Shard == nil || m.Shard.Master.Node == m.Self.Node {
		return resp.Error("ERR You should send CLUSTER FAILOVER to a replica")
	}
	return askSentinels(c, func(ctx context.Context) error { return r.Managed.TakeOver(ctx, m.Shard) })
}

func setConfigEpoch(c *Call) error {
	epoch, err := parse.Int(c.Args[2])
	if err == nil && epoch < 0 {
		return resp.Errorf("ERR Invalid config epoch specified: %d", epoch)
	}
	c.Reply.OK()
	return err
}

func (r Roles) clusterBumpEpoch(c *Call) error {
	var epoch topology.Epoch
	if shard := r.Managed.Membership().Shard; shard != nil {
		epoch = shard.Epoch
	}
	c.Reply.Status(fmt.Sprint("STILL ", epoch))
	return nil
}
