package clustertest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/testing/nodetest"
)

func TestAReservationWhoseHomeHasNoMasterShowsUntilItEnds(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Shards: 2, Proxies: 1, DefaultFiles: true, Metrics: true})
	first, home := g.Master(1), g.Master(2)
	client, direct := nodetest.Dial(t, g.Proxies[0].Addr()), nodetest.Dial(t, first.Addr())
	// Shard 1 has b.
	client.Expect("MSET a old b old", "+OK")
	awaitMetrics(t, g.Proxies[0], map[string]float64{"holdfast_proxy_cross_shard_total": 1})
	home.Freeze()
	client.Send("MSET a new b new")
	awaitMetrics(t, first, map[string]float64{"holdfast_reservations": 1, "holdfast_reserved_keys": 1})
	home.Kill()
	nodetest.Dial(t, g.Proxies[0].Addr()).Send("GET b")

	warning := regexp.MustCompile(`WARNING, shard 1: .* reserved keys for [1-9]\d*s, and 1 command waits\s+It waits for its home, shard 2, which has no master`)
	harness.Eventually(t, "status warns", func() bool { return warning.MatchString(g.MustCLI("status")) })
	harness.Eventually(t, "the other views agree", func() bool {
		var status struct {
			Shards []struct {
				Lasting map[string]any `json:"lasting_reservation"`
			}
		}
		if err := json.Unmarshal([]byte(g.MustCLI("status", "--json")), &status); err != nil {
			t.Fatal(err)
		}
		lasting, metrics := status.Shards[0].Lasting, first.Metrics()
		age, _ := lasting["age_ms"].(float64)
		_, page := harness.Get(g.Leader().URL("/"))
		return age >= 500 && lasting["home_shard"] == 2.0 && lasting["waiting_commands"] == 1.0 && strings.Contains(page, "It waits for its home, shard 2") &&
			metrics["holdfast_oldest_reservation_seconds"] >= 0.5 && metrics["holdfast_reservation_waiters"] == 1
	})
	mustRefuse(t, g, "It waits for its home, shard 2", "check")
	direct.Expect("SAVE", "+OK")
	backup := backupOf(t, filepath.Join(first.Dir(), "dump.rdb"))

	home.Start()
	client.Expect("", "+OK")
	ended := map[string]float64{"holdfast_reservations": 0, "holdfast_oldest_reservation_seconds": 0, "holdfast_reservation_waiters": 0}
	awaitMetrics(t, first, ended)
	harness.Eventually(t, "the warning goes", func() bool { return !strings.Contains(g.MustCLI("status"), "reserved keys") })

	// A restore takes the key from that snapshot, and neither its reservation nor what that was to write.
	givenUp := `holdfast_transactions_recovered_total{outcome="given_up"}`
	ended[givenUp] = first.Metrics()[givenUp]
	g.MustCLI("restore", backup, "--merge", "--yes")
	direct.Expect("GET b", `"old"`)
	awaitMetrics(t, first, ended)
}

// backupOf makes a backup out of a snapshot that has one key.
func backupOf(t *testing.T, path string) (dir string) {
	snapshot, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	dir = t.TempDir()
	manifest := fmt.Sprintf(`{"format": 1, "shards": [{"file": %q, "slots": "0-16383", "keys": 1}]}`, filepath.Base(path))
	for name, content := range map[string][]byte{filepath.Base(path): snapshot, "manifest.json": []byte(manifest)} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
