package message

import "time"

// ArchiveReportInterval is how often an archiver, or a standby's follower, reports to each sentinel.
const ArchiveReportInterval = time.Second

// An ArchiveState is one word for a process that writes or follows an archive.
type ArchiveState string

// A process reports all but the last, which is a sentinel's word for one that has gone silent.
const (
	ArchiveWriting ArchiveState = "archiving"
	// ArchiveSpare is an archiver that waits while another writes to its destination.
	ArchiveSpare ArchiveState = "spare"
	// ArchiveCopying is a follower whose group holds no consistent copy just now.
	ArchiveCopying   ArchiveState = "copying"
	ArchiveFollowing ArchiveState = "following"
	ArchiveStopped   ArchiveState = "stopped"
	ArchiveDown      ArchiveState = "down"
)

// ArchiveReport is the request of control.ReportArchive.
type ArchiveReport struct {
	Group string `json:"group"`
	ArchiveStatus
}

// ArchiveStatus is what such a process says of itself. It is part of the output of status --json.
type ArchiveStatus struct {
	// ID is new for each run.
	ID       string `json:"id"`
	Hostname string `json:"hostname"`
	Version  string `json:"version"`
	// Follower says that it reads the archive of another group into this one.
	Follower    bool         `json:"follower,omitempty"`
	Destination string       `json:"destination"`
	State       ArchiveState `json:"state"`
	Problem     string       `json:"problem,omitempty"`
	// Reached is the time before which the archive, or the standby, has every write. It is zero if there is none.
	Reached time.Time `json:"reached,omitzero"`
	// Verified is the latest time for whose restore an archiver has read everything back, or zero.
	Verified time.Time `json:"verified,omitzero"`
}

// An ArchiveRoll is what one sentinel has heard from a group's archivers and followers.
type ArchiveRoll struct {
	// At is the time by that sentinel's clock.
	At time.Time `json:"at"`
	// Complete says that it has run for long enough to have heard from all.
	Complete bool            `json:"complete,omitempty"`
	Heard    []ArchiveStatus `json:"heard,omitempty"`
}
