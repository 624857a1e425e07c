package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/child"
)

// A Command is a subcommand of holdfast that runs in the background.
type Command struct {
	*child.Process
	t   testing.TB
	log string
}

// StartCLI runs a subcommand of holdfast against the group, until the test ends at most.
func (g *Group) StartCLI(args ...string) Command {
	g.t.Helper()
	c := Command{t: g.t, log: filepath.Join(g.t.TempDir(), "log")}
	var err error
	if c.Process, err = child.Start(slices.Concat([]string{Binary("holdfast")}, args, g.cliFlags()), c.log); err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() {
		if c.AwaitOrKill(0); g.t.Failed() {
			g.t.Logf("holdfast %s:\n%s", strings.Join(args, " "), c.Output())
		}
	})
	return c
}

// Output returns what the command has printed so far.
func (c Command) Output() string {
	output, _ := os.ReadFile(c.log) // The file is made before the command starts.
	return string(output)
}

// AwaitOutput waits until the command has printed a text.
func (c Command) AwaitOutput(text string) {
	c.t.Helper()
	Eventually(c.t, "the command prints "+text, func() bool { return strings.Contains(c.Output(), text) })
}
