package migration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

func TestProtocol(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var source Source
		var target Target
		var attempt topology.AttemptID
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			times, millis := 1, 0
			d.MaybeScanArgs(t, "times", &times)
			d.MaybeScanArgs(t, "ms", &millis)
			var actions []Action
			for range times {
				switch d.Cmd {
				case "start":
					attempt++
					actions = source.Step(source.Start(attempt))
				case "resume":
					actions = source.Step(source.Start(attempt))
				case "done", "failed":
					actions = source.Step(Outcome{Failed: d.Cmd == "failed", Took: time.Duration(millis) * time.Millisecond, HasReceipts: d.HasArg("receipts")})
				default:
					actions = target.Step(max(attempt, 1), map[string]Message{"begin": Begin, "durable": Durable, "data": Data, "mark": Mark, "end": End}[d.Cmd])
				}
			}
			return strings.Trim(fmt.Sprint(actions), "[]")
		})
	})
}
