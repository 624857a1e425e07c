// Package relay carries published messages to the other nodes of a cluster, on
// connections that carry nothing else. Like all pub/sub it delivers at most once: a
// peer that is unreachable, or too far behind, misses messages and delays nobody.
package relay

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// QueueBytes is how far a peer may fall behind. All peers share one queue, so it also
// bounds a relay's memory.
const QueueBytes = 32 << 20

// Config holds what a Relay works with.
type Config struct {
	// Stream names the relay's connections, and so the format of what they carry: each
	// message is a RESP array of its channel and its payload. A replica's follows an array
	// of only its shard's id, which the last release passes over.
	Stream   control.Stream
	Listener *control.Listener
	Dialer   control.Dialer
	Logger   *slog.Logger
	// Deliver receives the messages of peers. It must not keep its arguments.
	Deliver func(channel, message []byte)
	// Adopt takes the place of Deliver for a message that was published on a replica of this node's
	// shard. The sessions of proxies listen only at masters, and have not heard it elsewhere.
	Adopt func(channel, message []byte)
}

// A Peer is a node that gets this node's messages.
type Peer struct {
	Node topology.NodeID
	Addr string
}

// A Relay is safe for concurrent use.
type Relay struct {
	config  Config
	queue   *log.Log
	running sync.WaitGroup

	sent, received, overflows atomic.Int64
	place                     atomic.Pointer[place]

	// mu guards the fields below. It comes after the stripe locks and before the queue's.
	mu    sync.Mutex
	links map[Peer]context.CancelFunc
	// hold must pass before anything that is now in the queue may leave.
	hold    server.Hold
	encoder resp.Writer
}

// A place is a node's, with its shard's id as it is sent.
type place struct {
	shard     []byte
	isReplica bool
}

// New returns a relay without peers, and registers its stream.
func New(config Config) *Relay {
	r := &Relay{config: config, queue: log.New(0), links: map[Peer]context.CancelFunc{}}
	r.queue.Enable()
	r.SetPlace(0, false)
	config.Listener.HandleStream(config.Stream, r.receive)
	return r
}

// SetPlace says which shard the node is in, and whether as a replica.
func (r *Relay) SetPlace(shard topology.ShardID, isReplica bool) {
	r.place.Store(&place{strconv.AppendInt(nil, int64(shard), 10), isReplica})
}

// SetPeers replaces the peers. It must not run beside Close.
func (r *Relay) SetPeers(peers []Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.links
	r.links = map[Peer]context.CancelFunc{}
	for _, peer := range peers {
		if r.links[peer] = old[peer]; old[peer] == nil {
			r.links[peer] = r.startLink(peer)
		}
		delete(old, peer)
	}
	for _, stop := range old {
		stop()
	}
}

// Close stops sending.
func (r *Relay) Close() {
	r.SetPeers(nil)
	r.running.Wait()
}

// Send queues a message for every peer, to leave once hold has passed. It never waits.
func (r *Relay) Send(channel, message []byte, hold server.Hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.links) == 0 {
		return
	}
	if r.hold.Gate != nil && r.hold.Gate != hold.Gate && !r.hold.Gate.Passed(r.hold.Offset) {
		// The master was deposed, so its last messages may tell of writes that are lost.
		r.queue.Reset(r.queue.End(), log.AnyDB)
	}
	if r.hold.Gate != hold.Gate || hold.Offset > r.hold.Offset {
		r.hold = hold
	}
	if own := r.place.Load(); own.isReplica {
		r.encoder.Command(own.shard)
	}
	r.encoder.Command(channel, message)
	r.queue.Append(log.AnyDB, log.AnyDB, r.encoder.Buffer)
	r.encoder.Buffer = resp.Recycle(r.encoder.Buffer)
	r.queue.Wake()
	r.sent.Add(1)
}

// Stats counts a relay's messages.
type Stats struct {
	Sent, Received int64
	// Overflows counts the times that a peer fell too far behind and missed messages.
	Overflows   int64
	QueuedBytes int64
}

// Stats returns the counts since the start.
func (r *Relay) Stats() Stats {
	end := r.queue.End()
	return Stats{
		Sent: r.sent.Load(), Received: r.received.Load(), Overflows: r.overflows.Load(),
		QueuedBytes: max(0, int64(end-r.queue.Start())),
	}
}

func (r *Relay) receive(_ context.Context, conn net.Conn) {
	var reader resp.Reader
	deliver := r.config.Deliver
	for {
		// The sender has applied its own proto-max-bulk-len.
		batch, err := reader.Batch(resp.Limits{MaxBulkBytes: math.MaxUint32})
		if err == nil && len(batch) == 0 {
			_, err = reader.Fill(conn)
		}
		if err != nil {
			return
		}
		for _, message := range batch {
			if args := message.Args; len(args) == 1 && bytes.Equal(args[0], r.place.Load().shard) {
				deliver = r.config.Adopt
			} else if len(args) == 2 {
				deliver(args[0], args[1])
				deliver = r.config.Deliver
				r.received.Add(1)
			}
		}
	}
}
