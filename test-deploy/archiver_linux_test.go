package deploy

import (
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// startArchiverUnit expands the unit's variables as systemd does, if none has a space but OPTIONS.
func (m *machine) startArchiverUnit() *exec.Cmd {
	unit := deployed("systemd/" + archiverUnit)
	var env []string
	values := map[string]string{}
	for line := range strings.Lines(string(must(os.ReadFile(m.path(directive(unit, "EnvironmentFile")))))) {
		if name, value, isSet := strings.Cut(strings.TrimSpace(line), "="); isSet && name[0] != '#' {
			env, values[name] = append(env, name+"="+value), value
		}
	}
	line := os.Expand(strings.TrimPrefix(directive(unit, "ExecStart"), programPath), func(name string) string { return values[name] })
	return m.start("/", env, strings.Fields(line))
}

// awaitArchiving waits until a sentinel's page shows a verified archive.
func (s *site) awaitArchiving(url string) {
	s.t.Helper()
	harness.Eventually(s.t, "the archive is verified", func() bool {
		_, page := harness.Get(url)
		return strings.Contains(page, "archiving, ") && strings.Contains(page, " behind, verified ")
	})
}

func (s *site) expectCleanStop(archiver *exec.Cmd) {
	s.t.Helper()
	check(archiver.Process.Signal(syscall.SIGTERM))
	if err := archiver.Wait(); err != nil {
		s.t.Errorf("the archiver ends with %v on SIGTERM", err)
	}
}
