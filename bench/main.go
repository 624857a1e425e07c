// Bench runs Holdfast beside Valkey and prints their ratios as a Markdown table.
//
// It needs Linux, two cores, and taskset, valkey-server and valkey-benchmark on PATH.
// Each server gets one core and the load generator the other.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
)

// A plan is what the flags ask for.
type plan struct {
	binaries string
	rounds   int
	rows     *regexp.Regexp
}

func main() {
	p := plan{rows: regexp.MustCompile("")}
	flag.StringVar(&p.binaries, "bin", "bin", "the `directory` of Holdfast's binaries")
	flag.IntVar(&p.rounds, "rounds", 5, "how often each server runs each row")
	flag.Func("rows", "run only the rows that match this `pattern`", func(pattern string) (err error) {
		p.rows, err = regexp.Compile("(?i)" + pattern)
		return err
	})
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := p.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (p plan) run(ctx context.Context) error {
	if p.rounds < 1 {
		return fmt.Errorf("-rounds must be at least 1, not %d", p.rounds)
	}
	speed, memory := matching(speedRows, p.rows), matching(memoryRows, p.rows)
	if len(speed)+len(memory) == 0 {
		return fmt.Errorf("no row matches %q", p.rows)
	}
	if err := printTable(ctx, p, speedHeading, speed, measureSpeed); err != nil {
		return err
	}
	return printTable(ctx, p, memoryHeading, memory, measureMemory)
}

func matching(rows []row, pattern *regexp.Regexp) (matched []row) {
	for _, r := range rows {
		if pattern.MatchString(r.name) {
			matched = append(matched, r)
		}
	}
	return matched
}

// A measure returns the cells of a row, from a Holdfast and a Valkey that are empty.
type measure func(ctx context.Context, p plan, r row, servers [2]*server) (string, error)

func printTable(ctx context.Context, p plan, heading string, rows []row, cells measure) error {
	for i, r := range rows {
		if i == 0 {
			fmt.Print("\n", heading)
		}
		line, err := runRow(ctx, p, r, cells)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Printf("| %s | %s |\n", r.name, line)
	}
	return nil
}

func runRow(ctx context.Context, p plan, r row, cells measure) (string, error) {
	holdfast, err := startHoldfast(ctx, p.binaries, r)
	defer holdfast.stop()
	if err != nil {
		return "", err
	}
	valkey, err := startValkey(ctx, r)
	defer valkey.stop()
	if err != nil {
		return "", err
	}
	return cells(ctx, p, r, [2]*server{holdfast, valkey})
}
