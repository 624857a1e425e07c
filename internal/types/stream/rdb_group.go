package stream

import (
	"iter"
	"math"

	"github.com/holdfast-kv/holdfast/internal/types/codec/rdbio"
)

func writeGroup(e *rdbio.Encoder, group Group) {
	e.String(group.Name())
	writeID(e, group.Position().LastID)
	e.Length(uint64(group.Position().EntriesRead))
	e.Count(group.PendingCount())
	for pending := range group.PendingFrom(ID{}) {
		writeRawID(e, pending.ID)
		e.Uint64(uint64(pending.Delivered))
		e.Length(uint64(pending.Deliveries))
	}
	writeConsumers(e, group)
}

// In the layout that is written, every pending entry has an owner. So released entries go to the
// consumer whose name is empty, and a group that has none gets a stand-in.
func needsStandIn(group Group) bool {
	if group.ReleasedCount() == 0 {
		return false
	}
	_, found := group.Consumer(nil)
	return !found
}

func writeConsumers(e *rdbio.Encoder, group Group) {
	if needsStandIn(group) {
		e.Count(group.ConsumerCount() + 1)
		e.String(nil)
		e.Uint64(0)
		e.Count(group.ReleasedCount())
		writePendingIDs(e, group.Released())
	} else {
		e.Count(group.ConsumerCount())
	}
	for consumer := range group.Consumers() {
		e.String(consumer.Name())
		e.Uint64(uint64(consumer.Seen()))
		if len(consumer.Name()) == 0 {
			e.Count(consumer.PendingCount() + group.ReleasedCount())
			writePendingIDs(e, group.Released())
		} else {
			e.Count(consumer.PendingCount())
		}
		writePendingIDs(e, consumer.PendingFrom(ID{}))
	}
}

func writePendingIDs(e *rdbio.Encoder, all iter.Seq[Pending]) {
	for pending := range all {
		writeRawID(e, pending.ID)
	}
}

func readGroup(d *rdbio.Decoder, s Stream, layout rdbio.Code) {
	name, position := d.String(&d.First), Position{LastID: readID(d)}
	if layout >= codeStreamCounted {
		position.EntriesRead = int64(d.Length())
	} else {
		position.EntriesRead = s.Outline().AddedUpTo(position.LastID)
	}
	position.EntriesRead = max(position.EntriesRead, Unknown)
	if _, exists := s.Group(name); exists {
		d.Fail("the consumer group %.100q comes twice", name)
		return
	}
	group := s.AddGroup(name, position)
	unowned := d.Length()
	for left := unowned; left > 0 && d.Err == nil; left-- {
		// Older servers let the count of deliveries overflow.
		pending := Pending{ID: readRawID(d), Delivered: max(int64(d.Uint(8)), 0), Deliveries: int64(min(d.Length(), math.MaxInt64))}
		if group.SetPending(pending); pending.ID.IsZero() {
			d.Fail("no entry has the ID 0-0, but one is pending")
		}
	}
	for consumers := d.Length(); consumers > 0 && d.Err == nil; consumers-- {
		unowned -= readConsumer(d, group, layout)
	}
	if layout >= codeStreamReleased {
		unowned -= readReleased(d, group, Consumer{})
	}
	if unowned != 0 {
		d.Fail("the consumer group %.100q has pending entries without a consumer", group.Name())
	}
}

// readConsumer returns the number of the consumer's pending entries.
func readConsumer(d *rdbio.Decoder, group Group, layout rdbio.Code) uint64 {
	name, seen := d.String(&d.First), int64(d.Uint(8))
	if _, exists := group.Consumer(name); exists {
		d.Fail("the consumer %.100q comes twice", name)
		return 0
	}
	consumer := group.AddConsumer(name, seen)
	consumer.SetActive(seen)
	if layout >= codeStreamActive {
		consumer.SetActive(int64(d.Uint(8)))
	}
	return readOwned(d, group, consumer, d.Length())
}

// readReleased takes some entries from their owner, who may be nobody, and returns their number.
func readReleased(d *rdbio.Decoder, group Group, owner Consumer) uint64 {
	count := d.Length()
	for left := count; left > 0 && d.Err == nil; left-- {
		id := readRawID(d)
		if pending, found := group.Pending(id); found && pending.Owner.id == owner.id && !pending.Released() {
			group.Release(id, pending.Deliveries)
		} else {
			d.Fail("the released entry %v is not pending, or has an owner", id)
		}
	}
	return count
}

func readOwned(d *rdbio.Decoder, group Group, owner Consumer, count uint64) uint64 {
	for left := count; left > 0 && d.Err == nil; left-- {
		id := readRawID(d)
		if pending, found := group.Pending(id); found && !pending.Owner.Exists() {
			pending.Owner = owner
			group.SetPending(pending)
		} else {
			d.Fail("a consumer's entry %v is not pending, or has another owner", id)
		}
	}
	return count
}
