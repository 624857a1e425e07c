package vm

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

func TestEqualStringsHaveOneHandleAndAllMemoryComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, kept := New(), map[string]Value{}
		s.Shrink()
		empty := s.HeapBytes()
		root := s.NewTable(0, 0)
		s.Pin(root.Value())
		texts := rapid.Custom(func(t *rapid.T) string {
			return strings.Repeat(rapid.StringMatching("[ab]{0,4}").Draw(t, "part"), rapid.SampledFrom([]int{1, 7, 100, 5000, 300000}).Draw(t, "times"))
		})
		t.Repeat(map[string]func(*rapid.T){
			"keep": func(t *rapid.T) {
				text := texts.Draw(t, "text")
				v := s.String(text)
				if old, known := kept[text]; known && old != v {
					t.Fatalf("%.20q has two handles", text)
				}
				kept[text] = v
				s.Set(root, v, s.NewFunc(nextField, s.NewTable(len(text)%20, len(text)%7).Value()))
			},
			"drop": func(t *rapid.T) {
				text := texts.Draw(t, "text")
				s.Set(root, s.Bytes([]byte(text)), value.Nil)
				delete(kept, text)
			},
			"collect": func(*rapid.T) { s.now += tick; s.collect() },
			"shrink":  func(*rapid.T) { s.Shrink() },
			"": func(t *rapid.T) {
				for text, v := range kept {
					if string(s.Text(v)) != text {
						t.Fatalf("%.20q has become %.20q", text, s.Text(v))
					}
				}
			},
		})
		s.pinned = s.pinned[:len(s.pinned)-1]
		if s.Shrink(); s.HeapBytes() != empty {
			t.Fatalf("%d bytes are counted, and %d were at the start", s.HeapBytes(), empty)
		}
	})
}

func TestObjectsAreChargedWhatTheyTake(t *testing.T) {
	for object, charged := range map[reflect.Type]uintptr{
		reflect.TypeFor[text](): stringBytes - slotBytes - valueBytes, reflect.TypeFor[Table](): tableBytes - slotBytes,
		reflect.TypeFor[function](): functionBytes - slotBytes, reflect.TypeFor[cell](): cellBytes - slotBytes,
		reflect.TypeFor[Thread](): threadBytes - slotBytes, reflect.TypeFor[frame](): frameBytes, reflect.TypeFor[field](): fieldBytes,
	} {
		if object.Size() != charged {
			t.Errorf("a %v takes %d bytes, and is charged %d", object, object.Size(), charged)
		}
	}
}
