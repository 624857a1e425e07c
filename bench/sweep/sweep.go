package sweep

import (
	"context"
	"fmt"
	"regexp"
	"time"
)

// A Server is a process under measurement. It keeps no files.
type Server struct {
	Addr string
	PID  int
}

// A Plan says what to measure.
type Plan struct {
	// Cases picks cases by their names, such as "hash 100 numbers: HGET <key> <element>".
	Cases  *regexp.Regexp
	Rounds int
	// Duration is how long each server works on each case in a round, if its data lasts.
	Duration time.Duration
	// Host starts a fresh Holdfast and a fresh peer, calls use with them in that order, and stops them.
	Host func(venue Venue, use func([2]Server) error) error
}

// Run measures the cases.
func (p Plan) Run(ctx context.Context) (Report, error) {
	var report Report
	byVenue := map[Venue][]*result{}
	for _, c := range allCases() {
		if p.Cases.MatchString(c.name()) {
			r := &result{benchCase: c}
			report, byVenue[c.venue] = append(report, r), append(byVenue[c.venue], r)
		}
	}
	for round := range p.Rounds {
		for venue, results := range byVenue {
			err := p.Host(venue, func(servers [2]Server) error {
				for _, r := range results {
					if err := p.compare(r, servers, round); err != nil {
						return fmt.Errorf("%s: %w", r.name(), err)
					}
					if ctx.Err() != nil {
						break
					}
				}
				return ctx.Err()
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return report, nil
}

// compare adds a round to a result. The servers take turns to go first.
func (p Plan) compare(r *result, servers [2]Server, round int) error {
	loading := r.loading()
	for turn := range servers {
		side := (round + turn) % len(servers)
		s, err := r.open(servers[side].Addr, loading)
		var nanoseconds float64
		if err == nil {
			nanoseconds, err = s.measure(servers[side].PID, p.Duration)
		}
		s.close()
		if err != nil {
			return fmt.Errorf("on %s: %w", [...]string{"Holdfast", "its peer"}[side], err)
		}
		r.nanoseconds[side] = append(r.nanoseconds[side], nanoseconds)
	}
	r.ratios = append(r.ratios, r.nanoseconds[0][round]/r.nanoseconds[1][round])
	return nil
}
