package clustertest

import (
	"encoding/json"
	"os/exec"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

// An archiveListing is the output of archive list --json.
type archiveListing struct {
	Restorable []struct{ From, To time.Time }
	Verified   time.Time
	Flushes    []struct {
		At     time.Time
		What   string
		Shards []int
	}
	Gaps []struct {
		After        time.Time
		Shard        int
		Slots, Cause string
	}
	Snapshots []struct {
		At    time.Time
		Shard int
	}
}

// awaitListing returns the first listing of an archive that satisfies a condition.
func awaitListing(t *testing.T, what, address string, holds func(archiveListing) bool, flags ...string) (listing archiveListing) {
	t.Helper()
	harness.Eventually(t, what, func() bool {
		time.Sleep(100 * time.Millisecond) // Each look is a process.
		listing = archiveListing{}
		output, _ := exec.Command(harness.Binary("holdfast"), append([]string{"archive", "list", address, "--json"}, flags...)...).Output()
		return json.Unmarshal(output, &listing) == nil && holds(listing)
	})
	return listing
}

func awaitArchived(t *testing.T, address string, moment time.Time, flags ...string) archiveListing {
	t.Helper()
	return awaitListing(t, "the archive reaches "+moment.Format(time.RFC3339Nano), address, func(l archiveListing) bool {
		return len(l.Restorable) > 0 && l.Restorable[len(l.Restorable)-1].To.After(moment)
	}, flags...)
}
