package stream

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/testing/valuetest"
	"github.com/holdfast-kv/holdfast/internal/types/codec/digest"
)

type sentMessage struct {
	name  string
	entry ID
}

type ledgerModel struct {
	*valuetest.Subject
	config.Retention
	sent map[string][]sentMessage
	now  int64
}

func (m *ledgerModel) hasExpired(message sentMessage) bool {
	return int64(message.entry.Millis)+1000*int64(m.Seconds) <= m.now
}

func (m *ledgerModel) step(grow bool) {
	s := Of(m.Value)
	l, _ := s.Ledger()
	producer, name := [...]string{"busy", m.Text(true)}[m.IntN(2)], m.Text(true)
	at := slices.IndexFunc(m.sent[producer], func(message sentMessage) bool { return message.name == name })
	entry, found := l.Find([]byte(producer), []byte(name), m.now)
	if m.Equal("Find", found, at >= 0 && !m.hasExpired(m.sent[producer][at])); found {
		m.Equal("the entry", entry, m.sent[producer][at].entry)
	}
	if m.now += m.Int64N(1 + 4000/int64(m.Size)); grow {
		entry = ID{uint64(m.now), m.Uint64N(3)}
		l.Remember([]byte(producer), []byte(name), entry)
		all := append(slices.DeleteFunc(m.sent[producer], func(old sentMessage) bool { return old.name == name }), sentMessage{name, entry})
		m.sent[producer] = all[max(len(all)-m.Messages, 0):]
	} else if m.IntN(m.Size) < 4 {
		m.sweep(s, l)
	}
}

func (m *ledgerModel) sweep(s Stream, l Ledger) {
	left := 0
	for producer, all := range m.sent {
		if m.sent[producer] = slices.DeleteFunc(all, m.hasExpired); len(m.sent[producer]) == 0 {
			delete(m.sent, producer)
		}
		left += len(m.sent[producer])
	}
	producers, messages := l.Tracked(m.now)
	m.Equal("Tracked", fmt.Sprint(producers, messages), fmt.Sprint(len(m.sent), left))

	s.SetHistory(History{LastID: ID{Millis: uint64(m.now)}})
	var before, after digest.Sum
	l.digest(&before)
	for range 1 + l.byAge().len()/forgottenPerEntry {
		l.Sweep(m.now + m.Int64N(5000)) // A clock that is ahead must take no more.
	}
	l.digest(&after)
	m.Equal("the digest after a sweep", after, before)
}

func describeLedger(v *keyspace.Value) string {
	var text strings.Builder
	l, _ := Of(v).Ledger()
	for producer := range l.senders() {
		var all []sentMessage
		for name, entry := range producer.sent() {
			all = append(all, sentMessage{string(name), entry})
		}
		fmt.Fprintln(&text, string(producer.name()), producer.len(), all)
	}
	return text.String()
}

func (m *ledgerModel) describe() string {
	var text strings.Builder
	for _, producer := range slices.Sorted(maps.Keys(m.sent)) {
		fmt.Fprintln(&text, producer, len(m.sent[producer]), m.sent[producer])
	}
	return text.String()
}

func TestALedgerBehavesLikeASliceForEachProducer(t *testing.T) {
	valuetest.Run(t, keyspace.Stream, func(s *valuetest.Subject) {
		m := &ledgerModel{Subject: s, Retention: config.Retention{Seconds: 2, Messages: 1 + s.Size/8}, sent: map[string][]sentMessage{}}
		Create(s.Value).SetRetention(m.Retention)
		empty := s.Value.Chunks().Len()
		s.Churn(m.step, describeLedger, m.describe)
		Of(s.Value).SetRetention(config.DefaultRetention)
		s.Equal("the chunks left", s.Value.Chunks().Len(), empty)
	})
}
