package deploy

import (
	"os"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestAProxyIsProtectedUntilTheNodesHaveAPassword(t *testing.T) {
	onSite(t, func(*site) {
		g := harness.Start(t, harness.Options{})
		check(os.Setenv("HOLDFAST_REQUIREPASS", password)) // The sandbox is a process of its own.
		proxy := g.AddProxy("--bind", "*")
		if !strings.Contains(proxy.Log(), "HOLDFAST_REQUIREPASS counts only on the nodes") {
			t.Error("it does not warn of a password that has no effect")
		}
		fromAfar := func() string {
			return nodetest.Dial(t, strings.Replace(proxy.Addr(), "127.0.0.1", gateway, 1)).Do("GET a")
		}
		if got := fromAfar(); !strings.HasPrefix(got, "-DENIED") {
			t.Errorf("a client that is not on loopback got %s", got)
		}
		must(g.Master(1).Do("ACL", "SETUSER", "default", ">"+password))
		harness.Eventually(t, "that client is asked for the password", func() bool { return strings.HasPrefix(fromAfar(), "-NOAUTH") })
	})
}
