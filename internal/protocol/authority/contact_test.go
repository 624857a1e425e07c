package authority

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func TestWhatANodeAnnouncesCountsOnlyOnceEverySentinelWouldKeepIt(t *testing.T) {
	request := message.RegisterRequest{
		Member: topology.Member{Node: topology.NewID[topology.NodeID](), Run: topology.NewID[topology.RunID]()}, Host: "a", Port: 1,
		CommitMode: topology.Sync, Level: topology.SupportedLevel, BusPort: 5, Contact: topology.Contact{Hostname: "a.example"},
	}
	group := &topology.Group{Level: topology.LevelLosses}
	register := func() error { return NewRegister(request, "g", time.Second).apply(group) }
	if err := register(); err != nil || group.Nodes[0].Contact != (topology.Contact{}) || group.Nodes[0].BusPort != 0 {
		t.Fatalf("got %+v, %v", group.Nodes, err)
	}

	group.Level, group.Nodes[0].Down, request.Zone = topology.LevelContacts, true, "other"
	if err := register(); err != nil || group.Nodes[0].Contact != request.Contact || !group.Nodes[0].Down || group.Nodes[0].Zone != "" {
		t.Errorf("got %+v, %v", group.Nodes, err)
	}
	request.Contact.Hostname = "a\nb"
	if err := register(); err == nil || !strings.Contains(err.Error(), "nothing to announce") {
		t.Errorf("got %v", err)
	}
}
