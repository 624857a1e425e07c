package replication

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
)

// The replicas of a shard reach their master on its control port, where the cluster
// secret vouches for their acknowledgements. Each stream opens with a hello in place
// of the REPLCONF and PSYNC commands; on the log stream the rest is PSYNC.
const (
	logStream       control.Stream = "replication"
	heartbeatStream control.Stream = "heartbeat"

	helloFormat   = 1
	maxHelloBytes = 4 << 10
	helloTimeout  = 5 * time.Second
)

// A hello is one line of JSON. The replica sends nothing more until it is answered.
type hello struct {
	Format  int             `json:"format"`
	Replica topology.Member `json:"replica"`
	Master  topology.Member `json:"master"`
	Epoch   topology.Epoch  `json:"epoch"`
	Request Request         `json:"request,omitzero"`
	// Databases is the replica's cluster-databases.
	Databases int `json:"databases,omitempty"`
	// Leaving, on a heartbeat stream, says that the replica is exiting.
	Leaving bool `json:"leaving,omitempty"`
}

// dialMember opens a stream to the master of a shard.
func (l *link) dialMember(ctx context.Context, stream control.Stream, greeting hello) (net.Conn, error) {
	conn, err := l.r.config.Dialer.Dial(ctx, l.master.Addr, string(l.master.Member.Node), stream)
	if err != nil {
		return nil, err
	}
	greeting.Format, greeting.Replica = helloFormat, l.r.config.Self
	greeting.Master, greeting.Epoch = l.master.Member, l.master.Epoch
	if err := json.NewEncoder(conn).Encode(greeting); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// admit reads a hello, and returns the term in which its sender is a replica.
func (r *Replicator) admit(conn net.Conn) (hello, *term, error) {
	var greeting hello
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout))
	line, err := bufio.NewReaderSize(conn, maxHelloBytes).ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &greeting)
	}
	_ = conn.SetReadDeadline(time.Time{})
	term := r.currentTerm()
	switch {
	case err != nil:
	case greeting.Format != helloFormat:
		err = fmt.Errorf("this node speaks replication format %d, not %d", helloFormat, greeting.Format)
	case term == nil || !term.admits(greeting.Epoch) || greeting.Master != r.config.Self:
		err = fmt.Errorf("this process is not the master of epoch %d", greeting.Epoch)
	case !term.hasReplica(greeting.Replica.Node):
		err = errors.New("this master does not know the node as its replica")
	}
	return greeting, term, err
}

func (r *Replicator) serveMember(ctx context.Context, conn net.Conn) {
	greeting, term, err := r.admit(conn)
	if err != nil {
		_, _ = fmt.Fprintf(conn, "-ERR %v\r\n", err)
		return
	}
	if err := r.checkDatabases(greeting.Databases); err != nil {
		_, _ = fmt.Fprintf(conn, "%s%v\r\n", unfitReply, err)
		return
	}
	r.serve(ctx, &feed{conn: conn, request: greeting.Request, member: greeting.Replica, term: term})
}
