package stream

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A ledger's chunk holds its Retention, its Totals, the root of the table of producers, and
// that of all messages by age. A record of the latter is an entry's Millis and a message's chunk.
const (
	maxMessagesAt = 8
	addedTotalAt  = maxMessagesAt + 8
	duplicatesAt  = addedTotalAt + 8
	producersAt   = duplicatesAt + 8
	byAgeAt       = producersAt + pagetree.RootBytes
	ledgerBytes   = byAgeAt + pagetree.RootBytes
)

// forgottenPerEntry bounds the expired messages that one new entry clears away.
const forgottenPerEntry = 32

// A Ledger is a handle on what a stream remembers of its producers' recent messages, so that
// one that is sent again is not added again. A stream has none until it is first needed.
//
// A message expires by the time in its entry's ID. From then on it is only hidden, until a new
// entry clears it away. So expiry needs no timer, and nothing of it is logged.
type Ledger struct {
	stream Stream
	id     chunk.ID
}

// Totals counts the messages that a ledger has ever taken, and the duplicates of them that came.
type Totals struct{ Added, Duplicates int64 }

// Ledger returns the stream's ledger, and whether it has one.
func (s Stream) Ledger() (Ledger, bool) {
	l := Ledger{stream: s}
	if s.value != nil {
		l.id = chunkAt(s.value.Payload()[ledgerAt:])
	}
	return l, l.id != 0
}

// SetRetention gives the stream a ledger if it has none. If that changes the retention, which
// it reports, all messages are forgotten.
func (s Stream) SetRetention(r config.Retention) (l Ledger, changed bool) {
	l, found := s.Ledger()
	switch {
	case !found:
		payload := s.edit()
		l.id = newHolder(s.store, ledgerBytes)
		putChunk(payload[ledgerAt:], l.id)
		l.producers().create()
		l.byAge().create()
	case l.Retention() == r:
		return l, false
	}
	fields := l.edit()
	putInt(fields, int64(r.Seconds))
	putInt(fields[maxMessagesAt:], int64(r.Messages))
	for l.byAge().len() > 0 {
		l.forget(l.oldest())
	}
	return l, true
}

func (l Ledger) fields() []byte { return l.stream.store.Read(l.id) }

func (l Ledger) edit() []byte {
	l.stream.edit()
	return l.stream.store.Write(l.id)
}

func (l Ledger) byAge() table {
	return table{store: l.stream.store, holder: l.id, rootAt: byAgeAt, recordBytes: IDBytes}
}

func (l Ledger) oldest() chunk.ID { return chunk.ID(IDAt(l.byAge().at(0)).Sequence) }

// Retention returns how long and how many messages the ledger remembers.
func (l Ledger) Retention() config.Retention {
	return config.Retention{Seconds: int(intAt(l.fields())), Messages: int(intAt(l.fields()[maxMessagesAt:]))}
}

// Totals returns the ledger's counters.
func (l Ledger) Totals() Totals {
	return Totals{intAt(l.fields()[addedTotalAt:]), intAt(l.fields()[duplicatesAt:])}
}

func (l Ledger) setTotals(t Totals) {
	putInt(l.edit()[addedTotalAt:], t.Added)
	putInt(l.edit()[duplicatesAt:], t.Duplicates)
}

// CountDuplicate adds one to the duplicates.
func (l Ledger) CountDuplicate() { addToInt(l.edit()[duplicatesAt:], 1) }

// horizon returns the lowest Millis of an entry whose message has not expired at a time.
func (l Ledger) horizon(now uint64) uint64 {
	return now + 1 - min(now+1, 1000*uint64(l.Retention().Seconds))
}

// Find returns the entry that a producer's message became, unless that has expired.
func (l Ledger) Find(producer, name []byte, now int64) (id ID, found bool) {
	if p := l.producers().named(producer); p != 0 {
		if m := l.messages(p).named(name); m != 0 {
			id = IDAt(l.stream.store.Read(m))
			return id, id.Millis >= l.horizon(uint64(now))
		}
	}
	return id, false
}

// Tracked counts the messages that have not expired, and their producers.
func (l Ledger) Tracked(now int64) (producers, messages int) {
	horizon := l.horizon(uint64(now))
	for p := range l.producers().chunks() {
		if uint64(intAt(l.stream.store.Read(p)[latestAt:])) >= horizon {
			producers++
		}
	}
	return producers, l.byAge().len() - l.byAge().rank(key{ID: ID{Millis: horizon}})
}

// Sweep clears away some messages that have expired both by a clock and by the time in the
// stream's last ID. Two nodes whose clocks differ thus still agree on the later messages.
func (l Ledger) Sweep(now int64) {
	horizon := l.horizon(min(uint64(now), l.stream.History().LastID.Millis))
	for left := min(forgottenPerEntry, l.byAge().len()); left > 0 && IDAt(l.byAge().at(0)).Millis < horizon; left-- {
		l.stream.edit()
		l.forget(l.oldest())
	}
}
