package health

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

func TestArchivesAreJudgedByWhoeverDoesTheWork(t *testing.T) {
	type heard = []message.ArchiveStatus
	now := time.Now()
	archiver := func(destination string, state message.ArchiveState, lag, verified time.Duration) message.ArchiveStatus {
		return message.ArchiveStatus{Hostname: "h", Destination: destination, State: state, Reached: now.Add(-lag), Verified: now.Add(-verified)}
	}
	follower := func(state message.ArchiveState, lag time.Duration) message.ArchiveStatus {
		return message.ArchiveStatus{Hostname: "h", Destination: "d", Follower: true, State: state, Reached: now.Add(-lag)}
	}
	well, dead := archiver("d", message.ArchiveWriting, 6*time.Second, 2*time.Minute), archiver("d", message.ArchiveDown, time.Hour, time.Hour)
	for name, test := range map[string]struct {
		backlog, standby string
		justStarted      bool
		heard            heard
		want             []string
	}{
		"a plain group":         {},
		"a healthy archive":     {backlog: "1gb", heard: heard{well}},
		"a first snapshot":      {backlog: "1gb", heard: heard{{State: message.ArchiveWriting}}},
		"idle others":           {backlog: "1gb", heard: heard{dead, archiver("d", message.ArchiveSpare, time.Hour, time.Hour), well, archiver("d", message.ArchiveStopped, 0, 0)}},
		"no archiver":           {backlog: "1gb", heard: heard{follower(message.ArchiveFollowing, 0)}, want: []string{"holdfast config set archive-backlog-size 0"}},
		"a new sentinel":        {backlog: "1gb", standby: "following", justStarted: true},
		"a second destination":  {backlog: "1gb", heard: heard{dead, archiver("e", message.ArchiveWriting, 0, 0)}, want: []string{"nothing writes to d: the archiver on h is down"}},
		"archiving is ended":    {backlog: "0", heard: heard{dead}},
		"a lagging archive":     {backlog: "1gb", heard: heard{archiver("d", message.ArchiveWriting, time.Minute, time.Hour)}, want: []string{"in d is 1m0s behind"}},
		"an unverified archive": {backlog: "1gb", heard: heard{archiver("d", message.ArchiveWriting, 0, time.Hour)}, want: []string{"of d is 1h0m0s old"}},
		"a problem":             {heard: heard{{State: message.ArchiveWriting, Problem: "no\nbucket"}}, want: []string{`says: no\nbucket`}},
		"a healthy standby":     {standby: "following", heard: heard{follower(message.ArchiveFollowing, 6*time.Second)}},
		"a lagging standby":     {standby: "following", heard: heard{follower(message.ArchiveFollowing, time.Minute)}, want: []string{"standby of d is 1m0s behind"}},
		"no follower":           {standby: "Following", heard: heard{well}, want: []string{"restore DEST --follow"}},
		"a stopped follower":    {standby: "following", heard: heard{follower(message.ArchiveStopped, 0)}, want: []string{"restore d --follow"}},
		"a promoted standby":    {standby: "no", heard: heard{follower(message.ArchiveStopped, time.Hour)}},
	} {
		group := &topology.Group{Shared: topology.Shared{Settings: map[string]string{"archive-backlog-size": test.backlog, "standby": test.standby}}}
		got := archiving(message.StatusReply{Group: group, Archives: message.ArchiveRoll{At: now, Complete: !test.justStarted, Heard: test.heard}})
		if !slices.EqualFunc(got.ArchiveWarnings, test.want, strings.Contains) {
			t.Errorf("%s: got %q, want %q", name, got.ArchiveWarnings, test.want)
		}
		if closed := strings.Contains(got.StandbyNote(), "closed to writes"); closed != strings.EqualFold(test.standby, "following") {
			t.Errorf("%s: the note is %q", name, got.StandbyNote())
		}
	}
}
