package deploy

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/freeport"
)

func TestEachAlertFiresWhenItShould(t *testing.T) {
	t.Parallel()
	promtool := harness.Tool(t, "promtool")
	run(t, "../deploy/prometheus", promtool, "check", "config", "prometheus.yml")
	run(t, "../deploy/prometheus", promtool, "test", "rules", "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(deployed("prometheus/alerts.yml"), -1) {
		if !strings.Contains(deployed("prometheus/alerts_test.yml"), "alertname: "+alert[1]+"\n") {
			t.Errorf("no test makes %s fire", alert[1])
		}
	}
}

func TestOtherProjectsToolsReadACluster(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 1, Replicas: 1, Metrics: true, NodeArgs: []string{"--slowlog-log-slower-than", "0", "--maxmemory", "100mb"}})
	master, replica, client := g.Master(1), g.Replicas(1)[0], g.Client()
	check(client.Set(t.Context(), "greeting", "hello", time.Hour).Err())
	check(client.RPush(t.Context(), "queue", 1, 2, 3).Err())

	t.Run("promtool", func(t *testing.T) {
		for _, p := range []*harness.Process{master, g.Leader(), g.AddProxy()} {
			_, metrics := harness.Get(p.URL("/metrics"))
			lint := exec.Command(harness.Tool(t, "promtool"), "check", "metrics")
			lint.Stdin = strings.NewReader(metrics)
			if output, err := lint.CombinedOutput(); err != nil || !strings.Contains(metrics, "holdfast_ready 1") {
				t.Errorf("the metrics of %s: %v\n%s", p, err, output)
			}
		}
	})

	for name, c := range map[string]struct {
		target *harness.Process
		flags  []string
		want   map[string]float64
	}{
		"master": {master, []string{"-check-keys", "que*", "-export-client-list"}, map[string]float64{
			`redis_db_keys{db="db0"}`: 2, `redis_db_keys_expiring{db="db0"}`: 1, `redis_commands_total{cmd="rpush"}`: 1,
			`redis_key_size{db="db0",key="queue"}`: 3, "redis_connected_slaves": 1, "redis_memory_max_bytes": 100 << 20,
			"redis_config_maxclients": 10000, "redis_cluster_slots_ok": 16384, "redis_cluster_state": 1, "redis_rdb_last_bgsave_status": 1,
		}},
		"replica": {replica, nil, map[string]float64{
			fmt.Sprintf(`redis_master_link_up{master_host="127.0.0.1",master_port="%s"}`, master.Info("tcp_port")): 1,
		}},
		"sentinel": {g.Sentinels[0], nil, map[string]float64{
			"redis_sentinel_masters": 1,
			fmt.Sprintf(`redis_sentinel_master_ok_slaves{master_address="%s",master_name="mymaster"}`, master.Addr()):    1,
			fmt.Sprintf(`redis_sentinel_master_ok_sentinels{master_address="%s",master_name="mymaster"}`, master.Addr()): 3,
		}},
	} {
		t.Run("redis_exporter on a "+name, func(t *testing.T) {
			addr := fmt.Sprint("127.0.0.1:", freeport.For(t))
			log := start(t, append([]string{harness.Tool(t, "prometheus-redis-exporter"), "-redis.addr", c.target.Addr(), "-web.listen-address", addr}, c.flags...)...)
			var got map[string]float64
			harness.Eventually(t, "the exporter answers", func() bool { got = harness.Scrape("http://" + addr + "/metrics"); return got != nil })
			c.want["redis_up"] = 1
			for metric, want := range c.want {
				if got[metric] != want {
					t.Errorf("%s is %v, want %v", metric, got[metric], want)
				}
			}
			for line := range strings.Lines(log()) {
				// Valkey's sentinels lack LATENCY too.
				if strings.Contains(line, "level=error") && !(name == "sentinel" && strings.Contains(line, "LATENCY")) {
					t.Error(line)
				}
			}
		})
	}
}
