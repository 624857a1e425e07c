package command

import (
	"context"
	"encoding/json"
	"github.com/holdfast-kv/holdfast/internal/acl"

	"github.com/holdfast-kv/holdfast/internal/dispatch"
	"github.com/holdfast-kv/holdfast/internal/resp"
)

const (
	errNotManaged = resp.Error("ERR This node is standalone: it was started without sentinels")
	errNoShutdown = resp.Error("ERR Errors trying to SHUTDOWN. Check logs.")
)

func (r Roles) processFamily() Family {
	return Family{Group: "server", Commands: []Spec{
		{Name: "shutdown", Arity: -1, Flags: admin | noScript | anyTime | dispatch.NoMulti | allowBusy, Run: r.shutdown,
			Syntax: "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]", Summary: "Stops the node.",
			Differs: "A managed master first hands over to a replica, unless NOW is given."},
		{Name: "holdfast", Arity: -2, Summary: "Holds the commands that only Holdfast has.", Subcommands: []Spec{
			{Name: "id", Arity: 2, Flags: anyTime, Run: r.nodeID,
				Summary: "Returns the id by which the sentinels know this node."},
			{Name: "topology", Arity: 2, Flags: admin | anyTime, Tips: nondeterministic, Run: r.topology,
				Summary: "Returns the newest topology that this node has acted on, as JSON."},
			{Name: "dropslots", Arity: 3, Flags: write | allKeys, Categories: acl.Dangerous, Run: inCluster(dropSlots), Syntax: "ranges",
				Summary: "Deletes the keys of some slots. It stands in a master's log, and clients may not send it."},
		}},
	}}
}

func (r Roles) shutdown(c *Call) error {
	var order StopOrder
	var abort bool
	for o := (options{c.Args[1:]}); o.more(); {
		switch {
		case !order.NoSave && o.flag("SAVE"):
			order.Save = true
		case !order.Save && o.flag("NOSAVE"):
			order.NoSave = true
		case o.flag("NOW"):
			order.Now = true
		case o.flag("FORCE"):
			order.Force = true
		case len(c.Args) == 2 && o.flag("ABORT"):
			abort = true
		default:
			return errSyntax
		}
	}
	switch {
	case abort && r.Stopper.Abort():
		c.Engine.AbandonBusyScripts(nil)
		c.Reply.OK()
		return nil
	case abort:
		return resp.Error("ERR No shutdown in progress.")
	}
	if order.NoSave {
		c.Engine.AbandonBusyScripts(func() { r.Stopper.Stop(StopOrder{NoSave: true, Now: true, Force: true}) })
	} else if err := c.Engine.Busy(); err != nil {
		return err
	}
	aborted := r.Stopper.Stop(order)
	c.Wait(func(ctx context.Context) {
		select {
		case <-aborted:
		case <-ctx.Done():
		}
	})
	return errNoShutdown
}

func (r Roles) nodeID(c *Call) error {
	if r.Managed == nil {
		return errNotManaged
	}
	c.Reply.BulkString(string(r.Managed.Membership().Self.Node))
	return nil
}

func (r Roles) topology(c *Call) error {
	if r.Managed == nil {
		return errNotManaged
	}
	text, err := json.Marshal(r.Managed.Membership().Group)
	c.Reply.Verbatim("txt", string(text))
	return err
}
