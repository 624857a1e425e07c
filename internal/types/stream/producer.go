package stream

import (
	"iter"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A producer's messages form a ring with it, in the order in which they came. So both kinds of
// chunk have the two links at the same offsets.
//
//	producer: highest Millis | unused   | older | newer | root of its messages' table | name
//	message:  its entry's ID            | older | newer | producer | name
const (
	latestAt       = 0
	olderAt        = IDBytes
	newerAt        = olderAt + 4
	messagesAt     = newerAt + 4
	producerNameAt = messagesAt + pagetree.RootBytes
	senderAt       = newerAt + 4
	messageNameAt  = senderAt + 4
)

func (l Ledger) producers() table {
	return table{store: l.stream.store, holder: l.id, rootAt: producersAt, recordBytes: namedRecordBytes, nameAt: producerNameAt}
}

func (l Ledger) messages(producer chunk.ID) table {
	return table{store: l.stream.store, holder: producer, rootAt: messagesAt, recordBytes: namedRecordBytes, nameAt: messageNameAt}
}

func (l Ledger) follow(from chunk.ID, linkAt int) chunk.ID {
	return chunkAt(l.stream.store.Read(from)[linkAt:])
}

func (l Ledger) link(older, newer chunk.ID) {
	putChunk(l.stream.store.Write(older)[newerAt:], newer)
	putChunk(l.stream.store.Write(newer)[olderAt:], older)
}

func ageKey(entry ID, message chunk.ID) key { return key{ID: ID{entry.Millis, uint64(message)}} }

// Remember notes the entry that a producer's message became, in place of any other. A producer
// that then has too many messages loses its oldest.
func (l Ledger) Remember(producer, name []byte, entry ID) {
	addToInt(l.edit()[addedTotalAt:], 1)
	store, p := l.stream.store, l.producers().named(producer)
	if p == 0 {
		p = l.producers().addNamed(producer)
		l.messages(p).create()
		l.link(p, p)
	}
	if old := l.messages(p).named(name); old != 0 {
		l.remove(old)
	}
	m := l.messages(p).addNamed(name)
	entry.Put(store.Write(m))
	putChunk(store.Write(m)[senderAt:], p)
	l.link(l.follow(p, olderAt), m)
	l.link(m, p)
	latest := store.Write(p)[latestAt:]
	putInt(latest, int64(max(uint64(intAt(latest)), entry.Millis)))

	var record [IDBytes]byte
	ageKey(entry, m).Put(record[:])
	l.byAge().put(ageKey(entry, m), record[:])
	if l.messages(p).len() > l.Retention().Messages {
		l.remove(l.follow(p, newerAt))
	}
}

func (l Ledger) remove(message chunk.ID) {
	store := l.stream.store
	l.link(l.follow(message, olderAt), l.follow(message, newerAt))
	l.byAge().remove(ageKey(IDAt(store.Read(message)), message))
	l.messages(l.follow(message, senderAt)).remove(nameKey(store.Read(message)[messageNameAt:]))
	store.Free(message)
}

// forget removes a message, and its producer if that has no other.
func (l Ledger) forget(message chunk.ID) {
	store, p := l.stream.store, l.follow(message, senderAt)
	if l.remove(message); l.messages(p).len() == 0 {
		l.producers().remove(nameKey(store.Read(p)[producerNameAt:]))
		l.messages(p).tree().Free()
		store.Free(p)
	}
}

// A sender is a handle on a producer.
type sender struct {
	ledger Ledger
	id     chunk.ID
}

// senders yields the producers in the order of their names.
func (l Ledger) senders() iter.Seq[sender] {
	return func(yield func(sender) bool) {
		l.producers().chunks()(func(id chunk.ID) bool { return yield(sender{l, id}) })
	}
}

func (s sender) name() []byte { return s.ledger.stream.store.Read(s.id)[producerNameAt:] }

func (s sender) len() int { return s.ledger.messages(s.id).len() }

// sent yields each message's name and entry, expired or not, the oldest first.
func (s sender) sent() iter.Seq2[[]byte, ID] {
	return func(yield func([]byte, ID) bool) {
		for m := s.ledger.follow(s.id, newerAt); m != s.id; m = s.ledger.follow(m, newerAt) {
			if fields := s.ledger.stream.store.Read(m); !yield(fields[messageNameAt:], IDAt(fields)) {
				return
			}
		}
	}
}
