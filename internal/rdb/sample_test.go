package rdb

import (
	"bytes"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/blob"
	"github.com/holdfast-kv/holdfast/internal/keyspace"
)

// sample returns a value of each type, with size elements.
func sample(t testing.TB, size int) *keyspace.Keyspace {
	data := newData(t)
	blob.Set(insert(data, 0, "string", keyspace.String, 0), bytes.Repeat([]byte{0xff}, size))
	insert(data, 3, "", keyspace.String, 1<<50)
	return data
}

func describe(v *keyspace.Value) string {
	return string(blob.Bytes(v))
}
