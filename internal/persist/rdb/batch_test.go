package rdb

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types"
	"github.com/holdfast-kv/holdfast/internal/types/hash"
	"github.com/holdfast-kv/holdfast/internal/types/list"
	"github.com/holdfast-kv/holdfast/internal/types/set"
	"github.com/holdfast-kv/holdfast/internal/types/zset"
)

// A reader stores the first 16,384 elements or the first megabyte at once, and any others one by one.
func TestValuesThatOutgrowABatchAreRestoredWhole(t *testing.T) {
	for _, c := range []struct{ count, width int }{{17_000, 0}, {150, 10_000}} {
		data, encoding := newData(t), keepAll.Encoding
		l, h := list.Of(insert(data, 0, "list", keyspace.List, 0)), hash.Of(insert(data, 0, "hash", keyspace.Hash, 0))
		s, z := set.Of(insert(data, 0, "set", keyspace.Set, 0)), zset.Of(insert(data, 0, "zset", keyspace.SortedSet, 0))
		for i := range c.count {
			text := fmt.Appendf(nil, "%*d", c.width*min(i%8, 1), i)
			l.Insert(0, text, encoding)
			h.Set(text, text[1:], encoding)
			s.Add(text, encoding)
			z.Set(text, float64(i%100), encoding)
		}
		data.Scan(0, 0, 1<<30, func(v *keyspace.Value) {
			restored := data.NewValue(keyspace.String)
			defer restored.Remove()
			if err := Restore(Dump(nil, v), restored, keepAll); err != nil || types.Digest(restored) != types.Digest(v) {
				t.Errorf("the %s of %d elements came back changed: %v", v.Key(), c.count, err)
			}
		})
	}
}

func TestAnElementThatComesTwiceIsRefusedWithinABatchAndAfterIt(t *testing.T) {
	huge := "\x80\x00\x20\x00\x00" + strings.Repeat("x", 2<<20)
	for code, rest := range map[string]string{"\x02": "", "\x04": "\x01v", "\x05": "12345678"} {
		for _, between := range []string{"\x01b", huge} {
			file := bytes.NewBufferString("REDIS0009" + code + "\x01k\x03")
			for _, element := range []string{"\x01a", between, "\x01a"} {
				file.WriteString(element + rest)
			}
			if _, err := load(t, file.Bytes(), keepAll); err == nil || !strings.Contains(err.Error(), "comes twice") {
				t.Errorf("type %q, around %d bytes: %v", code, len(between), err)
			}
		}
	}
}
