package main

import (
	"os"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/testing/variant"
)

// Otherwise a run of hours would stop at the row that it cannot publish.
func TestTheManualHasOnePlaceForEachRowUnderItsHeading(t *testing.T) {
	text, err := os.ReadFile("../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range tables {
		for _, r := range table.rows {
			parts := strings.Split(string(text), "\n| "+r.name+" |")
			if len(parts) != 2 {
				t.Errorf("the page has %d rows %q", len(parts)-1, r.name)
				continue
			}
			above := parts[0][strings.LastIndex(parts[0], "\n\n")+2:] + "\n"
			if !strings.HasPrefix(above, table.heading) {
				t.Errorf("%q is not under the heading\n%s", r.name, table.heading)
			}
		}
	}
}

func TestThePatchThatTakesReceiptsOutStillApplies(t *testing.T) {
	patches, err := variant.Load("testdata")
	if err == nil {
		_, err = patches[0].Overlay(t.TempDir())
	}
	if err != nil {
		t.Fatal(err)
	}
}
