package sentinel

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/resp"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
	"github.com/holdfast-kv/holdfast/internal/testing/wait"
)

const patience = 30 * time.Second

// A testQuorum is sentinels that run in this process.
type testQuorum struct {
	*control.Sentinels
	t     *testing.T
	ports []int
	addrs []string
	dir   string
	args  []string
	stops []func()
	// syncTime is what each of the two syncs of a write to raft.db takes, by sentinel.
	syncTime []atomic.Int64
}

func startQuorum(t *testing.T, size int, args ...string) *testQuorum {
	q := newTestQuorum(t, size, args...)
	for i := range size {
		q.start(i)
	}
	return q
}

func newTestQuorum(t *testing.T, size int, args ...string) *testQuorum {
	q := &testQuorum{t: t, dir: t.TempDir(), args: args, stops: make([]func(), size), syncTime: make([]atomic.Int64, size)}
	for range size {
		port := freeport.For(t)
		q.ports, q.addrs = append(q.ports, port), append(q.addrs, fmt.Sprint("127.0.0.1:", port))
	}
	client := control.NewClient(control.Dialer{})
	t.Cleanup(client.Close)
	q.Sentinels = control.NewSentinels(client, q.addrs)
	return q
}

func (q *testQuorum) settings(i int) *config.Sentinel {
	settings, err := config.Load[config.Sentinel](append([]string{
		"--port", fmt.Sprint(q.ports[i]), "--dir", filepath.Join(q.dir, fmt.Sprint(i)), "--sentinels", strings.Join(q.addrs, ","),
		"--down-after-milliseconds", "1000", "--loglevel", "nothing",
	}, q.args...))
	if err != nil {
		q.t.Fatal(err)
	}
	return settings
}

func (q *testQuorum) start(i int) {
	q.stops[i] = q.run(q.settings(i), func() { time.Sleep(2 * time.Duration(q.syncTime[i].Load())) })
}

func (q *testQuorum) run(settings *config.Sentinel, stall func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx, settings, stall) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			q.t.Error(err)
		}
	})
	q.t.Cleanup(stop)
	return stop
}

func mustAsk[Request, Reply any](q *testQuorum, call control.Call[Request, Reply], req Request) Reply {
	q.t.Helper()
	ctx, cancel := context.WithTimeout(q.t.Context(), patience)
	defer cancel()
	reply, err := call.Ask(ctx, q.Sentinels, req)
	if err != nil {
		q.t.Fatal(err)
	}
	return reply
}

// A fakeNode has no data, and takes whatever role the probes bring it.
type fakeNode struct {
	*control.Listener
	port   int
	member topology.Member

	mu     sync.Mutex
	report message.Report
}

func (q *testQuorum) startNode() *fakeNode {
	n := &fakeNode{port: freeport.For(q.t), member: topology.Member{Node: topology.NewID[topology.NodeID](), Run: topology.NewID[topology.RunID]()}}
	n.report = message.Report{Member: n.member, Priority: 100, LinkUp: true, Position: message.Position{Offset: 42}}
	var err error
	if n.Listener, err = control.Listen(control.ListenConfig{Bind: []string{"127.0.0.1"}, Port: n.port}); err != nil {
		q.t.Fatal(err)
	}
	q.t.Cleanup(n.Close)
	control.Probe.Handle(n.Listener, func(_ context.Context, req message.ProbeRequest) (message.Report, error) {
		return n.answer(req.Topology, 0), nil
	})
	control.Fence.Handle(n.Listener, func(_ context.Context, req message.FenceRequest) (message.Report, error) {
		return n.answer(nil, req.Epoch), nil
	})
	control.Handover.Handle(n.Listener, func(_ context.Context, req message.HandoverRequest) (message.Report, error) {
		return n.answer(nil, req.Epoch), nil
	})
	n.Start()
	mustAsk(q, control.Register, message.RegisterRequest{Group: "main", Member: n.member, Port: n.port, CommitMode: topology.Sync})
	return n
}

func (n *fakeNode) answer(group *topology.Group, fence topology.Epoch) message.Report {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := &n.report
	if group != nil && group.Version > r.Version && len(group.Shards) > 0 {
		r.Version, r.Epoch, r.Role = group.Version, group.Shards[0].Epoch, message.RoleReplica
		if group.Shards[0].Master == n.member {
			r.Role = message.RoleMaster
		}
	}
	r.Fence = max(r.Fence, fence)
	r.Serving = r.Role == message.RoleMaster && r.Fence <= r.Epoch
	return *r
}

// startShard makes a shard named main, with its replica in sync.
func (q *testQuorum) startShard() (master, replica *fakeNode) {
	master, replica = q.startNode(), q.startNode()
	mustAsk(q, control.Create, message.CreateRequest{Group: "main", Shards: [][]topology.NodeID{{master.member.Node, replica.member.Node}}})
	mustAsk(q, control.SetInSync, message.SetInSyncRequest{
		Group: "main", Shard: 1, Epoch: 1, Master: master.member, Version: 1, Members: []topology.Member{master.member, replica.member},
	})
	return master, replica
}

type client struct {
	t      *testing.T
	conn   net.Conn
	reader *bufio.Reader
}

func (q *testQuorum) connect(i int) *client {
	c := &client{t: q.t}
	wait.Until(q.t, "the sentinel listens", func() bool {
		var err error
		c.conn, err = net.Dial("tcp", q.addrs[i])
		return err == nil
	})
	q.t.Cleanup(func() { c.conn.Close() })
	c.reader = bufio.NewReader(c.conn)
	return c
}

func (c *client) next() string {
	c.t.Helper()
	_ = c.conn.SetReadDeadline(time.Now().Add(patience))
	value, err := resp.ReadValue(c.reader, math.MaxInt64)
	if err != nil {
		c.t.Fatal(err)
	}
	return value.String()
}

func (c *client) do(command string) string {
	c.t.Helper()
	fmt.Fprintf(c.conn, "%s\r\n", command)
	return c.next()
}

// matches compares a reply with a pattern in which … stands for any text.
func matches(reply, pattern string) bool {
	return regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", ".*") + "$").MatchString(reply)
}

func (c *client) expect(command, format string, args ...any) {
	c.t.Helper()
	if reply, want := c.do(command), fmt.Sprintf(format, args...); !matches(reply, want) {
		c.t.Errorf("%s\n got %s\nwant %s", command, reply, want)
	}
}

func (c *client) await(command, format string, args ...any) {
	c.t.Helper()
	want := fmt.Sprintf(format, args...)
	wait.Until(c.t, command+" answers "+want, func() bool { return matches(c.do(command), want) })
}
