package sentinel

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func archiveReport(id, hostname string, state message.ArchiveState) message.ArchiveReport {
	return message.ArchiveReport{Group: "g", ArchiveStatus: message.ArchiveStatus{ID: id, Hostname: hostname, Destination: "d", State: state}}
}

func TestASentinelListsTheArchiversThatReport(t *testing.T) {
	now := time.Now()
	list := archiveList{started: now}
	step := func(later time.Duration, want string, reports ...message.ArchiveReport) {
		t.Helper()
		now = now.Add(later)
		for _, report := range reports {
			if err := list.hear(now, report); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for _, a := range list.of(now, "g").Heard {
			got = append(got, fmt.Sprint(a.ID, " ", a.State))
		}
		if strings.Join(got, ", ") != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	if list.of(now, "g").Complete || !list.of(now.Add(archiverGrace), "g").Complete {
		t.Error("the list must be complete after the grace, and no sooner")
	}
	foreign := archiveReport("foreign", "x", message.ArchiveWriting)
	foreign.Group = "other"
	step(archiverGrace, "a archiving, b spare", archiveReport("b", "x", message.ArchiveSpare), archiveReport("a", "x", message.ArchiveWriting), foreign)
	step(2*archiverDownAfter, "a down, b archiving", archiveReport("b", "x", message.ArchiveWriting))
	step(0, "b archiving, restarted spare", archiveReport("restarted", "x", message.ArchiveSpare))
	step(2*archiverDownAfter, "b archiving, restarted down", archiveReport("b", "x", message.ArchiveWriting))
	step(2*archiverForgetAfter, "b archiving", archiveReport("b", "x", message.ArchiveWriting))
	step(2*archiverForgetAfter, "b down")
	step(lastArchiverForgetAfter, "c stopped", archiveReport("c", "y", message.ArchiveStopped))
	if step(2*archiverForgetAfter, ""); list.count != 0 || len(list.byGroup) != 0 {
		t.Errorf("%d reports of %d groups are left", list.count, len(list.byGroup))
	}
}

func TestTheListOfArchiversIsBounded(t *testing.T) {
	var list archiveList
	now := time.Now()
	if err := list.hear(now, archiveReport("a", strings.Repeat("x", maxArchiveTextBytes), message.ArchiveWriting)); !message.Is(err, message.Refused) {
		t.Errorf("a huge report got %v", err)
	}
	for i := range maxArchiveReportsOfGroup + 1 {
		if err := list.hear(now, archiveReport(fmt.Sprint(i), "x", message.ArchiveSpare)); (err != nil) != (i == maxArchiveReportsOfGroup) {
			t.Fatalf("archiver %d got %v", i, err)
		}
	}
	for i := maxArchiveReportsOfGroup; i <= maxArchiveReports; i++ {
		if err := list.hear(now, message.ArchiveReport{Group: fmt.Sprint(i)}); (err != nil) != (i == maxArchiveReports) {
			t.Fatalf("group %d got %v", i, err)
		}
	}
	if err := list.hear(now.Add(2*archiverDownAfter), archiveReport("new", "y", message.ArchiveWriting)); err != nil {
		t.Errorf("the silent ones still take the room: %v", err)
	}
}
