package admin

import (
	"cmp"
	"context"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/acl"
	"github.com/holdfast-kv/holdfast/replication"
)

const maxHostBytes = 255

func (r Roles) replicationFamily() Family {
	const (
		changesRole = admin | noScript | dispatch.Stale | dispatch.NoAsyncLoading
		onlyByHand  = "A managed node refuses it: use `holdfast failover`."
		instead     = "Use `holdfast failover`."
	)
	return Family{Group: "server", Commands: []Spec{
		{Name: "replicaof", Arity: 3, Flags: changesRole, RunAdmin: r.replicaOf, Syntax: "host port | NO ONE",
			Summary: "Makes the node a replica of another, or a master.", Differs: onlyByHand, Instead: instead},
		{Name: "slaveof", Arity: 3, Flags: changesRole, RunAdmin: r.replicaOf, Syntax: "host port | NO ONE",
			Summary: "Is the older name of REPLICAOF.", Differs: onlyByHand, Instead: instead},
		{Name: "failover", Arity: -1, Flags: admin | noScript | dispatch.Stale, RunAdmin: r.failover,
			Syntax:  "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
			Summary: "Swaps the roles of a master and one of its replicas.", Differs: onlyByHand, Instead: instead},
		{Name: "role", Arity: 1, Flags: noScript | anyTime | fast, Categories: acl.Admin | acl.Dangerous, RunAdmin: r.role,
			Summary: "Returns the node's role and the state of its replication."},
	}}
}

// refuseManaged is the reply of a managed node to a command that would change its role.
func refuseManaged(c *Call, name string) error {
	if c.Settings().ClusterEnabled {
		return resp.Errorf("ERR %s not allowed in cluster mode.", name)
	}
	return resp.Errorf("ERR %s not allowed on a node that sentinels manage. Use SENTINEL FAILOVER or 'holdfast failover'.", name)
}

func (r Roles) replicaOf(c *Call) error {
	if r.Standalone == nil {
		return refuseManaged(c, "REPLICAOF")
	}
	if r.Standalone.FailoverState() != NoFailover {
		return resp.Error("ERR REPLICAOF not allowed while failing over.")
	}
	var addr string
	if !parse.Is(c.Args[1], "NO") || !parse.Is(c.Args[2], "ONE") {
		port, err := parse.IntIn(c.Args[2], 0, math.MaxUint16, resp.Error("ERR Invalid master port"))
		if err != nil {
			return err
		}
		if addr = joinAddr(c.Args[1], port); !isHost(c.Args[1]) {
			return resp.Error("ERR Invalid master host")
		}
		if current, _ := r.Master(); strings.EqualFold(current, addr) {
			if r.Replicator.Retry() {
				c.Reply.OK()
			} else {
				c.Reply.Status("OK Already connected to specified master")
			}
			return nil
		}
	}
	c.Reply.OK()
	return r.Standalone.ReplicaOf(addr, c.Nested())
}

func joinAddr(host []byte, port int64) string {
	return net.JoinHostPort(string(host), strconv.FormatInt(port, 10))
}

// isHost admits what can stand in a field of INFO.
func isHost(host []byte) bool {
	return len(host) > 0 && len(host) <= maxHostBytes && !strings.ContainsFunc(string(host), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(",=[]", r)
	})
}

// splitAddr returns "?" and 0 for a replica without a master, as Redis does.
func splitAddr(addr string) (host string, port int) {
	host, portText, err := net.SplitHostPort(addr)
	if err != nil {
		return "?", 0
	}
	port, _ = strconv.Atoi(portText)
	return host, port
}

func (r Roles) role(c *Call) error {
	status := r.Replicator.Status()
	if c.Proxied() {
		status.Replicas = nil
	} else if addr, isReplica := r.Master(); isReplica {
		host, port := splitAddr(addr)
		state, offset := cmp.Or(status.Link.State, replication.LinkDown), int64(-1)
		if state == replication.LinkConnected {
			offset = int64(status.End)
		}
		c.Reply.ArrayOf("slave", host, port, string(state), offset)
		return nil
	}
	online := slices.DeleteFunc(status.Replicas, func(replica replication.ReplicaStatus) bool { return !replica.Online })
	c.Reply.Array(3)
	c.Reply.BulkString("master")
	c.Reply.Int64(int64(status.End))
	c.Reply.Array(len(online))
	for _, replica := range online {
		c.Reply.BulkStrings(replica.Host, strconv.Itoa(replica.Port), strconv.FormatInt(int64(replica.Acked), 10))
	}
	return nil
}

func (r Roles) failover(c *Call) error {
	if r.Standalone == nil {
		return refuseManaged(c, "FAILOVER")
	}
	if len(c.Args) == 2 && parse.Is(c.Args[1], "ABORT") {
		return r.abortFailover(c)
	}
	order, err := parseFailover(c)
	if err != nil {
		return err
	}
	replicas := r.Replicator.Status().Replicas
	target := slices.IndexFunc(replicas, func(replica replication.ReplicaStatus) bool { return replica.Addr() == order.Target })
	switch _, isReplica := r.Master(); {
	case r.Standalone.FailoverState() != NoFailover:
		return resp.Error("ERR FAILOVER already in progress.")
	case isReplica:
		return resp.Error("ERR FAILOVER is not valid when server is a replica.")
	case len(replicas) == 0:
		return resp.Error("ERR FAILOVER requires connected replicas.")
	case order.Force && (order.Timeout == 0 || order.Target == ""):
		return resp.Error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")
	case order.Target != "" && target < 0:
		return resp.Error("ERR FAILOVER target HOST and PORT is not a replica.")
	case order.Target != "" && !replicas[target].Online:
		return resp.Error("ERR FAILOVER target replica is not online.")
	}
	c.Reply.OK()
	return r.Standalone.Failover(order)
}

func parseFailover(c *Call) (order FailoverOrder, err error) {
	for o := parse.Options(c.Args[1:]); o.More() && err == nil; {
		var number int64
		switch {
		case order.Timeout == 0 && o.With("TIMEOUT", 1):
			if number, err = parse.Int(o.Next()); err == nil && number <= 0 {
				err = resp.Error("ERR FAILOVER timeout must be greater than 0")
			}
			order.Timeout = time.Duration(min(number, math.MaxInt32)) * time.Millisecond
		case order.Target == "" && o.With("TO", 2):
			host := o.Next()
			number, err = parse.Int(o.Next())
			order.Target = joinAddr(host, number)
		case !order.Force && o.Flag("FORCE"):
			order.Force = true
		default:
			err = parse.ErrSyntax
		}
	}
	return order, err
}

func (r Roles) abortFailover(c *Call) error {
	done := r.Standalone.AbortFailover()
	if done == nil {
		return resp.Error("ERR No failover in progress.")
	}
	if c.CanBlock() {
		c.Wait(func(context.Context) { <-done })
	}
	c.Reply.OK()
	return nil
}
