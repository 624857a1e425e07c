package node_test

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/disk"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
	"github.com/holdfast-kv/holdfast/node"
)

// patience is how long a test waits for what should happen at once.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	// memberlist does not wait for a probe when it shuts down. That ends by itself, at its timeout.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

// A process is a node or a sentinel that runs inside the test, or another server's process.
type process struct {
	t    *testing.T
	port int
	dir  string
	// fs is a node's disk.
	fs disk.FS
	// stop ends the present run as SIGTERM does, and returns its error.
	stop func() error
}

func newProcess(t *testing.T) *process {
	p := &process{t: t, port: freeport.For(t), dir: t.TempDir(), fs: disk.OS{}, stop: func() error { return nil }}
	t.Cleanup(func() {
		if err := p.stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("the log of %s:\n%s", p.addr(), p.log())
		}
	})
	return p
}

func startNode(t *testing.T, args ...string) *process {
	t.Helper()
	p := newProcess(t)
	p.start(args...)
	return p
}

func (p *process) start(args ...string) {
	p.t.Helper()
	run := func(ctx context.Context, settings *config.Node) error { return node.RunOn(ctx, settings, p.fs) }
	launch(p, run, append([]string{"--save", "", "--enable-debug-command", "yes", "--shutdown-timeout", "0"}, args...))
	wait.Until(p.t, "the node has started", func() bool { return p.info("loading") == "0" })
}

func settingsOf[T config.Role](p *process, args ...string) *T {
	p.t.Helper()
	settings, err := config.Load[T](slices.Concat([]string{"--port", fmt.Sprint(p.port), "--dir", p.dir, "--logfile", filepath.Join(p.dir, "log")}, args))
	if err != nil {
		p.t.Fatal(err)
	}
	return settings
}

func launch[T config.Role](p *process, run func(context.Context, *T) error, args []string) {
	p.t.Helper()
	settings := settingsOf[T](p, args...)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, settings) }()
	p.stop = func() error {
		cancel()
		p.stop = func() error { return nil }
		return <-ended
	}
}

func (p *process) log() string {
	text, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(text)
}

func (p *process) mustStop() {
	p.t.Helper()
	if err := p.stop(); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) addr() string { return fmt.Sprint("127.0.0.1:", p.port) }

// words returns the address as REPLICAOF takes it.
func (p *process) words() string { return fmt.Sprint("127.0.0.1 ", p.port) }

// do runs one command on a connection of its own.
func (p *process) do(command string) resp.Value {
	c, err := p.dial()
	if err != nil {
		return resp.Value{Type: '-', Text: err.Error()}
	}
	defer c.Close()
	c.send(command)
	return c.read()
}

func (p *process) expect(command, want string) {
	p.t.Helper()
	c := p.connect()
	defer c.Close()
	c.expect(command, want)
}

// await repeats a command until its reply starts with want.
func (p *process) await(command, want string) {
	p.t.Helper()
	wait.Until(p.t, command+" => "+want, func() bool { return strings.HasPrefix(p.do(command).String(), want) })
}

func (p *process) info(field string) string {
	_, rest, _ := strings.Cut(p.do("INFO").Text, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func (p *process) expectInfo(field, want string) {
	p.t.Helper()
	if got := p.info(field); got != want {
		p.t.Fatalf("%s is %q, not %q", field, got, want)
	}
}

func (p *process) awaitInfo(field, want string) {
	p.t.Helper()
	wait.Until(p.t, field+":"+want, func() bool { return p.info(field) == want })
}

func (p *process) follow(master *process) {
	p.t.Helper()
	p.expect("REPLICAOF "+master.words(), "+OK")
	p.awaitLogOf(master)
}

func (p *process) awaitLogOf(master *process) {
	p.t.Helper()
	wait.Until(p.t, "the replica has its master's log", func() bool {
		return p.info("master_link_status") == "up" && p.info("master_replid") == master.info("master_replid") &&
			p.info("master_repl_offset") == master.info("master_repl_offset")
	})
}

func (p *process) awaitDataOf(master *process) {
	p.t.Helper()
	p.awaitLogOf(master)
	p.expect("DEBUG DIGEST", master.do("DEBUG DIGEST").String())
}

// A client speaks in inline commands, and shows replies with their wire types.
type client struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func (p *process) dial() (*client, error) {
	conn, err := net.Dial("tcp", p.addr())
	return &client{Conn: conn, t: p.t, replies: bufio.NewReader(conn)}, err
}

func (p *process) connect() *client {
	p.t.Helper()
	c, err := p.dial()
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { c.Close() })
	return c
}

// send leaves it to read to report a closed connection.
func (c *client) send(command string) { _, _ = fmt.Fprintf(c, "%s\r\n", command) }

// read returns the error "closed" in place of a reply that did not come.
func (c *client) read() resp.Value {
	_ = c.SetReadDeadline(time.Now().Add(patience))
	reply, err := resp.ReadValue(c.replies, math.MaxInt64)
	if os.IsTimeout(err) {
		return resp.Value{Type: '-', Text: "timed out"}
	} else if err != nil {
		return resp.Value{Type: '-', Text: "closed"}
	}
	return reply
}

// expect demands a reply that starts with want. It sends no empty command.
func (c *client) expect(command, want string) {
	c.t.Helper()
	if command != "" {
		c.send(command)
	}
	if got := c.read().String(); !strings.HasPrefix(got, want) {
		c.t.Fatalf("%s => %s, want %s", command, got, want)
	}
}

// A valve is a TCP relay that can stop all traffic while its sockets stay open.
type valve struct {
	port int
	// flowing is write-locked while the valve is shut, and bulky while it is choked.
	flowing, bulky sync.RWMutex
}

func newValve(t *testing.T, from, to int) *valve {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", from))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	v := &valve{port: from}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", to))
			if err != nil {
				near.Close()
				continue
			}
			go v.pump(near, far)
			go v.pump(far, near)
		}
	}()
	return v
}

func (v *valve) pump(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		pass(&v.flowing)
		if n == len(buffer) {
			pass(&v.bulky)
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func pass(gate *sync.RWMutex) {
	gate.RLock()
	defer gate.RUnlock()
}

func (v *valve) shut(t *testing.T) (open func()) { return bar(t, &v.flowing) }

// choke stops only the connections that carry much.
func (v *valve) choke(t *testing.T) (open func()) { return bar(t, &v.bulky) }

func bar(t *testing.T, gate *sync.RWMutex) (open func()) {
	gate.Lock()
	open = sync.OnceFunc(gate.Unlock)
	t.Cleanup(open)
	return open
}

func (v *valve) words() string { return fmt.Sprint("127.0.0.1 ", v.port) }
