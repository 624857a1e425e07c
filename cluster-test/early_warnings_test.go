package clustertest

import (
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

func TestProcessesExportWhatTheEarlyAlertsNeed(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Metrics: true, Secure: true, DownAfter: calm, NodeArgs: []string{"--appendonly", "yes"}})
	for _, p := range g.Processes() {
		got := p.Metrics()
		if free, size := got["holdfast_disk_free_bytes"], got["holdfast_disk_size_bytes"]; free <= 0 || free > size {
			t.Errorf("%s has %v of %v bytes free", p, free, size)
		}
		for _, kind := range []string{"certificate", "authority"} {
			if expiry := time.Unix(int64(got[`holdfast_tls_expiry_timestamp_seconds{kind="`+kind+`"}`]), 0); expiry.Before(time.Now()) {
				t.Errorf("the %s of %s expires at %v", kind, p, expiry)
			}
		}
	}
	node := g.Master(1)
	if got := node.Metrics(); got["holdfast_disk_needed_bytes"] <= 0 || got["holdfast_managed"] != 1 || got["holdfast_memory_evicts"] != 0 {
		t.Errorf("a node that keeps its data has %v", got)
	}
	mustRun(t, node.Client(), "CONFIG SET appendonly no maxmemory-policy allkeys-lru")
	awaitMetrics(t, node, map[string]float64{"holdfast_disk_needed_bytes": 0, "holdfast_memory_evicts": 1})
}
