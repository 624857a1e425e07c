package oneserver_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
	"github.com/holdfast-kv/holdfast/internal/testing/severalkeys"
)

func TestWritesOfSeveralKeysDoOnThreeShardsWhatTheyDoOnOneNode(t *testing.T) {
	t.Parallel()
	group := holdfasttest.Cluster(t, 3, 0, "enable-debug-command yes")
	c, model, random := nodetest.Dial(t, group.Proxy()), nodetest.Start(t).Dial(), rand.New(rand.NewPCG(2, 0))
	draw := func() string {
		for {
			if line := severalkeys.Draw(random); !strings.HasPrefix(line, "EVAL") {
				return line
			}
		}
	}
	for range 700 {
		var lines []string
		for range 1 + random.IntN(6) {
			lines = append(lines, draw())
		}
		if random.IntN(2) == 0 {
			lines = slices.Concat([]string{"MULTI"}, lines, []string{"EXEC"})
		}
		c.Send(lines...)
		model.Send(lines...)
		for i := range lines {
			if got, want := c.Receive(), model.Receive(); got != want {
				t.Fatalf("command %d of %.200q => %.200s, want %.200s", i, lines, got, want)
			}
		}
	}
	compareKeys(c, model)
}
