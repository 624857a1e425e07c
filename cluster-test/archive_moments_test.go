package clustertest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-kv/holdfast/cluster-test/fault"
	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/topology"
	"github.com/holdfast-kv/holdfast/slots"
)

var (
	archiveSeed   = flag.Uint64("archive-seed", 1, "the first seed of the test that restores to seeded moments")
	archiveRuns   = flag.Int("archive-runs", 1, "how many seeds it runs")
	archiveRounds = flag.Int("archive-rounds", 1, "how often each run goes through all of its faults")
)

const (
	// stampSpacing is how much later than a restore's time a write that it holds may have been sent.
	stampSpacing = time.Millisecond
	// mostSkew is the furthest that the test sets a clock ahead.
	mostSkew = 200 * time.Millisecond

	diaryWriters = 4
	diaryPages   = 24
	// diaryTokens go round between lists, by LMOVE and RENAME.
	diaryTokens = 6
)

var errGaps = errors.New("the archive has gaps")

// A diary is lists to which writers add numbered lines through a proxy, some to several lists in one transaction.
type diary struct {
	lines [diaryWriters][]diaryLine
}

type diaryLine struct {
	pages              []string
	sent, acknowledged time.Time
}

func pageName(n int) string { return fmt.Sprint("page-", n) }

var tokenLists = []string{"tokens-a", "tokens-b", "tokens-c"}

func proxyClient(t *testing.T, g *harness.Group) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: g.Proxies[0].Addr(), MaxRetries: -1, ReadTimeout: time.Minute})
	t.Cleanup(func() { client.Close() })
	return client
}

func (d *diary) write(t *testing.T, client *redis.Client, seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	for n := range diaryTokens {
		client.RPush(ctx, tokenLists[0], n)
	}
	client.Set(ctx, "ring-0", "ring", 0)
	var writers sync.WaitGroup
	repeat := func(step func(n int) error) {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if err := step(n); err != nil {
					t.Error("a write failed: ", err)
					return
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	for writer := range diaryWriters {
		random := rand.New(rand.NewPCG(seed, uint64(writer)))
		repeat(func(n int) error {
			line, transaction := diaryLine{}, client.TxPipeline()
			for _, page := range random.Perm(diaryPages)[:1+random.IntN(3)] {
				line.pages = append(line.pages, pageName(page))
				transaction.RPush(ctx, pageName(page), fmt.Sprint(writer, " ", n))
			}
			line.sent = time.Now()
			_, err := transaction.Exec(t.Context())
			line.acknowledged = time.Now()
			d.lines[writer] = append(d.lines[writer], line)
			return err
		})
	}
	repeat(func(n int) error {
		lap := n / diaryTokens
		return cmp.Or(
			client.LMove(t.Context(), tokenLists[lap%3], tokenLists[(lap+1)%3], "LEFT", "RIGHT").Err(),
			client.Rename(t.Context(), fmt.Sprint("ring-", n%3), fmt.Sprint("ring-", (n+1)%3)).Err())
	})
	return sync.OnceFunc(func() {
		cancel()
		writers.Wait()
	})
}

// check judges a group that should be as the diary was at a moment, by clocks that were up to skew ahead.
func (d *diary) check(ctx context.Context, client redis.UniversalClient, moment time.Time, skew time.Duration) error {
	found := map[string][]string{}
	for page := range diaryPages {
		lines, err := client.LRange(ctx, pageName(page), 0, -1).Result()
		if err != nil {
			return err
		}
		for _, line := range lines {
			found[line] = append(found[line], pageName(page))
		}
	}
	for writer, lines := range d.lines {
		ended := false
		for n, line := range lines {
			name := fmt.Sprint(writer, " ", n)
			pages := found[name]
			switch {
			case len(pages) > 0 && !slices.Equal(slices.Sorted(slices.Values(pages)), slices.Sorted(slices.Values(line.pages))):
				return fmt.Errorf("line %q went to %v, and is in %v", name, line.pages, pages)
			case len(pages) == 0 && line.acknowledged.Before(moment.Add(-skew)):
				return fmt.Errorf("line %q is missing from %v, though it was acknowledged %v before", name, line.pages, moment.Sub(line.acknowledged))
			case len(pages) > 0 && line.sent.After(moment.Add(stampSpacing)):
				return fmt.Errorf("line %q is there, though it was sent %v after", name, line.sent.Sub(moment))
			case len(pages) > 0 && ended:
				return fmt.Errorf("line %q is there without the one before it", name)
			}
			ended = len(pages) == 0
		}
	}
	var tokens []string
	var rings int64
	for n, list := range tokenLists {
		tokens, rings = append(tokens, client.LRange(ctx, list, 0, -1).Val()...), rings+client.Exists(ctx, fmt.Sprint("ring-", n)).Val()
	}
	if slices.Sort(tokens); len(slices.Compact(slices.Clone(tokens))) != diaryTokens || len(tokens) != diaryTokens || rings != 1 {
		return fmt.Errorf("there are %d rings, and the tokens are %v", rings, tokens)
	}
	return nil
}

// A siege harms an archived group, its archiver and its standby.
type siege struct {
	t                  *testing.T
	random             *rand.Rand
	group, standby     *harness.Group
	dir                string
	archiver, follower harness.Command
	// skewedFrom is when clocks were first set ahead.
	skewedFrom time.Time
}

func (s *siege) startArchiver() {
	s.archiver = s.group.StartCLI("archive", s.dir, "--snapshot-every", "7s")
}
func (s *siege) startFollower() {
	s.follower = s.standby.StartCLI("restore", s.dir, "--follow", "--yes")
}

func (s *siege) anyShard() topology.ShardID {
	shards := s.group.Status().Group.Shards
	return shards[s.random.IntN(len(shards))].ID
}

func (s *siege) killMaster(g *harness.Group, id topology.ShardID) {
	before, master := g.Shard(id), g.Master(id)
	master.Kill()
	g.AwaitFailover(before)
	master.Start()
	g.AwaitWhole()
}

// somePages returns the slots of a few pages.
func (s *siege) somePages(count int) (used []slots.Slot) {
	for _, page := range s.random.Perm(diaryPages)[:count] {
		used = append(used, slots.Of([]byte(pageName(page))))
	}
	return used
}

func (s *siege) withoutArchiver(harm func()) {
	s.awaitArchive()
	s.archiver.AwaitOrKill(0)
	harm()
	s.startArchiver()
}

// awaitArchive comes before an archiver goes, since a node that has just had a full sync lacks the log before that.
func (s *siege) awaitArchive() { awaitArchived(s.t, s.dir, time.Now()) }

func (s *siege) faults() map[string]func() {
	g := s.group
	return map[string]func(){
		"kill a master": func() { s.killMaster(g, s.anyShard()) },
		"kill the archiver, and then a master": func() {
			s.withoutArchiver(func() { s.killMaster(g, s.anyShard()) })
		},
		"kill a whole shard": func() {
			id := s.anyShard()
			restart(append(g.Replicas(id), g.Master(id)), func(int) {})
			g.AwaitWhole()
		},
		"move slots back and forth": func() {
			stop := fault.Shuttle(g, s.anyShard(), s.somePages(8), s.random.IntN(1<<20))
			time.Sleep(time.Second)
			stop()
			g.Await("the last job ends", func(group *topology.Group) bool { return group.RunningJob() == nil })
		},
		"move slots key by key": func() {
			stop := fault.ShuttleKeys(g, s.anyShard(), s.somePages(8), s.random.IntN(1<<20))
			time.Sleep(time.Second)
			stop()
		},
		"add a shard and remove it, each without the archiver": func() {
			var master *harness.Process
			s.withoutArchiver(func() {
				master = g.AddShard()
				g.AwaitWhole()
				first := s.random.IntN(slots.Count - 3000)
				g.MustCLI("reshard", "--slots", fmt.Sprint(first, "-", first+2999), "--to", master.Addr(), "--yes")
			})
			replica := g.Replicas(g.Status().Group.LastShard)[0]
			s.withoutArchiver(func() { g.MustCLI("remove-node", master.Addr(), "--yes") })
			g.MustCLI("remove-node", replica.Addr(), "--yes")
			s.awaitArchive()
			master.Kill()
			replica.Kill()
		},
		"start a second archiver, and freeze the first": func() {
			s.awaitArchive()
			first := s.archiver
			first.Freeze()
			s.startArchiver()
			s.archiver.AwaitOutput("msg=archiving")
			first.Resume()
			first.AwaitOutput("this one waits")
			first.AwaitOrKill(0)
		},
		"kill the follower, and then a master of the standby": func() {
			s.follower.AwaitOrKill(0)
			s.startFollower()
			s.follower.AwaitOutput("msg=following")
			s.killMaster(s.standby, 1)
		},
	}
}

// skew sets the clocks of one shard's nodes, in place of those of the last.
func (s *siege) skew() (undo func()) {
	ahead := mostSkew/2 + time.Duration(s.random.Int64N(int64(mostSkew/2)))
	id := s.anyShard()
	runs := map[*harness.Process]int{}
	for _, p := range append(s.group.Replicas(id), s.group.Master(id)) {
		if _, err := p.Do("DEBUG", "ADVANCE-CLOCK", ahead.Milliseconds()); err != nil {
			s.t.Fatal(err)
		}
		runs[p] = p.PID()
	}
	return func() {
		for p, pid := range runs {
			if p.PID() == pid {
				_, _ = p.Do("DEBUG", "ADVANCE-CLOCK", -ahead.Milliseconds())
			}
		}
	}
}

func TestRestoresToSeededMomentsHoldExactlyWhatCameBefore(t *testing.T) {
	t.Parallel()
	for run := range uint64(*archiveRuns) {
		t.Run(fmt.Sprint("seed ", *archiveSeed+run), func(t *testing.T) {
			if err := restoreToMoments(t, harness.Options{}, *archiveSeed+run, *archiveRounds); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// restoreToMoments is a story. The later half of its faults comes with clocks that differ.
func restoreToMoments(t *testing.T, programs harness.Options, seed uint64, rounds int) error {
	options := programs
	options.Shards, options.Replicas, options.Proxies, options.DefaultFiles = 2, 1, 1, true
	options.NodeArgs = []string{"--enable-debug-command", "yes", "--auto-aof-rewrite-min-size", "300kb", "--repl-backlog-size", "16kb"}
	s := &siege{t: t, random: rand.New(rand.NewPCG(seed, 0)), group: harness.Start(t, options), dir: filepath.Join(t.TempDir(), "archive")}
	s.standby = harness.Start(t, harness.Options{Shards: 3, Replicas: 1, ProxyProgram: programs.ProxyProgram})
	var d diary
	stop := d.write(t, proxyClient(t, s.group), seed)
	defer stop()
	s.startArchiver()
	s.awaitArchive()
	s.startFollower()
	s.follower.AwaitOutput("msg=following")

	faults := s.faults()
	var plan []string
	for range rounds {
		names := slices.Sorted(maps.Keys(faults))
		s.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		plan = append(plan, names...)
	}
	during := map[time.Time]string{}
	for i, name := range plan {
		began, undo := time.Now(), func() {}
		if i >= len(plan)/2 {
			s.skewedFrom, undo = cmp.Or(s.skewedFrom, began), s.skew()
		}
		faults[name]()
		undo()
		count, took := 3, time.Since(began)
		if strings.HasPrefix(name, "move") {
			count = 8
		}
		for range count {
			during[began.Add(time.Duration(s.random.Int64N(int64(took))))] = name
		}
		t.Logf("%s took %v", name, took.Round(time.Millisecond))
	}
	stop()
	end := time.Now().Add(mostSkew)
	listing := awaitArchived(t, s.dir, end)
	if len(listing.Restorable) != 1 || len(listing.Gaps) > 0 {
		return fmt.Errorf("%w: %+v", errGaps, listing)
	}

	s.standby.MustCLI("promote", "--yes")
	if err := d.check(t.Context(), s.standby.Client(), end, 0); err != nil {
		return fmt.Errorf("the standby: %w", err)
	}
	if copies := strings.Count(s.follower.Output(), "msg=copying"); copies > 0 {
		t.Logf("the follower copied slots %d times:\n%s", copies, s.follower.Output())
	}
	harness.Stop(s.standby.Processes()...)
	return s.checkMoments(&d, during, programs)
}

func (s *siege) checkMoments(d *diary, during map[time.Time]string, programs harness.Options) error {
	target := harness.Start(s.t, harness.Options{DownAfter: calm, ProxyProgram: programs.ProxyProgram})
	client := target.Client()
	for _, moment := range slices.SortedFunc(maps.Keys(during), time.Time.Compare) {
		mustRun(s.t, client, "FLUSHALL")
		output, err := target.CLI("restore", s.dir, "--at", moment.Format(time.RFC3339Nano), "--yes")
		skew := mostSkew
		if moment.Before(s.skewedFrom) {
			skew = 0
		}
		if err != nil {
			err = fmt.Errorf("%w\n%s", err, output)
		} else {
			err = d.check(s.t.Context(), client, moment, skew)
		}
		if err != nil {
			return fmt.Errorf("at %s, during %q: %w", moment.Format(time.RFC3339Nano), during[moment], err)
		}
	}
	s.t.Logf("%d moments among %d lines", len(during), diaryWriters*len(d.lines[0]))
	return nil
}

//test:waiting
func TestARestoreTellsWritesApartThatAreMillisecondsApart(t *testing.T) {
	t.Parallel()
	if err := restoreBetweenWrites(t, harness.Options{}); err != nil {
		t.Fatal(err)
	}
}

// restoreBetweenWrites is a story. It has one shard, as transactions across shards bring stamps of their own.
func restoreBetweenWrites(t *testing.T, options harness.Options) error {
	options.DownAfter = calm
	g, dir := harness.Start(t, options), t.TempDir()
	archiver, client := g.StartCLI("archive", dir), g.Master(1).Client()
	awaitArchived(t, dir, time.Now())
	var acknowledged [5]time.Time
	for i := range acknowledged {
		mustRun(t, client, "INCR counter")
		acknowledged[i] = time.Now()
		time.Sleep(2 * stampSpacing)
	}
	stopArchiver(t, archiver)
	for i, moment := range acknowledged {
		mustRun(t, client, "FLUSHALL")
		g.MustCLI("restore", dir, "--at", moment.Format(time.RFC3339Nano), "--yes")
		if got := client.Get(t.Context(), "counter").Val(); got != fmt.Sprint(i+1) {
			return fmt.Errorf("just after write %d, the counter is %q", i+1, got)
		}
	}
	return nil
}
