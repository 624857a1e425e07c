package replication

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/commit"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A peer is a member of a shard whose data is a list of words, and whose sentinels are
// the test. Its hooks let the test stop a sync at any point.
type peer struct {
	*Replicator
	t    *testing.T
	self topology.Member
	addr string

	// duringSave runs between the snapshot's point and its bytes.
	duringSave func(w io.Writer) error

	mu    sync.Mutex // stands for the stripe locks
	words []string
}

func newPeer(t *testing.T, name string, adjust ...func(*config.Node)) *peer {
	port := freeport.For(t)
	p := &peer{t: t, self: topology.Member{Node: topology.NodeID(name), Run: "1"}, addr: fmt.Sprint("127.0.0.1:", port)}
	listener, err := control.Listen(control.ListenConfig{Bind: []string{"127.0.0.1"}, Port: port, ID: name})
	if err != nil {
		t.Fatal(err)
	}
	settings := config.Default[config.Node]()
	for _, change := range adjust {
		change(settings)
	}
	p.Replicator = New(Config{
		Settings: settings, Log: log.New(0), Data: p, Port: port, Self: p.self, Listener: listener,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)).With("peer", name),
	})
	listener.Start()
	t.Cleanup(func() {
		p.Close()
		listener.Close()
	})
	return p
}

// shard describes an epoch whose set never changes, and in which no test runs out of time.
func shard(epoch topology.Epoch, inSync ...*peer) Shard {
	s := Shard{
		Epoch: epoch, Policy: commit.Policy{Sync: true, DownAfter: time.Minute}, Set: commit.Set{Version: 1},
		Replicas: []topology.NodeID{"a", "b", "c"}, LeaseSurrendered: true,
		Propose: func(context.Context, commit.Set) (commit.Set, error) { return commit.Set{}, nil },
	}
	for _, p := range inSync {
		s.Set.Replicas = append(s.Set.Replicas, p.self)
	}
	return s
}

func (p *peer) follow(master *peer, epoch topology.Epoch) {
	p.Follow(Master{Addr: master.addr, Member: master.self, Epoch: epoch, DownAfter: time.Minute})
}

func (p *peer) write(word string) log.Offset {
	defer p.log.Wake()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.words = append(p.words, word)
	var command resp.Writer
	command.BulkStrings("ADD", word)
	return p.log.Append(0, 0, command.Buffer)
}

func (p *peer) data() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.words)
}

func (p *peer) awaitDataOf(master *peer) {
	p.t.Helper()
	await(p.t, "equal data", func() bool {
		return p.Status().Link.State == LinkConnected && p.log.End() == master.log.End() && slices.Equal(p.data(), master.data())
	})
}

func (p *peer) Save(_ context.Context, w io.Writer, atPoint func() Point) error {
	p.mu.Lock()
	atPoint()
	words, during := slices.Clone(p.words), p.duringSave
	p.mu.Unlock()
	if during != nil {
		if err := during(w); err != nil {
			return err
		}
	}
	return json.NewEncoder(w).Encode(words)
}

func (p *peer) Load(r io.Reader) (int, error) {
	var words []string
	if err := json.NewDecoder(r).Decode(&words); err != nil {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.words = words
	return 0, nil
}

func (p *peer) Expect(_, _ log.Offset) {}

func (p *peer) Apply(db int, commands []resp.Command) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, command := range commands {
		if args := command.Args; string(args[0]) == "ADD" {
			p.words = append(p.words, string(args[1]))
		}
	}
	return db, nil
}

func (p *peer) Vacant() bool { return false }

func (p *peer) CheckRoom() error { return nil }

func (p *peer) SaveInHurry() bool { return false }

func (p *peer) SetClockSkew(time.Duration) {}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}
