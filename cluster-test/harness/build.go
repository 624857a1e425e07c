// Package harness runs Holdfast's real binaries on loopback for a test, and
// does them harm. It knows nothing of workloads or checkers.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	// The binaries are built from this, so a cached test result depends on it.
	_ "github.com/holdfast-kv/holdfast/internal/cli"
)

// binariesVariable names the directory of the binaries, to Main's tests.
const binariesVariable = "HOLDFAST_TEST_BINARIES"

// Main builds the binaries once and runs the tests. Call it from TestMain.
func Main(m *testing.M) int {
	if InSandbox() {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "holdfast-binaries-")
	if err == nil {
		defer os.RemoveAll(dir)
		err = build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building the binaries:", err)
		return 1
	}
	return m.Run()
}

// quickLink leaves out what only a debugger reads.
const quickLink = "-ldflags=-s -w"

func build(dir string) error {
	command := exec.Command("go", "build", quickLink, "-o", dir, "github.com/holdfast-kv/holdfast/cmd/...")
	command.Stderr = os.Stderr
	if err := command.Run(); err != nil {
		return err
	}
	return os.Setenv(binariesVariable, dir)
}

// BuildRelease builds the programs of an earlier commit, and returns their directory. It
// skips the test outside a clone that has the commit.
func BuildRelease(t testing.TB, commit string) string {
	t.Helper()
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	source, programs := t.TempDir(), t.TempDir()
	archive := filepath.Join(source, "source.tar")
	if err == nil {
		err = exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "--output", archive, commit).Run()
	}
	if err != nil {
		t.Skipf("git does not have the commit %s: %v", commit, err)
	}
	// With -trimpath, the build cache serves whichever directory the source is in.
	for _, argv := range [][]string{{"tar", "-xf", archive}, {"go", "build", "-trimpath", quickLink, "-o", programs, "./cmd/..."}} {
		command := exec.Command(argv[0], argv[1:]...)
		command.Dir = source
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", argv[0], err, output)
		}
	}
	return programs
}

// Binary returns the path of "holdfast", "node" or "sentinel".
func Binary(name string) string { return filepath.Join(os.Getenv(binariesVariable), name) }

// Tool finds another project's program on PATH, or skips the test.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	return path
}
