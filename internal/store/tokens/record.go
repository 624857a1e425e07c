package tokens

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/holdfast-kv/holdfast/slots"
)

// An ID stands for a token, which is not kept itself.
type ID [16]byte

// A Digest stands for a command.
type Digest [8]byte

// IDOf returns that of a token in a slot. The same text in another slot is another token, so what
// a token means does not depend on which slots share a shard.
func IDOf(slot slots.Slot, token []byte) ID {
	var room [128]byte
	sum := sha256.Sum256(append(order.AppendUint16(room[:0], uint16(slot)), token...))
	return ID(sum[:len(ID{})])
}

// A Record is one change of a Store, as the log and snapshots hold it. docs/formats.md has the layout.
type Record []byte

const (
	useRecord  = 't'
	dropRecord = 'd'

	idAt       = 1
	digestAt   = idAt + len(ID{})
	slotAt     = digestAt + len(Digest{})
	deadlineAt = slotAt + 2
	replyAt    = deadlineAt + 8
)

var (
	order        = binary.LittleEndian
	errMalformed = errors.New("a record of HOLDFAST ONCE is malformed, or of a later release")
)

// IsRecord reports whether a memo of the log, which may be nil, is for a Store.
func IsRecord(memo []byte) bool {
	return len(memo) > 0 && (memo[0] == useRecord || memo[0] == dropRecord)
}

// AppendUse appends the record that a token is used until a deadline in Unix milliseconds. An
// empty reply stands for one that was too large to keep.
func AppendUse(to Record, id ID, digest Digest, slot slots.Slot, deadline int64, reply []byte) Record {
	to = append(append(append(to, useRecord), id[:]...), digest[:]...)
	return append(order.AppendUint64(order.AppendUint16(to, uint16(slot)), uint64(deadline)), reply...)
}

// Drop returns the record that forgets the tokens which some slots have so far.
func Drop(set slots.Set) Record { return append(Record{dropRecord}, set.String()...) }

// IsUse reports whether the record is a well-formed one of AppendUse. Only those have the methods below.
func (r Record) IsUse() bool { return len(r) >= replyAt && r[0] == useRecord && r.Slot() < slots.Count }

func (r Record) id() ID { return ID(r[idAt:digestAt]) }

// Digest returns that of the command which used the token.
func (r Record) Digest() Digest { return Digest(r[digestAt:slotAt]) }

// Slot returns the one that the token moves with.
func (r Record) Slot() slots.Slot { return slots.Slot(order.Uint16(r[slotAt:])) }

func (r Record) deadline() int64 { return int64(order.Uint64(r[deadlineAt:])) }

// Reply returns the command's, or nothing if that was too large to keep.
func (r Record) Reply() []byte { return r[replyAt:] }

// appendFramed puts a record after its length, as in chunks and pages.
func appendFramed(to []byte, r Record) []byte {
	return append(binary.AppendUvarint(to, uint64(len(r))), r...)
}

// cutFramed returns the first record, and the size with its length, which is zero if that is malformed.
func cutFramed(text []byte) (r Record, size int) {
	length, head := binary.Uvarint(text)
	if head <= 0 || length > uint64(len(text)-head) {
		return nil, 0
	}
	size = head + int(length)
	return text[head:size:size], size
}
