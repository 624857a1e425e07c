package stream

import (
	"iter"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A group's chunk holds its Position, the roots of its two tables, the chunk of its queue
// or zero, and its name.
const (
	entriesReadAt  = IDBytes
	groupPendingAt = entriesReadAt + 8
	consumersAt    = groupPendingAt + pagetree.RootBytes
	queueAt        = consumersAt + pagetree.RootBytes
	groupNameAt    = queueAt + 4
)

// A Group is a handle on a consumer group.
type Group struct {
	stream Stream
	id     chunk.ID
}

// groups returns false if the stream has never had a group.
func (s Stream) groups() (table, bool) {
	if s.value == nil {
		return table{}, false
	}
	holder := chunkAt(s.value.Payload()[groupsAt:])
	return table{store: s.store, holder: holder, recordBytes: namedRecordBytes, nameAt: groupNameAt}, holder != 0
}

// Group returns the group with a name, and whether it is there.
func (s Stream) Group(name []byte) (Group, bool) {
	g := Group{stream: s}
	if groups, ok := s.groups(); ok {
		g.id = groups.named(name)
	}
	return g, g.id != 0
}

// GroupCount returns the number of groups.
func (s Stream) GroupCount() int {
	if groups, ok := s.groups(); ok {
		return groups.len()
	}
	return 0
}

// Groups yields the groups in the order of their names.
func (s Stream) Groups() iter.Seq[Group] {
	return func(yield func(Group) bool) {
		if groups, ok := s.groups(); ok {
			groups.chunks()(func(id chunk.ID) bool { return yield(Group{s, id}) })
		}
	}
}

// AddGroup adds a group with a new name.
func (s Stream) AddGroup(name []byte, position Position) Group {
	payload := s.edit()
	groups, ok := s.groups()
	if !ok {
		groups.holder, _ = s.store.New(pagetree.RootBytes)
		putChunk(payload[groupsAt:], groups.holder)
		groups.create()
	}
	g := Group{s, groups.addNamed(name)}
	g.pending().create()
	g.consumers().create()
	g.SetPosition(position)
	return g
}

// Destroy removes the group with its consumers and pending entries.
func (g Group) Destroy() {
	g.stream.edit()
	groups, _ := g.stream.groups()
	groups.remove(nameKey(g.Name()))
	for consumer := range g.Consumers() {
		consumer.free()
	}
	g.consumers().tree().Free()
	g.pending().tree().Free()
	if q := g.queue(); q.holder != 0 {
		q.tree().Free()
		q.store.Free(q.holder)
	}
	g.stream.store.Free(g.id)
}

// Name returns the group's name.
func (g Group) Name() []byte { return g.stream.store.Read(g.id)[groupNameAt:] }

// Position returns how far the group has read.
func (g Group) Position() Position {
	fields := g.stream.store.Read(g.id)
	return Position{IDAt(fields), intAt(fields[entriesReadAt:])}
}

// SetPosition records how far the group has read.
func (g Group) SetPosition(p Position) {
	g.stream.edit()
	fields := g.stream.store.Write(g.id)
	p.LastID.Put(fields)
	putInt(fields[entriesReadAt:], p.EntriesRead)
}
