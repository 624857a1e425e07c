package clustertest

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

// awaitListed waits until every sentinel lists proxies in these states, and no others.
func awaitListed(t *testing.T, g *harness.Group, want ...message.ProxyState) {
	t.Helper()
	for _, sentinel := range g.Sentinels {
		harness.Eventually(t, fmt.Sprint(sentinel, " lists proxies that are ", want), func() bool {
			return slices.EqualFunc(g.ListedProxies(sentinel), want, func(p message.ProxyStatus, state message.ProxyState) bool { return p.State == state })
		})
	}
}

//test:waiting
func TestAProxyWaitsForItsGroupAndShowsInItsStatus(t *testing.T) {
	t.Parallel()
	g := harness.StartSentinels(t, harness.Options{Metrics: true, DownAfter: calm})
	proxy := g.StartProxy()
	awaitReadiness(t, proxy, http.StatusServiceUnavailable, `no group "mymaster"`)
	early := nodetest.Dial(t, proxy.Addr())
	early.Send("INCR n")
	g.AddNode()
	awaitReadiness(t, proxy, http.StatusServiceUnavailable, "holdfast create")
	awaitStatusText(t, g, "proxy "+proxy.Addr()+": its group has no shards yet")
	g.AwaitRegistered(1)
	g.MustCLI("create", "--replicas", "0", "--yes")
	early.Expect("", ":1")

	awaitReadiness(t, proxy, http.StatusOK, "ready")
	awaitMetrics(t, proxy, map[string]float64{"holdfast_clients": 1, "holdfast_proxy_shards": 1, "holdfast_proxy_shards_linked": 1, "holdfast_proxy_commands_total": 1})
	if _, has := proxy.Metrics()["holdfast_disk_free_bytes"]; has {
		t.Error("a proxy could raise the alert of a full disk")
	}
	awaitStatusText(t, g, "ready, 1 client\n")
	if seen := judged(t, g); len(seen.Proxies) != 1 || seen.Proxies[0].Addr != proxy.Addr() || seen.Proxies[0].LinkedShards != 1 || len(seen.Spares) != 0 {
		t.Errorf("status --json has %+v", seen)
	}
	awaitListed(t, g, message.ProxyReady)
	if _, page := harness.Get(g.Sentinels[0].URL("/")); !strings.Contains(page, ">"+proxy.Addr()+"</code>") {
		t.Errorf("the page lacks the proxy:\n%s", page)
	}

	proxy.Kill()
	awaitListed(t, g, message.ProxyDown)
	proxy.Start()
	awaitListed(t, g, message.ProxyReady)
	harness.Stop(proxy)
	if output := g.MustCLI("status", "--json"); !strings.Contains(output, `"proxies": []`) {
		t.Errorf("after a clean stop, status has:\n%s", output)
	}

	hostileReport := message.ProxyReport{Group: topology.DefaultGroup, ProxyStatus: message.ProxyStatus{
		ID: "\r\nforged", Addr: hostile, Hostname: hostile, Version: hostile, State: hostile, Problem: hostile,
	}}
	for _, sentinel := range g.Sentinels {
		if _, err := control.ReportProxy.Do(t.Context(), g.Control, sentinel.Addr(), hostileReport); err != nil {
			t.Fatal(err)
		}
	}
	mustBeText(t, "status", g.MustCLI("status"), markup)
	mustBeText(t, "status --json", g.MustCLI("status", "--json"), "forged")
	_, page := harness.Get(g.Sentinels[0].URL("/"))
	if mustBeText(t, "the page", page, "forged"); strings.Contains(page, `<b>"x"`) {
		t.Error("the page has a proxy's markup")
	}
}

//test:waiting
func TestAProxyStaysReadyThroughAFailoverButNotForEver(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Proxies: 1, Metrics: true})
	proxy, before := g.Proxies[0], g.Shard(1)
	awaitReadiness(t, proxy, http.StatusOK, "ready")
	client := nodetest.Dial(t, proxy.Addr())
	client.Expect("INCR n", ":1")
	// Without sentinels, the failover lasts for as long as the test needs.
	master := g.Master(1)
	for _, p := range append([]*harness.Process{master}, g.Sentinels...) {
		p.Kill()
	}
	client.Send("INCR n")
	awaitMetrics(t, proxy, map[string]float64{"holdfast_proxy_shards_linked": 0, "holdfast_proxy_clients_held": 1, "holdfast_ready": 1})
	for _, p := range g.Sentinels {
		p.Start()
	}
	last := g.AwaitFailover(before)
	client.Expect("", ":2")

	impatient := g.AddProxy("--hold-timeout", "500ms")
	awaitReadiness(t, impatient, http.StatusOK, "ready")
	last.Kill()
	awaitReadiness(t, impatient, http.StatusServiceUnavailable, "")
}

// countUntilClosed raises a counter in pipelines, and returns the last reply that came.
func countUntilClosed(t *testing.T, conn net.Conn, key string, depth int, replies *atomic.Int64) (last int) {
	reader, pipeline := bufio.NewReader(conn), []byte(strings.Repeat("INCR "+key+"\r\n", depth))
	for {
		_, _ = conn.Write(pipeline) // The reads tell of the end.
		for range depth {
			line, err := reader.ReadString('\n')
			if err != nil {
				return last
			}
			if last++; line != fmt.Sprintf(":%d\r\n", last) {
				t.Errorf("reply %d on %s is %q", last, key, line)
				return last
			}
			replies.Add(1)
		}
	}
}

func TestAProxyThatDrainsLosesNoReply(t *testing.T) {
	inBothShapes(t, harness.Options{Replicas: 1, Proxies: 1, DownAfter: calm}, func(t *testing.T, g *harness.Group) {
		var replies atomic.Int64
		var running sync.WaitGroup
		answered := make([]int, 16)
		for i := range answered {
			conn := nodetest.Dial(t, g.Proxies[0].Addr())
			running.Go(func() { answered[i] = countUntilClosed(t, conn.Conn, fmt.Sprint("n", i), 1+i%4*20, &replies) })
		}
		harness.Eventually(t, "the clients are busy", func() bool { return replies.Load() > 5000 })
		harness.Stop(g.Proxies[0])
		running.Wait()
		client := g.Client()
		for i, want := range answered {
			if got, _ := client.Get(t.Context(), fmt.Sprint("n", i)).Int(); got != want {
				t.Errorf("client %d has %d replies, and %d of its commands ran", i, want, got)
			}
		}
		if log := g.Proxies[0].Log(); strings.Contains(log, "shutdown-timeout has passed") {
			t.Errorf("busy clients kept it from stopping:\n%s", log)
		}
	})
}

func TestAProxyThatDrainsWaitsUntilASlowReaderHasItsReplies(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Proxies: 1, DownAfter: calm, ProxyArgs: []string{"--shutdown-timeout", "600"}})
	direct, slow := nodetest.Dial(t, g.Master(1).Addr()), nodetest.Dial(t, g.Proxies[0].Addr())
	direct.Expect("SET large "+strings.Repeat("x", 20_000), "+OK")
	// The replies fit in the proxy's socket, and not in the client's.
	const pairs = 40
	if err := slow.Conn.(*net.TCPConn).SetReadBuffer(64 << 10); err != nil {
		t.Fatal(err)
	}
	if _, err := slow.Write([]byte(strings.Repeat("INCR n\r\nGET large\r\n", pairs))); err != nil {
		t.Fatal(err)
	}
	direct.Await("INCRBY n 0", fmt.Sprint(":", pairs))
	awaitExit := g.Proxies[0].Terminate()

	counted := 0
	for chunk := make([]byte, 16<<10); ; time.Sleep(2 * time.Millisecond) {
		size, err := slow.Read(chunk)
		if err != nil {
			break
		}
		counted += bytes.Count(chunk[:size], []byte(":"))
		// A closed socket would answer this with a reset, and drop the replies that it still has.
		_, _ = slow.Write([]byte("PING\r\n"))
	}
	awaitExit()
	if counted != pairs {
		t.Errorf("%d of %d replies came", counted, pairs)
	}
}

//test:waiting
func TestAProxyDrainsUntilItsShutdownTimeout(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Metrics: true, DownAfter: 6 * calm})
	master, patient, hasty := g.Master(1), g.AddProxy("--shutdown-timeout", "600"), g.AddProxy("--shutdown-timeout", "1")
	idle, served, abandoned := nodetest.Dial(t, patient.Addr()), nodetest.Dial(t, patient.Addr()), nodetest.Dial(t, hasty.Addr())
	for _, client := range []*nodetest.Conn{idle, served, abandoned} {
		client.Expect("GET n", "nil")
	}
	master.Freeze()
	for proxy, client := range map[*harness.Process]*nodetest.Conn{patient: served, hasty: abandoned} {
		before := proxy.Metrics()["holdfast_received_bytes_total"]
		client.Send("INCR " + proxy.Name())
		harness.Eventually(t, "the command is underway", func() bool { return proxy.Metrics()["holdfast_received_bytes_total"] > before })
	}

	awaitExit := patient.Terminate()
	harness.Stop(hasty)
	abandoned.Expect("", nodetest.Closed)
	idle.Expect("", nodetest.Closed)
	awaitReadiness(t, patient, http.StatusServiceUnavailable, "it is stopping")
	awaitListed(t, g, message.ProxyDraining)
	if conn, err := net.Dial("tcp", patient.Addr()); err == nil {
		conn.Close()
		t.Error("it takes new clients")
	}
	master.Resume()
	served.Expect("", ":1")
	served.Expect("", nodetest.Closed)
	awaitExit()
}

func TestAProxyThatDrainsWaitsForNoBlockedClient(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Proxies: 1, DownAfter: calm, ProxyArgs: []string{"--shutdown-timeout", "600"}})
	worker, master := nodetest.Dial(t, g.Proxies[0].Addr()), g.Master(1)
	worker.Send("BLPOP jobs 0")
	harness.Eventually(t, "the worker is blocked", func() bool { return master.Info("blocked_clients") == "1" })
	harness.Stop(g.Proxies[0])
	worker.Expect("", nodetest.Closed)
	direct := nodetest.Dial(t, master.Addr())
	direct.Expect("RPUSH jobs one", ":1")
	direct.Expect("LLEN jobs", ":1")
}

func TestAProxyOfASecureGroupNeedsItsSecretAndItsUsers(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 1, Replicas: 1, Proxies: 1, Secure: true, Metrics: true, DownAfter: calm})
	proxy := g.Proxies[0]
	user, password, encryption := g.Security.Login()
	client := nodetest.DialTLS(t, proxy.Addr(), encryption)
	client.Expect("INCR n", "...NOAUTH...")
	client.Expect("AUTH "+user+" wrong", "...WRONGPASS...")
	client.Expect("AUTH "+user+" "+password, "+OK")
	client.Expect("INCR n", ":1")

	stranger := g.StartProxy("--cluster-secret-file", "", "--cluster-secret", "wrong")
	awaitReadiness(t, stranger, http.StatusServiceUnavailable, "wrong cluster-secret")
	harness.Stop(stranger)

	old, next := g.Security.Secrets()[0], rand.Text()
	for _, secrets := range [][]string{{old, next}, {next}} {
		g.Security.SetSecrets(secrets...)
		text := fmt.Sprint("secrets=", len(secrets))
		awaitInEveryLog(t, g, text)
		harness.Eventually(t, "the proxy logs "+text, func() bool { return strings.Contains(proxy.Log(), text) })
	}
	harness.Eventually(t, "the links of the old secret break", func() bool { return proxy.Metrics()["holdfast_proxy_links_lost_total"] > 0 })
	client.Expect("INCR n", ":2")
	if strings.Contains(proxy.Log(), password) || strings.Contains(proxy.Log(), next) {
		t.Error("its log has a secret")
	}
}

//test:waiting
func TestAProxyFollowsAFailoverWithoutReachingASentinel(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Proxies: 1, Valved: true})
	client := nodetest.Dial(t, g.Proxies[0].Addr())
	client.Expect("INCR n", ":1")
	g.Network.Cut(g.Proxies[0], g.Sentinels...)
	g.Master(1).Kill()
	client.Expect("INCR n", ":2")
}

//test:waiting
func TestAProxyOutlivesTheSentinelsAndTheirRecovery(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Proxies: 1})
	client := nodetest.Dial(t, g.Proxies[0].Addr())
	for _, p := range g.Sentinels {
		p.Kill()
		p.Wipe()
	}
	client.Expect("INCR n", ":1")
	for _, p := range g.Sentinels {
		p.Start()
	}
	awaitStatusText(t, g, "holdfast recover")
	mustRecover(t, g)
	client.Expect("INCR n", ":2")
	g.Master(1).Kill()
	client.Expect("INCR n", ":3")
	awaitListed(t, g, message.ProxyReady)
}

//test:waiting
func TestAProxyStartsFromASentinelWithoutAQuorum(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{DownAfter: calm})
	g.Sentinels[0].Kill()
	g.Sentinels[1].Kill()
	awaitStatusText(t, g, "no leader")
	mustRun(t, g.AddProxy().Client(), "SET a 1")
}

//test:waiting
func TestAProxyBearsNoWitnessAgainstAGroupThatWasPutBack(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Proxies: 1, NodeArgs: everyWriteSynced})
	proxy, members := g.Proxies[0], g.Processes()
	mustRun(t, proxy.Client(), "SET state early")
	restores := make([]func(), len(members))
	restart(members, func(i int) { restores[i] = members[i].Backup() })
	g.AwaitWhole()
	for range 2 {
		g.MustCLI("failover", "--yes")
		g.AwaitWhole()
	}
	mustRun(t, proxy.Client(), "SET state late")
	restart(members, func(i int) { restores[i]() })

	client := redis.NewClient(&redis.Options{Addr: proxy.Addr(), ReadTimeout: time.Second})
	defer client.Close()
	harness.Eventually(t, "the proxy serves the earlier state", func() bool { return client.Get(t.Context(), "state").Val() == "early" })
	if dispute := g.Status().Group.Dispute; dispute != nil {
		t.Error(dispute.Explain())
	}
}

//test:waiting
func TestAProxyServesAGroupThatWasCreatedAnew(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Proxies: 1})
	old, members := nodetest.Dial(t, g.Proxies[0].Addr()), g.Processes()
	old.Expect("INCR n", ":1")
	restart(members, func(i int) { members[i].Wipe() })
	g.AwaitRegistered(1)
	g.MustCLI("create", "--replicas", "0", "--yes")
	old.Expect("", nodetest.Closed)
	g.Proxies[0].AwaitAnswer()
	nodetest.Dial(t, g.Proxies[0].Addr()).Expect("INCR n", ":1")
}
