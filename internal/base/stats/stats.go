// Package stats counts what commands did, for INFO and LATENCY. Connections
// collect in a Batch of their own, so a command writes no shared memory.
package stats

import (
	"iter"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	shardCount = 16
	// Past maxErrorCodes in a shard, the codes that scripts invent count as overflowCode.
	maxErrorCodes = 128
	overflowCode  = "ERRORSTATS_OVERFLOW"
	// maxBatchSamples bounds a batch, because one script can run any number of commands.
	maxBatchSamples = 256
)

// An Outcome is how a command ended.
type Outcome uint8

// The outcomes. A rejected command did not start; a failed one answered with an error.
const (
	Succeeded Outcome = iota
	Failed
	Rejected
)

// Counters are the totals that belong to no one command.
type Counters struct {
	Commands, Errors, Changes  int64
	Hits, Misses               int64
	ExpiredKeys, ExpiredFields int64
	EvictedKeys                int64
	// Pipelines counts the reads that brought whole commands, and Pipelined those commands.
	Pipelines, Pipelined int64
}

// Rare holds the totals that change too seldom to be worth room in a Batch.
type Rare struct {
	// These are the work of active expiry.
	SweptKeys, SweptFields, SweepsCutShort int64
	SweepTime                              time.Duration
	// ReplayErrors counts the commands of a master or a file that failed.
	ReplayErrors int64
}

func (r *Rare) add(other Rare) {
	r.SweptKeys += other.SweptKeys
	r.SweptFields += other.SweptFields
	r.SweepsCutShort += other.SweepsCutShort
	r.SweepTime += other.SweepTime
	r.ReplayErrors += other.ReplayErrors
}

func (c *Counters) add(other Counters) {
	c.Commands += other.Commands
	c.Errors += other.Errors
	c.Changes += other.Changes
	c.Hits += other.Hits
	c.Misses += other.Misses
	c.ExpiredKeys += other.ExpiredKeys
	c.EvictedKeys += other.EvictedKeys
	c.ExpiredFields += other.ExpiredFields
	c.Pipelines += other.Pipelines
	c.Pipelined += other.Pipelined
}

// Command holds the totals of one command.
type Command struct {
	Calls, Failed, Rejected int64
	Time                    time.Duration
	Latency                 Histogram
}

func (c *Command) add(other *Command, withLatency bool) {
	c.Calls += other.Calls
	c.Failed += other.Failed
	c.Rejected += other.Rejected
	if c.Time += other.Time; withLatency {
		c.Latency.add(&other.Latency)
	}
}

// Totals is everything counted since the start or the last reset.
type Totals struct {
	Counters
	// ByCommand is indexed by command number, and nil for one that was never used.
	ByCommand []*Command
	ByError   map[string]int64
	rare      Rare
}

func (t *Totals) command(number int) *Command {
	for len(t.ByCommand) <= number {
		t.ByCommand = append(t.ByCommand, nil)
	}
	if t.ByCommand[number] == nil {
		t.ByCommand[number] = new(Command)
	}
	return t.ByCommand[number]
}

func (t *Totals) addErrorsTo(sum map[string]int64) {
	for code, count := range t.ByError {
		sum[code] += count
	}
}

type shard struct {
	mu     sync.Mutex // guards totals; a leaf
	totals Totals
	_      [32]byte // Neighbours do not share a cache line.
}

// A Registry adds up the batches of all connections. The zero Registry is ready for use.
type Registry struct {
	shards [shardCount]shard
}

// Totals adds up the batches that have been flushed.
func (r *Registry) Totals() Totals {
	sum := Totals{ByError: map[string]int64{}}
	r.each(func(t *Totals) {
		sum.add(t.Counters)
		for number, command := range t.ByCommand {
			if command != nil {
				sum.command(number).add(command, true)
			}
		}
		t.addErrorsTo(sum.ByError)
	})
	return sum
}

// Commands yields the totals of each command that has been used, by its number: of all, or of those
// in the sorted only, unless that is nil. The totals are valid until the next, and have a Latency only on request.
func (r *Registry) Commands(withLatency bool, only []int) iter.Seq2[int, *Command] {
	return func(yield func(int, *Command) bool) {
		// A shard is locked for one command at a time, and only if it has that one.
		var holders []uint16
		for i := range r.shards {
			holders = r.shards[i].markUsed(holders, 1<<i)
		}
		sum := new(Command)
		for number, shards := range holders {
			if _, wanted := slices.BinarySearch(only, number); shards == 0 || only != nil && !wanted {
				continue
			}
			if sum.Calls, sum.Failed, sum.Rejected, sum.Time = 0, 0, 0, 0; withLatency {
				sum.Latency = Histogram{}
			}
			for ; shards != 0; shards &= shards - 1 {
				r.shards[bits.TrailingZeros16(shards)].addTo(sum, number, withLatency)
			}
			if !yield(number, sum) {
				return
			}
		}
	}
}

func (s *shard) markUsed(marks []uint16, mark uint16) []uint16 {
	s.mu.Lock()
	defer s.mu.Unlock()
	marks = append(marks, make([]uint16, max(len(s.totals.ByCommand)-len(marks), 0))...)
	for number, command := range s.totals.ByCommand {
		if command != nil {
			marks[number] |= mark
		}
	}
	return marks
}

func (s *shard) addTo(sum *Command, number int, withLatency bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A reset may have come between.
	if commands := s.totals.ByCommand; number < len(commands) && commands[number] != nil {
		sum.add(commands[number], withLatency)
	}
}

// Counters is the quick part of Totals.
func (r *Registry) Counters() Counters {
	var sum Counters
	r.each(func(t *Totals) { sum.add(t.Counters) })
	return sum
}

// Errors is ByError of Totals, without the cost of the histograms.
func (r *Registry) Errors() map[string]int64 {
	sum := map[string]int64{}
	r.each(func(t *Totals) { t.addErrorsTo(sum) })
	return sum
}

// Rare adds up what AddRare has counted.
func (r *Registry) Rare() Rare {
	var sum Rare
	r.each(func(t *Totals) { sum.add(t.rare) })
	return sum
}

// Reset sets everything to zero, except the count of changes.
func (r *Registry) Reset() {
	r.each(func(t *Totals) { *t = Totals{Counters: Counters{Changes: t.Changes}} })
}

func (r *Registry) each(visit func(*Totals)) {
	for i := range r.shards {
		shard := &r.shards[i]
		shard.mu.Lock()
		visit(&shard.totals)
		shard.mu.Unlock()
	}
}

// A Batch is what one connection has counted and not yet flushed.
type Batch struct {
	Counters
	// KeepLatency adds durations to the histograms.
	KeepLatency bool

	shard   *shard
	samples []sample
	// waiting holds the calls that the next sample of their command will time.
	waiting sample
}

type sample struct {
	duration time.Duration
	command  int32
	// untimed counts the calls before this one that share its duration.
	untimed uint16
	outcome Outcome
}

// NewBatch returns an empty batch. Batches that are flushed side by side are quicker with different numbers.
func (r *Registry) NewBatch(number int64) Batch { return Batch{shard: &r.shards[number%shardCount]} }

// Record counts one call of the command with this number.
func (b *Batch) Record(command int, outcome Outcome, duration time.Duration) {
	latest := sample{duration: duration, command: int32(command), outcome: outcome}
	if b.waiting.command == latest.command && outcome != Rejected {
		latest.untimed, b.waiting.untimed = b.waiting.untimed, 0
	}
	b.stopWaiting()
	if b.samples = append(b.samples, latest); len(b.samples) >= maxBatchSamples {
		b.Flush()
	}
}

// RecordUntimed counts a call that succeeded. The next Record, if it is of the same
// command, gives the duration of them all.
func (b *Batch) RecordUntimed(command int) {
	if b.waiting.command != int32(command) {
		b.stopWaiting()
	}
	b.waiting.command = int32(command)
	b.waiting.untimed++
}

func (b *Batch) stopWaiting() {
	if b.waiting.untimed > 0 {
		b.samples = append(b.samples, sample{command: b.waiting.command, untimed: b.waiting.untimed - 1})
		b.waiting.untimed = 0
	}
}

// RecordError counts an error reply under its code, which a script may have invented.
func (b *Batch) RecordError(reply string, fromScript bool) {
	code := "ERR"
	// The client is sent a space for each line break.
	if end := strings.IndexAny(reply[:min(len(reply), 32)], " \r\n"); end >= 0 {
		code = reply[:end]
	}
	b.shard.mu.Lock()
	defer b.shard.mu.Unlock()
	totals := &b.shard.totals
	if totals.ByError == nil {
		totals.ByError = map[string]int64{}
	}
	if _, known := totals.ByError[code]; !known && fromScript && len(totals.ByError) >= maxErrorCodes {
		code = overflowCode
	}
	totals.Errors++
	totals.ByError[strings.Clone(code)]++
}

// AddRare adds to the totals at once.
func (b *Batch) AddRare(more Rare) {
	b.shard.mu.Lock()
	defer b.shard.mu.Unlock()
	b.shard.totals.rare.add(more)
}

// Flush adds the batch to the totals, and empties it.
func (b *Batch) Flush() {
	b.stopWaiting()
	totals := &b.shard.totals
	b.shard.mu.Lock()
	for _, sample := range b.samples {
		command := totals.command(int(sample.command))
		if sample.outcome == Rejected {
			command.Rejected++
			continue
		}
		calls := 1 + int64(sample.untimed)
		b.Commands += calls
		command.Calls += calls
		command.Failed += int64(sample.outcome)
		command.Time += sample.duration
		if b.KeepLatency {
			command.Latency.record(sample.duration/time.Duration(calls), calls)
		}
	}
	totals.add(b.Counters)
	b.shard.mu.Unlock()
	b.Counters, b.samples = Counters{}, b.samples[:0]
}
