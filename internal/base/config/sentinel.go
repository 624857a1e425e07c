package config

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Sentinel holds the settings of a sentinel.
type Sentinel struct {
	Common

	// Quorum is 0 for a majority of the sentinels.
	Quorum int
	// RestartRecovery is "best-effort" or "manual".
	RestartRecovery string
	// ReplaceAfter is 0 for ten times DownAfter.
	ReplaceAfter time.Duration

	Inherited Inherited
}

func (s *Sentinel) table() table {
	return slices.Concat(s.commonTable("26379"), s.ownTable(), s.ignore(ignoredEverywhere), s.ignore(ignoredOnSentinels))
}

func (s *Sentinel) ownTable() table {
	return table{
		{name: "quorum", value: integer(&s.Quorum, 0, math.MaxInt32), initial: "0", access: atStart,
			help: "How many sentinels must see a master as down before it is replaced; 0 means a majority."},
		{name: "restart-recovery", value: oneOf(&s.RestartRecovery, "best-effort", "manual"), initial: "best-effort", access: atStart,
			help: "When a whole shard restarts from files that are set up to lose writes: go on with the best copy, or wait for the operator. `holdfast config set` gives a group its own."},
		{name: "replace-after-milliseconds", value: duration(&s.ReplaceAfter, time.Millisecond, 0), initial: "0", access: atStart,
			help: "How long a replica may be down before a spare takes its place; 0 means ten times `down-after-milliseconds`."},
	}
}

func (s *Sentinel) check() error {
	if len(s.Sentinels) > 0 && s.Quorum > len(s.Sentinels) {
		return fmt.Errorf("quorum is %d, but there are only %d sentinels", s.Quorum, len(s.Sentinels))
	}
	return s.checkPeerPort(0)
}
