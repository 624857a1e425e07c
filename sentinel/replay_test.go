package sentinel

import (
	"io"
	"log/slog"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

// A restart is the Raft part of a sentinel that has started again, with the test as its new leader.
type restart struct {
	*consensus
	t      *testing.T
	self   voter
	leader *raft.NetworkTransport
	term   uint64
	// end is the last command on its disk.
	end uint64
}

// restartHalfway tells the sentinel that all but its last command are committed.
func restartHalfway(t *testing.T) *restart {
	q := startQuorum(t, 3, "--down-after-milliseconds", "10000")
	q.startShard()
	q.connect(0).await("SENTINEL replicas main", `[[… "flags", "slave", …]]`)
	for _, stop := range q.stops {
		stop()
	}
	c, stop := startAlone(t, q.settings(0))
	t.Cleanup(stop)
	listener, err := daemon.ListenControl(&q.settings(1).Common, 0, "leader", nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(listener.Close)
	stream := streamLayer{listener.Acceptor(control.StreamRaft, voter{ID: "leader"}), control.Dialer{}, new(sync.Map)}
	r := &restart{
		consensus: c, t: t, self: voter{ID: c.id, Addr: q.addrs[0]}, leader: raft.NewNetworkTransport(stream, 1, patience, io.Discard),
		term: c.raft.CurrentTerm() + 1, end: c.replay.lastCommandUpTo(c.raft.LastIndex()),
	}
	t.Cleanup(func() { _ = r.leader.Close() })
	r.commit(c.replay.lastCommandUpTo(r.end - 1))
	return r
}

func (r *restart) send(after, committed uint64, entries ...*raft.Log) {
	r.t.Helper()
	var previous raft.Log
	if err := r.replay.GetLog(after, &previous); err != nil {
		r.t.Fatal(err)
	}
	request := raft.AppendEntriesRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax},
		Term:      r.term, PrevLogEntry: after, PrevLogTerm: previous.Term, Entries: entries, LeaderCommitIndex: committed,
	}
	var response raft.AppendEntriesResponse
	if err := r.leader.AppendEntries(raft.ServerID(r.id), r.self.raftAddress(), &request, &response); err != nil || !response.Success {
		r.t.Fatalf("the entries were refused: %+v, %v", response, err)
	}
}

func (r *restart) commit(command uint64) {
	r.t.Helper()
	r.send(command, command)
	wait.Until(r.t, "the command is applied", func() bool { return r.progress.index.Load() == command })
}

func (r *restart) shown() *topology.Group {
	state, _ := r.state.get()
	return state.Groups["main"]
}

func TestARestartShowsOnlyTheEndOfItsLogThoughCommitsComeInSteps(t *testing.T) {
	t.Parallel()
	r := restartHalfway(t)
	if group := r.shown(); group != nil {
		t.Errorf("it shows the old version %d", group.Version)
	}
	r.commit(r.end)
	if group := r.shown(); group == nil || group.Version != r.applied.Groups["main"].Version {
		t.Errorf("at the end of its log it shows %+v", group)
	}
}

func TestARestartShowsWhatIsLeftOnceTheEndOfItsLogIsOverwritten(t *testing.T) {
	t.Parallel()
	r := restartHalfway(t)
	r.send(r.end-1, r.end, &raft.Log{Index: r.end, Term: r.term, Type: raft.LogNoop})
	if r.shown() == nil || r.replay.holdsBack() {
		t.Error("it still waits for a command that is gone")
	}
}
