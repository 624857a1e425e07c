package replay

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/move/transfer"
	"github.com/holdfast-kv/holdfast/slots"
)

const (
	// batchBytes is about what a master runs under all stripes in half a millisecond.
	batchBytes = 32 << 10
	// maxUnanswered is how many batches may be under way to one master.
	maxUnanswered = 32
)

// A master is the sender's link to one shard.
type master struct {
	*wire
	shard topology.ShardID
	ctx   context.Context
	stop  func() bool
	// share holds the stream's slots that the shard has, and told says that the link has carried them.
	share slots.Set
	told  bool
	// mark is the bookmark that it has once it has run all that was sent, at the time sent.
	mark Mark
	sent time.Time
	// pending has the commands for the next batch, after which db is selected.
	pending    resp.Writer
	db         int
	unanswered int
	// dirty says that the in-sync set may lack something that was sent.
	dirty bool
}

func dial(ctx context.Context, group transfer.Group, shard topology.Shard) (*master, error) {
	node := group.Node(shard.Master.Node)
	if node == nil {
		return nil, interrupted(fmt.Errorf("shard %d has no master", shard.ID))
	}
	conn, err := group.Dialer.Dial(ctx, node.ControlAddr(), string(node.ID), replayStream)
	if err != nil {
		return nil, interrupted(fmt.Errorf("cannot reach the master of shard %d: %w", shard.ID, err))
	}
	return &master{wire: newWire(conn), shard: shard.ID, ctx: ctx, stop: context.AfterFunc(ctx, func() { conn.Close() })}, nil
}

func (m *master) close() {
	m.stop()
	m.Close()
}

func (m *master) lost(err error) error {
	if cause := context.Cause(m.ctx); cause != nil {
		return cause
	}
	return interrupted(fmt.Errorf("lost the master of shard %d: %w", m.shard, err))
}

// tell sends a request, whose answer a later call takes.
func (m *master) tell(asked request, body []byte) error {
	if m.unanswered >= maxUnanswered {
		if _, _, err := m.hear(); err != nil {
			return err
		}
	}
	if asked.Next.Slots = nil; !m.told {
		asked.Next.Slots, m.told = &m.share, true
	}
	asked.Expected, asked.BodyBytes = m.mark.Stamp, len(body)
	if err := m.write(asked, body); err != nil {
		return m.lost(err)
	}
	m.unanswered++
	return nil
}

func (m *master) hear() (reply answer, body []byte, err error) {
	_ = m.SetReadDeadline(time.Now().Add(patience)) // if this fails, so does the read
	if body, err = m.read(&reply, &reply.BodyBytes); err != nil {
		return reply, nil, m.lost(err)
	}
	if m.unanswered--; reply.err() != nil {
		return reply, nil, fmt.Errorf("shard %d: %w", m.shard, reply.err())
	}
	return reply, body, nil
}

// drain returns the answer to the last request.
func (m *master) drain() (reply answer, body []byte, err error) {
	for m.unanswered > 0 && err == nil {
		reply, body, err = m.hear()
	}
	return reply, body, err
}

// queue adds commands that run in one database to the next batch.
func (m *master) queue(db int, commands []byte) {
	if db != m.db {
		m.pending.Array(2)
		m.pending.BulkString("SELECT")
		m.pending.BulkInt(int64(db))
		m.db = db
	}
	m.pending.Raw(commands)
}

// takePending returns what is valid until the next call of queue.
func (m *master) takePending() (body []byte) {
	body = m.pending.Buffer
	if m.pending.Buffer, m.db = body[:0], 0; cap(body) > 16*batchBytes {
		m.pending.Buffer = nil
	}
	return body
}

// advance sends the pending commands with a bookmark.
func (m *master) advance(next Mark, hold time.Duration) error {
	next.Stamp, next.HeldUntil, next.Spoiled = rand.Uint64()|1, 0, ""
	err := m.tell(request{Step: advance, Next: next, Hold: hold}, m.takePending())
	next.Slots, next.Shared = &m.share, m.mark.Shared
	m.mark, m.sent, m.dirty = next, time.Now(), true
	return err
}
