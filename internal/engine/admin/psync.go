package admin

import (
	"bytes"
	"context"
	"math"
	"net"
	"slices"
	"strings"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/engine/parse"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/writelog/psync"
	"github.com/holdfast-kv/holdfast/replication"
	"github.com/holdfast-kv/holdfast/slots"
)

const maxCapabilities = 32

// syncFamily holds the commands that a replica sends its master.
func (r Roles) syncFamily() Family {
	const syncs = admin | noScript | dispatch.NoMulti | dispatch.NoAsyncLoading
	const instead = "Follow a node, whose address `holdfast status` shows, or use `holdfast backup`."
	return Family{Group: "server", Commands: []Spec{
		{Name: "replconf", Arity: -1, Flags: admin | noScript | anyTime | allowBusy, RunAdmin: replconf, Instead: instead, Syntax: "[option value ...]",
			Summary: "Describes a replica to its master, before PSYNC.",
			Differs: "A snapshot always has its checksum, and never comes over a second connection, so a replica that offers one does without."},
		{Name: "psync", Arity: -3, Flags: syncs, RunAdmin: r.psync, Instead: instead, Syntax: "replicationid offset",
			Summary: "Turns the connection into a replica's link, from where its log ends if it can."},
		{Name: "sync", Arity: 1, Flags: syncs, RunAdmin: r.sync, Instead: instead,
			Summary: "Turns the connection into a replica's link, from a snapshot."},
	}}
}

// syncRequest returns what the client has said of itself with REPLCONF.
func syncRequest(c *Call) replication.Request {
	request, _ := c.Client.Replication.(replication.Request)
	return request
}

func replconf(c *Call) error {
	if len(c.Args)%2 == 0 {
		return parse.ErrSyntax
	}
	request := syncRequest(c)
	for pair := range slices.Chunk(c.Args[1:], 2) {
		var number int64
		var err error
		switch option, value := pair[0], pair[1]; {
		case parse.Is(option, "ACK"), parse.Is(option, "GETACK"):
			if c.Nested() {
				c.Reply.OK()
			}
			return nil // They mean something only on a link, and have no reply.
		case parse.Is(option, "LISTENING-PORT"):
			number, err = parse.IntIn(value, 0, math.MaxUint16, nil)
			request.Port = int(number)
		case parse.Is(option, "IP-ADDRESS"):
			if request.Host = string(value); !isHost(value) {
				err = resp.Error("ERR REPLCONF ip-address provided by replica instance is no address")
			}
		case parse.Is(option, "CAPA"):
			if len(request.Capabilities) < maxCapabilities && len(value) <= maxHostBytes {
				request.Capabilities = append(request.Capabilities, strings.ToLower(string(value)))
			}
		case parse.Is(option, "RDB-ONLY"):
			number, err = parse.IntIn(value, 0, 1, nil)
			request.SnapshotOnly = number == 1
		case parse.Is(option, "RDB-FILTER-ONLY"):
			request.Omits.Keys, request.Omits.Functions = true, true
			for part := range bytes.FieldsSeq(value) {
				if request.Omits.Functions = false; !parse.Is(part, "FUNCTIONS") {
					return resp.Errorf("ERR Unsupported rdb-filter-only option: %.128s", part)
				}
			}
		case parse.Is(option, "RDB-NO-COMPRESS"):
			number, err = parse.IntIn(value, 0, 1, nil)
			request.Omits.Compression = number == 1
		case parse.Is(option, "RDB-NO-CHECKSUM"): // It only allows a master to leave that out.
			_, err = parse.IntIn(value, 0, 1, nil)
		case parse.Is(option, "VERSION"): // Every snapshot is in the oldest format that holds the data.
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
	if request.Offset, err = parse.Int(c.Args[2]); err != nil {
		return err
	}
	if len(c.Args) > 3 && parse.Is(c.Args[3], "FAILOVER") {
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
	engine := c.Engine
	c.Client.Conn.Hijack(func(ctx context.Context, socket net.Conn, _ []byte) {
		if slices.Contains(request.Capabilities, psync.BySlot) {
			defer engine.ReadBySlot(slots.SetOf(slots.Range{Last: slots.Count - 1}))()
		}
		r.Replicator.Serve(ctx, socket, request)
	})
	return nil
}
