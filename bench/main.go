// Bench runs Holdfast beside Valkey and prints their ratios as Markdown tables.
//
// It needs Linux, two cores, and taskset, openssl, node, nutcracker, valkey-server and valkey-benchmark on PATH.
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
	page     string
	// ratios holds, by row, the ratio of each round that has run.
	ratios map[string][]float64
}

func main() {
	p := plan{rows: regexp.MustCompile(""), ratios: map[string][]float64{}}
	flag.StringVar(&p.binaries, "bin", "bin", "the `directory` of Holdfast's binaries")
	flag.IntVar(&p.rounds, "rounds", 5, "how often each server runs each row")
	flag.Func("rows", "run only the rows that match this `pattern`", func(pattern string) (err error) {
		p.rows, err = regexp.Compile("(?i)" + pattern)
		return err
	})
	flag.StringVar(&p.page, "publish", "", "put the figures in this `page` of the manual, and draw its chart")
	var sweeping sweepFlags
	sweeping.declare()
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := p.runWithSweep(ctx, sweeping)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (p plan) run(ctx context.Context) error {
	ran, printed := 0, ""
	for _, t := range tables {
		for _, r := range t.rows {
			if !p.rows.MatchString(r.name) {
				continue
			}
			if t.heading != printed {
				fmt.Print("\n", t.heading)
			}
			cells, err := runRow(ctx, p, r, t.measure)
			if err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			line := fmt.Sprintf("| %s | %s |", r.name, cells)
			fmt.Println(line)
			if p.page != "" {
				if err := publish(p.page, r.name, line); err != nil {
					return err
				}
			}
			ran, printed = ran+1, t.heading
		}
	}
	if ran == 0 {
		return fmt.Errorf("no row matches %q", p.rows)
	}
	return nil
}

// A measure returns the cells of a row, from a Holdfast and a Valkey that are empty.
type measure func(ctx context.Context, p plan, r row, servers [2]*server) (string, error)

var tables = []struct {
	heading string
	rows    []row
	measure measure
}{
	{throughputHeading, durableRows, measureSpeed},
	{speedHeading, speedRows, measureSpeed},
	{costHeading, connectionRows, measureSpeed},
	{throughputHeading, replicaRows, measureSpeed},
	{speedHeading, typeRows, measureSpeed},
	{speedHeading, []row{{name: "Geometric mean of these types", target: "≥ 1.2"}}, meanOf(typeRows)},
	{speedHeading, otherRows, measureSpeed},
	{proxyHeading, proxyRows, measureProxy},
	{behindHeading, behindRows, measureBehindProxy},
	{behindHeading, receiptRows, measureReceipts},
	{crossingHeading, crossingRows, measureCrossing},
	{hotKeyHeading, hotKeyRows, measureHotKey},
	{memoryHeading, memoryRows, measureMemory},
	{footprintHeading, footprintRows(), measureFootprint},
	{peakHeading, []row{largeValueRow, durableRow}, peak(setAndGetLargeValue)},
	{peakHeading, []row{unreadRow}, peak(leaveRepliesUnread)},
	{peakHeading, []row{trackingRow}, peak(trackEveryKey)},
	{applyHeading, []row{applyRow}, measureApply},
	{stallHeading, []row{growthRow, smoothGrowthRow}, stalls(growKeys)},
	{stallHeading, []row{expiryRow}, stalls(expireKeys)},
	{stallHeading, []row{unlinkRow}, stalls(unlinkHugeKey)},
	{filesHeading, []row{{name: "Save 2M keys", fill: recordKeys}}, timed(timeSave)},
	{filesHeading, []row{{name: "Load 2M keys", fill: recordKeys}}, timed(timeLoad)},
	{filesHeading, []row{{name: "Full sync of 1 GB", target: level, fill: noiseOf(keyCount)}}, timed(timeFullSync)},
	{snapshotHeading, []row{snapshotRow}, measureSnapshot},
	{archivedHeading, archivedRows, measureArchived},
	{restoreHeading, restoreRows, measureRestore},
	{archiverHeading, []row{archiverRow}, measureArchiver},
	{cacheHeading, cacheRows, measureHitRate},
	{cacheHeading, shiftRows, measureShift},
	{reshardHeading, reshardRows, measureReshard},
	{crashHeading, []row{crashRow}, measureCrash},
	{handoverHeading, handoverRows, measureHandover},
	{scaleHeading, scaleRows(), measureScale},
	{growthHeading, sparseEvictionRows, growth(evictAmongFew)},
	{growthHeading, tagScanRows, growth(scanOneTag)},
	{growthHeading, slowReaderRows, growth(writeBesideSlowReader)},
	{growthHeading, largeValueRows, growth(setLargeValue)},
	{costHeading, luaRows, measureScript},
	{jobHeading, []row{bullRow}, measureBullMQ},
	{peakHeading, []row{heldTablesRow}, peak(holdTables)},
	{compileHeading, compileRows, measureCompile},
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

// inFreshRounds has the servers take turns, so that both meet the same noise. Each round after
// the first has new processes, because one pair can be a tenth off another.
func (p plan) inFreshRounds(ctx context.Context, r row, first [2]*server, rounds int, work func(side int, s *server) error) error {
	for n := range rounds {
		takeTurns := func(_ context.Context, _ plan, _ row, servers [2]*server) (string, error) {
			for turn := range servers {
				side := (n + turn) % len(servers)
				if err := work(side, servers[side]); err != nil {
					return "", fmt.Errorf("%s: %w", servers[side].program, err)
				}
				servers[side].stop()
			}
			return "", nil
		}
		var err error
		if n == 0 {
			_, err = takeTurns(ctx, p, r, first)
		} else {
			_, err = runRow(ctx, p, r, takeTurns)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
