package admin_test

import (
	"testing"

	"github.com/holdfast-kv/holdfast/holdfasttest"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestShutdownSafeSparesOnlyAMasterOfSlots(t *testing.T) {
	group := holdfasttest.Cluster(t, 1, 1)
	address := group.Masters()[0]
	master := nodetest.Dial(t, address)
	master.Expect("SHUTDOWN SAFE FAILOVER", "-ERR Errors trying to SHUTDOWN. Check logs.")
	nodetest.Dial(t, group.ReplicasOf(address)[0]).Expect("SHUTDOWN SAFE", nodetest.Closed)
	master.Expect("SHUTDOWN SAFE FORCE NOW", nodetest.Closed)
}
