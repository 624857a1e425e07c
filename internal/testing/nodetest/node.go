// Package nodetest gives tests a node's commands behind a real socket, the peers
// to compare them with, and a client that shows replies with their wire types.
package nodetest

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/engine/admin"
	"github.com/holdfast-kv/holdfast/internal/engine/dispatch"
	"github.com/holdfast-kv/holdfast/internal/network/server"
	"github.com/holdfast-kv/holdfast/internal/process/daemon"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/writelog/log"
)

// A Node is a standalone master in the test's process. It has every command but
// those of replication and clustering.
type Node struct {
	Engine *dispatch.Engine
	Addr   string
	t      testing.TB
}

// Start runs a node, with DEBUG and any further flags, until the test ends.
func Start(t testing.TB, flags ...string) *Node {
	t.Helper()
	loaded, err := config.Load[config.Node](append([]string{"--port", fmt.Sprint(freeport.For(t)), "--dir", t.TempDir(), "--appendonly", "no", "--enable-debug-command", "yes"}, flags...))
	if err != nil {
		t.Fatal(err)
	}
	settings, logger := config.NewLive(loaded), slog.New(slog.DiscardHandler)
	credentials, stopGuard, err := daemon.Guard(settings, logger)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stopGuard)
	engine := dispatch.New(settings, log.New(loaded.ReplBacklogSize), logger)
	t.Cleanup(engine.Close)
	clients, err := server.Listen(server.Options{
		Settings: func() *config.Common { return &settings.Get().Common }, Open: engine.Open, Credentials: credentials, Logger: logger,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(clients.Close)
	if err := admin.Install(engine, admin.Node{Server: clients, RunID: func() string { return strings.Repeat("0", 40) }}); err != nil {
		t.Fatal(err)
	}
	engine.Start()
	clients.Start()
	// A test that fails may leave an endless script, which Close would wait for.
	t.Cleanup(func() { engine.Scripts.AbandonBusy(func() {}) })
	return &Node{Engine: engine, Addr: clients.Addr().String(), t: t}
}

// Dial connects to the node.
func (n *Node) Dial() *Conn { return Dial(n.t, n.Addr) }

// A Tap reads a node's log.
type Tap struct {
	t      testing.TB
	reader *log.Reader
	parser resp.Reader
}

// Tap starts to record the node's log.
func (n *Node) Tap() *Tap {
	n.Engine.Exclusively(n.Engine.Log.Enable)
	reader, err := n.Engine.Log.NewReader(n.Engine.Log.End(), 0)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(reader.Close)
	return &Tap{t: n.t, reader: reader}
}

// Take returns the commands that were logged since the last call, as text.
func (tap *Tap) Take() (commands []string) {
	tap.Each(func(command resp.Command) { commands = append(commands, string(bytes.Join(command.Args, []byte(" ")))) })
	return commands
}

// Each is Take for a caller that needs the commands as they are.
func (tap *Tap) Each(visit func(resp.Command)) {
	tap.drain(func(batch []resp.Command) {
		for _, command := range batch {
			visit(command)
		}
	})
}

func (tap *Tap) drain(each func([]resp.Command)) {
	for {
		logged, err := tap.reader.Next()
		if err != nil {
			tap.t.Fatal(err)
		}
		if len(logged) == 0 {
			return
		}
		for source := bytes.NewReader(logged); source.Len() > 0; {
			_, _ = tap.parser.Fill(source) // It has bytes, so it cannot fail.
			for {
				batch, err := tap.parser.Batch(resp.Limits{MaxBulkBytes: 1 << 30})
				if err != nil {
					tap.t.Fatal("the log is not RESP: ", err)
				}
				if len(batch) == 0 {
					break
				}
				each(batch)
			}
		}
	}
}

// A Mirror is a replica that is fed its master's log directly.
type Mirror struct {
	*Node
	master  *Node
	tap     *Tap
	applier *dispatch.Applier
}

// Mirror starts a replica of a node that has no data yet.
func (n *Node) Mirror() *Mirror {
	replica := Start(n.t)
	replica.Engine.SetState(dispatch.State{Role: dispatch.Replica})
	return &Mirror{Node: replica, master: n, tap: n.Tap(), applier: replica.Engine.NewApplier(0)}
}

// CatchUp applies what the master has logged.
func (m *Mirror) CatchUp() {
	m.t.Helper()
	m.tap.drain(func(batch []resp.Command) {
		if err := m.applier.Apply(batch); err != nil {
			m.t.Error(err)
		}
	})
}

// Check catches up, and returns an error unless both nodes then hold the same
// data. No client may write meanwhile.
func (m *Mirror) Check() error {
	m.master.Engine.Expiry.SetActive(false)
	defer m.master.Engine.Expiry.SetActive(true)
	m.master.Engine.Quiesce()
	want := admin.Digest(m.master.Engine)
	m.CatchUp()
	if got := admin.Digest(m.Engine); got != want {
		return fmt.Errorf("the replica's data has the digest %s, and its master's %s", got, want)
	}
	return nil
}
