package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/base/quoted"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

// While all is well, an archive is at most 6 s behind, and was verified within about two minutes.
// These leave room for a failover, and for clocks that differ.
const (
	maxArchiveLag  = 30 * time.Second
	maxVerifiedAge = 15 * time.Minute
)

// Archiving says how a group's archives fare, and whether it is a standby. It has no bearing on State.
type Archiving struct {
	// Archived says that the nodes keep their logs for an archiver.
	Archived bool           `json:"archived"`
	Standby  config.Standby `json:"standby"`
	Archives []Archive      `json:"archives"`
	// ArchiveWarnings have no control characters but line breaks of our own.
	ArchiveWarnings []string `json:"archive_warnings"`
}

// An Archive is one process that writes an archive, or follows one into this group.
type Archive struct {
	message.ArchiveStatus
	// These are nil while there is no such time.
	LagSeconds         *float64 `json:"lag_seconds,omitempty"`
	VerifiedAgeSeconds *float64 `json:"verified_age_seconds,omitempty"`
	// Speaks says that it is the one, of those with its role and destination, by which that is judged.
	Speaks bool `json:"-"`
}

// Role is "archiver" or "follower".
func (a Archive) Role() string {
	if a.Follower {
		return "follower"
	}
	return "archiver"
}

// Runs reports whether the process is still heard from.
func (a Archive) Runs() bool {
	return a.State != message.ArchiveStopped && a.State != message.ArchiveDown
}

// Standing is as in "archiving, 2s behind, verified 1m10s ago".
func (a Archive) Standing() string {
	parts := []string{string(a.State)}
	if a.Speaks && a.LagSeconds != nil {
		parts = append(parts, fmt.Sprint(wholeSeconds(*a.LagSeconds), " behind"))
	}
	if a.Speaks && a.VerifiedAgeSeconds != nil {
		parts = append(parts, fmt.Sprint("verified ", wholeSeconds(*a.VerifiedAgeSeconds), " ago"))
	} else if a.Speaks && !a.Follower {
		parts = append(parts, "nothing verified yet")
	}
	return strings.Join(parts, ", ")
}

func wholeSeconds(seconds float64) time.Duration { return time.Duration(seconds) * time.Second }

// Running counts the archivers, or the followers, that are heard from.
func (a Archiving) Running(followers bool) (count int64) {
	for _, each := range a.Archives {
		if each.Follower == followers && each.Runs() {
			count++
		}
	}
	return count
}

// StandbyNote says what it means that the group is a standby. It is empty for any other.
func (a Archiving) StandbyNote() string {
	switch a.Standby {
	case config.NoStandby:
		return ""
	case config.Promoting:
		return "this group is a standby that is being promoted, and is still closed to writes\nIf that was interrupted, run again: holdfast promote"
	}
	return "this group is a standby, and is closed to writes\nTo open it, run: holdfast promote"
}

func archiving(status message.StatusReply) Archiving {
	settings, roll := status.Group.Shared.Settings, status.Archives
	backlog, _ := config.ParseSize(settings[config.ArchiveBacklogSetting])
	report := Archiving{
		Archived: backlog > 0, Standby: config.Standby(strings.ToLower(cmp.Or(settings[config.StandbySetting], string(config.NoStandby)))),
		Archives: []Archive{}, ArchiveWarnings: []string{},
	}
	for _, heard := range roll.Heard {
		a := Archive{ArchiveStatus: heard, LagSeconds: age(roll.At, heard.Reached), VerifiedAgeSeconds: age(roll.At, heard.Verified)}
		// One that has gone matters only while the group still counts on it.
		if a.Runs() || a.Follower && report.Standby == config.Following || !a.Follower && report.Archived {
			report.Archives = append(report.Archives, a)
		}
	}
	for i, a := range report.Archives {
		if report.Archives[i].Speaks = speaker(report.Archives, a) == i; report.Archives[i].Speaks {
			report.ArchiveWarnings = append(report.ArchiveWarnings, a.warnings()...)
		}
	}
	heardOf := func(follower bool) bool {
		return !roll.Complete || slices.ContainsFunc(report.Archives, func(a Archive) bool { return a.Follower == follower })
	}
	if report.Archived && !heardOf(false) {
		report.ArchiveWarnings = append(report.ArchiveWarnings, "the nodes keep their logs for an archiver, but none reports, so nothing is being archived\n"+startArchiver("DEST"))
	}
	if report.Standby == config.Following && !heardOf(true) {
		report.ArchiveWarnings = append(report.ArchiveWarnings, "nothing follows an archive into this standby, so it falls behind\n"+startFollower("DEST"))
	}
	return report
}

func startArchiver(destination string) string {
	return fmt.Sprintf("Start one with: holdfast archive %s\nOr, to archive no more, run: holdfast config set %s 0", destination, config.ArchiveBacklogSetting)
}

func startFollower(destination string) string {
	return fmt.Sprintf("Go on with: holdfast restore %s --follow", destination)
}

// age is never negative, whatever the clocks say.
func age(now, then time.Time) *float64 {
	if then.IsZero() {
		return nil
	}
	return new(max(now.Sub(then), 0).Round(time.Millisecond).Seconds())
}

// speaker returns the index of the one that best knows of a's work: one that does it, or else a spare.
// It compares destinations as they are shown, since each becomes the label of a metric.
func speaker(all []Archive, a Archive) int {
	rank := func(a Archive) int {
		return slices.Index([]message.ArchiveState{message.ArchiveSpare, message.ArchiveDown, message.ArchiveStopped}, a.State)
	}
	best := -1
	for i, other := range all {
		if other.Follower == a.Follower && quoted.Printable(other.Destination) == quoted.Printable(a.Destination) &&
			(best < 0 || cmp.Or(cmp.Compare(rank(other), rank(all[best])), all[best].Reached.Compare(other.Reached)) < 0) {
			best = i
		}
	}
	return best
}

func (a Archive) warnings() (warnings []string) {
	destination, host := quoted.Printable(a.Destination), quoted.Printable(a.Hostname)
	switch {
	case !a.Runs() && a.Follower:
		return []string{fmt.Sprintf("nothing follows %s into this standby: the follower on %s is %s\n%s", destination, host, a.State, startFollower(destination))}
	case !a.Runs():
		return []string{fmt.Sprintf("nothing writes to %s: the archiver on %s is %s\n%s", destination, host, a.State, startArchiver(destination))}
	case a.Problem != "":
		warnings = append(warnings, fmt.Sprintf("the %s of %s on %s says: %s", a.Role(), destination, host, quoted.Printable(a.Problem)))
	}
	subject := "the archive in " + destination
	if a.Follower {
		subject = "this standby of " + destination
	}
	if a.LagSeconds != nil && *a.LagSeconds > maxArchiveLag.Seconds() {
		warnings = append(warnings, fmt.Sprintf("%s is %v behind\nSee the log of the %s on %s, and check the machines' clocks.", subject, wholeSeconds(*a.LagSeconds), a.Role(), host))
	} else if a.VerifiedAgeSeconds != nil && *a.VerifiedAgeSeconds > maxVerifiedAge.Seconds() {
		warnings = append(warnings, fmt.Sprintf("the last verified restore point of %s is %v old\nRun: holdfast archive verify %[1]s", destination, wholeSeconds(*a.VerifiedAgeSeconds)))
	}
	return warnings
}
