package sentinel

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"
)

// A stuckFSM applies nothing until its channel is closed.
type stuckFSM struct {
	raft.FSM
	freed chan struct{}
}

func (f stuckFSM) Apply(*raft.Log) any {
	<-f.freed
	return nil
}

func TestAWaitForRaftEndsWithItsContextAndLeavesNoGoroutine(t *testing.T) {
	options, store, fsm := raft.DefaultConfig(), raft.NewInmemStore(), stuckFSM{freed: make(chan struct{})}
	options.LocalID, options.LogOutput = "only", io.Discard
	options.HeartbeatTimeout, options.ElectionTimeout, options.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond
	address, transport := raft.NewInmemTransport("")
	r, err := raft.NewRaft(options, fsm, store, store, raft.NewDiscardSnapshotStore(), transport)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Shutdown()
	defer close(fsm.freed)
	r.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: options.LocalID, Address: address}}})
	<-r.LeaderCh()
	for _, future := range []raft.Future{r.Barrier(0), r.VerifyLeader(), r.AddVoter(options.LocalID, address, 0, 0)} {
		if err := await(t.Context(), future); err != nil {
			t.Fatal(err)
		}
	}

	before := goleak.IgnoreCurrent()
	for _, future := range []raft.Future{r.Apply(nil, 0), r.Barrier(0)} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		if err := await(ctx, future); !errors.Is(err, context.DeadlineExceeded) {
			t.Error("the wait ended with ", err)
		}
		cancel()
	}
	goleak.VerifyNone(t, before)
}
