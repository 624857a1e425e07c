package slotfilter

import (
	"bytes"
	"errors"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/slots"
)

// The key b is in slot 3300, and the key a in 15495.
func TestOnlyWhatConcernsTheSlotsIsPicked(t *testing.T) {
	table := &nodetest.Start(t).Engine.Table
	// Only a whole node declares this one.
	table.Add(dispatch.Family{Commands: []dispatch.Spec{{Name: "holdfast", Subcommands: []dispatch.Spec{{Name: "dropslots", Flags: dispatch.Write}}}}})
	const straddles = "straddles"
	for logged, want := range map[string]string{
		"SET b 1":                       "SET b 1",
		"SET a 1":                       "",
		"GET b":                         "",
		"MULTI":                         "",
		"FLUSHALL":                      "HOLDFAST DROPSLOTS 0-4999",
		"FLUSHDB ASYNC":                 "HOLDFAST DROPSLOTS 0-4999 SELECTED",
		"HOLDFAST DROPSLOTS 7 SELECTED": "HOLDFAST DROPSLOTS 7 SELECTED",
		"HOLDFAST DROPSLOTS 4000-6000":  "HOLDFAST DROPSLOTS 4000-4999",
		"HOLDFAST DROPSLOTS 5000-6000":  "",
		"DEL a b {b}2":                  "DEL b {b}2",
		"MSET a 1 b 2":                  "MSET b 2",
		"RENAME a b":                    straddles,
		"RENAME b a":                    "DEL b",
		"SUNIONSTORE a b":               "",
		"SUNIONSTORE b a":               straddles,
		"SMOVE b a m":                   straddles,
	} {
		command := resp.Command{Args: bytes.Fields([]byte(logged))}
		filter := Filter{Slots: slots.SetOf(slots.Range{Last: 4999})}
		picked, err := filter.Pick(nil, table.Resolve(command.Args), command)
		var got string
		for _, command := range picked {
			got += string(bytes.Join(command.Args, []byte(" ")))
		}
		if errors.Is(err, ErrStraddles) {
			got += straddles
		} else if err != nil {
			t.Fatal(err)
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", logged, got, want)
		}
	}
}
