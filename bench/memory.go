package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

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
	for range min(p.rounds, memoryRounds) {
		err := p.onFreshPair(ctx, r, func(side int, s *server, empty int) error {
			if err := s.load(ctx, r.fill); err != nil {
				return err
			}
			bytes, err := s.settledAbove(empty)
			perItem[side] = append(perItem[side], bytes/float64(r.fill.count))
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%s | %.0f / %.0f", r.verdict(ratiosOf(perItem[0], perItem[1])), median(perItem[0]), median(perItem[1])), nil
}

// onFreshPair works on two new processes at once, on a core each, since memory does not depend on the noise.
// empty is the resident set before the work.
func (p plan) onFreshPair(ctx context.Context, r row, work func(side int, s *server, empty int) error) error {
	_, err := runRow(ctx, p, r, func(_ context.Context, _ plan, _ row, servers [2]*server) (string, error) {
		if err := pin(servers[1].pid, loadCore); err != nil {
			return "", err
		}
		var both errgroup.Group
		for side, s := range servers {
			both.Go(func() error {
				empty, err := s.residentBytes()
				if err != nil {
					return err
				}
				return work(side, s, empty)
			})
		}
		return "", both.Wait()
	})
	return err
}

// settledAbove returns by how much the resident set has grown, once the server is at rest.
func (s *server) settledAbove(empty int) (float64, error) {
	time.Sleep(settleTime)
	resident, err := s.residentBytes()
	return float64(resident - empty), err
}
