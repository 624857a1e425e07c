package stream

import (
	"fmt"
	"math"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/codec/digest"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// Type is the entry for streams in the table of package types, which describes its methods.
type Type struct{}

// Name returns what TYPE does.
func (Type) Name() string { return "stream" }

// Encoding returns what OBJECT ENCODING does.
func (Type) Encoding(*keyspace.Value) string { return "stream" }

// IsEmpty is false, because a key may hold a stream without entries.
func (Type) IsEmpty(*keyspace.Value) bool { return false }

// Warm has nothing to look up.
func (Type) Warm(*keyspace.Value, [][]byte) {}

// Digest leaves out when consumers were seen and active, which each node notes by its own clock.
func (Type) Digest(sum *digest.Sum, v *keyspace.Value) {
	s := Of(v)
	s.DigestShared(sum)
	for group := range s.Groups() {
		for consumer := range group.Consumers() {
			sum.Add(3, group.Name(), consumer.Name())
		}
	}
	if l, found := s.Ledger(); found {
		l.digest(sum)
	}
}

// DigestShared leaves out what Redis does not keep alike on a master and its replicas: the records of XADD IDMP,
// and consumers that have nothing pending.
func (s Stream) DigestShared(sum *digest.Sum) {
	sum.Add(0, fmt.Append(nil, s.History()))
	for entry := range s.Range(ID{}, MaxID(), false) {
		texts := [][]byte{entry.ID.Append(nil)}
		for name, value := range entry.Fields() {
			texts = append(texts, name.Text(new(page.Digits)), value.Text(new(page.Digits)))
		}
		sum.Add(1, texts...)
	}
	for group := range s.Groups() {
		sum.Add(2, group.Name(), fmt.Append(nil, group.Position()))
		for p := range group.PendingFrom(ID{}) {
			sum.Add(4, group.Name(), p.OwnerName(), fmt.Append(nil, p.ID, p.Delivered, p.Deliveries))
		}
		turn := 0
		for p := range group.Released() {
			turn++
			sum.Add(5, group.Name(), fmt.Append(nil, p.ID, turn))
		}
	}
}

// digest leaves out the messages that a node may have swept, which depends on its clock.
func (l Ledger) digest(sum *digest.Sum) {
	sum.Add(6, fmt.Append(nil, l.Retention(), l.Totals()))
	horizon := l.horizon(min(l.stream.History().LastID.Millis, math.MaxInt64))
	for producer := range l.senders() {
		place := 0
		for name, entry := range producer.sent() {
			if entry.Millis >= horizon {
				place++
				sum.Add(7, producer.name(), name, fmt.Append(nil, entry, place))
			}
		}
	}
}
