package stats

import (
	"slices"
	"sync"
	"time"
)

// A LoggedCommand is an entry of a CommandLog.
type LoggedCommand struct {
	ID int64
	At time.Time
	// Cost is in microseconds or in bytes, as the log measures.
	Cost                      int64
	Args                      []string
	ClientAddress, ClientName string
}

// Costs sums up the commands that a log has taken, whether or not it still has them.
type Costs struct {
	Count, Sum, Max int64
}

// A CommandLog holds the latest commands that were slow, or large. The zero CommandLog is empty.
type CommandLog struct {
	mu      sync.Mutex      // guards the rest; a leaf
	entries []LoggedCommand // the newest last
	nextID  int64
	costs   Costs
}

// Add numbers and records a command, and keeps at most maxEntries.
func (l *CommandLog) Add(entry LoggedCommand, maxEntries int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.ID = l.nextID
	l.nextID++
	l.costs = Costs{l.costs.Count + 1, l.costs.Sum + entry.Cost, max(l.costs.Max, entry.Cost)}
	l.entries = append(l.entries, entry)
	l.entries = l.entries[max(0, len(l.entries)-maxEntries):]
}

// Latest returns up to count entries, the newest first.
func (l *CommandLog) Latest(count int) []LoggedCommand {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := slices.Clone(l.entries[len(l.entries)-min(count, len(l.entries)):])
	slices.Reverse(latest)
	return latest
}

// Len returns the number of entries.
func (l *CommandLog) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}

// Clear removes the entries.
func (l *CommandLog) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}

// Costs returns the sums since the start, or since ResetCosts.
func (l *CommandLog) Costs() Costs {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.costs
}

// ResetCosts sets them to zero.
func (l *CommandLog) ResetCosts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.costs = Costs{}
}
