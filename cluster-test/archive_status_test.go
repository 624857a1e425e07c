package clustertest

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func reportArchive(t *testing.T, g *harness.Group, status message.ArchiveStatus) {
	t.Helper()
	for _, sentinel := range g.Sentinels {
		if _, err := control.ReportArchive.Do(t.Context(), g.Control, sentinel.Addr(), message.ArchiveReport{Group: topology.DefaultGroup, ArchiveStatus: status}); err != nil {
			t.Fatal(err)
		}
	}
}

//test:waiting
func TestArchivesShowInTheStatusAndNeverFailACheck(t *testing.T) {
	t.Parallel()
	g := harness.Start(t, harness.Options{Metrics: true, DownAfter: calm})
	g.MustCLI("config", "set", "archive-backlog-size", "1gb", "--yes")
	now := time.Now()
	archiver := message.ArchiveStatus{
		ID: "a", Hostname: "vault", Destination: "s3://b/p", State: message.ArchiveStopped, Reached: now.Add(-time.Hour), Verified: now.Add(-2 * time.Hour),
	}
	reportArchive(t, g, archiver)
	awaitStatusText(t, g, "stopped, 1h0m")
	awaitStatusText(t, g, "WARNING, archive: nothing writes to s3://b/p")
	if output := g.MustCLI("check"); !strings.Contains(output, "Note: nothing writes to s3://b/p") {
		t.Errorf("check says:\n%s", output)
	}
	const labels = `{destination="s3://b/p",group="mymaster",role="archiver"}`
	seen, metrics := judged(t, g), g.Leader().Metrics()
	for _, lag := range []float64{*seen.Archives[0].LagSeconds, *seen.Archives[0].VerifiedAgeSeconds - 3600,
		metrics["holdfast_archive_lag_seconds"+labels], metrics["holdfast_archive_verified_age_seconds"+labels] - 3600} {
		if lag < 3600 || lag > 3601+time.Since(now).Seconds() {
			t.Errorf("an hour shows as %v s", lag)
		}
	}
	awaitMetrics(t, g.Leader(), map[string]float64{`holdfast_group_archived{group="mymaster"}`: 1, `holdfast_group_archivers{group="mymaster"}`: 0})

	g.MustCLI("config", "set", "standby", "following", "--yes")
	awaitStatusText(t, g, "is a standby, and is closed to writes")
	// These two destinations look alike once they are escaped.
	for _, destination := range []string{hostile + "\x1b", hostile + `\x1b`} {
		reportArchive(t, g, message.ArchiveStatus{
			ID: "\r\nforged" + destination, Hostname: hostile, Version: hostile, Follower: true, Destination: destination, State: hostile, Problem: hostile,
		})
	}
	awaitMetrics(t, g.Leader(), map[string]float64{`holdfast_group_standby{group="mymaster"}`: 1})
	_, page := harness.Get(g.Leader().URL("/"))
	_, scrape := harness.Get(g.Leader().URL("/metrics"))
	mustBeText(t, "status", g.MustCLI("status"), markup)
	mustBeText(t, "check", g.MustCLI("check"), markup)
	mustBeText(t, "status --json", g.MustCLI("status", "--json"), "forged")
	mustBeText(t, "the metrics", scrape, `role="follower"`)
	if mustBeText(t, "the page", page, "closed to writes"); strings.Contains(page, `<b>"x"`) || !strings.Contains(page, "nothing writes to s3://b/p") {
		t.Errorf("the page is:\n%s", page)
	}
}
