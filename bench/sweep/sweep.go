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

// turns is how often each server works on a case in a round. A shared machine changes its
// speed within tens of milliseconds, and short turns let both servers meet the same.
const turns = 5

// compare adds a round to a result. The servers take turns to go first.
func (p Plan) compare(r *result, servers [2]Server, round int) (err error) {
	var sessions [2]*session
	both := func(step func(side int) error) {
		for turn := 0; turn < len(servers) && err == nil; turn++ {
			side := (round + turn) % len(servers)
			if err = step(side); err != nil {
				err = fmt.Errorf("on %s: %w", [...]string{"Holdfast", "its peer"}[side], err)
			}
		}
	}
	defer func() {
		for _, s := range sessions {
			if s != nil {
				s.close()
			}
		}
	}()
	loading := r.loading()
	both(func(side int) (err error) {
		sessions[side], err = r.open(servers[side].Addr, loading)
		return err
	})
	both(func(side int) error { return sessions[side].warmUp(servers[side].PID) })
	for turn := range turns {
		both(func(side int) error { return sessions[side].workUntil(p.Duration / turns * time.Duration(turn+1)) })
	}
	both(func(side int) error {
		cost, err := sessions[side].cost(servers[side].PID)
		r.nanoseconds[side] = append(r.nanoseconds[side], cost)
		return err
	})
	if err == nil {
		r.ratios = append(r.ratios, r.nanoseconds[0][round]/r.nanoseconds[1][round])
	}
	return err
}
