package holdfasttest_test

import (
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
)

func TestAProxyTakesTheNodesPasswordAndCanBeKilled(t *testing.T) {
	t.Parallel()
	shard := holdfasttest.Shard(t, 1, "requirepass secret", "group orders")
	proxy := shard.Proxy("hold-timeout 20")
	expect(t, proxy, "INCR n", "NOAUTH")
	expect(t, proxy, "AUTH secret; SELECT 3; INCR n", "1")
	shard.Kill(proxy)
	expect(t, proxy, "PING", "connection refused")
	shard.Failover(shard.Masters()[0])
	shard.Restart(proxy)
	expect(t, proxy, "AUTH secret; SELECT 3; INCR n", "2")
}
