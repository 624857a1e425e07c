// Package clients runs real client libraries, unmodified, against each way of
// running a node and through a proxy, and takes the masters away from under them.
// It is a module of its own so that Holdfast does not depend on them.
// Run it with: make test-clients
//
// Each library has just the settings that docs/applications.md recommends.
package clients

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// The ways of connecting, and the group that Sentinel clients ask for.
const (
	standalone = "standalone"
	sentinel   = "sentinel"
	cluster    = "cluster"
	proxy      = "proxy"
	group      = "mymaster"
)

// The libraries' settings must outlast a failover at the default down-after-milliseconds.
const defaultDownAfter = 3 * time.Second

// A deployment is what a library connects to: a node, the sentinels, a cluster's nodes, or a proxy.
type deployment struct {
	way       string
	addresses []string
	// disrupt takes every master away, and returns once there are masters again.
	disrupt func()
	// Libraries share a proxy, so each has its own database. Jobs note their numbers in the file runs.
	database int
	runs     string
}

func (d deployment) url() string { return fmt.Sprintf("redis://%s/%d", d.addresses[0], d.database) }

// environment is what a program or a worker needs to use a proxy.
func (d deployment) environment() []string {
	return []string{"REDIS_URL=" + d.url(), "RQ_REDIS_URL=" + d.url(), "RUNS=" + d.runs, "QUEUES=" + strings.Join(queues, " ")}
}

// An application is one library at work, on connections that last throughout.
type application interface {
	// exercise uses the library's main features, and checks the results.
	exercise() error

	// With a direct connection, put stores item number n, or enqueues it as a job. That is safe to repeat.
	put(n int) error
	// find fails unless the item or job is there.
	find(n int) error

	// Through a proxy, send counts n and pushes it to a list, or enqueues it as a job. That is not safe to repeat.
	send(n int) error
	// receive waits for the list's next element, which must be n, or for the result of job n.
	receive(n int) error
	// settle fails unless just so many numbers were sent, and none is left that could yet be delivered.
	settle(total int) error
}

var libraries = []struct {
	name      string
	start     func(*testing.T, deployment) application
	noCluster bool
	// retries says that the library keeps a failover's errors from the application.
	retries bool
}{
	{name: "go-redis", start: startGoRedis, retries: true},
	{name: "rueidis", start: startRueidis, retries: true},
	{name: "asynq", start: startAsynq, retries: true},
	{name: "redis-py", start: program("python3", "python/redis_py.py")},
	{name: "rq", start: program("python3", "python/rq_jobs.py"), noCluster: true},
	{name: "ioredis", start: program("node", "javascript/ioredis.js"), retries: true},
	{name: "node-redis", start: program("node", "javascript/node-redis.js")},
	{name: "BullMQ", start: program("node", "javascript/bullmq.js"), retries: true},
}

func deploy(t *testing.T, way string) deployment {
	if way == standalone {
		// With nothing to fail over to, it restarts from the snapshot that it saves.
		node := harness.StartStandalone(t)
		return deployment{way: way, addresses: []string{node.Addr()}, disrupt: func() {
			harness.Stop(node)
			node.Start()
		}}
	}
	options := harness.Options{Replicas: 1, DownAfter: defaultDownAfter}
	if way == cluster {
		options.Shards = 3
	}
	g := harness.Start(t, options)
	d := deployment{way: way, addresses: g.SentinelAddrs(), disrupt: func() { killMasters(g) }}
	if way == cluster {
		d.addresses = nil
		for _, node := range g.Nodes {
			d.addresses = append(d.addresses, node.Addr())
		}
	}
	return d
}

func killMasters(g *harness.Group) {
	before := g.Status().Group.Shards
	for _, shard := range before {
		g.Master(shard.ID).Kill()
	}
	for _, shard := range before {
		g.AwaitFailover(&shard)
	}
}

const (
	// steadyPuts in a row reach every shard, and show that a library has recovered.
	steadyPuts = 40
	patience   = time.Minute
)

// A writer puts numbered items, and remembers which were acknowledged.
type writer struct {
	application
	next         int
	acknowledged []int
	failures     []error
}

func (w *writer) putNext() error {
	err := w.put(w.next)
	if err == nil {
		w.acknowledged = append(w.acknowledged, w.next)
	} else {
		w.failures = append(w.failures, err)
	}
	w.next++
	time.Sleep(2 * time.Millisecond)
	return err
}

func (w *writer) putSteadily() (err error) {
	for i := 0; i < steadyPuts && err == nil; i++ {
		err = w.putNext()
	}
	return err
}

// putDuring goes on putting, whatever the errors, while f runs.
func (w *writer) putDuring(f func()) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	defer func() { close(stop); <-stopped }()
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			default:
				_ = w.putNext()
			}
		}
	}()
	f()
}

// retry repeats f until it succeeds or patience ends.
func retry(f func() error) error {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if err := f(); err == nil || time.Since(start) > patience {
			return err
		}
	}
}

func must(t *testing.T, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func TestLibrariesWorkAndLoseNothingThroughAFailover(t *testing.T) {
	for _, library := range libraries {
		for _, way := range []string{standalone, sentinel, cluster} {
			if way == cluster && library.noCluster {
				continue
			}
			t.Run(library.name+"/"+way, func(t *testing.T) {
				d := deploy(t, way)
				w := &writer{application: library.start(t, d)}
				must(t, "at first", w.exercise())
				must(t, "writing", w.putSteadily())
				w.putDuring(d.disrupt)
				must(t, "writing afterwards", retry(w.putSteadily))
				for _, n := range w.acknowledged {
					must(t, "an acknowledged write", w.find(n))
				}
				must(t, "afterwards", w.exercise())
				t.Logf("%d writes were acknowledged, and %d failed", len(w.acknowledged), len(w.failures))
				if library.retries && way != standalone && len(w.failures) > 0 {
					t.Errorf("the library did not retry until the failover was over: %v", w.failures[0])
				}
			})
		}
	}
}
