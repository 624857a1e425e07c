package deploy

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

const archiverUnit = "holdfast-archive.service"

var units = []string{"holdfast-sentinel.service", "holdfast-node@.service", "holdfast-proxy.service", archiverUnit}

func TestSystemdFindsNoFaultInTheUnits(t *testing.T) {
	t.Parallel()
	analyze, dir := harness.Tool(t, "systemd-analyze"), t.TempDir()
	for _, unit := range units {
		writeFile(filepath.Join(dir, unit), strings.ReplaceAll(deployed("systemd/"+unit), programPath, harness.Binary("holdfast")))
	}
	// It only warns of a directive that it does not know.
	if output := run(t, dir, analyze, "verify", "./"+units[0], "./holdfast-node@7000.service", "./"+units[2], "./"+archiverUnit); strings.Contains(output, "holdfast") {
		t.Error(output)
	}
}

func directive(unit, name string) string {
	return regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(unit)[1]
}

func TestTheUnitsRestartWhateverWasNotAskedToStop(t *testing.T) {
	for _, unit := range units {
		// on-failure alone takes death by these four signals for a clean end.
		for _, line := range []string{
			"Restart=on-failure", "RestartForceExitStatus=SIGHUP SIGINT SIGTERM SIGPIPE", "StartLimitIntervalSec=0", "ExecReload=/bin/kill -HUP $MAINPID",
		} {
			if unit == archiverUnit && strings.HasPrefix(line, "ExecReload") {
				continue // It has no log file to reopen.
			}
			if !strings.Contains(deployed("systemd/"+unit), "\n"+line+"\n") {
				t.Errorf("%s lacks %s", unit, line)
			}
		}
	}
}

func TestTheUnitsFormAClusterThatFillsTheDashboard(t *testing.T) {
	prometheus := harness.Tool(t, "prometheus")
	onSite(t, func(s *site) {
		sentinel, node := deployed("systemd/"+units[0]), deployed("systemd/"+units[1])
		services := []string{sentinel, strings.ReplaceAll(node, "%i", "7000"), strings.ReplaceAll(node, "%i", "7001")}
		state := []string{"/var/lib/" + directive(deployed("systemd/"+archiverUnit), "StateDirectory")}
		for _, unit := range services {
			state = append(state, "/var/lib/"+directive(unit, "StateDirectory"))
		}
		services = append(services, deployed("systemd/"+units[2]))
		for range 3 {
			m := s.newMachine("machine", state...)
			check(os.CopyFS(m.path("/etc/holdfast"), os.DirFS("../deploy/systemd")))
			writeFile(m.path("/etc/holdfast/cluster-secret"), secret+"\n")
			writeFile(m.path("/etc/holdfast/requirepass"), password+"\n")
			for _, unit := range services {
				m.start("/", nil, strings.Fields(strings.TrimPrefix(directive(unit, "ExecStart"), programPath)))
			}
		}
		archiver := s.machines[0].startArchiverUnit()
		dir := t.TempDir()
		writeFile(dir+"/prometheus.yml", strings.ReplaceAll(deployed("prometheus/prometheus.yml"), "15s", "1s"))
		writeFile(dir+"/alerts.yml", deployed("prometheus/alerts.yml"))
		start(t, prometheus, "--config.file", dir+"/prometheus.yml", "--storage.tsdb.path", dir+"/data", "--web.listen-address", "127.0.0.1:9090")

		s.machines[0].succeed(nil, strings.Fields("create --sentinels 10.0.0.1:26379 --cluster-secret-file /etc/holdfast/cluster-secret --shards 3 --yes"))
		client := s.clusterClient("10.0.0.2:7001")
		writeKeys(t, client)
		readKeys(t, s.client("10.0.0.3:6379"))
		s.awaitArchiving("http://10.0.0.1:9379/")
		defer s.expectCleanStop(archiver)
		for _, query := range append(dashboardQueries(t), `count(up == 1) == 12`, `absent(ALERTS{alertstate="firing"})`) {
			harness.Eventually(t, "Prometheus has data for "+query, func() bool {
				readKeys(t, client)
				client.HGet(t.Context(), keys[0], "a field of a string")
				return hasData(t, query)
			})
		}
	})
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(deployed("grafana/holdfast.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			// The units have no TLS, so the panel of certificates would filter out every value.
			query := strings.Replace(target.Expr, `holdfast_tls_expiry_timestamp_seconds{job="$job"} > 0`, `holdfast_tls_expiry_timestamp_seconds{job="$job"}`, 1)
			queries = append(queries, strings.NewReplacer("$job", "holdfast", "$__rate_interval", "1m").Replace(query))
		}
	}
	return queries
}

func hasData(t *testing.T, query string) bool {
	status, body := harness.Get("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(query))
	if status == http.StatusBadRequest {
		t.Fatalf("%s: %s", query, body)
	}
	var reply struct{ Data struct{ Result []any } }
	return json.Unmarshal([]byte(body), &reply) == nil && len(reply.Data.Result) > 0 && !strings.Contains(body, `"NaN"`)
}
