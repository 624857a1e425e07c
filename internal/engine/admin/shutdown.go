package admin

import (
	"context"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
)

const errNoShutdown = resp.Error("ERR Errors trying to SHUTDOWN. Check logs.")

func (r Roles) shutdownFamily() Family {
	return Family{Group: "server", Commands: []Spec{
		{Name: "shutdown", Arity: -1, Flags: admin | noScript | anyTime | dispatch.NoMulti | allowBusy, RunAdmin: r.shutdown,
			Instead: "Send SIGTERM to the proxy, or SHUTDOWN to a node.",
			Syntax:  "[NOSAVE | SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]", Summary: "Stops the node.",
			Differs: "A managed master first hands over to a replica, unless NOW is given, so FAILOVER adds nothing."},
	}}
}

func (r Roles) shutdown(c *Call) error {
	var order StopOrder
	var abort, safe bool
	for o := parse.Options(c.Args[1:]); o.More(); {
		switch {
		case !order.NoSave && o.Flag("SAVE"):
			order.Save = true
		case !order.Save && o.Flag("NOSAVE"):
			order.NoSave = true
		case o.Flag("NOW"):
			order.Now = true
		case o.Flag("FORCE"):
			order.Force = true
		case o.Flag("SAFE"):
			safe = true
		case o.Flag("FAILOVER"):
		case len(c.Args) == 2 && o.Flag("ABORT"):
			abort = true
		default:
			return parse.ErrSyntax
		}
	}
	switch {
	case abort && r.Stopper.Abort():
		c.Engine.Scripts.AbandonBusy(nil)
		c.Reply.OK()
		return nil
	case abort:
		return resp.Error("ERR No shutdown in progress.")
	case safe && !order.Force && servesSlots(c):
		c.Engine.Logger.Warn("refusing SHUTDOWN SAFE, because this node is the master of slots; fail it over first, or add FORCE")
		return errNoShutdown
	}
	if order.NoSave {
		c.Engine.Scripts.AbandonBusy(func() { r.Stopper.Stop(StopOrder{NoSave: true, Now: true, Force: true}) })
	} else if err := c.Engine.Scripts.Busy(); err != nil {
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

func servesSlots(c *Call) bool {
	slots := c.Engine.State().Slots
	return c.AsMaster() && slots != nil && slots.Len() > 0
}
