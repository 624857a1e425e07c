package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/testing/variant"
)

const (
	proxyHeading = "| Work | Target | Proxy's CPU time to a direct node's (spread) | nutcracker's | CPU, ns a request: direct node, proxy, nutcracker " +
		"| Thousand requests/s, in that order |\n|---|---|---|---|---|---|\n"
	behindHeading  = "| Work | Target | Node's CPU time to its own without (spread) | Node's CPU, ns a request: with, without |\n|---|---|---|---|\n"
	noReceiptsPath = "bench/testdata"
)

var (
	proxyRows = []row{
		gets("Proxy: GET, no pipeline").unpipelined().times(300_000).aiming("≤ 1.3"),
		sets("Proxy: SET, no pipeline").unpipelined().times(300_000).aiming("≤ 1.3"),
		gets("Proxy: GET, pipeline 16").times(3 * keyCount).aiming("≤ 1.3"),
		sets("Proxy: SET, pipeline 16").times(3 * keyCount).aiming("≤ 1.3"),
	}
	behindRows = []row{
		gets("Proxy in front: GET, no pipeline").unpipelined().times(300_000).aiming("≤ 0.5"),
		sets("Proxy in front: SET, no pipeline").unpipelined().times(300_000).aiming("≤ 0.5"),
		durable("Proxy in front: durable SET, no pipeline").unpipelined().aiming("≤ 0.5"),
	}
	receiptRows = []row{
		durable("Proxy's receipts: durable SET, no pipeline").unpipelined().aiming("≤ 1.2"),
		durable("Proxy's receipts: durable SET, pipeline 16").aiming("≤ 1.2"),
	}
)

// A way is how the load reaches the only master of a shard.
type way struct {
	// node is its program. front starts what stands before it, and is nil for nothing.
	node  string
	front func(ctx context.Context, p plan, node, sentinel *server) (*server, error)
}

// A passage is the figures of one way, round by round.
type passage struct{ nodeNanoseconds, frontNanoseconds, thousandsPerSecond []float64 }

func measureProxy(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	node := filepath.Join(p.binaries, "holdfast-node")
	by, err := p.compareWays(ctx, r, way{node, nil}, way{node, startProxy}, way{node, startNutcracker})
	if err != nil {
		return "", err
	}
	direct, proxied, cracked := by[0], by[1], by[2]
	return fmt.Sprintf("%s | %.2f | %.0f / %.0f / %.0f | %.4g / %.4g / %.4g",
		r.verdict(ratiosOf(proxied.frontNanoseconds, direct.nodeNanoseconds)), median(ratiosOf(cracked.frontNanoseconds, direct.nodeNanoseconds)),
		median(direct.nodeNanoseconds), median(proxied.frontNanoseconds), median(cracked.frontNanoseconds),
		median(direct.thousandsPerSecond), median(proxied.thousandsPerSecond), median(cracked.thousandsPerSecond)), nil
}

func measureBehindProxy(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	node := filepath.Join(p.binaries, "holdfast-node")
	return p.compareNodes(ctx, r, way{node, startProxy}, way{node, nil})
}

// measureReceipts builds a node that writes none, and the real one in the same way.
func measureReceipts(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	dir, err := os.MkdirTemp("", "holdfast-bench-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	patches, err := variant.Load(noReceiptsPath)
	if err != nil {
		return "", err
	}
	with, err := variant.Variant{Name: "node"}.Build(dir, "./cmd/node")
	if err != nil {
		return "", err
	}
	without, err := patches[0].Build(dir, "./cmd/node")
	if err != nil {
		return "", err
	}
	return p.compareNodes(ctx, r, way{with, startProxy}, way{without, startProxy})
}

func (p plan) compareNodes(ctx context.Context, r row, with, without way) (string, error) {
	by, err := p.compareWays(ctx, r, with, without)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s | %.0f / %.0f", r.verdict(ratiosOf(by[0].nodeNanoseconds, by[1].nodeNanoseconds)),
		median(by[0].nodeNanoseconds), median(by[1].nodeNanoseconds)), nil
}

// compareWays has them take turns, with fresh processes each time.
func (p plan) compareWays(ctx context.Context, r row, ways ...way) ([]passage, error) {
	by := make([]passage, len(ways))
	for n := range p.rounds {
		for turn := range ways {
			side := (n + turn) % len(ways)
			if err := p.pass(ctx, r, ways[side], &by[side]); err != nil {
				return nil, err
			}
		}
	}
	return by, nil
}

func (p plan) pass(ctx context.Context, r row, w way, into *passage) error {
	sentinel, err := startSentinel(ctx, p.binaries)
	defer sentinel.stop()
	if err != nil {
		return err
	}
	node, err := start(ctx, w.node, "--sentinels", sentinel.addr())
	defer node.stop()
	if err == nil {
		err = operate(ctx, p.binaries, sentinel, "create", "--replicas", "0")
	}
	if err == nil {
		err = errors.Join(node.load(ctx, r.fill), node.append(ctx, r.appendFsync))
	}
	front := node
	if err == nil && w.front != nil {
		front, err = w.front(ctx, p, node, sentinel)
		defer front.stop()
	}
	if err != nil {
		return err
	}
	nodeBefore, frontBefore := node.scheduledTime(), front.scheduledTime()
	result, err := runGenerator(ctx, front, append([]string{"-n", strconv.Itoa(r.requests), "-c", "50", "-P", strconv.Itoa(r.pipeline), "-r", strconv.Itoa(r.keys)}, r.command...)...)
	into.nodeNanoseconds = append(into.nodeNanoseconds, float64(node.scheduledTime()-nodeBefore)/float64(r.requests))
	into.frontNanoseconds = append(into.frontNanoseconds, float64(front.scheduledTime()-frontBefore)/float64(r.requests))
	into.thousandsPerSecond = append(into.thousandsPerSecond, result.perSecond/1000)
	return err
}

// scheduledTime is cpuTime for a process that does not report its own.
func (s *server) scheduledTime() (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.pid))
	for _, path := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(path) // The thread may have ended.
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	return total
}

func startProxy(ctx context.Context, p plan, _, sentinel *server) (*server, error) {
	return startFront(ctx, filepath.Join(p.binaries, "holdfast"), func(port, _ string) ([]string, error) {
		return []string{"proxy", "--bind", "127.0.0.1", "--port", port, "--sentinels", sentinel.addr()}, nil
	})
}

func startNutcracker(ctx context.Context, _ plan, node, _ *server) (*server, error) {
	return startFront(ctx, "nutcracker", func(port, dir string) ([]string, error) {
		path := filepath.Join(dir, "nutcracker.yml")
		pool := fmt.Sprintf("pool:\n  listen: 127.0.0.1:%s\n  redis: true\n  servers:\n   - %s:1\n", port, node.addr())
		// It insists on a port for statistics. That of a control port is reserved along with its own.
		number, _ := strconv.Atoi(port)
		return []string{"-c", path, "-o", filepath.Join(dir, "log"), "-a", "127.0.0.1", "-s", strconv.Itoa(number + topology.BusOffset)}, os.WriteFile(path, []byte(pool), 0o600)
	})
}

// startFront starts a proxy on the node's core.
func startFront(ctx context.Context, program string, args func(port, dir string) ([]string, error)) (*server, error) {
	s, err := prepare(program)
	if err != nil {
		return s, err
	}
	words, err := args(s.port, s.dir)
	if err != nil {
		return s, err
	}
	if err := s.launch(serverCore, words); err != nil {
		return s, err
	}
	// nutcracker hangs up on the HELLO of a client library.
	return s, await(ctx, program, func() bool { return s.load(ctx, stringsOf(1, value)) == nil })
}
