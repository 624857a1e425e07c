package fault

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/cluster-test/history"
)

// Files says what a setup's nodes keep on disk.
type Files int

// From EverySecond on, a killed process loses no acknowledged write.
const (
	NoFiles Files = iota
	Snapshots
	EverySecond
	// DefaultFiles gives no setting for persistence, and so has each write synced.
	DefaultFiles
)

// A Setup is the group that faults are planned for.
type Setup struct {
	harness.Options
	Files Files
	// Only, if set, limits the plan to the faults whose names it matches.
	Only *regexp.Regexp
}

// HarnessOptions adds the settings for the Files.
func (s Setup) HarnessOptions() harness.Options {
	options := s.Options
	options.DefaultFiles = s.Files != NoFiles
	switch s.Files {
	case Snapshots:
		options.NodeArgs = slices.Concat(options.NodeArgs, []string{"--appendonly", "no", "--save", "5 1"})
	case EverySecond:
		options.NodeArgs = slices.Concat(options.NodeArgs, []string{"--appendfsync", "everysec"})
	}
	if s.SmallDisks {
		options.NodeArgs = slices.Concat(options.NodeArgs, []string{"--auto-aof-rewrite-min-size", "200kb"})
	}
	return options
}

// MayRecordLoss reports whether a round can leave a shard with nothing but files that do not
// prove complete. Without a power cut they are, so no write may go even then.
func (s Setup) MayRecordLoss(round Round, harmed bool) bool {
	return s.Files == EverySecond && slices.ContainsFunc(round.Steps, func(step Step) bool { return step.kills && (harmed || step.everywhere) })
}

// A Round is some faults that overlap, after which the group must become whole again.
type Round struct {
	Steps []Step
	// Migrate says that slots move to and from the harmed shard all the while.
	Migrate bool
	// ByKey says that they do so key by key.
	ByKey bool
	// Choice picks among shards, replicas and followers.
	Choice int
}

const choiceBits = 20

// A Step is a fault, and its times from the start of the round.
type Step struct {
	Fault
	Begin, End time.Duration
}

func (s Step) String() string {
	return fmt.Sprintf("%s from %d to %d ms", s.Name, s.Begin.Milliseconds(), s.End.Milliseconds())
}

// Plan returns rounds with count faults in all. Each fault leads a round in turn, and
// others join it at random. They last for times on either side of every time-out.
// Faults of proxies come on top of the count, unless there are no others.
func Plan(seed uint64, setup Setup, count int) (rounds []Round) {
	random := rand.New(rand.NewPCG(seed, uint64(setup.Shards)))
	possible := slices.DeleteFunc(All(), func(f Fault) bool {
		return f.needs != nil && !f.needs(setup) || setup.Only != nil && !setup.Only.MatchString(f.Name)
	})
	var extra []Fault
	if at := slices.IndexFunc(possible, func(f Fault) bool { return f.family >= ofProxyLinks }); at > 0 {
		possible, extra = possible[:at], possible[at:]
	}
	random.Shuffle(len(possible), func(i, j int) { possible[i], possible[j] = possible[j], possible[i] })
	for count > 0 && len(possible) > 0 {
		chosen := []Fault{possible[len(rounds)%len(possible)]}
		for family := range families {
			kin := slices.DeleteFunc(slices.Clone(possible), func(f Fault) bool { return f.family != family || slices.ContainsFunc(chosen, f.clashes) })
			if family != chosen[0].family && len(kin) > 0 && len(chosen) < count && random.IntN(10) < 3 {
				chosen = append(chosen, kin[random.IntN(len(kin))])
			}
		}
		round := Round{Migrate: cluster(setup) && random.IntN(3) > 0, Choice: random.IntN(1 << choiceBits)}
		round.ByKey = round.Migrate && random.IntN(2) == 0
		for _, f := range chosen {
			round.add(f, setup, random)
		}
		rounds, count = append(rounds, round), count-len(chosen)
	}
	for i := range rounds {
		for _, family := range []family{ofProxyLinks, ofProxy} {
			kin := slices.DeleteFunc(slices.Clone(extra), func(f Fault) bool { return f.family != family })
			if len(kin) > 0 && random.IntN(2) == 0 {
				rounds[i].add(kin[random.IntN(len(kin))], setup, random)
			}
		}
	}
	return rounds
}

func (r *Round) add(f Fault, setup Setup, random *rand.Rand) {
	upTo := func(downAfters float64) time.Duration {
		return time.Duration(random.Float64() * downAfters * float64(setup.DownAfter))
	}
	begin := upTo(1.5 * random.Float64())
	// Other faults may leave a shard with one copy in sync. Taking that one stops it for good.
	if f.erases == disk || f.erases == memory && !logsEachWrite(setup) {
		begin = 0
	}
	r.Steps = append(r.Steps, Step{f, begin, begin + upTo(4)})
	// A proxy drains only once its commands have a master, so no other fault may wait for that.
	if at := slices.IndexFunc(r.Steps, func(s Step) bool { return s.drainsProxy }); at >= 0 {
		for i, other := range r.Steps {
			if i != at {
				r.Steps[at].End = max(r.Steps[at].End, other.End+time.Millisecond)
			}
		}
	}
}

// clashes reports whether two faults of different families would harm one process.
func (f Fault) clashes(other Fault) bool {
	return f.everywhere && other.family == ofSentinels || other.everywhere && f.family == ofSentinels
}

// Single returns a round of one fault, long enough to cause a failover.
func Single(setup Setup, name string) Round { return Round{}.With(name, 0, 2*setup.DownAfter) }

// With returns the round with one more fault.
func (r Round) With(name string, begin, end time.Duration) Round {
	all := All()
	r.Steps = append(slices.Clip(r.Steps), Step{all[slices.IndexFunc(all, func(f Fault) bool { return f.Name == name })], begin, end})
	return r
}

// Inflict begins and ends the faults at their times, and tells of each by the clock now.
func (r Round) Inflict(cast Cast, now func() time.Duration) []history.Event {
	type moment struct {
		at time.Duration
		do func()
	}
	var moments []moment
	events := make([]history.Event, len(r.Steps))
	for i, step := range r.Steps {
		var end func()
		moments = append(moments, moment{step.Begin, func() {
			events[i] = history.Event{What: step.Name, Begin: now()}
			end = step.begin(cast)
		}}, moment{step.End, func() {
			end()
			events[i].End = now()
		}})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	start := now()
	for _, m := range moments {
		time.Sleep(start + m.at - now())
		m.do()
	}
	return events
}
