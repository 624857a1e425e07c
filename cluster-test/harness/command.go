package harness

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/cli/child"
)

// A Command is a program that runs in the background.
type Command struct {
	*child.Process
	t   testing.TB
	log string
}

// StartCommand runs a program until the test ends at most. A test that fails shows its output.
func StartCommand(t testing.TB, argv ...string) Command {
	t.Helper()
	c := Command{t: t, log: filepath.Join(t.TempDir(), "log")}
	var err error
	if c.Process, err = child.Start(argv, c.log); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if c.AwaitOrKill(0); t.Failed() {
			t.Logf("%s:\n%.10000s", strings.Join(argv, " "), c.Output())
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

func (g *Group) command() string { return cmp.Or(g.options.ProxyProgram, Binary("holdfast")) }

func (g *Group) cliFlags() []string {
	return append(g.Security.cliFlags(), "--sentinels", g.sentinelList())
}

// CLI runs a subcommand of holdfast against the group, and returns all that it prints.
func (g *Group) CLI(args ...string) (string, error) {
	output, err := exec.Command(g.command(), slices.Concat(args, g.cliFlags())...).CombinedOutput()
	return string(output), err
}

// MustCLI is CLI for a subcommand that must succeed.
func (g *Group) MustCLI(args ...string) string {
	g.t.Helper()
	output, err := g.CLI(args...)
	if err != nil {
		g.t.Fatalf("holdfast %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// StartCLI is CLI in the background.
func (g *Group) StartCLI(args ...string) Command {
	g.t.Helper()
	return StartCommand(g.t, slices.Concat([]string{g.command()}, args, g.cliFlags())...)
}
