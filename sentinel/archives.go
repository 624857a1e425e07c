package sentinel

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/network/control"
	"github.com/holdfast-kv/holdfast/internal/protocol/message"
)

const (
	maxArchiveReports, maxArchiveReportsOfGroup = 10_000, 64
	maxArchiveTextBytes                         = 4096

	archiverDownAfter = 4 * message.ArchiveReportInterval
	// archiverGrace is how long a sentinel that has started gives all to report.
	archiverGrace = 10 * message.ArchiveReportInterval
	// One that has stopped, or whose work another does, is forgotten after the first of these. One that has
	// died and left its destination to nobody stays for the second, so that its lag goes on rising.
	archiverForgetAfter, lastArchiverForgetAfter = time.Minute, 24 * time.Hour
)

// An archiveList holds the latest report of each archiver and each standby's follower, of all groups.
type archiveList struct {
	started time.Time

	// mu guards the fields below. It is a leaf.
	mu      sync.Mutex
	byGroup map[string][]heardArchiver
	count   int
	sweptAt time.Time
}

type heardArchiver struct {
	message.ArchiveStatus
	at time.Time
}

func (a heardArchiver) gone(now time.Time) bool {
	return a.State == message.ArchiveStopped || now.Sub(a.at) > archiverDownAfter
}

func (a heardArchiver) sharesWorkWith(other heardArchiver) bool {
	return a.Destination == other.Destination && a.Follower == other.Follower
}

func (s *service) reportArchive(_ context.Context, report message.ArchiveReport) (control.Nothing, error) {
	return control.Nothing{}, s.archives.hear(time.Now(), report)
}

func (l *archiveList) hear(now time.Time, r message.ArchiveReport) error {
	if len(r.Group)+len(r.ID)+len(r.Hostname)+len(r.Version)+len(r.Destination)+len(r.State)+len(r.Problem) > maxArchiveTextBytes {
		return message.Errorf(message.Refused, "an archiver's report may have %d bytes of text", maxArchiveTextBytes)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	news, group := heardArchiver{r.ArchiveStatus, now}, l.byGroup[r.Group]
	// A new run takes the place of the last, and in a full list that of any that has gone.
	full := len(group) == maxArchiveReportsOfGroup || l.count == maxArchiveReports
	place := slices.IndexFunc(group, func(a heardArchiver) bool { return a.ID == r.ID })
	if place < 0 {
		place = slices.IndexFunc(group, func(a heardArchiver) bool {
			return a.gone(now) && (full || a.Hostname == r.Hostname && a.sharesWorkWith(news))
		})
	}
	switch {
	case place >= 0:
		group[place] = news
	case full:
		return message.Errorf(message.Refused, "a sentinel lists at most %d archivers of a group, and %d in all; the others work all the same",
			maxArchiveReportsOfGroup, maxArchiveReports)
	default:
		l.byGroup[r.Group], l.count = append(group, news), l.count+1
	}
	return nil
}

// sweep forgets those that have gone, at most once in an interval. The caller holds mu.
func (l *archiveList) sweep(now time.Time) {
	if l.byGroup == nil {
		l.byGroup = map[string][]heardArchiver{}
	}
	if now.Sub(l.sweptAt) < message.ArchiveReportInterval {
		return
	}
	l.sweptAt = now
	for name, group := range l.byGroup {
		left := slices.DeleteFunc(slices.Clone(group), func(a heardArchiver) bool {
			silence := now.Sub(a.at)
			return silence > lastArchiverForgetAfter || silence > archiverForgetAfter && (a.State == message.ArchiveStopped ||
				slices.ContainsFunc(group, func(other heardArchiver) bool { return other.sharesWorkWith(a) && other.at.After(a.at) }))
		})
		l.count -= len(group) - len(left)
		if l.byGroup[name] = left; len(left) == 0 {
			delete(l.byGroup, name)
		}
	}
}

// of returns a group's archivers and followers, by destination.
func (l *archiveList) of(now time.Time, group string) message.ArchiveRoll {
	roll := message.ArchiveRoll{At: now, Complete: now.Sub(l.started) >= archiverGrace}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	for _, a := range l.byGroup[group] {
		if a.State != message.ArchiveStopped && a.gone(now) {
			a.State = message.ArchiveDown
		}
		roll.Heard = append(roll.Heard, a.ArchiveStatus)
	}
	slices.SortFunc(roll.Heard, func(a, b message.ArchiveStatus) int {
		return cmp.Or(cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Hostname, b.Hostname), cmp.Compare(a.ID, b.ID))
	})
	return roll
}
