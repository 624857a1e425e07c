// Package transfer puts data into a group: restores, and
// what they share with imports. It holds both ends, the CLI's and the node's, which
// speak over the control port. It never changes a topology.
package transfer

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// loadStream is a conduit, with the messages below among its commands.
	loadStream control.Stream = "load-1"
	// liveStream is a conduit into a node that clients are using. It has loadMark, loadCheck and plain writes.
	liveStream control.Stream = "load-live-1"
	// partStream takes a line of JSON, a partRequest, and gives lines of partReply.
	partStream control.Stream = "part-1"
)

const (
	// loadBegin comes first, with the slots that the data's source has, and those that the
	// node is taken to have. A node of 0.1.0 takes no key outside them.
	loadBegin = "LOAD.BEGIN"
	// loadLibrary brings a function library to a node that is in no cluster.
	loadLibrary = "LOAD.LIBRARY"
	// loadLibraries replaces all of them there by those of a FUNCTION DUMP.
	loadLibraries = "LOAD.LIBRARIES"
	// loadMark is acknowledged once the in-sync set has all before it.
	loadMark = "LOAD.MARK"
	// loadCheck has no answer. It ends the stream unless a staged key has had all its pieces: see staging.go.
	loadCheck = "LOAD.CHECK"

	// patience is how long the other end of a transfer may be silent.
	patience        = time.Minute
	readBufferBytes = 256 << 10
)

func allSlots() slots.Set { return slots.SetOf(slots.Range{Last: slots.Count - 1}) }

// A Group is a topology, and the way to its masters.
type Group struct {
	*topology.Group
	Dialer control.Dialer
	// Databases is the fewest that a master has, or zero if that is unknown.
	Databases int
}

// CheckDB returns an error unless every master has a database.
func (g Group) CheckDB(db int) error {
	switch {
	case g.Cluster && db >= max(g.Databases, 1):
		return fmt.Errorf("the data uses database %d, and a master of group %q has only %d\nRestart its nodes with cluster-databases %d or more",
			db, g.Name, max(g.Databases, 1), db+1)
	case g.Databases > 0 && db >= g.Databases:
		return fmt.Errorf("the data uses database %d, and group %q has only %d\nRestart its nodes with databases %d or more", db, g.Name, g.Databases, db+1)
	}
	return nil
}

// Steady returns why the group's keys may not be where its topology says, or nil.
func (g Group) Steady() error {
	if job := g.RunningJob(); job != nil {
		return fmt.Errorf("job %d is moving slots\nWait for it, or run: holdfast jobs cancel %[1]d", job.ID)
	}
	owned := 0
	for _, shard := range g.Shards {
		if len(shard.Importing)+len(shard.Migrating) > 0 {
			return fmt.Errorf("shard %d is moving a slot key by key\nFinish that first, with: redis-cli --cluster fix", shard.ID)
		}
		owned += slots.SetOf(shard.Slots...).Len()
	}
	if owned < slots.Count {
		return fmt.Errorf("%d slots have no owner\nGive them one with: redis-cli --cluster fix", slots.Count-owned)
	}
	return nil
}

// Dial opens a stream to a shard's master.
func (g Group) Dial(ctx context.Context, shard topology.Shard, stream control.Stream) (net.Conn, error) {
	master := g.Node(shard.Master.Node)
	conn, err := g.Dialer.Dial(ctx, master.ControlAddr(), string(master.ID), stream)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the master of shard %d: %w", shard.ID, err)
	}
	return conn, nil
}

// Timed returns a connection on which a read fails after readLimit, and a write after a minute.
func Timed(conn net.Conn, readLimit time.Duration) net.Conn { return &timedConn{conn, readLimit} }

// A timedConn fails a read after readLimit, and a write after patience.
type timedConn struct {
	net.Conn
	readLimit time.Duration
}

func (c *timedConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.readLimit)) // if this fails, so does the read
	return c.Conn.Read(p)
}

func (c *timedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(patience)) // if this fails, so does the write
	return c.Conn.Write(p)
}
