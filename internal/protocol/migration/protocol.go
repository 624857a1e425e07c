// Package migration decides the steps by which slots move from one shard's master to
// another's, as topology.Migration describes them. It reads no clock, does no I/O and
// never decides who owns a slot.
package migration

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/topology"
)

const (
	// closeEnough is how long a round of catching up may take for the next to be the
	// last, which runs while the slots are paused.
	closeEnough = 10 * time.Millisecond
	// maxRounds ends the chase of a log that grows as fast as the target takes it.
	maxRounds = 20
	// WatchPatience bounds AwaitWatches, as a share of down-after-milliseconds.
	WatchPatience = 1.0 / 15
)

// An Action is a step that the driver takes.
type Action string

// The actions of a source. The first of a Step's to fail ends them, and is the outcome.
const (
	// AwaitLease waits until the node takes writes. Until then an earlier master could
	// still be answering reads.
	AwaitLease Action = "await-lease"
	// Open sends Begin.
	Open Action = "open"
	// DemandFiles sends Durable, if a member of the source's in-sync set keeps files.
	DemandFiles Action = "demand-files"
	// Copy sends the snapshot.
	Copy Action = "copy"
	// CatchUp sends the log so far, and waits for the target's acknowledgement.
	CatchUp Action = "catch-up"
	// AwaitWatches gives the sessions that watch keys of the slots a moment to run their transactions,
	// which the move would fail. No other may begin to watch one until the Pause. The log is sent on meanwhile.
	AwaitWatches Action = "await-watches"
	// Pause returns once no command can change or read the slots.
	Pause Action = "pause"
	// Drain waits until no reservation or decision concerns the slots. At a target, those are only the whole
	// ones, whose commands would reach keys that came after their time. Neither moves with its slots.
	Drain Action = "drain"
	// Finish sends the rest of the log, and waits for the target's confirmation.
	Finish Action = "finish"
	// CommitReceipts waits until the source's log has committed. Receipts stay behind, so a write that
	// moved while a failover could still take its receipt would be run again by its proxy. A standby
	// takes such a write from the source's log alone.
	CommitReceipts Action = "commit-receipts"
	Resume         Action = "resume"
	// Commit and GiveUp ask the sentinels to end the attempt.
	Commit Action = "commit"
	GiveUp Action = "give-up"
)

// The actions of a target.
const (
	// Clear deletes what the shard has in the slots.
	Clear Action = "clear"
	Apply Action = "apply"
	// Arrive notes in the log, for an archive, that the copy is whole.
	Arrive Action = "arrive"
	// Replicate waits until the in-sync set has all that was applied.
	Replicate Action = "replicate"
	// Persist has each member of the in-sync set that keeps files sync all that was applied,
	// whatever its settings. The source may have had the keys on disk for long, and may save
	// the last of them at any moment.
	Persist Action = "persist"
	// RequireFiles fails if the last Persist found no such member.
	RequireFiles Action = "require-files"
	// Hold makes commands for the slots wait until the attempt has left the topology.
	Hold        Action = "hold"
	Acknowledge Action = "acknowledge"
	Refuse      Action = "refuse"
)

// The actions of a purge, beside AwaitLease and Replicate.
const (
	// Keep sets the node's data aside if it has keys in the slots that View.Precious returns at that moment.
	Keep Action = "keep"
	// Drop deletes the keys of the slots that are stale at that moment.
	Drop Action = "drop"
	// ReportPurge calls control.Purged, and waits until the node has acted on the answer.
	ReportPurge Action = "report-purge"
)

type phase int

const (
	fresh phase = iota
	copying
	catchingUp
	paused
	// confirmed is the point of no return: from here on the attempt may commit at any
	// time, unknown to this node.
	confirmed
	failed
)

// An Outcome is how the source's last action went.
type Outcome struct {
	Failed bool
	Took   time.Duration
	// HasReceipts says that the node keeps any for proxies, has had reservations, or is archived, now that the action has ended.
	HasReceipts bool
}

// A Source is the sending side of a node. Its driver stops, and lets the topology say who
// serves the slots, once the attempt has left that.
type Source struct {
	attempt           topology.AttemptID
	phase             phase
	rounds            int
	receiptsCommitted bool
}

// Start returns the first outcome for an attempt. One that was interrupted, by a spell in
// which the node did not lead, has failed: an attempt never runs twice.
func (s *Source) Start(attempt topology.AttemptID) Outcome {
	if attempt == s.attempt {
		return Outcome{Failed: true}
	}
	*s = Source{attempt: attempt}
	return Outcome{}
}

// Step returns what follows an outcome.
func (s *Source) Step(last Outcome) []Action {
	switch {
	case s.phase == confirmed:
		// A proposal that seems to have failed may yet commit, so the pause stays.
		return []Action{Commit}
	case s.phase == paused && last.Failed:
		s.phase = failed
		return []Action{Resume, GiveUp}
	case s.phase == failed || last.Failed:
		s.phase = failed
		return []Action{GiveUp}
	case s.phase == fresh:
		s.phase = copying
		return []Action{AwaitLease, Open, DemandFiles, Copy}
	case s.phase == paused && last.HasReceipts && !s.receiptsCommitted:
		s.receiptsCommitted = true
		return []Action{CommitReceipts}
	case s.phase == paused:
		s.phase = confirmed
		return []Action{Commit}
	case s.phase == catchingUp && (last.Took <= closeEnough || s.rounds == maxRounds):
		s.phase = paused
		return []Action{AwaitWatches, Pause, Drain, Finish}
	}
	s.phase = catchingUp
	s.rounds++
	return []Action{CatchUp}
}

// A Message is what a target receives.
type Message string

// All but Data are commands of the stream, under these names.
const (
	Begin Message = "MIGRATION.BEGIN"
	// Durable says that the source keeps files. A release that cannot match that refuses the word.
	Durable Message = "MIGRATION.DURABLE"
	Data    Message = "data"
	Mark    Message = "MIGRATION.MARK"
	End     Message = "MIGRATION.END"
)

// A Target is the receiving side of a node.
type Target struct {
	attempt topology.AttemptID
	phase   phase
	durable bool
}

// Step returns what follows a message. After an action fails, no message follows on that stream.
func (t *Target) Step(attempt topology.AttemptID, message Message) []Action {
	if attempt > t.attempt {
		*t = Target{attempt: attempt}
	}
	switch {
	case attempt < t.attempt:
		return []Action{Refuse}
	case t.phase == fresh && message == Begin:
		t.phase = copying
		return []Action{Drain, Clear, Acknowledge}
	case t.phase == fresh || t.phase == confirmed || message == Begin:
		// Above all, nothing may change what has been confirmed.
		return []Action{Refuse}
	case message == Durable:
		// A first sync may take a whole snapshot, during which no log should pile up.
		t.durable = true
		return []Action{Replicate, Persist, RequireFiles, Acknowledge}
	case message == Mark && t.phase == copying:
		t.phase = catchingUp
		return []Action{Replicate, Persist, Acknowledge}
	case message == Mark:
		return []Action{Replicate, Acknowledge}
	case message == End:
		t.phase = confirmed
		actions := []Action{Arrive, Replicate, Persist}
		if t.durable {
			actions = append(actions, RequireFiles)
		}
		return append(actions, Hold, Drain, Acknowledge)
	}
	return []Action{Apply}
}
