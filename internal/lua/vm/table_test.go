package vm

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

func TestATableIsAMapThatKeepsItsOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, model := New(), map[Value]Value{}
		table := s.NewTable(rapid.IntRange(0, 5).Draw(t, "elements"), rapid.IntRange(0, 5).Draw(t, "fields"))
		s.Pin(table.Value())
		// added has the keys that are no numbers, and were never deleted, in order.
		var added []Value
		deleted := map[Value]bool{}
		keys := rapid.OneOf(
			rapid.Map(rapid.IntRange(-2, 150), value.Int),
			rapid.Map(rapid.Float64Range(0.1, 1e18), value.Float),
			rapid.Map(rapid.StringMatching("[a-d]{1,2}"), func(text string) Value { return s.Pin(s.String(text)) }),
		)
		set := func(key, v Value) {
			s.Set(table, key, v)
			if v == value.Nil {
				delete(model, key)
				deleted[key], added = true, slices.DeleteFunc(added, func(k Value) bool { return k == key })
			} else if model[key] = v; !key.IsNumber() && !deleted[key] && !slices.Contains(added, key) {
				added = append(added, key)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"set":    func(t *rapid.T) { set(keys.Draw(t, "key"), value.Int(rapid.Int().Draw(t, "value"))) },
			"delete": func(t *rapid.T) { set(keys.Draw(t, "key"), value.Nil) },
			"append": func(t *rapid.T) {
				for range rapid.IntRange(1, 60).Draw(t, "count") {
					set(value.Int(table.Len()+1), value.True)
				}
			},
			"take the first": func(t *rapid.T) {
				for range min(rapid.IntRange(1, 60).Draw(t, "count"), len(model)) {
					key, _, _ := s.after(table, value.Nil)
					set(key, value.Nil)
				}
			},
			"collect": func(*rapid.T) { s.Shrink() },
			"": func(t *rapid.T) {
				visited := map[Value]Value{}
				var order []Value
				for key, v, _ := s.after(table, value.Nil); key != value.Nil; key, v, _ = s.after(table, key) {
					if visited[key] != value.Nil || table.Get(key) != v {
						t.Fatalf("key %x comes twice, or with another value", key)
					}
					if visited[key] = v; !key.IsNumber() && !deleted[key] {
						order = append(order, key)
					}
				}
				if !maps.Equal(visited, model) || !maps.Equal(maps.Collect(table.All()), model) || !slices.Equal(order, added) {
					t.Fatalf("got %x in the order %x, want %x and %x", visited, order, model, added)
				}
				if n := table.Len(); n > 0 && model[value.Int(n)] == value.Nil || model[value.Int(n+1)] != value.Nil {
					t.Fatalf("%d is no end of the table", n)
				}
			},
		})
	})
}
