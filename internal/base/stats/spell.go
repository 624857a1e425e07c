package stats

import (
	"sync"
	"time"
)

// Spells times a condition that comes and goes. The zero Spells has never seen it.
type Spells struct {
	mu sync.Mutex // guards the rest; a leaf
	// since is zero between spells, and past sums those that have ended.
	since time.Time
	past  time.Duration
}

// Set says whether the condition holds now.
func (s *Spells) Set(holds bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case holds && s.since.IsZero():
		s.since = time.Now()
	case !holds && !s.since.IsZero():
		s.past, s.since = s.past+time.Since(s.since), time.Time{}
	}
}

// Lengths returns that of the present spell, if there is one, and of all together.
func (s *Spells) Lengths() (holds bool, present, total time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if holds = !s.since.IsZero(); holds {
		present = time.Since(s.since)
	}
	return holds, present, s.past + present
}

// Reset forgets the spells that have ended.
func (s *Spells) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.past = 0
}
