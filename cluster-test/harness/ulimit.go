package harness

import "testing"

// underUlimit returns a command that runs another under the arguments of ulimit, if there are any.
func underUlimit(limit string, argv []string) []string {
	if limit == "" {
		return argv
	}
	// Unlike a release, a test's binary links the C library, whose threads map megabytes each.
	return append([]string{"sh", "-c", "export MALLOC_ARENA_MAX=1; ulimit -s 256 && ulimit " + limit + ` && exec "$@"`, "sh"}, argv...)
}

// StartStandaloneUnder is StartStandalone with a Ulimit.
func StartStandaloneUnder(t testing.TB, limit string, args ...string) *Process {
	t.Helper()
	p := newProcess(t, "node", 0)
	p.Args, p.Ulimit = args, limit
	p.Start()
	p.AwaitAnswer()
	return p
}

// AddNodeUnder is AddNode with a Ulimit.
func (g *Group) AddNodeUnder(limit string, args ...string) *Process {
	g.t.Helper()
	g.nextUlimit = limit
	defer func() { g.nextUlimit = "" }()
	return g.AddNode(args...)
}
