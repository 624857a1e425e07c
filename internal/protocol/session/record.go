package session

import (
	"encoding/binary"
	"errors"
	"time"
)

// A Record is one change of a Ledger, as the log and snapshots hold it: a kind, an account, and
// then unsigned varints. docs/formats.md lists them.
type Record []byte

const (
	openRecord    = 'o'
	receiptRecord = 'r'
	// voidRecord is a receipt whose replies were too large to keep, or would mislead.
	voidRecord    = 'v'
	releaseRecord = 'f'
	lapseRecord   = 'l'
	// barRecord keeps an account's attempts up to a frame from being decided.
	barRecord = 'b'
	// These are those of the Reservations, and count whether or not their account is open.
	reserveRecord = 'R'
	endRecord     = 'E'
	decideRecord  = 'D'
	forgetRecord  = 'F'
	// These are a Board's, and have no account. gapRecord opens it, or stands for a message that it does not keep.
	gapRecord          = 'g'
	messageRecord      = 'm'
	shardMessageRecord = 's'
)

var errMalformed = errors.New("a record of a proxy's sessions is malformed, or of a later release")

func beginRecord(to Record, kind byte, account Account, numbers ...uint64) Record {
	to = order.AppendUint64(append(to, kind), uint64(account))
	for _, number := range numbers {
		to = binary.AppendUvarint(to, number)
	}
	return to
}

func appendOpen(to Record, account Account, opening Generation, keep time.Duration) Record {
	return beginRecord(to, openRecord, account, uint64(opening), uint64(keep.Milliseconds()))
}

// appendReceipt is followed by the replies that the frame's earlier receipts lack.
func appendReceipt(to Record, account Account, session uint32, frame Frame, count int, state State) Record {
	return append(beginRecord(to, receiptRecord, account, uint64(session), uint64(frame), uint64(count), uint64(len(state))), state...)
}

func appendVoid(to Record, account Account, session uint32, frame Frame) Record {
	return beginRecord(to, voidRecord, account, uint64(session), uint64(frame))
}

func appendBar(to Record, account Account, upTo Frame) Record {
	return beginRecord(to, barRecord, account, uint64(upTo))
}

// fields reads what follows a record's account.
type fields struct {
	rest   []byte
	broken bool
}

func (f *fields) number() uint64 {
	number, size := binary.Uvarint(f.rest)
	if size <= 0 {
		f.rest, f.broken = nil, true
		return 0
	}
	f.rest = f.rest[size:]
	return number
}

// sized reads a length, and that many bytes.
func (f *fields) sized() (taken []byte) {
	size := f.number()
	if size > uint64(len(f.rest)) {
		f.rest, f.broken = nil, true
		return nil
	}
	taken, f.rest = f.rest[:size], f.rest[size:]
	return taken
}
