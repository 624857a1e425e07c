package clustertest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

// namedBy returns the master's address as a sentinel gives it, or "".
func namedBy(sentinel *harness.Process) string {
	reply, _ := sentinel.Do("SENTINEL", "get-master-addr-by-name", topology.DefaultGroup)
	if addr, ok := reply.([]any); ok {
		return fmt.Sprint(addr[0], ":", addr[1])
	}
	return ""
}

func allBut(processes []*harness.Process, p *harness.Process) []*harness.Process {
	return slices.DeleteFunc(slices.Clone(processes), func(other *harness.Process) bool { return other == p })
}

//test:waiting
func TestASentinelThatWasDownIsReadyOnlyWhenCurrentAndThatIsSoon(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, Metrics: true})
	old, leader := g.Master(1), g.Leader()
	away := allBut(g.Sentinels, leader)[0]
	away.Kill()
	left := time.Now()
	g.MustCLI("failover", "--yes")
	// Raft, left to itself, would by then have just begun a pause of 10 s.
	time.Sleep(time.Until(left.Add(12 * time.Second)))
	away.Start()
	away.AwaitAnswer()
	back := time.Now()
	harness.Eventually(t, "it is ready", func() bool {
		if namedBy(away) == old.Addr() {
			t.Fatal("it names the old master")
		}
		status, _ := harness.Get(away.URL("/readyz"))
		return status == http.StatusOK
	})
	if named := namedBy(away); named != g.Master(1).Addr() {
		t.Errorf("it is ready, and names %q", named)
	}
	if took := time.Since(back); took > 5*time.Second {
		t.Errorf("it waited out a pause: %v", took)
	}
}

func TestASentinelWithoutAQuorumNamesOnlyAMasterThatItSeesServing(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, Metrics: true})
	old, next, alone := g.Master(1), g.Replicas(1)[0], g.Sentinels[0]
	alone.Kill()
	g.MustCLI("failover", "--yes")
	g.AwaitWhole()
	for _, p := range g.Sentinels[1:] {
		p.Kill()
	}
	alone.Start()
	harness.Eventually(t, "it names a master", func() bool { return namedBy(alone) != "" })
	if named := namedBy(alone); named != next.Addr() {
		t.Errorf("it names %q; the master went from %s to %s", named, old, next)
	}
	mustRun(t, g.Client(), "SET k v")
	awaitReadiness(t, alone, http.StatusServiceUnavailable, "no leader")
	awaitReadiness(t, next, http.StatusOK, "ready")

	next.Kill()
	if named := namedBy(alone); named != "" {
		t.Errorf("with the master dead it names %s", named)
	}
	if masters, err := alone.Do("SENTINEL", "masters"); !strings.Contains(fmt.Sprint(masters), "master,s_down") {
		t.Errorf("with the master dead it lists %v, %v", masters, err)
	}
}

//test:waiting
func TestAReplicaIsReadyOnlyWhileTheLeaderReachesIt(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: 2 * harness.DownAfter, Metrics: true, Valved: true})
	master, replica := g.Master(1), g.Replicas(1)[0]
	for _, sentinels := range [][]*harness.Process{g.Sentinels, {g.Leader()}} {
		awaitReadiness(t, replica, http.StatusOK, "ready")
		g.Network.Cut(replica, sentinels...)
		awaitReadiness(t, replica, http.StatusServiceUnavailable, "no leader of the sentinels reaches")
		awaitReadiness(t, master, http.StatusOK, "ready")
		awaitStoppable(t, master, http.StatusServiceUnavailable, replica.Addr())
		g.Network.Heal()
	}
}

func awaitStoppable(t *testing.T, p *harness.Process, status int, text string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(p, " says: ", text), func() bool {
		got, body := harness.Get(p.URL("/stoppable"))
		return got == status && strings.Contains(body, text)
	})
}

//test:waiting
func TestAProcessIsStoppableOnceItsPeersAreBack(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, DownAfter: calm, Metrics: true})
	for _, p := range g.Processes() {
		awaitStoppable(t, p, http.StatusOK, "stoppable")
	}
	if status, body := harness.Get(g.Nodes[0].URL("/stoppable?wait=soon")); status != http.StatusBadRequest {
		t.Errorf("a wait that is no number gets %d: %s", status, body)
	}
	leader := g.Leader()
	for _, pair := range [][2]*harness.Process{{g.Master(1), g.Replicas(1)[0]}, {leader, allBut(g.Sentinels, leader)[0]}} {
		needed, away := pair[0], pair[1]
		away.Kill()
		if status, body := harness.Get(needed.URL("/stoppable")); status != http.StatusServiceUnavailable || !strings.Contains(body, away.Addr()) {
			t.Errorf("without %s, %s answers %d: %s", away, needed, status, body)
		}
		away.Start()
		if status, body := harness.Get(needed.URL("/stoppable?wait=40")); status != http.StatusOK {
			t.Errorf("%s does not wait for %s: %d: %s", needed, away, status, body)
		}
	}
}

//test:waiting
func TestALeaderThatNobodyCanDialHandsOverSoThatAMasterIsReplaced(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Replicas: 1, Valved: true})
	before, master := g.Shard(1), g.Master(1)
	g.Network.OneWay(harness.Undialable, g.Processes(), []*harness.Process{g.Leader()})
	master.Kill()
	g.AwaitFailover(before)
}
