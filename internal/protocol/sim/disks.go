package sim

import (
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/protocol/role"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A persistence is a row of the first table in docs/persistence.md.
type persistence int

const (
	inMemory persistence = iota
	snapshots
	everySecond
	always
	persistences
)

func (p persistence) String() string {
	return [...]string{"none", "snapshots", "everysec", "always"}[p]
}

// An image is what a node would load from its data files.
type image struct {
	role.Origin
	data   data
	id     string
	ledger *memo
}

// A disk is a process's directory.
type disk struct {
	// id, fence and topology are a node's node.json.
	id       topology.NodeID
	fence    topology.Epoch
	topology *topology.Group
	// written outlives the process, and synced a power cut too. Either may be nil.
	written, synced *image
	// aside are the copies that it has set aside, and guard what the oracle expects there.
	aside []data
	guard guard
	// full makes writes to the data files and of the fence fail.
	full bool
	// applied is how much of the Raft log a sentinel has.
	applied int
}

// A journal is a node's progress with its append-only file.
type journal struct {
	// offset is how much of the log the file has, or -1 until it is rewritten after a full sync.
	offset log.Offset
	// rewrites tells a write that was under way that its log is gone.
	rewrites     int
	dirty, inUse bool
}

func (n *node) position() message.Position {
	return message.Position{Epoch: n.history.Epoch, Offset: int64(n.log.end())}
}

func (n *node) image(finalOf topology.RunID) *image {
	return &image{Origin: role.Origin{Position: n.position(), FinalOf: finalOf}, data: n.data, id: n.history.ID, ledger: n.memos}
}

func (n *node) load() {
	if from := n.disk.written; from != nil {
		n.disk.synced = from
		n.origin, n.data, n.log = from.Origin, from.data, writeLog{start: log.Offset(from.Position.Offset)}
		n.loadLedger(from.ledger)
		n.history.Adopt(from.id, from.Position.Epoch)
		n.journal.offset = n.log.end()
		n.logf(n.process, "loads epoch %d, offset %d: %v", from.Position.Epoch, from.Position.Offset, n.data)
	}
	n.saveNowAndThen()
}

func (n *node) saveNowAndThen() {
	n.after(n.upTo(n.span(3)), func() {
		switch {
		case n.disk.full || n.place.Activity != role.Active:
		case n.settings.persistence == everySecond:
			n.disk.synced = n.disk.written
		case n.settings.persistence == snapshots && n.position() != n.origin.Position:
			n.save("")
		}
		n.saveNowAndThen()
	})
}

func (n *node) save(finalOf topology.RunID) {
	if n.settings.persistence != inMemory {
		n.memos = n.snapshotLedger()
		n.disk.written = n.image(finalOf)
		n.disk.synced = n.disk.written
	}
}

// record has the append-only file catch up with the log, its id and its epoch.
func (n *node) record() {
	j := &n.journal
	if j.dirty = true; j.inUse || n.settings.persistence < everySecond {
		return
	}
	j.inUse, j.dirty = true, false
	next, rewrites := n.image(""), j.rewrites
	n.after(n.delay(), func() {
		j.inUse = false
		switch {
		case n.place.Activity == role.Halted || n.disk.full:
			n.after(n.span(0.1), n.record)
			return
		case rewrites == j.rewrites:
			if n.disk.written = next; n.settings.persistence == always {
				next.FinalOf, n.disk.synced = n.place.Self.Run, next
			}
			j.offset = log.Offset(next.Position.Offset)
			n.govern()
			n.acknowledge()
		}
		if j.dirty {
			n.record()
		}
	})
}

// govern holds a master's replies until the append-only file has their writes.
func (n *node) govern() {
	switch {
	case n.gate == nil || n.settings.persistence < everySecond:
	case n.settings.persistence == everySecond && n.journal.offset < 0:
		n.gate.Cap(1<<62, false)
	default:
		n.gate.Cap(max(n.journal.offset, 0), false)
	}
}
