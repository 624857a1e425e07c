package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const speedHeading = `| Work | Target | Throughput ratio (spread) | Thousand requests/s | Server CPU, ns a request | p99, ms |
|---|---|---|---|---|---|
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
			result, err := generateLoad(ctx, r.on(side), servers[side])
			if err == nil && r.commitMode != "" {
				err = servers[side].catchUp(ctx)
			}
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
	p.ratios[r.name] = ratios
	return fmt.Sprintf("%s | %s | %s | %s", r.verdict(ratios),
		both("%.4g", func(r round) float64 { return r.perSecond / 1000 }),
		both("%.0f", func(r round) float64 { return r.cpuNanoseconds }),
		both("%.2f", func(r round) float64 { return r.p99Milliseconds })), nil
}

// meanOf returns the geometric mean of some rows, round by round. It runs those that have not run.
func meanOf(rows []row) measure {
	return func(ctx context.Context, p plan, mean row, _ [2]*server) (string, error) {
		ratios := slices.Repeat([]float64{1}, p.rounds)
		for _, r := range rows {
			if p.ratios[r.name] == nil {
				if _, err := runRow(ctx, p, r, measureSpeed); err != nil {
					return "", err
				}
			}
			for n, ratio := range p.ratios[r.name] {
				ratios[n] *= math.Pow(ratio, 1/float64(len(rows)))
			}
		}
		return mean.verdict(ratios) + " | | |", nil
	}
}

// verdict returns the cells for a row's target and its ratio.
func (r row) verdict(ratios []float64) string {
	return fmt.Sprintf("%s | **%.2f** (%.2f to %.2f)", r.target, median(ratios), slices.Min(ratios), slices.Max(ratios))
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
	// The generator counts each command of a sequence as a request.
	pipeline, sent, command := r.pipeline, r.requests, r.command
	if r.waits {
		command = slices.Concat([]string{strconv.Itoa(pipeline)}, command, []string{";", "WAIT", "1", "0"})
		pipeline, sent = 1, sent+sent/pipeline
	}
	clients := "50"
	if r.alone {
		clients = "1"
	}
	result, err := runGenerator(ctx, s, append([]string{"-c", clients, "-P", strconv.Itoa(pipeline), "-n", strconv.Itoa(sent),
		"-r", strconv.Itoa(r.keys), "-d", strconv.Itoa(max(r.dataBytes, 1))}, command...)...)
	if err != nil {
		return round{}, err
	}
	after, err := s.cpuTime(ctx)
	result.perSecond *= float64(r.requests) / float64(sent)
	result.cpuNanoseconds = float64(after-before) / float64(r.requests)
	return result, err
}

func runGenerator(ctx context.Context, s *server, args ...string) (result round, err error) {
	generator := exec.CommandContext(ctx, "taskset", append([]string{"-c", loadCore, "valkey-benchmark", "-p", s.port, "--csv"}, args...)...)
	var complaints bytes.Buffer
	generator.Stderr = &complaints
	output, err := generator.Output()
	if err != nil {
		return round{}, fmt.Errorf("valkey-benchmark: %w: %s", err, complaints.Bytes())
	}
	// The columns are: test, rps, and the mean, min, p50, p95, p99 and max of latency.
	lines, err := csv.NewReader(bytes.NewReader(output)).ReadAll()
	if err != nil || len(lines) != 2 || len(lines[1]) != 8 {
		return round{}, fmt.Errorf("valkey-benchmark printed %q", output)
	}
	_, err = fmt.Sscan(lines[1][1]+" "+lines[1][6]+" "+lines[1][7], &result.perSecond, &result.p99Milliseconds, &result.maxMilliseconds)
	return result, err
}

const memoryHeading = `| Data | Target | Memory ratio (spread) | Resident bytes a key or element |
|---|---|---|---|
`

const (
	// settleTime lets a server finish rehashing and return what loading borrowed.
	settleTime = 2 * time.Second
	// memoryRounds is fewer than other rows get, because memory hardly varies.
	memoryRounds = 3
)

func measureMemory(ctx context.Context, p plan, r row, _ [2]*server) (string, error) {
	var perItem [2][]float64
	var ratios []float64
	for n := range min(p.rounds, memoryRounds) {
		// Each round has new processes, since one that has held data is not empty again.
		_, err := runRow(ctx, p, r, func(ctx context.Context, _ plan, _ row, servers [2]*server) (string, error) {
			var loading errgroup.Group
			for side, s := range servers {
				loading.Go(func() error {
					bytes, err := s.bytesTaken(ctx, r.fill)
					perItem[side] = append(perItem[side], float64(bytes)/float64(r.fill.count))
					return err
				})
			}
			return "", loading.Wait()
		})
		if err != nil {
			return "", err
		}
		ratios = append(ratios, perItem[0][n]/perItem[1][n])
	}
	return fmt.Sprintf("%s | %.0f / %.0f", r.verdict(ratios), median(perItem[0]), median(perItem[1])), nil
}

// bytesTaken returns by how much some data grows the resident set.
func (s *server) bytesTaken(ctx context.Context, data fill) (int, error) {
	empty, err := s.residentBytes()
	if err != nil {
		return 0, err
	}
	if err := s.load(ctx, data); err != nil {
		return 0, err
	}
	time.Sleep(settleTime)
	loaded, err := s.residentBytes()
	return loaded - empty, err
}
