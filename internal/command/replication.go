package command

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

	"github.com/holdfast-kv/holdfast/internal/acl"
	"github.com/holdfast-kv/holdfast/internal/dispatch"
	"github.com/holdfast-kv/holdfast/internal/resp"
	"github.com/holdfast-kv/holdfast/internal/server"
	"github.com/holdfast-kv/holdfast/replication"
)

const (
	maxCapabilities = 32
	maxHostBytes    = 255
)

func (r Roles) replicationFamily() Family {
	const (
		changesRole = admin | noScript | dispatch.Stale | dispatch.NoAsyncLoading
		syncs       = admin | noScript | dispatch.NoMulti | dispatch.NoAsyncLoading
		onlyByHand  = "A managed node refuses it: use `holdfast failover`."
	)
	return Family{Group: "server", Commands: []Spec{
		{Name: "replicaof", Arity: 3, Flags: changesRole, Run: r.replicaOf, Syntax: "host port | NO ONE",
			Summary: "Makes the node a replica of another, or a master.", Differs: onlyByHand},
		{Name: "slaveof", Arity: 3, Flags: changesRole, Run: r.replicaOf, Syntax: "host port | NO ONE",
			Summary: "Is the older name of REPLICAOF.", Differs: onlyByHand},
		{Name: "failover", Arity: -1, Flags: admin | noScript | dispatch.Stale, Run: r.failover,
			Syntax:  "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
			Summary: "Swaps the roles of a master and one of its replicas.", Differs: onlyByHand},
		{Name: "role", Arity: 1, Flags: noScript | anyTime | fast, Categories: acl.Admin | acl.Dangerous, Run: r.role,
			Summary: "Returns the node's role and the state of its replication."},
		{Name: "replconf", Arity: -1, Flags: admin | noScript | anyTime | allowBusy, Run: replconf, Syntax: "[option value ...]",
			Summary: "Describes a replica to its master, before PSYNC.", Differs: "`rdb-filter-only` must be empty."},
		{Name: "psync", Arity: -3, Flags: syncs, Run: r.psync, Syntax: "replicationid offset",
			Summary: "Turns the connection into a replica's link, from where its log ends if it can."},
		{Name: "sync", Arity: 1, Flags: syncs, Run: r.sync,
			Summary: "Turns the connection into a replica's link, from a snapshot."},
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
	if !is(c.Args[1], "NO") || !is(c.Args[2], "ONE") {
		port, err := parseIntIn(c.Args[2], 0, math.MaxUint16, resp.Error("ERR Invalid master port"))
		if err != nil {
			return err
		}
		if addr = joinAddr(c.Args[1], port); !isHost(c.Args[1]) {
			return resp.Error("ERR Invalid master host")
		}
		if current, _ := r.Master(); strings.EqualFold(current, addr) {
			c.Reply.Status("OK Already connected to specified master")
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
	if addr, isReplica := r.Master(); isReplica {
		host, port := splitAddr(addr)
		state, offset := cmp.Or(status.Link.State, replication.LinkDown), int64(-1)
		if state == replication.LinkConnected {
			offset = int64(status.End)
		}
		c.Reply.Array(5)
		c.Reply.BulkString("slave")
		c.Reply.BulkString(host)
		c.Reply.Int(port)
		c.Reply.BulkString(string(state))
		c.Reply.Int64(offset)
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

// syncRequest returns what the client has said of itself with REPLCONF.
func syncRequest(c *Call) replication.Request {
	request, _ := c.Client.Replication.(replication.Request)
	return request
}

func replconf(c *Call) error {
	if len(c.Args)%2 == 0 {
		return errSyntax
	}
	request := syncRequest(c)
	for pair := range slices.Chunk(c.Args[1:], 2) {
		var number int64
		var err error
		switch option, value := pair[0], pair[1]; {
		case is(option, "ACK"), is(option, "GETACK"):
			if c.Nested() {
				c.Reply.OK()
			}
			return nil // They mean something only on a link, and have no reply.
		case is(option, "LISTENING-PORT"):
			number, err = parseIntIn(value, 0, math.MaxUint16, nil)
			request.Port = int(number)
		case is(option, "IP-ADDRESS"):
			if request.Host = string(value); !isHost(value) {
				err = resp.Error("ERR REPLCONF ip-address provided by replica instance is no address")
			}
		case is(option, "CAPA"):
			if len(request.Capabilities) < maxCapabilities && len(value) <= maxHostBytes {
				request.Capabilities = append(request.Capabilities, strings.ToLower(string(value)))
			}
		case is(option, "RDB-ONLY"):
			number, err = parseIntIn(value, 0, 1, nil)
			request.SnapshotOnly = number == 1
		case is(option, "RDB-FILTER-ONLY") && len(value) == 0: // An empty filter passes everything.
		case is(option, "VERSION"): // Every snapshot is in the oldest format that holds the data.
		default:
			err = resp.Errorf("ERR Unrecognized REPLCONF option: %.128s", option)
		}
		if err != nil {
			return err
		}
	}
	c.Client.Replication = request
	c.Reply.OK()
	return nil
}

func (r Roles) psync(c *Call) (err error) {
	request := syncRequest(c)
	request.ID = string(c.Args[1])
	if request.Offset, err = parseInt(c.Args[2]); err != nil {
		return err
	}
	if len(c.Args) > 3 && is(c.Args[3], "FAILOVER") {
		if err := r.takeOver(c, request.ID); err != nil {
			return err
		}
	}
	return r.feed(c, request)
}

// takeOver promotes this replica at the request of its master, which now follows it.
func (r Roles) takeOver(c *Call, id string) error {
	if r.Standalone == nil {
		return refuseManaged(c, "FAILOVER")
	}
	if _, isReplica := r.Master(); !isReplica {
		return resp.Error("ERR PSYNC FAILOVER can't be sent to a master.")
	}
	if id != r.Replicator.Status().ID {
		return resp.Error("ERR PSYNC FAILOVER replid must match my replid.")
	}
	return r.Standalone.ReplicaOf("", false)
}

func (r Roles) sync(c *Call) error {
	request := syncRequest(c)
	request.Legacy = true
	return r.feed(c, request)
}

func (r Roles) feed(c *Call, request replication.Request) error {
	if r.Standalone != nil && r.Standalone.FailoverState() != NoFailover {
		return resp.Error("NOMASTERLINK Can't SYNC while failing over")
	}
	if err := r.Replicator.CanServe(); err != nil {
		return resp.Error(err.Error())
	}
	c.Client.Conn.SetClass(server.Replica)
	// A replica sends nothing that matters before it has the reply.
	c.Client.Conn.Hijack(func(ctx context.Context, socket net.Conn, _ []byte) { r.Replicator.Serve(ctx, socket, request) })
	return nil
}

func (r Roles) failover(c *Call) error {
	if r.Standalone == nil {
		return refuseManaged(c, "FAILOVER")
	}
	if len(c.Args) == 2 && is(c.Args[1], "ABORT") {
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
	for o := (options{c.Args[1:]}); o.more() && err == nil; {
		var number int64
		switch {
		case order.Timeout == 0 && o.with("TIMEOUT", 1):
			if number, err = parseInt(o.next()); err == nil && number <= 0 {
				err = resp.Error("ERR FAILOVER timeout must be greater than 0")
			}
			order.Timeout = time.Duration(min(number, math.MaxInt32)) * time.Millisecond
		case order.Target == "" && o.with("TO", 2):
			host := o.next()
			number, err = parseInt(o.next())
			order.Target = joinAddr(host, number)
		case !order.Force && o.flag("FORCE"):
			order.Force = true
		default:
			err = errSyntax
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
