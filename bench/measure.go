package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

const speedHeading = `| Work | Throughput ratio (spread) | Thousand requests/s | Server CPU, ns a request | p99, ms |
|---|---|---|---|---|
`

// A round is one server's result in one run of the load generator.
type round struct {
	perSecond, cpuNanoseconds, p99Milliseconds, maxMilliseconds float64
}

// measureSpeed alternates the servers, so that both meet the same noise.
func measureSpeed(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	var rounds [2][]round
	var ratios []float64
	for n := range p.rounds {
		for turn := range servers {
			side := (n + turn) % len(servers)
			if n == 0 || r.refill {
				if err := servers[side].load(ctx, r.fill); err != nil {
					return "", err
				}
			}
			if err := servers[side].append(ctx, r.appendFsync); err != nil {
				return "", err
			}
			result, err := generateLoad(ctx, r, servers[side])
			if err != nil {
				return "", err
			}
			rounds[side] = append(rounds[side], result)
		}
		ratios = append(ratios, rounds[0][n].perSecond/rounds[1][n].perSecond)
	}
	both := func(format string, figure func(round) float64) string {
		var figures [2][]float64
		for side := range rounds {
			for _, result := range rounds[side] {
				figures[side] = append(figures[side], figure(result))
			}
		}
		return fmt.Sprintf(format+" / "+format, median(figures[0]), median(figures[1]))
	}
	return fmt.Sprintf("**%.2f** (%.2f to %.2f) | %s | %s | %s", median(ratios), slices.Min(ratios), slices.Max(ratios),
		both("%.0f", func(r round) float64 { return r.perSecond / 1000 }),
		both("%.0f", func(r round) float64 { return r.cpuNanoseconds }),
		both("%.2f", func(r round) float64 { return r.p99Milliseconds })), nil
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func generateLoad(ctx context.Context, r row, s *server) (round, error) {
	before, err := s.cpuTime(ctx)
	if err != nil {
		return round{}, err
	}
	generator := exec.CommandContext(ctx, "taskset", append([]string{"-c", loadCore, "valkey-benchmark", "-p", s.port, "--csv",
		"-c", "50", "-P", strconv.Itoa(r.pipeline), "-n", strconv.Itoa(r.requests), "-r", strconv.Itoa(r.keys)}, r.command...)...)
	var complaints bytes.Buffer
	generator.Stderr = &complaints
	output, err := generator.Output()
	if err != nil {
		return round{}, fmt.Errorf("valkey-benchmark: %w: %s", err, complaints.Bytes())
	}
	after, err := s.cpuTime(ctx)
	if err != nil {
		return round{}, err
	}
	// The columns are: test, rps, and the mean, min, p50, p95, p99 and max of latency.
	lines, err := csv.NewReader(bytes.NewReader(output)).ReadAll()
	if err != nil || len(lines) != 2 || len(lines[1]) != 8 {
		return round{}, fmt.Errorf("valkey-benchmark printed %q", output)
	}
	result := round{cpuNanoseconds: float64(after-before) / float64(r.requests)}
	_, err = fmt.Sscan(lines[1][1]+" "+lines[1][6]+" "+lines[1][7], &result.perSecond, &result.p99Milliseconds, &result.maxMilliseconds)
	return result, err
}

const memoryHeading = `| Data | Memory ratio | Resident bytes a key or element |
|---|---|---|
`

// settleTime lets a server finish rehashing and return what loading borrowed.
const settleTime = 2 * time.Second

func measureMemory(ctx context.Context, _ plan, r row, servers [2]*server) (string, error) {
	var perItem [2]float64
	for side, s := range servers {
		empty, err := s.residentBytes()
		if err != nil {
			return "", err
		}
		if err := s.load(ctx, r.fill); err != nil {
			return "", err
		}
		time.Sleep(settleTime)
		loaded, err := s.residentBytes()
		if err != nil {
			return "", err
		}
		perItem[side] = float64(loaded-empty) / float64(r.fill.count)
	}
	return fmt.Sprintf("**%.2f** | %.0f / %.0f", perItem[0]/perItem[1], perItem[0], perItem[1]), nil
}
