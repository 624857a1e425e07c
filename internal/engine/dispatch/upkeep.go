package dispatch

import (
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/stats"
)

// TicksPerSecond is how often the background work runs.
const TicksPerSecond = int(time.Second / tickInterval)

// Compactions times the compaction of slabs.
func (e *Engine) Compactions() *stats.Spells { return &e.compactor.spells }

// ClientPause returns what is left of CLIENT PAUSE, or zero, and whether that holds reads too.
func (e *Engine) ClientPause() (left time.Duration, all bool) {
	if p := e.activePause(); p != nil {
		return max(time.Until(p.until), 1), p.all
	}
	return 0, false
}

// countCycle records a cycle of active expiry. A slow command that it waited for is not its cost.
func (s *sweep) countCycle(start time.Time, due int) {
	e, cycle := s.client.engine, stats.Rare{SweepTime: s.worked}
	if s.worked = 0; due > 0 && time.Since(start) >= expiryBudget {
		cycle.SweepsCutShort = 1
	}
	s.client.stats.AddRare(cycle)
	e.Spikes.Add("expire-cycle", cycle.SweepTime, e.Settings.Get().LatencyMonitorThreshold)
}

// countStep records what a step has expired, before that joins the totals.
func (s *sweep) countStep(start time.Time) {
	s.worked += time.Since(start)
	if batch := &s.client.stats; batch.ExpiredKeys+batch.ExpiredFields > 0 {
		batch.AddRare(stats.Rare{SweptKeys: batch.ExpiredKeys, SweptFields: batch.ExpiredFields})
	}
}

// countPipeline records the commands of one read.
func (cl *Client) countPipeline(commands int) {
	if cl.origin == fromConnection {
		cl.stats.Pipelines++
		cl.stats.Pipelined += int64(commands)
	}
}
