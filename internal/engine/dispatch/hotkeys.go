package dispatch

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-kv/holdfast/internal/base/stats"
	"github.com/holdfast-kv/holdfast/slots"
)

// HotKeys is a survey of the keys whose commands take the most.
type HotKeys struct {
	// ByTime weighs keys in nanoseconds, and ByBytes by requests and replies. Either may be nil.
	ByTime, ByBytes *stats.Ranking
	// Count is how many keys are wanted. One command in SampleRatio is ranked.
	Count, SampleRatio int
	// Slots is nil for all of them.
	Slots *slots.Set
	// Limit is how long the survey runs, or zero until it is stopped.
	Limit time.Duration

	// All counts the commands that have keys, Selected those in Slots, and Sampled those that were ranked.
	All, Selected, Sampled Load

	began stats.ProcessTime
	ended atomic.Pointer[stats.ProcessTime]
}

// A Load sums up commands.
type Load struct {
	Nanoseconds, Bytes atomic.Int64
}

func (l *Load) add(duration time.Duration, bytes int64) {
	l.Nanoseconds.Add(int64(duration))
	l.Bytes.Add(bytes)
}

func (h *HotKeys) running() bool { return h != nil && h.ended.Load() == nil }

// Period returns when the survey began, and when it ended or else the present.
func (h *HotKeys) Period() (from, to stats.ProcessTime, running bool) {
	if ended := h.ended.Load(); ended != nil {
		return h.began, *ended, false
	}
	return h.began, stats.ReadProcessTime(), true
}

// add shares a command's cost among its keys.
func (h *HotKeys) add(c *Call, spent cost) {
	b := &c.client.batch
	b.found, _ = c.Spec.KeyArgs(c.Args, reuse(b.found))
	keys := slices.DeleteFunc(b.found, func(key KeyArg) bool { return key.Flags&NotKey != 0 })
	if len(keys) == 0 {
		return
	}
	bytes, shares := spent.requestBytes+spent.replyBytes, int64(len(keys))
	h.All.add(spent.time, bytes)
	if h.Slots != nil {
		if !h.Slots.Has(slots.Of(c.Args[keys[0].Index])) {
			return
		}
		h.Selected.add(spent.time, bytes)
	}
	if h.SampleRatio > 1 {
		if rand.IntN(h.SampleRatio) != 0 {
			return
		}
		h.Sampled.add(spent.time, bytes)
	}
	for _, key := range keys {
		if h.ByTime != nil {
			h.ByTime.Add(c.Args[key.Index], int64(spent.time)/shares)
		}
		if h.ByBytes != nil {
			h.ByBytes.Add(c.Args[key.Index], bytes/shares)
		}
	}
}

// HotKeys returns the latest survey, or nil, and ends one whose time is up.
func (m *Meters) HotKeys() (survey *HotKeys, running bool) {
	survey = m.hotKeys.Load()
	if survey.running() && survey.Limit > 0 && time.Since(survey.began.At) >= survey.Limit {
		m.StopHotKeys(survey)
	}
	return survey, survey.running()
}

// ReplaceHotKeys begins a survey, or with nil drops the last. It reports false, and does
// nothing, while one is running.
func (m *Meters) ReplaceHotKeys(survey *HotKeys) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hotKeys.Load().running() {
		return false
	}
	if survey != nil {
		survey.began = stats.ReadProcessTime()
	}
	m.hotKeys.Store(survey)
	m.adjust()
	return true
}

// StopHotKeys ends a survey, unless it has ended.
func (m *Meters) StopHotKeys(survey *HotKeys) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := stats.ReadProcessTime()
	survey.ended.CompareAndSwap(nil, &now)
	m.adjust()
}
