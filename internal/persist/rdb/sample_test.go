package rdb

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/bloom"
	"github.com/holdfast-kv/holdfast/internal/types/hash"
	"github.com/holdfast-kv/holdfast/internal/types/list"
	"github.com/holdfast-kv/holdfast/internal/types/set"
	"github.com/holdfast-kv/holdfast/internal/types/str"
	"github.com/holdfast-kv/holdfast/internal/types/stream"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

// sample returns a value of each type, with size elements.
func sample(t testing.TB, size int) *keyspace.Keyspace {
	data, encoding := newData(t), keepAll.Encoding
	str.Set(insert(data, 0, "string", keyspace.String, 0), bytes.Repeat([]byte{0xff}, size))
	insert(data, 3, "", keyspace.String, 1<<50)
	l, h := list.Of(insert(data, 0, "list", keyspace.List, 0)), hash.Of(insert(data, 0, "hash", keyspace.Hash, 1<<50))
	s, z := set.Of(insert(data, 0, "set", keyspace.Set, 0)), zset.Of(insert(data, 0, "zset", keyspace.SortedSet, 0))
	for i := range size {
		text := fmt.Appendf(nil, "%*d", i, i)
		l.Insert(0, text, encoding)
		h.Set(text, text[1:], encoding)
		s.Add(text, encoding)
		z.Set(text, 1/float64(i), encoding)
	}
	filter := insert(data, 0, "bloom", keyspace.Bloom, 0)
	err := bloom.Create(filter, bloom.Plan{Capacity: 2, Expansion: 3, ErrorRate: 0.01}, bloom.MaxBytes)
	for i := 0; i < size && err == nil; i++ {
		_, err = bloom.Of(filter).Add(fmt.Append(nil, i), bloom.MaxBytes)
	}
	if err != nil {
		t.Fatal(err)
	}
	fillStream(stream.Create(insert(data, 0, "stream", keyspace.Stream, 0)), size)
	return data
}

func fillStream(s stream.Stream, size int) {
	group := s.AddGroup([]byte("group"), stream.Position{EntriesRead: stream.Unknown})
	group.AddConsumer([]byte("never active"), 5)
	busy := group.AddConsumer([]byte("busy"), 7)
	busy.SetActive(6)
	for i := range uint64(size) {
		id := stream.ID{Millis: 1 + i*i*i*i*i, Sequence: -i}
		s.Add(id, [][]byte{fmt.Append(nil, i%3/2), make([]byte, i*i)}, keepAll.Encoding)
		group.SetPending(stream.Pending{ID: id, Owner: busy, Delivered: int64(i), Deliveries: 2})
	}
	s.Delete(stream.ID{Millis: 1})
	group.Release(stream.ID{Millis: 7}, 3)
	group.Release(stream.ID{Millis: 1}, 0)
	ledger, _ := s.SetRetention(config.Retention{Seconds: 5, Messages: 3})
	for i := range size {
		ledger.Remember(fmt.Append(nil, i%2), fmt.Append(nil, i), stream.ID{Millis: uint64(i)})
	}
}

func describe(v *keyspace.Value) string {
	var parts []string
	switch v.Kind() {
	case keyspace.String:
		return string(str.Bytes(v))
	case keyspace.List:
		for element := range list.Of(v).All() {
			parts = append(parts, string(element))
		}
	case keyspace.SortedSet:
		for member, score := range zset.Of(v).All() {
			parts = append(parts, fmt.Sprintf("%s=%v", member, score))
		}
	case keyspace.Set:
		for member := range set.Of(v).All() {
			parts = append(parts, string(member))
		}
		slices.Sort(parts)
	case keyspace.Hash:
		for field, value := range hash.Of(v).All() {
			parts = append(parts, fmt.Sprintf("%s=%s@%d", field, value, hash.Of(v).Deadline(field)))
		}
		slices.Sort(parts)
	case keyspace.Stream:
		for group := range stream.Of(v).Groups() {
			for consumer := range group.Consumers() {
				parts = append(parts, fmt.Sprint(consumer.Active()))
			}
		}
		parts = append(parts, string(Dump(nil, v)))
	default:
		return string(Dump(nil, v))
	}
	return strings.Join(parts, ",")
}
