// Package harness runs Holdfast's real binaries on loopback for a test, and
// does them harm. It knows nothing of workloads or checkers.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

func build(dir string) error {
	command := exec.Command("go", "build", "-o", dir, "github.com/holdfast-kv/holdfast/cmd/...")
	command.Stderr = os.Stderr
	if err := command.Run(); err != nil {
		return err
	}
	return os.Setenv(binariesVariable, dir)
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
