// Command simulate runs seeds of the simulator. It exits with 1 if one breaks an
// invariant, or if the seeds together never reach some kind of event.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"iter"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/holdfast-kv/holdfast/internal/protocol/sim"
)

// enoughSeeds is the fewest that must reach every kind of event.
const enoughSeeds = 1000

func main() {
	first := flag.Uint64("first", 1, fmt.Sprint("the first seed; from ", sim.FirstProxySeed, " on, groups have proxies"))
	seeds := flag.Uint64("seeds", enoughSeeds, "how many seeds to run")
	replay := flag.Uint64("replay", 0, "run only this seed, and print its trace")
	only := flag.String("only", "", "check only this invariant")
	failures := flag.Int("failures", 1, "stop after so many seeds have failed")
	flag.Parse()
	// A run's garbage is all that there is on the heap.
	debug.SetGCPercent(800)

	options := sim.Options{Only: sim.Invariant(*only)}
	if *replay != 0 && !trace(*replay, options) || *replay == 0 && !sweep(*first, *seeds, *failures, options) {
		os.Exit(1)
	}
}

func trace(seed uint64, options sim.Options) (passed bool) {
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	options.Trace = out
	return sim.Run(seed, options).Violation == nil
}

func sweep(first, seeds uint64, maxFailures int, options sim.Options) (passed bool) {
	var reached sim.Counts
	began, steps, failures := time.Now(), int64(0), 0
	for seed, result := range results(first, seeds, options) {
		reached.Add(&result.Reached)
		if steps += result.Steps; result.Violation == nil {
			continue
		}
		fmt.Printf("seed %d: %v\n", seed, result.Violation)
		if failures++; failures >= maxFailures {
			fmt.Printf("For its trace: go run ./internal/protocol/sim/simulate -replay %d\n", seed)
			return false
		}
	}
	fmt.Printf("%v%d seeds, %d steps, %d failed, in %v\n", &reached, seeds, steps, failures, time.Since(began).Round(time.Second/10))
	if missing := reached.Missing(first); len(missing) > 0 && seeds >= enoughSeeds {
		fmt.Printf("never reached: %q\n", missing)
		return false
	}
	return failures == 0
}

// results yields the seeds in order, and runs a batch of them at a time on all cores.
func results(first, seeds uint64, options sim.Options) iter.Seq2[uint64, sim.Result] {
	return func(yield func(uint64, sim.Result) bool) {
		for end, size := first+seeds, uint64(25*runtime.GOMAXPROCS(0)); first < end; first += size {
			batch := make([]sim.Result, min(size, end-first))
			var running sync.WaitGroup
			for i := range batch {
				running.Go(func() { batch[i] = sim.Run(first+uint64(i), options) })
			}
			running.Wait()
			for i, result := range batch {
				if !yield(first+uint64(i), result) {
					return
				}
			}
		}
	}
}
