package stats

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// maxSpikes is how many seconds with a spike each event remembers.
const maxSpikes = 160

// A Spike is the longest that an event took within one second.
type Spike struct {
	Second   int64
	Duration time.Duration
}

// A SpikeHistory is one event's latest spikes, oldest first, and its longest ever.
type SpikeHistory struct {
	Spikes  []Spike
	Longest time.Duration
	// Count and Sum cover every spike, even those that share a second.
	Count int64
	Sum   time.Duration
}

// Spikes records the events that passed latency-monitor-threshold. The zero Spikes is empty.
type Spikes struct {
	mu      sync.Mutex // guards byEvent; a leaf
	byEvent map[string]SpikeHistory
}

// Add records an event if it took at least threshold, unless that is zero.
func (s *Spikes) Add(event string, duration, threshold time.Duration) {
	if threshold == 0 || duration < threshold {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	history, second := s.byEvent[event], time.Now().Unix()
	history.Count, history.Sum = history.Count+1, history.Sum+duration.Truncate(time.Millisecond)
	if last := len(history.Spikes) - 1; last >= 0 && history.Spikes[last].Second == second {
		duration, history.Spikes = max(duration, history.Spikes[last].Duration), history.Spikes[:last]
	}
	// A new slice, because readers keep the old one.
	history.Spikes = slices.Concat(history.Spikes[max(0, len(history.Spikes)-maxSpikes+1):], []Spike{{second, duration}})
	history.Longest = max(history.Longest, duration)
	if s.byEvent == nil {
		s.byEvent = map[string]SpikeHistory{}
	}
	s.byEvent[event] = history
}

// All returns the history of each event that has had a spike.
func (s *Spikes) All() map[string]SpikeHistory {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.byEvent)
}

// Forget removes the named events, or with no names all, and returns how many there were.
func (s *Spikes) Forget(events ...string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.byEvent)
	maps.DeleteFunc(s.byEvent, func(event string, _ SpikeHistory) bool { return len(events) == 0 || slices.Contains(events, event) })
	return before - len(s.byEvent)
}
