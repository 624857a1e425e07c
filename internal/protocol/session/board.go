package session

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

const (
	// A Board keeps the newest messages, up to maxBoardBytes. Each counts as bulletinBytes more than its text.
	maxBoardBytes = 8 << 20
	bulletinBytes = 64
	// maxBulletinBytes keeps a huge message from doubling in the log. Nobody can go on from before one.
	maxBulletinBytes = 1 << 20
)

// A Position says how far a session has heard a shard's messages. Zero is unknown.
type Position uint64

// Founding is the position of a session that listened before the shard was added.
const Founding = ^Position(0)

// A Bulletin is a message that was published at a shard.
type Bulletin struct {
	Position Position
	// Sharded says that it came by SPUBLISH.
	Sharded          bool
	Channel, Message []byte
}

func (b *Bulletin) bytes() int { return bulletinBytes + len(b.Channel) + len(b.Message) }

// A Board numbers a shard's messages and keeps the newest, so that a subscriber can go on at
// another master from where it was. It is part of a Ledger, and closed until a session subscribes.
type Board struct {
	// Order is the driver's to hold from a Post until that message is logged and delivered, and
	// from Last or Since until the session has been told. So each session hears them in the log's order.
	Order sync.Mutex

	// untouchedIn is the shard's first epoch on its first master, until anything is published there. No record has it.
	untouchedIn atomic.Uint64

	open atomic.Bool
	mu   sync.Mutex // guards the rest; a leaf
	// last is the newest position. bulletins lead up to it without a gap.
	last      Position
	bulletins []Bulletin
	bytes     int
	foundedIn topology.Epoch
}

// IsOpen reports whether messages must be posted.
func (b *Board) IsOpen() bool { return b.open.Load() }

// Found says that this node is about to be the first master of a new shard. A repeat changes nothing.
func (b *Board) Found(epoch topology.Epoch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if epoch > b.foundedIn {
		b.foundedIn = epoch
		b.untouchedIn.Store(uint64(epoch))
	}
}

// Touch comes before each message that starts at this node, whether it is posted or not.
func (b *Board) Touch() {
	if b.untouchedIn.Load() != 0 {
		b.untouchedIn.Store(0)
	}
}

// Untouched reports whether the master of an epoch knows that nothing was ever published at its shard.
// A session at Founding has then missed nothing.
func (b *Board) Untouched(epoch topology.Epoch) bool {
	return epoch != 0 && b.untouchedIn.Load() == uint64(epoch)
}

// Last returns the position of a session that has heard all so far, or zero if the board is closed.
func (b *Board) Last() Position {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.IsOpen() {
		return 0
	}
	return b.last
}

// Open returns the record that opens the board. No message may be published meanwhile.
func (b *Board) Open() Record {
	b.mu.Lock()
	defer b.mu.Unlock()
	return appendGap(nil, b.last+1)
}

func appendGap(to Record, at Position) Record { return beginRecord(to, gapRecord, 0, uint64(at)) }

func appendBulletin(to Record, b *Bulletin) Record {
	kind := byte(messageRecord)
	if b.Sharded {
		kind = shardMessageRecord
	}
	return append(append(beginRecord(to, kind, 0, uint64(b.Position), uint64(len(b.Channel))), b.Channel...), b.Message...)
}

// Post gives a message its position and keeps it. It appends the record, which must reach the log as one with the command that published it.
func (b *Board) Post(to Record, bulletin *Bulletin) Record {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bulletin.Position = b.last + 1; bulletin.bytes() > maxBulletinBytes {
		b.restart(bulletin.Position)
		return appendGap(to, bulletin.Position)
	}
	b.keep(*bulletin)
	return appendBulletin(to, bulletin)
}

func (b *Board) apply(kind byte, f *fields) {
	bulletin := Bulletin{Position: Position(f.number()), Sharded: kind == shardMessageRecord}
	if kind != gapRecord {
		bulletin.Channel = slices.Clone(f.sized())
		bulletin.Message = slices.Clone(f.rest)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch f.broken = f.broken || bulletin.Position == 0; {
	case f.broken:
	case kind == gapRecord || !b.IsOpen() || bulletin.Position != b.last+1:
		b.restart(bulletin.Position)
		b.open.Store(true)
	default:
		b.keep(bulletin)
	}
}

func (b *Board) restart(at Position) {
	b.last, b.bulletins, b.bytes = at, nil, 0
}

func (b *Board) keep(bulletin Bulletin) {
	b.last, b.bulletins, b.bytes = bulletin.Position, append(b.bulletins, bulletin), b.bytes+bulletin.bytes()
	for b.bytes > maxBoardBytes {
		b.bytes -= b.bulletins[0].bytes()
		b.bulletins[0], b.bulletins = Bulletin{}, b.bulletins[1:]
	}
}

func (b *Board) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bulletins, b.bytes = nil, 0
	b.open.Store(false)
}

// Since returns the messages after a position, or reports false if the board lacks some.
func (b *Board) Since(heard Position) (missed []Bulletin, whole bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.IsOpen() || heard == 0 || heard > b.last || b.last-heard > Position(len(b.bulletins)) {
		return nil, false
	}
	return slices.Clone(b.bulletins[len(b.bulletins)-int(b.last-heard):]), true
}

// records yields those that rebuild the board.
func (b *Board) records(yield func(Record) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.IsOpen() {
		return
	}
	record := appendGap(nil, b.last-Position(len(b.bulletins)))
	for i := 0; yield(record) && i < len(b.bulletins); i++ {
		record = appendBulletin(record[:0], &b.bulletins[i])
	}
}

func (b *Board) adopt(other *Board) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last, b.bulletins, b.bytes = other.last, other.bulletins, other.bytes
	b.open.Store(other.IsOpen())
}
