package clients

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// queues are those over which rq, Celery and Sidekiq spread their jobs.
var queues = []string{"mail", "images", "billing", "reports", "search"}

type proxiedLibrary struct {
	name  string
	start func(*testing.T, deployment) application
	// needs is a command that succeeds if the library is installed, for those that make does not install.
	needs string
	// jobs says that it is a queue, and worker is the command that runs its jobs, unless it does so itself.
	jobs   bool
	worker string
	// grows says that it also runs on several shards. The key of a queue is then queuePrefix and its name.
	grows       bool
	queuePrefix string
}

// proxied lists the libraries that run through a proxy. Each has the database of its place here.
var proxied = []proxiedLibrary{
	{name: "go-redis", start: startGoRedis},
	{name: "rueidis", start: startRueidis},
	{name: "redis-py", start: program("python3", "python/redis_py.py")},
	{name: "ioredis", start: program("node", "javascript/ioredis.js")},
	{name: "node-redis", start: program("node", "javascript/node-redis.js")},
	{name: "phpredis", start: program("php", "php/phpredis.php"), needs: "php --ri redis"},
	{name: "asynq", start: startAsynq, jobs: true},
	{name: "BullMQ", start: program("node", "javascript/bullmq.js"), jobs: true},
	{
		name: "rq", start: program("python3", "python/rq_jobs.py"), jobs: true, grows: true, queuePrefix: "rq:queue:",
		worker: "rq worker --path python --with-scheduler later " + strings.Join(queues, " "),
	},
	{
		name: "Celery", start: program("python3", "python/celery_jobs.py"), jobs: true, grows: true,
		worker: "celery --workdir python --app celery_jobs worker --task-events --queues celery," + strings.Join(queues, ","),
	},
	{
		name: "Sidekiq", start: program("ruby", "ruby/sidekiq_jobs.rb"), jobs: true, grows: true, queuePrefix: "queue:", needs: "sidekiq --version",
		worker: "sidekiq --require ./ruby/sidekiq_jobs.rb --queue default --queue " + strings.Join(queues, " --queue "),
	},
	{name: "Django", start: program("python3", "python/django_cache.py"), grows: true},
}

const (
	kills = 3
	// Each library must pass this many numbers before and after each kill.
	numbersBetweenKills = 8
	// A sender pauses before each number, and while its receiver is so far behind.
	pace, backlog = 5 * time.Millisecond, 5
	// inFlight is long enough for every library to send a write, and too short for a replica to be dropped.
	inFlight = 200 * time.Millisecond
)

func TestEveryCommandAndJobRunsOnceThroughAProxy(t *testing.T) {
	t.Run("single shard", func(t *testing.T) { runThroughProxy(t, harness.Options{}) })
	t.Run("cluster of one shard", func(t *testing.T) {
		runThroughProxy(t, harness.Options{Shards: 1, NodeArgs: []string{"--cluster-databases", "16"}})
	})
}

func runThroughProxy(t *testing.T, options harness.Options) {
	g := startProxied(t, options)
	flows := startFlows(t, g, func(proxiedLibrary) bool { return true })
	for kill := range kills {
		killMastersAndRejoin(g, flows, kill > 0, 1)
		awaitProgress(t, flows)
	}
	finishFlows(t, g, flows)
}

func startProxied(t *testing.T, options harness.Options) *harness.Group {
	options.Replicas, options.Proxies, options.DownAfter = 1, 1, defaultDownAfter
	options.DefaultFiles, options.Metrics = true, true
	return harness.Start(t, options)
}

func finishFlows(t *testing.T, g *harness.Group, flows []*flow) {
	for _, f := range flows {
		f.stopping.Store(true)
	}
	for _, f := range flows {
		t.Run(f.name, f.check)
	}
	recovered := g.Proxies[0].Metrics()["holdfast_proxy_recovered_total"]
	t.Logf("%.0f replies came from receipts", recovered)
	if recovered == 0 {
		t.Error("no kill met a write that had run, so nothing could have run twice")
	}
}

// startFlows returns once numbers pass through each library that is wanted.
func startFlows(t *testing.T, g *harness.Group, wanted func(proxiedLibrary) bool) (flows []*flow) {
	for database, library := range proxied {
		if !wanted(library) {
			continue
		}
		if probe := strings.Fields(library.needs); len(probe) > 0 && exec.Command(probe[0], probe[1:]...).Run() != nil {
			t.Run(library.name, func(t *testing.T) { t.Skipf("%q fails", library.needs) })
			continue
		}
		d := deployment{way: proxy, addresses: g.ProxyAddrs(), database: database}
		f := &flow{proxiedLibrary: library, database: database}
		if library.jobs {
			d.runs = filepath.Join(t.TempDir(), "runs")
			f.runs = d.runs
		}
		if library.worker != "" {
			f.workerProcess = harness.StartCommand(t, slices.Concat([]string{"env"}, d.environment(), strings.Fields(library.worker))...)
		}
		f.sender, f.receiver = library.start(t, d), library.start(t, d)
		flows = append(flows, f)
	}
	// The libraries subscribe to the same channel, so they take turns.
	for _, f := range flows {
		must(t, f.name+" at first", errors.Join(f.sender.exercise(), f.receiver.exercise()))
	}
	for _, f := range flows {
		f.start()
		t.Cleanup(func() { f.stopping.Store(true) })
	}
	awaitProgress(t, flows)
	return flows
}

// killMastersAndRejoin can choose the worst moment: a replica gets the writes that are under
// way, but its master dies before it can answer them. Whoever sends those again runs them twice.
func killMastersAndRejoin(g *harness.Group, flows []*flow, worstMoment bool, ids ...topology.ShardID) {
	var shards []*topology.Shard
	var masters, replicas []*harness.Process
	for _, id := range ids {
		shards, masters, replicas = append(shards, g.Shard(id)), append(masters, g.Master(id)), append(replicas, g.Replicas(id)[0])
	}
	if worstMoment {
		for _, replica := range replicas {
			replica.Freeze()
		}
		for _, f := range flows {
			f.extra.Add(1)
		}
		time.Sleep(inFlight)
	}
	for i, master := range masters {
		master.Kill()
		replicas[i].Resume()
	}
	for i, master := range masters {
		g.AwaitFailover(shards[i])
		master.Start()
	}
	g.AwaitWhole()
}

// A flow passes the numbers from 0 up between two instances of one library, and stops at the first error.
type flow struct {
	proxiedLibrary
	database         int
	sender, receiver application
	workerProcess    harness.Command
	// runs is the file in which jobs note their numbers, or empty.
	runs string

	stopping atomic.Bool
	// extra adds to the backlog, so that a sender which waits for its receiver sends once more.
	extra atomic.Int64
	// total is 0 until the last number is about to be sent.
	total, received atomic.Int64
	failure         atomic.Pointer[error]
	longestSend     atomic.Int64
}

func (f *flow) start() {
	go f.repeat("sending", func(n int) error {
		for time.Sleep(pace); int64(n) > f.received.Load()+backlog+f.extra.Load() && !f.stopping.Load(); {
			time.Sleep(pace)
		}
		if f.stopping.Load() {
			f.total.Store(int64(n) + 1)
		}
		defer func(start time.Time) { f.longestSend.Store(max(f.longestSend.Load(), int64(time.Since(start)))) }(time.Now())
		return f.sender.send(n)
	})
	go f.repeat("receiving", func(n int) error {
		defer f.received.Add(1)
		return f.receiver.receive(n)
	})
}

func (f *flow) repeat(what string, step func(n int) error) {
	for n := 0; n == 0 || f.total.Load() != int64(n); n++ {
		if err := step(n); err != nil {
			err = fmt.Errorf("%s %d: %w", what, n, err)
			f.failure.CompareAndSwap(nil, &err)
			return
		}
	}
}

func awaitProgress(t *testing.T, flows []*flow) {
	t.Helper()
	goals := map[*flow]int64{}
	for _, f := range flows {
		goals[f] = f.received.Load() + numbersBetweenKills
	}
	for f, goal := range goals {
		harness.Eventually(t, fmt.Sprint(f.name, " has received ", goal), func() bool { return f.received.Load() >= goal || f.failure.Load() != nil })
	}
}

func (f *flow) check(t *testing.T) {
	harness.Eventually(t, "the last number arrives", func() bool { return f.received.Load() == f.total.Load() || f.failure.Load() != nil })
	if err := f.failure.Load(); err != nil {
		t.Fatal(*err)
	}
	total := int(f.total.Load())
	must(t, "afterwards", f.receiver.exercise())
	must(t, "at the end", retry(func() error { return f.receiver.settle(total) }))
	if f.runs != "" {
		requireOneRunEach(t, f.runs, total)
	}
	t.Logf("%d numbers passed, and the longest send took %v", total, time.Duration(f.longestSend.Load()).Round(time.Millisecond))
}

func requireOneRunEach(t *testing.T, file string, jobs int) {
	runs := countRuns(t, file)
	for n := range jobs {
		if times := runs[fmt.Sprint(n)]; times != 1 {
			t.Errorf("job %d ran %d times", n, times)
		}
	}
}

func countRuns(t *testing.T, file string) map[string]int {
	text, err := os.ReadFile(file)
	must(t, "the jobs' runs", err)
	runs := map[string]int{}
	for n := range strings.FieldsSeq(string(text)) {
		runs[n]++
	}
	return runs
}
