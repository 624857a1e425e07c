package sim

import (
	"fmt"
	"strings"
)

// A milestone is a kind of event that the runs must reach, or their checks prove little.
type milestone int

const (
	failoverBegun milestone = iota
	fenced
	promotion
	handover
	reappointment
	losslessRestart
	bestEffortRestart
	forcedPromotion
	shardStopped
	lossExcused
	termBegun
	resumedTerm
	setProposed
	replicaAdded
	replicaDropped
	spareTookPlace
	writesRefused
	replyDropped
	leaseAwaitedInVain
	partialResync
	fullSync
	keyExpired
	slotsPaused
	slotsConfirmed
	commitAsked
	migrationCommitted
	migrationGivenUp
	migrationAborted
	slotsPurged
	leaderChange
	lateCommit
	copySetAside
	lossAcknowledged
	shardReplaced
	sentinelsRestored
	restoreNoticed
	restoreUnnoticed
	cleanRecovery
	doubtfulRecovery
	reloaded
	drillPassed
	// The rest need proxies.
	linkFenced
	linkRefused
	inquiry
	inquiryPutOff
	repliesRecovered
	frameResent
	frameCutShort
	commandTurnedAway
	repliesMerged
	keysOvertaken
	queueRefilled
	execDeclined
	popWoken
	waitInterrupted
	messageHeard
	subscriberClosed
	watchResumed
	moveAwaitedWatch
	subscriberResumed
	subscriberWentFirst
	messageReplayed
	replayRefused
	receiptShared
	receiptsLoaded
	receiptsReleased
	accountLapsed
	proxyDrained
	holdTimedOut
	doubtByLoss
	doubtByLapse
	doubtByRemoval
	doubtByVoid
	doubtByTimeout
	commandCrossed
	transactionCrossed
	pipelineCrossed
	keysReserved
	reserveRefused
	shareRefused
	turnAwaited
	glanceOutdated
	attemptDecided
	decisionBarred
	partApplied
	partRecalled
	partOrdered
	attemptGivenUp
	errandToNobody
	awaitEnded
	moveAwaitedAttempt
	milestones
)

var milestoneNames = [milestones]string{
	failoverBegun: "failovers begun", fenced: "nodes fenced", promotion: "promotions", handover: "planned failovers",
	reappointment: "masters appointed again", losslessRestart: "whole-shard restarts from a complete copy",
	bestEffortRestart: "whole-shard restarts without one", forcedPromotion: "promotions with --accept-data-loss",
	shardStopped: "shards that waited for an operator", lossExcused: "losses that the docs allow",
	termBegun: "terms begun", resumedTerm: "terms resumed", setProposed: "in-sync sets proposed",
	replicaAdded: "replicas added to a set", replicaDropped: "replicas dropped from a set", spareTookPlace: "spares that took a place",
	writesRefused: "spells of NOREPLICAS", replyDropped: "held replies dropped", leaseAwaitedInVain: "commands that got CLUSTERDOWN",
	partialResync: "partial resyncs", fullSync: "full syncs", keyExpired: "keys expired",
	slotsPaused: "slots paused or resumed", slotsConfirmed: "migrations confirmed", commitAsked: "requests to commit a migration",
	migrationCommitted: "migrations committed", migrationGivenUp: "migrations given up", migrationAborted: "migrations aborted",
	slotsPurged: "purges", leaderChange: "changes of the Raft leader", lateCommit: "entries that a later leader committed",
	copySetAside: "copies set aside", lossAcknowledged: "losses acknowledged", shardReplaced: "shards given to spares",
	sentinelsRestored: "restores of the sentinels", restoreNoticed: "restores that the sentinels noticed", restoreUnnoticed: "restores of which no node told them in time",
	cleanRecovery: "recoveries without a loss", doubtfulRecovery: "recoveries with --accept-data-loss",
	reloaded:    "nodes that reloaded for a conversion",
	drillPassed: "drills",
	linkFenced:  "links that fenced an earlier one", linkRefused: "links refused",
	inquiry: "inquiries", inquiryPutOff: "inquiries that had to wait for a commit",
	repliesRecovered: "answers from receipts", frameResent: "frames that proved not to have run",
	frameCutShort: "frames that stopped halfway", commandTurnedAway: "commands given back to a proxy",
	repliesMerged: "replies merged from all shards", keysOvertaken: "commands that passed one on another key",
	queueRefilled: "transactions taken to another master", execDeclined: "transactions that answered nil",
	popWoken: "pops served after a wait", waitInterrupted: "waits ended for a client that left",
	messageHeard: "messages heard", subscriberClosed: "subscribers closed", subscriberWentFirst: "subscriptions that others waited for",
	watchResumed: "watches that held at a later master", moveAwaitedWatch: "moves that waited for a watch",
	subscriberResumed: "subscribers that went on", messageReplayed: "messages sent from a board",
	replayRefused: "subscribers whose messages a board lacked", receiptShared: "writes that shared a receipt",
	receiptsLoaded: "files and full syncs with receipts", receiptsReleased: "releases of receipts",
	accountLapsed: "accounts that lapsed", proxyDrained: "proxies drained",
	holdTimedOut: "errors after hold-timeout", doubtByLoss: "doubts after a loss",
	doubtByLapse: "doubts after a lapse", doubtByRemoval: "doubts about a removed shard",
	doubtByVoid: "doubts about a reply too large to keep", doubtByTimeout: "doubts that outlasted hold-timeout",
	commandCrossed: "commands on several shards", transactionCrossed: "transactions on several shards", pipelineCrossed: "pipelines that went as one",
	keysReserved: "reservations", reserveRefused: "reservations that met another", shareRefused: "shares refused for good",
	turnAwaited: "steps that waited for reserved keys", glanceOutdated: "reads that were not confirmed",
	attemptDecided: "decisions", decisionBarred: "decisions that came too late", partApplied: "parts applied",
	partRecalled: "parts that had been applied already", partOrdered: "parts that a home had applied",
	attemptGivenUp: "attempts that masters gave up", errandToNobody: "errands to a removed shard",
	awaitEnded: "keys that a pop was told of", moveAwaitedAttempt: "moves that waited for an attempt",
}

// Counts says how often each milestone was reached.
type Counts [milestones]int64

// reach counts a milestone. With a host, a fault may follow at once.
func (w *world) reach(m milestone, at *host) {
	if w.reached[m]++; at != nil {
		w.ambush(at)
	}
}

// Add adds another run's counts.
func (c *Counts) Add(other *Counts) {
	for m, count := range other {
		c[m] += count
	}
}

// Missing names the milestones that seeds from first on are there to reach, and never did.
func (c *Counts) Missing(first uint64) (names []string) {
	for m, count := range c {
		if count == 0 && (milestone(m) > drillPassed) == (first >= FirstProxySeed) {
			names = append(names, milestoneNames[m])
		}
	}
	return names
}

func (c *Counts) String() string {
	var text strings.Builder
	for m, count := range c {
		if count > 0 {
			fmt.Fprintf(&text, "%10d %s\n", count, milestoneNames[m])
		}
	}
	return text.String()
}
