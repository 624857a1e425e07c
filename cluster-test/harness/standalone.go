package harness

import "testing"

// StartStandalone starts a node without sentinels, and waits until it answers.
func StartStandalone(t testing.TB, args ...string) *Process {
	t.Helper()
	p := newProcess(t, "node", 0)
	p.Args = args
	p.Start()
	p.AwaitAnswer()
	return p
}
