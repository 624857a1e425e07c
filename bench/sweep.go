package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/holdfast-kv/holdfast/bench/sweep"
)

const (
	sweepPage = "command-costs.md"
	// sweepMark stands in that page before the figures, which run to its end.
	sweepMark = "<!-- The rest of this page is written by: make bench -->\n"
)

// sweepFlags say what to sweep. A nil pattern means that the flag was not given.
type sweepFlags struct {
	cases    *regexp.Regexp
	duration time.Duration
}

func (f *sweepFlags) declare() {
	flag.Func("sweep", "run only the sweep of all commands, and only its cases that match this `pattern`", func(pattern string) (err error) {
		f.cases, err = regexp.Compile("(?i)" + pattern)
		return err
	})
	flag.DurationVar(&f.duration, "sweep-time", 15*time.Millisecond, "how long a server works on each case of the sweep in a round")
}

// runWithSweep runs the rows and then the sweep, or the one that the flags narrow.
func (p plan) runWithSweep(ctx context.Context, f sweepFlags) error {
	if p.rounds < 1 {
		return fmt.Errorf("-rounds must be at least 1, not %d", p.rounds)
	}
	page := ""
	if f.cases == nil {
		if err := p.run(ctx); err != nil || p.rows.String() != "" {
			return err
		}
		f.cases = regexp.MustCompile("")
	}
	if p.page != "" {
		page = filepath.Join(filepath.Dir(p.page), sweepPage)
	}
	peaks, err := p.measureSortPeaks(ctx, f.cases)
	if err != nil {
		return err
	}
	// This process is the sweep's load generator, and nothing runs after the sweep.
	if err := pin(os.Getpid(), loadCore); err != nil {
		return err
	}
	report, err := sweep.Plan{Cases: f.cases, Rounds: p.rounds, Duration: f.duration, Host: p.sweepHost(ctx)}.Run(ctx)
	if err != nil {
		return err
	}
	if len(report) == 0 && peaks == "" {
		return fmt.Errorf("no case of the sweep matches %q", f.cases)
	}
	fmt.Print(peaks, report.All())
	if page == "" {
		return nil
	}
	return publishSweep(page, report.Losses()+peaks)
}

func (p plan) sweepHost(ctx context.Context) func(sweep.Venue, func([2]sweep.Server) error) error {
	return func(venue sweep.Venue, use func([2]sweep.Server) error) error {
		r := row{deployment: deployment{cluster: venue == sweep.Cluster}}
		if venue == sweep.BesideRedis {
			r.peer = "redis-server"
		}
		holdfast, err := startHoldfast(ctx, p.binaries, r)
		defer holdfast.stop()
		if err == nil {
			err = holdfast.client.ConfigSet(ctx, "appendonly", "no").Err()
		}
		if err != nil {
			return err
		}
		peer, err := startValkey(ctx, r)
		defer peer.stop()
		if err != nil {
			return err
		}
		return use([2]sweep.Server{{Addr: holdfast.addr(), PID: holdfast.pid}, {Addr: peer.addr(), PID: peer.pid}})
	}
}

func publishSweep(page, figures string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	method, _, found := strings.Cut(string(text), sweepMark)
	if !found {
		return fmt.Errorf("%s lacks the line %q", page, sweepMark)
	}
	return renameio.WriteFile(page, []byte(method+sweepMark+figures), 0o644)
}
