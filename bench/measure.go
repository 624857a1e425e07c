package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
)

// A row of speed leads with the ratio that it is judged by, and the other one follows.
const (
	throughputHeading = "| Work | Target | Throughput ratio (spread) | Work ratio" + speedColumns
	speedHeading      = "| Work | Target | Work ratio (spread) | Throughput ratio" + speedColumns
	costHeading       = "| Work | Target | CPU time ratio (spread) | Throughput ratio" + speedColumns
	speedColumns      = " | Thousand requests/s | Server CPU, ns a request | p99, ms |\n|---|---|---|---|---|---|---|\n"
)

// A yardstick is what a row of speed is judged by.
type yardstick int

const (
	// byWork counts requests for each second of the server's CPU time, since the load generator caps throughput.
	byWork yardstick = iota
	byThroughput
	byCPUTime
)

// A round is one server's result in one run of the load generator.
type round struct {
	perSecond, cpuNanoseconds, p99Milliseconds, maxMilliseconds float64
}

func measureSpeed(ctx context.Context, p plan, r row, servers [2]*server) (string, error) {
	var rates, costs, latencies [2][]float64
	err := p.inFreshRounds(ctx, r, servers, p.rounds, func(side int, s *server) error {
		if err := errors.Join(s.load(ctx, r.fill), s.append(ctx, r.appendFsync)); err != nil {
			return err
		}
		if r.commitMode != "" {
			if err := s.catchUp(ctx); err != nil {
				return err
			}
		}
		result, err := generateLoad(ctx, r.on(side), s)
		if err == nil && r.commitMode != "" {
			err = s.catchUp(ctx)
		}
		rates[side], costs[side] = append(rates[side], result.perSecond/1000), append(costs[side], result.cpuNanoseconds)
		latencies[side] = append(latencies[side], result.p99Milliseconds)
		return err
	})
	if err != nil {
		return "", err
	}
	ratios, others := ratiosOf(costs[1], costs[0]), ratiosOf(rates[0], rates[1])
	switch r.yardstick {
	case byThroughput:
		ratios, others = others, ratios
	case byCPUTime:
		ratios = ratiosOf(costs[0], costs[1])
	}
	p.ratios[r.name] = ratios
	return fmt.Sprintf("%s | %.2f | %.4g / %.4g | %.0f / %.0f | %.2f / %.2f", r.verdict(ratios), median(others),
		median(rates[0]), median(rates[1]), median(costs[0]), median(costs[1]), median(latencies[0]), median(latencies[1])), nil
}

// ratiosOf divides figures round by round.
func ratiosOf(figures, by []float64) (ratios []float64) {
	for n := range figures {
		ratios = append(ratios, figures[n]/by[n])
	}
	return ratios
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
		return mean.verdict(ratios) + " | | | |", nil
	}
}

// verdict returns the cells for a row's target and its ratio.
func (r row) verdict(ratios []float64) string {
	return r.target + " | " + spreadOf(ratios)
}

func spreadOf(ratios []float64) string {
	return fmt.Sprintf("**%.2f** (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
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
		wait := []string{";", "WAIT", "1", "0"}
		// Valkey's replica tells a lone client of its sync only once a second.
		if r.appendFsync != "" && !r.alone {
			wait = []string{";", "WAITAOF", "1", "1", "0"}
		}
		command = slices.Concat([]string{strconv.Itoa(pipeline)}, command, wait)
		pipeline, sent = 1, sent+sent/pipeline
	}
	clients := "50"
	if r.alone {
		clients = "1"
	}
	if r.reconnects {
		command = append([]string{"-k", "0"}, command...)
	}
	if r.sequential {
		command = append([]string{"--sequential"}, command...)
	}
	extent := []string{"-n", strconv.Itoa(sent)}
	if r.seconds > 0 {
		extent = []string{"--duration", strconv.Itoa(r.seconds)}
	}
	result, err := runGenerator(ctx, s, slices.Concat(extent, []string{"-c", clients, "-P", strconv.Itoa(pipeline),
		"-r", strconv.Itoa(r.keys), "-d", strconv.Itoa(max(r.dataBytes, 1))}, command)...)
	if err != nil {
		return round{}, err
	}
	after, err := s.cpuTime(ctx)
	result.perSecond *= float64(r.requests) / float64(sent)
	done := cmp.Or(result.perSecond*float64(r.seconds), float64(r.requests))
	result.cpuNanoseconds = float64(after-before) / done
	return result, err
}

func runGenerator(ctx context.Context, s *server, args ...string) (result round, err error) {
	target := []string{"-p", s.port}
	if s.tlsPort != "" {
		target = []string{"-p", s.tlsPort, "--tls", "--insecure"}
	}
	generator := exec.CommandContext(ctx, "taskset", slices.Concat([]string{"-c", loadCore, "valkey-benchmark", "--csv"}, target, args)...)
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
